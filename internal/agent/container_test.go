//go:build unix

package agent

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/testservice"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

// usePodman leaves Podman as the only runtime on the PATH, and returns an image made of BusyBox.
func usePodman(t *testing.T) (image string, podman func(...string) string) {
	path := testservice.Get(t, "TENURE_TEST_PODMAN")
	fullPath, bin := os.Getenv("PATH"), t.TempDir()
	// Podman's default limits are higher than some test machines allow, and crun refuses hybrid cgroups.
	config := filepath.Join(bin, "containers.conf")
	require.NoError(t, os.WriteFile(config, []byte(`containers.default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
		engine.runtime = "runc"`), 0o600))
	t.Setenv("CONTAINERS_CONF", config)
	wrapper := "#!/bin/sh\nPATH='" + fullPath + "' exec '" + path + "' \"$@\"\n"
	require.NoError(t, os.WriteFile(filepath.Join(bin, "podman"), []byte(wrapper), 0o700))
	podman = func(args ...string) string {
		output, err := exec.Command(filepath.Join(bin, "podman"), args...).Output()
		require.NoError(t, err, args)
		return strings.TrimSpace(string(output))
	}
	image = "localhost/tenure-test-" + strings.ToLower(rand.Text())
	build := exec.Command("sh", "-ec", `mkdir bin; cp "$(command -v busybox)" bin
		for tool in sh cat rm sleep cp; do ln -s busybox bin/$tool; done
		echo inside >marker; tar c . | "$0" import --change 'ENTRYPOINT ["/none"]' - "$1"`, path, image)
	build.Dir = t.TempDir()
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	t.Cleanup(func() { podman("rmi", "--force", image) })
	t.Setenv("PATH", bin)
	return image, podman
}

func TestTaskInAContainer(t *testing.T) {
	image, podman := usePodman(t)
	r := newRig(t)
	t.Setenv("CONTAINER_TEST_SECRET", "hunter2")
	const script = `cp "$TENURE_CHECKPOINT_DIR/state" "$TENURE_OUTPUT_DIR" 2>/dev/null && exit
		trap 'echo "$(cat /marker) $TOKEN" >"$TENURE_CHECKPOINT_DIR/state"; rm "$TENURE_CHECKPOINT_REQUEST"' USR1
		echo ready; while :; do sleep 0.05; done`
	signalled, commanded := r.attempt("signalled", wire.ModeRequest, script), r.attempt("commanded", wire.ModeCommand, script)
	signalled.Checkpoint.Signal, signalled.Secrets = "SIGUSR1", map[string]string{"TOKEN": "env:CONTAINER_TEST_SECRET"}
	commanded.Checkpoint.Save = []string{"sh", "-c", `cp /marker "$TENURE_CHECKPOINT_DIR/state"`}
	signalled.Image, commanded.Image = image, image
	r.order(signalled, commanded)
	agent := r.spawn()
	r.awaitLog("signalled", "ready")
	r.awaitLog("commanded", "ready")
	signalled.CheckpointNow, commanded.CheckpointNow = 1, 1
	r.order(signalled, commanded)
	r.awaitCheckpoints("signalled", 1)
	r.awaitCheckpoints("commanded", 1)
	require.Equal(t, "inside\n", r.file(checkpoint.ManifestKey("commanded/", 1), "checkpoint/state"))

	resumed := r.attempt("resumed", wire.ModeRequest, script)
	resumed.Image, resumed.Restore = image, []string{checkpoint.ManifestKey("signalled/", 1)}
	commanded.Stop = wire.StopNow
	r.order(signalled, commanded, resumed)
	require.Equal(t, "inside hunter2\n", r.result("resumed", "state"))
	r.awaitPhase("commanded", wire.PhaseStopped)

	kill(agent)
	r.eventually(func() bool { return podman("ps", "--all", "--quiet", "--filter", "ancestor="+image) == "" })
}

func TestImageWithoutARuntime(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for inImage, want := range map[string]string{"": "neither docker nor podman", "other": "a container of other", "mine": "exit status 7"} {
		r := newRig(t)
		a := r.attempt("a", wire.ModeNone, "")
		a.Image, a.Command = "mine", []string{"/bin/sh", "-c", "exit 7"}
		r.order(a)
		r.run(Options{InImage: inImage})
		require.Contains(t, r.awaitPhase("a", wire.PhaseFailed).Error, want)
	}
}
