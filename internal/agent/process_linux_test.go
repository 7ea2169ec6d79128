package agent

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/criu"
	"github.com/tenure/tenure/internal/dataset"
	"github.com/tenure/tenure/internal/testservice"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

func useCRIU(t *testing.T) {
	t.Setenv("PATH", filepath.Dir(testservice.Get(t, "TENURE_TEST_CRIU"))+":"+os.Getenv("PATH"))
}

// The program has threads, is the head of a pipeline and of a named pipe, and holds files open in four folders, one by a hard link.
func TestProcessSurvivesKilledAgents(t *testing.T) {
	useCRIU(t)
	t.Setenv(wire.EnvLocalInstance, "first")
	r := newRig(t)
	const script = `echo started; [ -z "$TENURE_LOCAL_INSTANCE" ] || exit 1; exec 4>linked 5>"$TMPDIR/scratch" 6>/dev/shm/scratch
		ln linked scratch; mkfifo pipe; "$SELF" tick | cat >pipe &
		while read -r n; do for fd in 3 4 5 6; do echo $n >&$fd; done; echo "at $n"; done <pipe 3>>"$TENURE_OUTPUT_DIR/lines"
		cmp scratch "$TMPDIR/scratch" && cmp scratch /dev/shm/scratch && ln -s "$PWD/scratch" "$TENURE_OUTPUT_DIR"`
	var restore []string
	for round := 1; ; round++ {
		id := fmt.Sprint("a", round)
		a := r.attempt(id, wire.ModeProcess, script)
		a.Env["SELF"], a.Restore, r.prefix = self(t), restore, "i"+id+"/"
		r.order(a)
		agent := r.spawn()
		r.awaitLog(id, "at ")
		require.Equal(t, round == 1, strings.Contains(r.log(id), "started"))
		if round == 4 {
			r.touch("finish")
			require.Greater(t, requireCount(t, r.result(id, "lines")), 3)
			require.Equal(t, r.result(id, "lines"), r.result(id, "scratch"))
			require.NoFileExists(t, "/dev/shm/scratch")
			return
		}
		a.CheckpointNow = 1
		r.order(a)
		status := r.awaitCheckpoints(id, 1)
		require.Equal(t, criu.CPU(), status.CPUFeatures)
		require.Empty(t, status.Warning)
		kill(agent)
		restore = []string{checkpoint.ManifestKey(id+"/", 1)}
	}
}

// The program is a file that the set-up has made, and has an input open. Neither may be in the checkpoint.
func TestProcessResumesOnTheNextInstancesSetupAndData(t *testing.T) {
	useCRIU(t)
	r, source := newRig(t), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(source, "lines"), []byte("first\nsecond\n"), 0o600))
	set, err := dataset.Lister{Prefix: "data/"}.Input(t.Context(), source)
	require.NoError(t, err)
	require.NoError(t, dataset.Upload(t.Context(), r.bucket, "data/", []*dataset.Set{set}))
	data := set.Whole("data/")
	data.Name = "d"
	begin := func(id string, restore ...string) (wire.Attempt, *exec.Cmd) {
		a := r.attempt(id, wire.ModeProcess, `exec "$(cat "$TENURE_SETUP_DIR/path")" -c "$SCRIPT" <inputs/d/lines`)
		a.Env["SCRIPT"] = `read -r line; echo index >inputs/d/index; echo up; ` + waiter + `; cat - inputs/d/index >"$TENURE_OUTPUT_DIR/out"`
		a.Setup = &wire.Setup{ID: "job", Command: []string{"sh", "-c", `cd "$TENURE_SETUP_DIR"; cp /bin/sh .; echo "$PWD/sh" >path`}}
		a.Data, a.Restore, r.prefix = []wire.Data{data}, restore, "i"+id+"/"
		r.order(a)
		return a, r.spawn()
	}
	a, agent := begin("a")
	r.awaitLog("a", "up")
	a.CheckpointNow = 1
	r.order(a)
	require.Empty(t, r.awaitCheckpoints("a", 1).Warning)
	kill(agent)
	require.NoError(t, os.RemoveAll(r.path("disk")))
	saved, key := dirsIn(t.TempDir()), checkpoint.ManifestKey("a/", 1)
	_, err = r.store.Restore(t.Context(), key, saved)
	require.NoError(t, err)
	require.NoFileExists(t, filepath.Join(saved.Checkpoint, savedWork, "inputs/d/lines"))

	r.touch("finish")
	begin("b", key)
	require.Equal(t, "second\nindex\n", r.result("b", "out"))
	require.NotContains(t, r.log("b"), "up")
}

// uploadImage saves a checkpoint with nothing but an image's label.
func (r *rig) uploadImage(prefix, cpu string) string {
	dir := r.TempDir()
	require.NoError(r, os.Mkdir(filepath.Join(dir, savedImage), 0o700))
	require.NoError(r, os.WriteFile(filepath.Join(dir, savedImage, "tenure.json"), fmt.Appendf(nil, `{"format": 1, "cpu": [%s], "output": "pipe:[1]"}`, cpu), 0o600))
	info, err := r.store.Save(r.Context(), checkpoint.Dirs{Checkpoint: dir}, checkpoint.SaveOptions{Prefix: prefix})
	require.NoError(r, err)
	return info.Key
}

func TestImageThatCannotBeResumedFallsBack(t *testing.T) {
	useCRIU(t)
	r := newRig(t)
	a := r.attempt("a", wire.ModeProcess, `echo ok >"$TENURE_OUTPUT_DIR/out"`)
	a.Restore = []string{r.uploadImage("empty/", "")}
	r.order(a)
	r.run(Options{})
	require.Equal(t, "ok\n", r.result("a", "out"))
	require.Contains(t, r.status().Attempts[0].Warning, "falling back to the beginning")
}

func TestImageFromABetterCPUIsLeftForAnotherInstance(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.attempt("a", wire.ModeProcess, "true")
	a.Restore = []string{r.uploadImage("better/", `"avx1024"`)}
	r.order(a)
	r.run(Options{})
	status := r.awaitPhase("a", wire.PhaseStopped)
	require.Equal(t, []string{"avx1024"}, status.CPUNeeded)
	require.Empty(t, status.Corrupt)
}

func TestWithoutAWorkingCRIU(t *testing.T) {
	bin := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(bin, "criu"), []byte("#!/bin/sh\nexit 1\n"), 0o700))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	r := newRig(t)
	fresh, saved := r.attempt("fresh", wire.ModeProcess, `echo ok >"$TENURE_OUTPUT_DIR/out"`), r.attempt("saved", wire.ModeProcess, "true")
	saved.Restore = []string{r.uploadImage("image/", "")}
	r.order(fresh, saved)
	r.run(Options{})
	require.Equal(t, "ok\n", r.result("fresh", "out"))
	require.Contains(t, r.awaitPhase("fresh", wire.PhaseSucceeded).Warning, "runs without checkpoints")
	failed := r.awaitPhase("saved", wire.PhaseFailed)
	require.Contains(t, failed.Error, "criu")
	require.Empty(t, failed.Corrupt)
}
