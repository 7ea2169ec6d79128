// Package healtest lets a test binary play a component, and helps tests watch one.
package healtest

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/planner/heal"
)

const (
	argument = "play-component"
	mark     = "HEALTEST_OWNER"
	// Patience is far more than anything should take, even on a loaded machine.
	Patience = time.Minute
)

// Main is a TestMain that becomes the component when Program runs it. The
// component serves /env/NAME, /file/NAME and /health, which fails once /sicken has been fetched.
func Main(m *testing.M) {
	if len(os.Args) != 2 || os.Args[1] != argument {
		os.Exit(m.Run())
	}
	sick := make(chan struct{})
	http.HandleFunc("/env/{name}", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, os.Getenv(r.PathValue("name"))) })
	http.HandleFunc("/file/{name}", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, r.PathValue("name")) })
	http.HandleFunc("/sicken", func(http.ResponseWriter, *http.Request) { close(sick) })
	http.HandleFunc("/health", func(w http.ResponseWriter, _ *http.Request) {
		select {
		case <-sick:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
		}
	})
	fmt.Println("serving")
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}

// Program runs this test binary as a component. The test fails if it, or
// anything else with its Env, outlives the cleanups registered after this call.
func Program(t *testing.T) heal.Program {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix")
	}
	self, err := os.Executable()
	require.NoError(t, err)
	program := heal.Program{
		Command: []string{self, argument}, Env: map[string]string{mark: t.TempDir()},
		Check: heal.Check{HTTP: "/health", Interval: time.Millisecond, Timeout: Patience, Failures: 2},
	}
	t.Cleanup(func() { assert.Empty(t, Running(program), "leaked processes") })
	return program
}

// Running lists the processes that have the program's Env. It finds none without Linux's /proc.
func Running(program heal.Program) (dirs []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range paths {
		if environment, _ := os.ReadFile(path); bytes.Contains(environment, []byte(mark+"="+program.Env[mark]+"\x00")) {
			dirs = append(dirs, filepath.Dir(path))
		}
	}
	return dirs
}

// Get returns the body of a page.
func Get(t *testing.T, address, path string) string {
	t.Helper()
	request, err := http.NewRequest(http.MethodGet, "http://"+address+path, nil)
	require.NoError(t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(body)
}

// Await returns the first observation in the given state.
func Await(t *testing.T, c heal.Controller, state string) heal.Observation {
	t.Helper()
	for began := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		seen, err := c.Observe(t.Context())
		require.NoError(t, err)
		if seen.State == state {
			return seen
		}
		require.Less(t, time.Since(began), Patience, "waiting for %s, but it is %+v", state, seen)
	}
}

// Do performs an operation, and requires that it leave the component in the given state at once.
func Do(t *testing.T, c heal.Controller, operation string, addresses heal.Addresses, state string) heal.Observation {
	t.Helper()
	require.NoError(t, c.Execute(t.Context(), operation, addresses))
	seen, err := c.Observe(t.Context())
	require.NoError(t, err)
	require.Equal(t, state, seen.State, "after %s: %s", operation, seen.Detail)
	return seen
}
