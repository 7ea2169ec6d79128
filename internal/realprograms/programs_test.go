//go:build linux

package realprograms

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	_ "github.com/tenure/tenure/drivers/local"
	"github.com/tenure/tenure/spot/runner"
)

var (
	wanted = flag.Bool("programs", false, "run real programs through revocations")
	seed   = flag.Int("seed", 1, "seed of the instances' lifetimes")
)

func needPrograms(t *testing.T) {
	if !*wanted {
		t.Skip("needs -programs, which .ci/programs gives")
	}
}

func TestProgramsFinishThroughRevocations(t *testing.T) {
	needPrograms(t)
	const train = `python3 train.py "$TENURE_CHECKPOINT_DIR/model.pkl" "$TENURE_OUTPUT_DIR/result"`
	const lammps = `lmp -in melt.in -var result "$TENURE_OUTPUT_DIR/result" -var from "$({ ls -t restart_* || echo none; } | head -n 1)"`
	for _, c := range []struct {
		name, command string
		how           runner.Checkpoint
	}{
		{"scikit-learn-snapshot", train + " periodic", runner.Checkpoint{Mode: runner.ModeSnapshot}},
		// On a fast machine periodic saves would leave no quiet to end a signalled one,
		// and the agent's shortest wait for that quiet outlasts these instances.
		{"scikit-learn-signal", train, runner.Checkpoint{Mode: runner.ModeSignal, Signal: "SIGUSR1"}},
		{"scikit-learn-exit", train + " exit", runner.Checkpoint{Mode: runner.ModeSignal, Signal: "SIGTERM"}},
		{"lammps", lammps, runner.Checkpoint{Mode: runner.ModeSnapshot, Paths: []string{"restart_*"}}},
		{"xz", `seq 4000000 >large; xz -T1 <large >"$TENURE_OUTPUT_DIR/result"`, runner.Checkpoint{Mode: runner.ModeProcess}},
		{"threads", `python3 threads.py "$TENURE_OUTPUT_DIR/result"`, runner.Checkpoint{Mode: runner.ModeProcess}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("OMP_NUM_THREADS", "1")
			want, took := runUndisturbed(t, c.command)
			job := runner.Job{
				Name: c.name, Command: []string{"sh", "-c", c.command}, Checkpoint: c.how,
				Dir: "testdata", Files: []string{"train.py", "melt.in", "threads.py"},
			}
			// How many revocations a run meets depends on how busy the machine is.
			for lives, revocations := 10, 0; revocations < 10; lives *= 2 {
				var got string
				got, revocations = runDisturbed(t, job, took, lives)
				require.Equal(t, want, got)
			}
		})
	}
}

// runDisturbed makes the instances' mean life, an hour on the market's clock, go so many times into the undisturbed run.
func runDisturbed(t *testing.T, job runner.Job, undisturbed time.Duration, lives int) (result string, revocations int) {
	job.Work = time.Duration(lives) * time.Hour
	// At the usual price, a job whose checkpoints are slow would finish on demand, undisturbed.
	provider := fmt.Sprintf("local://?mtbf=1h&notice=0s&on_demand=1000&seed=%d&speed=%d", *seed, job.Work/undisturbed)
	output, began := t.TempDir(), time.Now()
	r, err := runner.New(t.Context(), t.TempDir(), runner.Options{ProviderURLs: []string{provider}, Output: output, OnEvent: func(e runner.Event) {
		if e.Kind == runner.EventWarning {
			t.Log(e.Message)
		}
	}})
	require.NoError(t, err)
	defer r.Close()
	report, err := r.Run(t.Context(), job)
	require.NoError(t, err, "%+v", report.TaskReports)
	require.Zero(t, report.TaskReports[0].Failures)
	t.Logf("%.0f s undisturbed, or %d mean lives; %.0f s with %d revocations and %d checkpoints",
		undisturbed.Seconds(), lives, time.Since(began).Seconds(), report.Revocations, report.Checkpoints)
	return digest(t, filepath.Join(output, "0")), report.Revocations
}

func runUndisturbed(t *testing.T, command string) (result string, took time.Duration) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))
	cmd := exec.Command("sh", "-c", command)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "TENURE_CHECKPOINT_DIR=.", "TENURE_OUTPUT_DIR=.")
	began := time.Now()
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return digest(t, dir), time.Since(began)
}

func digest(t *testing.T, dir string) string {
	data, err := os.ReadFile(filepath.Join(dir, "result"))
	require.NoError(t, err)
	require.NotEmpty(t, data)
	return fmt.Sprintf("%x", sha256.Sum256(data))
}
