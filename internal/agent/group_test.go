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
