package agent

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/wire"
)

// onlyPrograms leaves nothing on the PATH but the given scripts, and returns their folder.
func onlyPrograms(t *testing.T, scripts map[string]string) string {
	if devices, _ := filepath.Glob("/dev/nvidia[0-9]*"); len(devices) > 0 || exists(amdDevice) {
		t.Skip("this machine has a GPU")
	}
	bin := t.TempDir()
	for name, body := range scripts {
		require.NoError(t, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+body), 0o700))
	}
	t.Setenv("PATH", bin)
	return bin
}

func TestATaskThatSeesNoGPUFails(t *testing.T) {
	for want, scripts := range map[string]map[string]string{
		"shows none: it has no NVIDIA or AMD driver":     nil,
		`shows none: nvidia-smi says "No devices found"`: {"nvidia-smi": "echo No devices found; exit 6"},
		"exit status 7": {"nvidia-smi": "echo 'GPU 0: Tesla T4'"},
	} {
		onlyPrograms(t, scripts)
		r := newRig(t)
		a := r.attempt("a", wire.ModeNone, "")
		a.NeedsGPU, a.Command = true, []string{"/bin/sh", "-c", "exit 7"}
		r.order(a)
		r.run(Options{})
		require.Contains(t, r.awaitPhase("a", wire.PhaseFailed).Error, want)
	}
}

func TestAContainerGetsTheGPU(t *testing.T) {
	for runtime, flag := range map[string]string{"docker": " --gpus all ", "podman": " --device nvidia.com/gpu=all "} {
		const script = `echo "$*" >>"$0.calls"; case "$0 $*" in *" image inspect "* | */podman" pull --quiet -- pytorch/"*) exit 1 ;; esac`
		bin := onlyPrograms(t, map[string]string{"nvidia-smi": "echo 'GPU 0: Tesla T4'", runtime: script})
		r := newRig(t)
		a := r.attempt("a", wire.ModeNone, "")
		a.NeedsGPU, a.Image = true, "pytorch/pytorch"
		r.order(a)
		r.run(Options{})
		r.awaitPhase("a", wire.PhaseSucceeded)
		calls, err := os.ReadFile(filepath.Join(bin, runtime+".calls"))
		require.NoError(t, err)
		require.Equal(t, runtime == "podman", strings.Contains(string(calls), "pull --quiet -- docker.io/pytorch/pytorch\n"))
		require.Contains(t, string(calls), flag)
		require.Regexp(t, ` --shm-size \d{9,} `, string(calls))
	}
}

func TestPodmanLogsInToARegistry(t *testing.T) {
	usePodman(t)
	var seen atomic.Pointer[string]
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, ok := r.BasicAuth(); ok {
			seen.Store(new(user + " " + password))
			http.NotFound(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer registry.Close()
	host, config := strings.TrimPrefix(registry.URL, "http://"), filepath.Join(t.TempDir(), "registries.conf")
	require.NoError(t, os.WriteFile(config, []byte("[[registry]]\ninsecure = true\nlocation = '"+host+"'\n"), 0o600))
	t.Setenv("CONTAINERS_REGISTRIES_CONF", config)
	t.Setenv("REGISTRY_TEST_SECRET", "hunter:2")
	r := newRig(t)
	a := r.attempt("a", wire.ModeNone, "")
	a.Image, a.Login = host+"/private", wire.Login{Username: "me", Password: "env:REGISTRY_TEST_SECRET"}
	r.order(a)
	r.run(Options{})
	require.NotContains(t, r.awaitPhase("a", wire.PhaseFailed).Error, "hunter")
	require.Equal(t, new("me hunter:2"), seen.Load())
}
