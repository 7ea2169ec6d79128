//go:build linux

package runner_test

import (
	"context"
	"crypto/sha256"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot/runner"
)

const lockSteps = 150

// slowRestart makes a node that is done worth keeping, however long a busy machine takes over the others.
const slowRestart = 30 * time.Minute

// An addressed provider gives its instances a loopback address of their own.
// On a shared one, the leaders of parallel tests would now and then draw the same port.
type addressed struct {
	*rig
	address netip.Addr
}

func (a addressed) Launch(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	instance, err := a.rig.Launch(ctx, spec)
	instance.Addresses = []string{a.address.String()}
	return instance, err
}

func (a addressed) Get(ctx context.Context, id string) (drivers.Instance, error) {
	instance, err := a.rig.Get(ctx, id)
	instance.Addresses = []string{a.address.String()}
	return instance, err
}

func (a addressed) List(ctx context.Context, tags map[string]string) ([]drivers.Instance, error) {
	instances, err := a.rig.List(ctx, tags)
	for i := range instances {
		instances[i].Addresses = []string{a.address.String()}
	}
	return instances, err
}

func newGroupRig(t *testing.T, from, when string, how runner.Checkpoint) *rig {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("needs python3")
	}
	r := newRig(t)
	hash := sha256.Sum256([]byte(r.state))
	r.opts.Providers = []drivers.Provider{addressed{r, netip.AddrFrom4([4]byte{127, hash[0], hash[1], 2})}}
	how.From, how.MaxInterval, how.Cost = from, 40*time.Second, 2*time.Minute
	how.Restart = slowRestart
	r.job = runner.Job{
		Name: "job", Nodes: 3, Command: []string{"python3", "lockstep.py", from, when}, Dir: "testdata", Files: []string{"lockstep.py"},
		Env: map[string]string{"STEPS": strconv.Itoa(lockSteps), "ALARM": filepath.Join(r.state, "alarm")}, Work: 5 * time.Minute, Checkpoint: how,
	}
	return r
}

func (r *rig) runLockstep() runner.Report {
	report := r.run()
	require.NoFileExists(r, r.job.Env["ALARM"])
	require.Zero(r, report.TaskReports[0].Failures, report.TaskReports[0].Error)
	total := 0
	steps, err := strconv.Atoi(r.job.Env["STEPS"])
	require.NoError(r, err)
	for step := range steps {
		total = (3*total + (0+1+2)*step) % 1000003
	}
	want := strconv.Itoa(total)
	for name, text := range map[string]string{"rank-0": want, "rank-1": want, "rank-2": want, "same": want, "differs": "0", "node-1/differs": "1", "node-2/differs": "2"} {
		got, err := os.ReadFile(filepath.Join(r.output, "0", name))
		require.NoError(r, err)
		require.Equal(r, text, string(got), name)
	}
	require.NoFileExists(r, filepath.Join(r.output, "0/node-1/same"))
	return report
}

func TestAGroupGoesOnFromOneCheckpoint(t *testing.T) {
	for when, how := range map[string]runner.Checkpoint{
		"request": {Mode: runner.ModeRequest}, "often": {Mode: runner.ModeSnapshot}, "exit": {Mode: runner.ModeSignal, Signal: "SIGTERM"},
	} {
		for _, from := range []string{"leader", "all"} {
			t.Run(from+"-"+when, func(t *testing.T) {
				t.Parallel()
				r := newGroupRig(t, from, when, how)
				// First a node other than the leader is lost, and then the leader.
				var losses, lastLoss int
				r.opts.OnEvent = func(e runner.Event) {
					if e.Kind != runner.EventCheckpointed || e.Work == 0 || e.Attempt <= lastLoss || len(r.seen(runner.EventRevoked)) < losses || losses == 2 {
						return
					}
					if losses == 0 {
						launched := r.seen(runner.EventLaunched)
						e.Instance = launched[slices.IndexFunc(launched, func(other runner.Event) bool { return other.Instance != e.Instance })].Instance
					}
					r.revoke(e)
					losses, lastLoss = losses+1, e.Attempt
				}
				report := r.runLockstep()
				require.Len(t, report.Instances, 3+report.Revocations, "the survivors are kept")
				require.Positive(t, report.Revocations)
				starts := r.seen(runner.EventStarted)
				require.Positive(t, starts[len(starts)-1].Work)
			})
		}
	}
}

