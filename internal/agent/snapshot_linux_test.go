package agent

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

// uploadState saves a checkpoint whose state is the file n.
func (r *rig) uploadState(prefix, n string) string {
	dir := r.TempDir()
	require.NoError(r, os.WriteFile(dir+"/n", []byte(n), 0o644))
	info, err := r.store.Save(r.Context(), checkpoint.Dirs{Checkpoint: dir}, checkpoint.SaveOptions{Prefix: prefix, Work: time.Hour})
	require.NoError(r, err)
	return info.Key
}

func TestSnapshotWaitsForAFileThatIsBeingWritten(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.attempt("a", wire.ModeSnapshot, `while :; do { echo begin; sleep 0.2; echo end; } >"$TENURE_CHECKPOINT_DIR/n"; echo up; sleep 0.3; done`)
	a.Checkpoint.Allowed = 24 * time.Hour // however busy this machine is
	r.order(a)
	r.run(Options{})
	r.awaitLog("a", "up")
	a.Schedule.Every = time.Second
	r.order(a)
	r.awaitCheckpoints("a", 4)
	for _, info := range r.saved("a") {
		require.Equal(t, "begin\nend\n", r.file(info.Key, "checkpoint/n"))
	}
}

func TestSnapshotHoldsTheWorkOfTheLastSave(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// The file stays open, as a database's does.
	a := r.attempt("a", wire.ModeSnapshot, `exec 3>"$TENURE_CHECKPOINT_DIR/n"; echo 1 >&3; echo saved
		until [ -e "$RIG/again" ]; do sleep 0.02; done; echo 2 >&3;`+waiter)
	r.order(a)
	r.run(Options{})
	r.awaitLog("a", "saved")
	saved := r.await("a", func(s wire.AttemptStatus) bool { return s.Work > 0 }).Work
	r.await("a", func(s wire.AttemptStatus) bool { return s.Work > saved+time.Hour })
	a.Schedule.Every = 10 * time.Minute
	r.order(a)
	first := r.awaitCheckpoints("a", 1)
	require.Less(t, first.CheckpointWork, saved+30*time.Minute)

	idle := r.await("a", func(s wire.AttemptStatus) bool { return s.Work > first.Work+30*time.Minute })
	require.Equal(t, 1, idle.Checkpoints, "nothing new was saved")
	r.touch("again")
	require.Greater(t, r.awaitCheckpoints("a", 2).CheckpointWork, idle.Work-5*time.Minute)
	require.Equal(t, "1\n2\n", r.file(checkpoint.ManifestKey("a/", 2), "checkpoint/n"))
}

func TestProgramThatNeverSavesGetsAWarning(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.attempt("a", wire.ModeSnapshot, `echo log >"$TENURE_OUTPUT_DIR/log"; echo 1 >state;`+waiter)
	a.Schedule.Every = time.Minute
	r.order(a)
	r.run(Options{})
	r.awaitWarning("a", "has saved nothing")
	require.Zero(t, r.awaitCheckpoints("a", 1).CheckpointWork)
}

func TestBadRestoreFallsBack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// It keeps saving: a save from before the agent starts to count work shows no progress.
	const script = `f=$TENURE_CHECKPOINT_DIR/n; n=$(cat "$f" 2>/dev/null || echo none); echo "from $n"
		[ "$n" != torn ] || exit 1; while :; do echo new >"$f"; sleep 0.3; done`
	var torn []string
	for i := range maxRejected {
		torn = append(torn, r.uploadState(fmt.Sprint(i, "/"), "torn"))
	}
	older, anew, hopeless := r.attempt("older", wire.ModeSnapshot, script), r.attempt("anew", wire.ModeSnapshot, script), r.attempt("hopeless", wire.ModeSnapshot, script)
	older.Restore, anew.Restore, hopeless.Restore = []string{torn[0], r.uploadState("good/", "good")}, torn[:1], torn
	older.Schedule.Every, anew.Schedule.Every = time.Minute, time.Minute
	r.order(older, anew, hopeless)
	r.run(Options{})
	for id, from := range map[string]string{"older": "good", "anew": "none"} {
		require.Equal(t, torn[:1], r.await(id, func(s wire.AttemptStatus) bool { return len(s.Corrupt) > 0 }).Corrupt)
		r.awaitLog(id, "from torn\nfrom torn\nfrom "+from+"\n")
	}
	require.Empty(t, r.awaitPhase("hopeless", wire.PhaseFailed).Corrupt, "the fault may be the program's")
}

