//go:build linux

package realprograms

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/local"
	"github.com/tenure/tenure/spot/runner"
)

func TestPyTorchLosesANodeThreeTimes(t *testing.T) {
	if !*wanted {
		t.Skip("needs -programs")
	}
	python := cmp.Or(os.Getenv("TENURE_TEST_PYTORCH"), "python3")
	t.Setenv("OMP_NUM_THREADS", "1")
	t.Setenv("GLOO_SOCKET_IFNAME", "lo")
	provider, err := local.New(local.Options{Dir: t.TempDir(), Speed: 10})
	require.NoError(t, err)
	var running []string
	output, lastLoss, losses := t.TempDir(), 0, 0
	r, err := runner.New(t.Context(), t.TempDir(), runner.Options{Providers: []drivers.Provider{provider}, Output: output, OnEvent: func(e runner.Event) {
		switch {
		case e.Kind == runner.EventLaunched:
			running = append(running, e.Instance)
		case e.Kind == runner.EventCheckpointed && e.Attempt > lastLoss && losses < 3:
			// The other node, the leader, and the other again.
			victim := slices.IndexFunc(running, func(id string) bool { return (id == e.Instance) == (losses == 1) })
			require.NoError(t, provider.Revoke(t.Context(), running[victim]))
			running, lastLoss, losses = slices.Delete(running, victim, victim+1), e.Attempt, losses+1
		}
	}})
	require.NoError(t, err)
	defer r.Close()
	report, err := r.Run(t.Context(), runner.Job{
		Name: "ddp", Nodes: 2, Command: []string{python, "ddp.py"}, Dir: "testdata", Files: []string{"ddp.py"}, Work: 5 * time.Minute,
		Checkpoint: runner.Checkpoint{Mode: runner.ModeSignal, Signal: "SIGUSR1", MaxInterval: 30 * time.Second},
	})
	require.NoError(t, err, "%+v", report.TaskReports)
	require.Equal(t, []int{3, 0, 5}, []int{report.Revocations, report.TaskReports[0].Failures, len(report.Instances)})
	require.NoDirExists(t, filepath.Join(output, "0/node-1"), "both ranks end with the same weights")
	require.Equal(t, trainUndisturbed(t, python), digest(t, filepath.Join(output, "0")))
}

func trainUndisturbed(t *testing.T, python string) string {
	var ranks [2]*exec.Cmd
	dirs := [2]string{t.TempDir(), t.TempDir()}
	for rank, dir := range dirs {
		ranks[rank] = exec.CommandContext(t.Context(), python, "testdata/ddp.py")
		ranks[rank].Env = append(os.Environ(), "TENURE_CHECKPOINT_DIR="+dir, "TENURE_OUTPUT_DIR="+dir,
			"TENURE_NODES=2", "TENURE_NODE_RANK="+strconv.Itoa(rank), "TENURE_LEADER=127.0.0.1:29499")
		require.NoError(t, ranks[rank].Start())
	}
	for _, rank := range ranks {
		require.NoError(t, rank.Wait())
	}
	return digest(t, dirs[0])
}
