//go:build unix

package agent

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/wire"
)

func TestANodeWithNoControllerStopsWhenAnotherFallsSilent(t *testing.T) {
	r := newRig(t)
	r.control.Idle = 300 * time.Millisecond
	order := r.attempt("a", wire.ModeNone, "sleep 600")
	order.Node = &wire.Node{Members: []wire.Member{{Attempt: "a/", Instance: r.prefix}, {Attempt: "b/", Instance: "dead/"}}}
	require.NoError(t, r.bucket.WriteAll(t.Context(), wire.MeetingKey("b/", "start"), []byte(`{"reports":[{}]}`), nil))
	r.order(order)
	require.NoError(t, <-r.run(Options{}))
	status := r.status().Attempts[0]
	require.Equal(t, wire.PhaseStopped, status.Phase)
	require.Positive(t, status.Work)
	require.Equal(t, "node 1 has fallen silent", status.Warning)
}

func TestALastSaveDoesNotWaitForANodeThatHasFinished(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.control.Speed = 1
	members := []wire.Member{{Attempt: "late/", Instance: r.prefix}, {Attempt: "done/", Instance: r.prefix}}
	late := r.attempt("late", wire.ModeSignal, `trap 'touch "$TENURE_CHECKPOINT_DIR/state"; exit' TERM; echo ready; `+waiter)
	late.Node = &wire.Node{Rank: 0, Members: members, SavesAll: true}
	done := r.attempt("done", wire.ModeSignal, "true")
	done.Node = &wire.Node{Rank: 1, Members: members, SavesAll: true}
	// At this cost, a node that waits until its patience ends would do so for hours.
	late.Checkpoint.Signal, late.Checkpoint.Cost = "SIGTERM", time.Hour
	done.Checkpoint = late.Checkpoint
	r.order(late, done)
	r.run(Options{})
	r.awaitPhase("done", wire.PhaseSucceeded)
	r.awaitLog("late", "ready")

	// A checkpoint's signal is sent once all nodes attend it. This one came, and finished before its own signal.
	require.NoError(t, r.bucket.WriteAll(t.Context(), wire.MeetingKey("done/", "1"), []byte(`{"reports":[{}]}`), nil))
	late.CheckpointNow++
	r.order(late, done)
	require.True(t, r.awaitPhase("late", wire.PhaseStopped).Yielded)
	require.Empty(t, r.saved("late"), "one node's part is no checkpoint")
}

func TestANodeThatIsAStepLateIsAwaitedNoLongerThanAnswersTake(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.control.Speed = 1
	members := []wire.Member{{Attempt: "early/", Instance: r.prefix}, {Attempt: "late/", Instance: r.prefix}}
	node := func(rank int, id, canAnswer string) wire.Attempt {
		order := r.attempt(id, wire.ModeRequest, `until [ -e "$RIG/finish" ]; do
			[ -e "$TENURE_CHECKPOINT_REQUEST" ] && { `+canAnswer+`; } && rm "$TENURE_CHECKPOINT_REQUEST"
			sleep 0.02
		done`)
		order.Node = &wire.Node{Rank: rank, Members: members, SavesAll: true}
		order.Checkpoint.Cost = time.Hour // a measured cost includes earlier waits, so waiting for that long would make it grow
		return order
	}
	// Once they are out of step, the late one cannot answer until the early one has been let go and asked again.
	early := node(0, "early", `[ ! -e "$RIG/out-of-step" ] || echo >>"$RIG/out-of-step"`)
	late := node(1, "late", `[ ! -e "$RIG/out-of-step" ] || [ "$(wc -l <"$RIG/out-of-step")" -ge 2 ]`)
	r.order(early, late)
	r.run(Options{})
	r.awaitPhase("early", wire.PhaseRunning)
	r.awaitPhase("late", wire.PhaseRunning)
	for n := 1; n <= 2; n++ {
		early.CheckpointNow++
		late.CheckpointNow++
		r.order(early, late)
		r.awaitCheckpoints("early", n)
		require.Equal(t, n, r.awaitCheckpoints("late", n).Checkpoints)
		r.touch("out-of-step")
	}
}