func TestAGroupWithQuickStepsIsCaughtAtOneOfThem(t *testing.T) {
	t.Parallel()
	r := newGroupRig(t, "all", "request", runner.Checkpoint{Mode: runner.ModeRequest})
	r.job.Env["STEPS"], r.job.Env["PAUSE"] = "8000", "0.0002"
	r.job.Checkpoint.Cost = time.Second
	r.once(runner.EventCheckpointed, 2, r.revoke)
	require.Equal(t, 1, r.runLockstep().Revocations)
	starts := r.seen(runner.EventStarted)
	require.Positive(t, starts[len(starts)-1].Work)
}

func TestAGroupFallsBackTogetherFromOneCorruptPart(t *testing.T) {
	t.Parallel()
	r := newGroupRig(t, "all", "request", runner.Checkpoint{Mode: runner.ModeRequest})
	var revoked atomic.Bool
	r.once(runner.EventCheckpointed, 2, func(e runner.Event) {
		revoked.Store(true)
		r.revoke(e)
	})
	r.launch = func(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
		if revoked.Swap(false) {
			folders, _ := filepath.Glob(filepath.Join(r.state, "bucket/jobs/*/attempts/*/manifests"))
			for _, folder := range folders[:min(len(folders), 2)] { // at least one is not the leader's
				manifests, _ := filepath.Glob(filepath.Join(folder, "*.json"))
				for _, manifest := range manifests[min(len(manifests), 1):] {
					_ = os.Truncate(manifest, 40) // the warning below shows that it worked
				}
			}
		}
		return r.Provider.Launch(ctx, spec)
	}
	r.runLockstep()
	var warnings []string
	for _, e := range r.seen(runner.EventWarning) {
		warnings = append(warnings, e.Message)
	}
	require.Contains(t, strings.Join(warnings, "\n"), "a checkpoint is corrupt")
}

func TestAGroupThatEndsOnEverySignalStillFinishes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// It waits for the first signal, however late that comes.
	const script = `
trap 'touch "$SIGNALLED"; exit 0' TERM
until [ -e "$SIGNALLED" ]; do sleep 0.02; done
for i in $(seq 20); do sleep 0.05; done
touch "$TENURE_OUTPUT_DIR/$TENURE_NODE_RANK"`
	r.job = runner.Job{
		Name: "job", Nodes: 2, Work: time.Minute, Checkpoint: runner.Checkpoint{Mode: runner.ModeSignal, Signal: "TERM", MaxInterval: 20 * time.Second},
		Command: []string{"sh", "-c", script}, Env: map[string]string{"SIGNALLED": filepath.Join(r.state, "signalled")},
	}
	report := r.run()
	require.Greater(t, report.TaskReports[0].Attempts, 1)
	require.Zero(t, report.TaskReports[0].Failures)
	require.FileExists(t, filepath.Join(r.output, "0/0"))
}

func TestNodesThatLeaveAtASignalAreKeptWhileTheLeaderSaves(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// The other node never sees the signal, so its exit looks like a result. The leader's save outlasts a restart.
	const script = `
[ -e "$TENURE_CHECKPOINT_DIR/saved" ] && exit
[ "$TENURE_NODE_RANK" = 0 ] && trap 'touch "$LEAVE"; sleep 3; touch "$TENURE_CHECKPOINT_DIR/saved"; exit' TERM
until [ -e "$LEAVE" ]; do sleep 0.02; done`
	r.job = runner.Job{
		Name: "job", Nodes: 2, Work: time.Hour, Command: []string{"sh", "-c", script}, Env: map[string]string{"LEAVE": filepath.Join(r.state, "leave")},
		Checkpoint: runner.Checkpoint{Mode: runner.ModeSignal, Signal: "TERM", MaxInterval: 20 * time.Second, Cost: 30 * time.Minute},
	}
	report := r.run()
	require.Greater(t, report.TaskReports[0].Attempts, 1)
	require.Len(t, report.Instances, 2)
}

