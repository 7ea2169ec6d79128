//go:build unix

package agent

import (
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

func needExactPause(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux pauses a program within its answer")
	}
}

func TestRequestedCheckpointHoldsNoLaterOutput(t *testing.T) {
	for _, state := range []string{"n", "state.json"} {
		t.Run(state, func(t *testing.T) {
			r := newRig(t)
			a := r.attempt("a", wire.ModeRequest, counter)
			if state == "n" {
				needExactPause(t)
			} else {
				a.Command = []string{self(t), "count"}
			}
			a.Schedule.Every = 30 * time.Second
			r.order(a)
			r.run(Options{})
			r.awaitCheckpoints("a", 15)
			a.Stop = wire.StopAfterCheckpoint
			r.order(a)
			stopped := r.awaitPhase("a", wire.PhaseStopped)
			infos, lines := r.saved("a"), 0
			require.Len(t, infos, stopped.Checkpoints)
			for _, info := range infos {
				lines = requireCount(t, r.file(info.Key, "output/lines"))
				require.Equal(t, strconv.Itoa(lines), strings.TrimSpace(r.file(info.Key, "checkpoint/"+state)))
			}

			last := infos[len(infos)-1]
			a.ID, a.Prefix, a.Stop, a.Restore = "b", "b/", "", []string{last.Key}
			r.order(a)
			status := r.awaitCheckpoints("b", 1)
			require.Equal(t, last.Key, status.Restored)
			require.Greater(t, status.CheckpointWork, last.Work)
			r.touch("finish")
			require.Greater(t, requireCount(t, r.result("b", "lines")), lines)
			require.Equal(t, "from "+strconv.Itoa(lines)+"\n", r.log("b"))
		})
	}
}

// The request is out before the handler is set, and the program is behind a shell that has none.
func TestSignalWaitsForAHandler(t *testing.T) {
	needExactPause(t)
	r := newRig(t)
	a := r.attempt("a", wire.ModeRequest, `sleep 0.1; sh -c "$INNER"; true`)
	a.Env["INNER"] = `trap 'echo ok >"$TENURE_CHECKPOINT_DIR/s"; rm "$TENURE_CHECKPOINT_REQUEST"' USR1; ` + waiter
	a.Checkpoint.Signal, a.CheckpointNow = "SIGUSR1", 1
	r.order(a)
	r.run(Options{})
	r.awaitCheckpoints("a", 1)
	a.CheckpointNow = 2
	r.order(a)
	r.awaitCheckpoints("a", 2)
	r.touch("finish")
	require.Equal(t, 2, r.awaitPhase("a", wire.PhaseSucceeded).Checkpoints)
	require.Equal(t, "ok\n", r.file(checkpoint.ManifestKey("a/", 2), "checkpoint/s"))
}

func TestCommandMode(t *testing.T) {
	r := newRig(t)
	a := r.attempt("a", wire.ModeCommand, `cat loaded >"$TENURE_OUTPUT_DIR/out"; echo $$ >"$RIG/pid"; `+waiter)
	a.Checkpoint.Save = []string{"sh", "-c", `[ -e tried ] || { touch tried; exit 9; }; echo $TENURE_PID >"$TENURE_CHECKPOINT_DIR/dump"`}
	a.Checkpoint.Restore = []string{"sh", "-c", `cp "$TENURE_CHECKPOINT_DIR/dump" loaded`}
	a.CheckpointNow = 1
	r.order(a)
	r.run(Options{})
	r.awaitWarning("a", "save command: exit status 9")
	r.awaitCheckpoints("a", 1)
	pid := r.awaitPID("pid")

	a.ID, a.Prefix, a.CheckpointNow, a.Restore = "b", "b/", 0, []string{checkpoint.ManifestKey("a/", 1)}
	r.order(a)
	r.awaitDeath(pid)
	r.touch("finish")
	require.Equal(t, strconv.Itoa(pid)+"\n", r.result("b", "out"))
}

// The writer, in a process group of its own, appends to two files in turn. A
// large file lies between them, so only a paused writer is seen consistently.
func TestSnapshotPausesEveryProcess(t *testing.T) {
	needExactPause(t)
	r := newRig(t)
	a := r.attempt("a", wire.ModeSnapshot, `cd "$TENURE_CHECKPOINT_DIR"; head -c 2000000 /dev/zero >m
		timeout 600 sh -c 'echo >a; echo >z; echo up; while :; do echo >>a; echo >>z; done'; true`)
	r.order(a)
	r.run(Options{})
	r.awaitLog("a", "up")
	a.Schedule.Every = 20 * time.Second
	r.order(a)
	r.awaitCheckpoints("a", 8)
	a.Stop = wire.StopNow
	r.order(a)
	r.awaitPhase("a", wire.PhaseStopped)
	sizes := map[int]bool{}
	for _, info := range r.saved("a") {
		first, second := len(r.file(info.Key, "checkpoint/a")), len(r.file(info.Key, "checkpoint/z"))
		require.Contains(t, []int{0, 1}, first-second)
		sizes[first] = true
	}
	require.Greater(t, len(sizes), 1, "the writer was not resumed")
}

func TestCheckpointsFollowTheSchedule(t *testing.T) {
	schedule := wire.Schedule{At: []time.Duration{5, 9}, Every: 10}
	for saved, want := range map[time.Duration]time.Duration{0: 5, 5: 9, 8: 9, 9: 19, 25: 35} {
		mark, ok := nextMark(schedule, saved)
		require.True(t, ok)
		require.Equal(t, want, mark)
	}

	r := newRig(t)
	a := r.attempt("a", wire.ModeRequest, counter)
	a.Schedule.At = []time.Duration{10 * time.Minute}
	r.order(a)
	r.run(Options{})
	require.GreaterOrEqual(t, r.awaitCheckpoints("a", 1).CheckpointWork, 10*time.Minute-time.Millisecond)
	status := r.await("a", func(s wire.AttemptStatus) bool { return s.Work > s.CheckpointWork+10*time.Minute })
	require.Equal(t, 1, status.Checkpoints)
	require.Positive(t, status.CheckpointCost)
}
