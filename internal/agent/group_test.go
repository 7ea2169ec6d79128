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
