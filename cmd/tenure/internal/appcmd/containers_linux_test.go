package appcmd

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/testservice"
	"github.com/tenure/tenure/planner/heal/app"
)

// withEngine reports whether the test has an engine of its own. If not, it has
// just run the test again, in namespaces whose only network is that of its containers.
func withEngine(t *testing.T) bool {
	const inside = "TENURE_TEST_HAS_ENGINE"
	if os.Getenv(inside) != "" {
		return true
	}
	for _, variable := range []string{"TENURE_TEST_PODMAN", "TENURE_TEST_COMPOSE", "TENURE_TEST_STACK_PACKAGES"} {
		testservice.Get(t, variable)
	}
	if testing.Short() {
		t.Skip("takes minutes")
	}
	t.Parallel()
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), "unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc",
		"catatonit", "--", "bash", "testdata/engine.sh", self, "-test.v="+strconv.FormatBool(testing.Verbose()), "-test.timeout=20m", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), inside+"=1")
	output, err := cmd.CombinedOutput()
	t.Logf("%s", output)
	require.NoError(t, err)
	return false
}

func TestContainerScripts(t *testing.T) {
	if !withEngine(t) {
		return
	}
	testscript.Run(t, testscript.Params{Dir: "testdata/containers", Cmds: commands, Setup: func(env *testscript.Env) error {
		env.Setenv("DOCKER_HOST", os.Getenv("DOCKER_HOST"))
		return takeDownAtEnd(env)
	}})
}

func output(t *testing.T, command ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s: %s", command, &stderr)
	return strings.TrimSpace(string(stdout))
}

// page is empty unless the request went through nginx and web and succeeded.
func page(path string) string {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://127.0.0.1:8080" + path)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return ""
	}
	return string(body)
}

// kill ends a container, if it runs, in one of three ways. Only after the first does the engine apply a restart policy.
func kill(container string, way int) bool {
	state, _ := exec.Command("podman", "inspect", "--format", "{{.State.Pid}}", container).Output()
	pid, _ := strconv.Atoi(strings.TrimSpace(string(state)))
	switch {
	case pid <= 1:
		return false
	case way == 0:
		return syscall.Kill(pid, syscall.SIGKILL) == nil
	case way == 1:
		return exec.Command("podman", "kill", container).Run() == nil
	}
	return exec.Command("podman", "rm", "--force", "--time", "0", container).Run() == nil
}

func TestAStackSurvivesFiftyKills(t *testing.T) {
	if !withEngine(t) {
		return
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/stack")))
	t.Chdir(dir)
	log, err := os.Create(filepath.Join(t.TempDir(), "up.log"))
	require.NoError(t, err)
	defer log.Close()
	up := exec.CommandContext(t.Context(), "tenure", "app", "up", "compose.yaml", "--restarts", "-1", "--backoff", "1ms", "--poll", "250ms")
	up.Stderr = log
	require.NoError(t, up.Start())
	events := func() string {
		text, _ := os.ReadFile(log.Name())
		return string(text)
	}

	var acknowledged []string
	next := 0
	write := func() bool {
		next++
		stored := page("/add?"+strconv.Itoa(next)) == "stored1"
		if stored {
			acknowledged = append(acknowledged, strconv.Itoa(next))
		}
		return stored
	}
	awaitRecovery := func() {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
		defer cancel()
		for {
			var status app.Status
			text, _ := exec.Command("tenure", "app", "status", "--json").Output()
			if json.Unmarshal(text, &status) == nil && status.Converged && status.Supervised && write() {
				return
			}
			require.NoError(t, ctx.Err(), "%s\n%s", text, events())
			time.Sleep(200 * time.Millisecond)
		}
	}
	awaitRecovery()

	random := rand.New(rand.NewPCG(1, 0))
	var recoveries []time.Duration
	for kills := 0; kills < 50; {
		service, way := []string{"db", "cache", "web", "proxy"}[random.IntN(4)], random.IntN(3)
		if service == "cache" {
			way %= 2 // its data is in an anonymous volume, which only its container leads to
		}
		if !kill("notes-"+service+"-1", way) {
			time.Sleep(100 * time.Millisecond)
			continue
		}
		kills++
		if began := time.Now(); kills == 50 || random.IntN(3) == 0 {
			awaitRecovery()
			recoveries = append(recoveries, time.Since(began))
		} else { // the next one strikes during the recovery
			time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond)
			write()
		}
	}
	slices.Sort(recoveries)
	t.Logf("%d recoveries, median %s, longest %s; %d writes acknowledged", len(recoveries), recoveries[len(recoveries)/2], slices.Max(recoveries), len(acknowledged))

	assert.Subset(t, strings.Fields(page("/notes")), acknowledged, "in PostgreSQL")
	assert.Subset(t, strings.Fields(page("/cached")), acknowledged, "in Redis")
	assert.Equal(t, "1", page("/migrations"))
	assert.Equal(t, 1, strings.Count(events(), "migrate: start\n")+strings.Count(events(), "migrate: restart\n"), events())

	output(t, "tenure", "app", "down")
	require.NoError(t, up.Wait(), events())
	t.Logf("the supervisor and its runs of Compose took %s of processor time", up.ProcessState.UserTime()+up.ProcessState.SystemTime())
	assert.Empty(t, output(t, "podman", "ps", "--all", "--quiet"))
	assert.Equal(t, "podman", output(t, "podman", "network", "ls", "--format", "{{.Name}}"))
	volumes := strings.Fields(output(t, "podman", "volume", "ls", "--quiet"))
	assert.Contains(t, volumes, "notes_pgdata")
	assert.Len(t, volumes, 2, "that of PostgreSQL and the one of Redis")
	names, _ := filepath.Glob("/proc/[0-9]*/comm")
	for _, path := range names {
		name, _ := os.ReadFile(path)
		assert.NotContains(t, []string{"postgres", "redis-server", "httpd", "nginx", "docker-compose"}, strings.TrimSpace(string(name)), "%s is left over", path)
	}
}
