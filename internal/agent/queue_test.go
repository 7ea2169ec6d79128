//go:build unix

package agent

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/wire"
)

func TestQueuedAttemptsRunInTurnUnlessWithdrawn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.control.Slots = 1
	first := r.attempt("first", "none", `until [ -e "$RIG/go" ]; do sleep 0.01; done; echo first >> "$RIG/order"`)
	second := r.attempt("second", "none", `echo second >> "$RIG/order"`)
	third := r.attempt("third", "none", `echo third >> "$RIG/order"`)
	r.order(first, second, third)
	r.run(Options{})
	r.awaitPhase("first", wire.PhaseRunning)
	require.Len(t, r.status().Attempts, 1)

	first.Withdraw, second.Withdraw = true, true
	r.order(first, second, third)
	require.True(t, r.awaitPhase("second", wire.PhaseStopped).Withdrawn)
	r.touch("go")
	r.awaitPhase("third", wire.PhaseSucceeded)
	order, err := os.ReadFile(r.path("order"))
	require.NoError(t, err)
	require.Equal(t, "first\nthird\n", string(order))
}

func TestANoticeGivesTheQueueBack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.control.Slots = 1
	r.order(r.attempt("first", "none", "sleep 600"), r.attempt("second", "none", "true"))
	notice := make(chan struct{})
	r.run(Options{Notice: notice})
	r.awaitPhase("first", wire.PhaseRunning)
	close(notice)
	require.True(t, r.awaitPhase("second", wire.PhaseStopped).Withdrawn)
}

func TestALostInputIsNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	attempt := r.attempt("a", "none", "true")
	attempt.Inputs = []wire.Input{{Manifest: "files/manifests/000000000.json"}}
	r.order(attempt)
	r.run(Options{})
	require.Equal(t, []string{attempt.Inputs[0].Manifest}, r.awaitPhase("a", wire.PhaseFailed).Corrupt)
}
