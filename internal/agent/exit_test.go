//go:build unix

package agent

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/wire"
)

func TestAnAttemptFailsAtItsTimeLimit(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	hung := r.attempt("hung", "none", `trap 'exit 0' TERM; echo $$ > "$RIG/pid"; sleep 600 & wait`)
	r.order(hung)
	r.run(Options{})
	pid := r.awaitPID("pid")
	hung.TimeLimit = time.Millisecond
	r.order(hung)
	status := r.awaitPhase("hung", wire.PhaseFailed)
	require.Contains(t, status.Error, "limits.task_time", "even though it exits 0 on SIGTERM")
	require.Zero(t, status.ExitCode)
	r.awaitDeath(pid)
}

func TestASaveAtTheTimeLimitIsKept(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.attempt("a", wire.ModeSnapshot, `trap 'echo last >"$TENURE_CHECKPOINT_DIR/state"; exit 0' TERM; echo up; sleep 600 & wait`)
	r.order(a)
	r.run(Options{})
	r.awaitLog("a", "up")
	a.TimeLimit = time.Millisecond
	r.order(a)
	require.Equal(t, 1, r.awaitPhase("a", wire.PhaseFailed).Checkpoints)
	require.Equal(t, "last\n", r.file(r.saved("a")[0].Key, "checkpoint/state"))
}

func TestOnlyAKillForMemorySaysSo(t *testing.T) {
	t.Parallel()
	require.Equal(t, 12, countMemoryKills("drop_slab 3\noom_kill 12\nnuma_hit 7\n"))
	require.Zero(t, countMemoryKills(""))
	failure := errors.New("failed")
	require.Equal(t, failure, explainMemory(failure, 137, 0, 1<<30))
	require.ErrorContains(t, explainMemory(failure, 137, 1, 1<<30), "killed for lack of memory, last seen using 1.0 GiB")
	require.ErrorContains(t, explainMemory(failure, 1, 1, 1<<30), "failed; meanwhile")
}
