//go:build unix

package agent

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

// Checkpoints follow each other without a break, so kills land in every step of one.
func TestKillAtAnyPointLosesNoCheckpoint(t *testing.T) {
	needExactPause(t)
	t.Parallel()
	r, random := newRig(t), rand.New(rand.NewPCG(1, 2))
	// The ballast, a new one for each checkpoint, makes copying and uploading take time.
	script := `echo $$ >"$RIG/pid-$TENURE_ATTEMPT"; rm() { head -c 1000000 /dev/urandom >"$TENURE_CHECKPOINT_DIR/ballast"; command rm "$@"; };` + counter
	var restore []string
	committed := 0
	for round := 1; ; round++ {
		id := fmt.Sprint("a", round)
		a := r.attempt(id, wire.ModeRequest, script)
		a.Number, a.Restore, a.Schedule.Every, r.prefix = round, restore, 1, "i"+id+"/"
		r.order(a)
		agent := r.spawn()
		status := r.awaitCheckpoints(id, 1)
		require.Empty(t, status.Corrupt)
		r.awaitLog(id, fmt.Sprintf("from %d\n", committed))
		if round > 1 {
			require.Equal(t, restore[0], status.Restored)
		}
		if round == 12 {
			r.touch("finish")
			require.Greater(t, requireCount(t, r.result(id, "lines")), committed)
			return
		}
		time.Sleep(time.Duration(random.IntN(40_000)) * time.Microsecond)
		kill(agent)
		r.awaitDeath(r.awaitPID(fmt.Sprint("pid-", round)))

		infos := r.saved(id)
		require.GreaterOrEqual(t, len(infos), r.status().Attempts[0].Checkpoints)
		restore = []string{infos[len(infos)-1].Key}
		lines := requireCount(t, r.file(restore[0], "output/lines"))
		require.Greater(t, lines, committed)
		committed = lines
	}
}

func TestCorruptCheckpointsFallBack(t *testing.T) {
	r := newRig(t)
	var keys []string
	for i := range 4 {
		keys = slices.Insert(keys, 0, r.upload(fmt.Sprint(i, "/"), map[string]string{fmt.Sprint("file", i): "text"}))
	}
	pack := func(prefix string) string {
		names, err := filepath.Glob(r.path("bucket/" + prefix + "/chunks/*"))
		require.NoError(t, err)
		return names[0]
	}
	require.NoError(t, os.Truncate(r.path("bucket/"+keys[0]), 100))
	require.NoError(t, os.Remove(pack("2")))
	require.NoError(t, os.WriteFile(pack("1"), []byte("garbage"), 0o600))

	const list = `cd "$TENURE_OUTPUT_DIR"; found=$(ls); echo "$found" >found`
	some, none := r.attempt("some", wire.ModeSnapshot, list), r.attempt("none", wire.ModeSnapshot, list)
	some.Restore, none.Restore = keys, keys[:3]
	r.order(some, none)
	r.run(Options{})
	require.Equal(t, "file0\n", r.result("some", "found"))
	require.Equal(t, "\n", r.result("none", "found"))
	status := r.awaitPhase("some", wire.PhaseSucceeded)
	require.Equal(t, keys[3], status.Restored)
	require.Equal(t, keys[:3], status.Corrupt)
}

func TestIgnoredRequest(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	late := r.attempt("late", wire.ModeRequest, `until [ -e "$RIG/answer" ]; do sleep 0.05; done;`+counter)
	never, stopped := r.attempt("never", wire.ModeRequest, `echo ok >"$TENURE_OUTPUT_DIR/out";`+waiter), r.attempt("stopped", wire.ModeRequest, waiter)
	late.CheckpointNow, never.Schedule.Every = 1, time.Minute
	r.order(late, never, stopped)
	r.run(Options{})
	r.awaitPhase("stopped", wire.PhaseRunning)
	stopped.Stop = wire.StopAfterCheckpoint
	r.order(late, never, stopped)

	require.Zero(t, r.awaitPhase("stopped", wire.PhaseStopped).Checkpoints)
	r.awaitWarning("never", "not answered")
	r.awaitWarning("late", "not answered")
	r.touch("answer")
	r.awaitCheckpoints("late", 1)
	r.touch("finish")
	require.Equal(t, "ok\n", r.result("never", "out"))
	require.Len(t, r.saved("never"), 1)
}

