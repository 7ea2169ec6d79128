//go:build unix

package agent

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/wire"
)

func TestASetupThatIsCutShortRunsAgainFromNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	stopped := r.attempt("stopped", "none", "true")
	next := r.attempt("next", "none", `cp "$TENURE_SETUP_DIR/runs" "$TENURE_OUTPUT_DIR"`)
	script := `echo run >> "$TENURE_SETUP_DIR/runs"; [ -e "$RIG/pid" ] || { echo $$ > "$RIG/pid"; sleep 600; }`
	stopped.Setup = &wire.Setup{ID: "job", Command: []string{"sh", "-c", script}, Env: stopped.Env}
	next.Setup = stopped.Setup
	r.order(stopped)
	r.run(Options{})
	pid := r.awaitPID("pid")
	stopped.Stop = wire.StopAfterCheckpoint
	r.order(stopped, next)
	r.awaitPhase("stopped", wire.PhaseStopped)
	r.awaitDeath(pid)
	require.Equal(t, "run\n", r.result("next", "runs"))
}

func TestSetupInAContainer(t *testing.T) {
	image, _ := usePodman(t)
	r := newRig(t)
	task := r.attempt("task", "none", `cp "$TENURE_SETUP_DIR/marker" "$TENURE_OUTPUT_DIR" && ! rm "$TENURE_SETUP_DIR/marker"`)
	task.Image, task.Setup = image, &wire.Setup{ID: "job", Command: []string{"sh", "-c", `cp /marker "$TENURE_SETUP_DIR"`}}
	r.order(task)
	r.run(Options{})
	require.Equal(t, "inside\n", r.result("task", "marker"))
}