func TestOneNodesFailureIsTheTasks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.job = runner.Job{
		Name: "job", Nodes: 2, Work: time.Minute, Limits: runner.Limits{Failures: 2},
		Command: []string{"sh", "-c", `echo "I am $TENURE_NODE_RANK of $TENURE_NODES"; exit $((7 * TENURE_NODE_RANK))`},
	}
	run, err := runner.New(t.Context(), r.state, r.opts)
	require.NoError(t, err)
	defer run.Close()
	report, err := run.Run(t.Context(), r.job)
	require.Error(t, err)
	task := report.TaskReports[0]
	require.Equal(t, []int{2, 2}, []int{task.Attempts, task.Failures})
	require.Contains(t, task.Error, "node 1: exit status 7")
	require.NoDirExists(t, filepath.Join(r.output, "0"))
	var log strings.Builder
	require.NoError(t, run.Logs(t.Context(), "job", &log, runner.LogOptions{}))
	require.Contains(t, log.String(), "== task 0, attempt 2, node 1 ==\nI am 1 of 2\n")
}

func TestGroupsWorkInAGraph(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.job = runner.Job{Name: "job", Work: time.Minute, Limits: runner.Limits{Parallel: 2}, Graph: []runner.Task{
		{Name: "seed", Nodes: 1, Command: []string{"sh", "-c", `echo "$TENURE_NODES" > "$TENURE_OUTPUT_DIR/n"`}},
		{
			Name: "wide", Nodes: 2, Needs: []string{"seed"}, Matrix: map[string][]string{"K": {"a", "b"}},
			Command: []string{"sh", "-c", `echo "$K$TENURE_NODE_RANK$(cat inputs/seed/n)" > "$TENURE_OUTPUT_DIR/$TENURE_NODE_RANK"`},
		},
		{Name: "join", Needs: []string{"wide"}, Command: []string{"sh", "-c", `cat inputs/wide/*/* > "$TENURE_OUTPUT_DIR/all"`}},
	}}
	r.job.Checkpoint.Restart = slowRestart
	report := r.run()
	got, err := os.ReadFile(filepath.Join(r.output, "join/all"))
	require.NoError(t, err)
	require.Equal(t, "a01\na11\nb01\nb11\n", string(got))
	require.Len(t, report.Instances, 2, "instances pass from task to task")
}

func TestAPartlyFilledGroupIsNotKept(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.job = runner.Job{Name: "job", Nodes: 3, Work: time.Minute, Command: []string{"true"}}
	var launched, terminated atomic.Int64
	r.launch = func(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
		if terminated.Load() == 0 && launched.Add(1) > 2 {
			return drivers.Instance{}, drivers.ErrNoCapacity
		}
		return r.Provider.Launch(ctx, spec)
	}
	r.terminate = func(ctx context.Context, id string) error {
		terminated.Add(1)
		return r.Provider.Terminate(ctx, id)
	}
	report := r.run()
	require.Len(t, report.Instances, 2+3)
	require.Equal(t, 1, report.TaskReports[0].Attempts)
}

func TestNodesAreChecked(t *testing.T) {
	for text, want := range map[string]string{
		"nodes: 500":                             "line 2: nodes: is not between",
		"nodes: 4\nlimits: {parallel: 3}":        "is above limits.parallel",
		"nodes: 2\ndeadline: 3h":                 "line 3: deadline: cannot be combined with nodes",
		"nodes: 2\ncheckpoint: {mode: process}":  "connections between nodes",
		"nodes: 2\ncheckpoint: {from: each}":     "is not leader or all",
		"checkpoint: {mode: request, from: all}": "applies only with nodes",
	} {
		_, err := runner.ReadJob(strings.NewReader("command: x\n" + text))
		require.ErrorContains(t, err, want)
	}
}