func TestFailingBucketIsWaitedOut(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// While the bucket is down, the program answers a request, prints more than is kept, and finishes.
	a := r.attempt("a", wire.ModeRequest, `until [ -e "$RIG/down" ]; do sleep 0.02; done
		echo state >"$TENURE_CHECKPOINT_DIR/s"; rm "$TENURE_CHECKPOINT_REQUEST"; sleep 0.5
		head -c 30000000 /dev/zero; echo ok >"$TENURE_OUTPUT_DIR/out"; echo $$ >"$RIG/pid"`)
	a.CheckpointNow = 1
	r.order(a)
	r.run(Options{})
	r.awaitPhase("a", wire.PhaseRunning)
	r.eventually(func() bool { _, err := os.Stat(r.path("disk/attempt-a/requests/checkpoint")); return err == nil })
	r.touch("plain-file")
	r.pointBucketAt("plain-file")
	r.touch("down")
	r.awaitDeath(r.awaitPID("pid"))
	require.Empty(t, r.saved("a"))

	r.pointBucketAt("bucket")
	require.Equal(t, "ok\n", r.result("a", "out"))
	require.Contains(t, r.awaitPhase("a", wire.PhaseSucceeded).Warning, "bucket failed")
	require.Equal(t, "state\n", r.file(checkpoint.ManifestKey("a/", 1), "checkpoint/s"))
	require.True(t, strings.Contains(r.log("a"), "bytes of output were dropped"))
}

func TestRestoreWaitsForAFailingBucket(t *testing.T) {
	r := newRig(t)
	newest, older := r.upload("new/", map[string]string{"v": "new"}), r.upload("old/", map[string]string{"v": "old"})
	require.NoError(t, os.Rename(r.path("bucket/new/chunks"), r.path("chunks")))
	r.touch("bucket/new/chunks")
	a := r.attempt("a", wire.ModeSnapshot, "true")
	a.Restore = []string{newest, older}
	r.order(a)
	r.run(Options{})
	require.Equal(t, wire.PhaseStarting, r.awaitWarning("a", "bucket failed").Phase)
	require.NoError(t, os.Symlink(r.path("chunks"), r.path("mended")))
	require.NoError(t, os.Rename(r.path("mended"), r.path("bucket/new/chunks")))
	require.Equal(t, "new", r.result("a", "v"))
}

func TestFullDisk(t *testing.T) {
	r := newRig(t)
	require.NoError(t, os.Mkdir(r.path("disk"), 0o700))
	smallDisk := []string{"unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=1m tmpfs "$0" && exec "$@"`, r.path("disk")}
	if output, err := exec.Command(smallDisk[0], append(smallDisk[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("cannot mount a small disk: %v: %s", err, output)
	}
	a := r.attempt("a", wire.ModeSnapshot, `echo ok >"$TENURE_OUTPUT_DIR/out"; cat /dev/zero >"$TENURE_CHECKPOINT_DIR/state"; echo filled;`+waiter)
	r.order(a)
	r.spawn(smallDisk...)
	r.awaitLog("a", "filled")
	a.CheckpointNow = 1
	r.order(a)
	require.Contains(t, r.awaitCheckpoints("a", 1).Warning, "no room")
	key := checkpoint.ManifestKey("a/", 1)
	require.Greater(t, len(r.file(key, "checkpoint/state")), 1_000_000)

	b := r.attempt("b", wire.ModeSnapshot, "true")
	b.Restore = []string{key}
	r.order(a, b)
	failed := r.awaitPhase("b", wire.PhaseFailed)
	require.Contains(t, failed.Error, "no space left")
	require.Empty(t, failed.Corrupt)
	r.touch("finish")
	require.Equal(t, "ok\n", r.result("a", "out"))
}