func TestPathsAndStartFrom(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.attempt("a", wire.ModeSnapshot, `mkdir -p runs; cp "$TENURE_CHECKPOINT_DIR/n" runs/restart.1; echo scratch >runs/scratch; echo up;`+waiter)
	a.Checkpoint.Paths, a.StartFrom = []string{"runs/restart.*"}, r.uploadState("first/", "seed\n")
	r.order(a)
	r.run(Options{})
	r.awaitLog("a", "up")
	a.Stop = wire.StopAfterCheckpoint
	r.order(a)
	r.awaitPhase("a", wire.PhaseStopped)

	a.ID, a.Prefix, a.Stop, a.Restore = "b", "b/", "", []string{checkpoint.ManifestKey("a/", 1)}
	a.Inputs = []wire.Input{{Manifest: r.upload("files/", map[string]string{"input": "input\n"}), Dir: "runs"}}
	a.Command[2] = `{ cat runs/*; ls "$TENURE_CHECKPOINT_DIR"; } >"$TENURE_OUTPUT_DIR/out"`
	r.order(a)
	require.Equal(t, "input\nseed\nn\n", r.result("b", "out"))
}

func TestSaveOnTheWayOutIsKept(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.attempt("a", wire.ModeSnapshot, `sh -c "$INNER"; true`)
	a.Env["INNER"] = `trap 'sleep 0.3; echo last >"$TENURE_CHECKPOINT_DIR/n"; exit 1' TERM; echo up;` + waiter
	r.order(a)
	r.run(Options{})
	r.awaitLog("a", "up")
	a.Stop = wire.StopAfterCheckpoint
	r.order(a)
	last := r.awaitPhase("a", wire.PhaseStopped).Checkpoints
	require.Equal(t, "last\n", r.file(checkpoint.ManifestKey("a/", last), "checkpoint/n"))
}

func TestPatienceCoversWhatTheJobGrants(t *testing.T) {
	a := &attempt{speed: 1}
	a.orders.Checkpoint = wire.Checkpoint{Cost: time.Second, Allowed: 5 * time.Minute}
	require.Greater(t, a.patience(), 5*time.Minute)
}

func TestLinkedOutputIsStoredAsData(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.order(r.attempt("a", wire.ModeNone, `echo payload >big; ln -s "$PWD/big" /etc/passwd "$TENURE_OUTPUT_DIR"`))
	r.run(Options{})
	r.awaitPhase("a", wire.PhaseSucceeded)
	require.Contains(t, r.status().Attempts[0].Warning, `"passwd" is stored as a link`)
	r.order()
	r.eventually(func() bool { return !exists(r.path("disk/attempt-a")) })
	require.Equal(t, "payload\n", r.file(checkpoint.ManifestKey("a/", 1), "output/big"))
}

// The time per operation is the longest that the program stood still in one snapshot.
func BenchmarkSnapshotOfUnchangedGiB(b *testing.B) {
	r := newRig(b)
	r.control.Speed = 1
	a := r.attempt("a", wire.ModeSnapshot, `head -c 1G /dev/zero | split -b 16M - "$TENURE_CHECKPOINT_DIR/"; echo up; exec "$SELF" pauses`)
	a.Env["SELF"] = self(b)
	r.order(a)
	r.run(Options{})
	r.awaitLog("a", "up")
	var longest time.Duration
	for b.Loop() {
		a.CheckpointNow++
		r.order(a)
		r.awaitCheckpoints("a", a.CheckpointNow)
	}
	for _, gap := range strings.Fields(r.log("a"))[1:] {
		n, _ := strconv.Atoi(gap)
		longest = max(longest, time.Duration(n))
	}
	b.ReportMetric(float64(longest), "ns/op")
}
