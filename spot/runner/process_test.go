//go:build linux

package runner_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/local"
	"github.com/tenure/tenure/internal/jobtest"
	"github.com/tenure/tenure/spot/runner"
)

// A rig runs a job of real processes, and can come between the runner and its provider.
type rig struct {
	testing.TB
	*local.Provider
	state, output string
	opts          runner.Options
	job           runner.Job
	events        []runner.Event
	// launch and terminate, if set, replace the provider's.
	launch    func(context.Context, drivers.LaunchSpec) (drivers.Instance, error)
	terminate func(context.Context, string) error
}

const steps = 60

func newRig(tb testing.TB) *rig {
	r := &rig{TB: tb, state: tb.TempDir(), output: tb.TempDir()}
	var err error
	r.Provider, err = local.New(local.Options{Dir: filepath.Join(r.state, "providers"), Speed: 60})
	require.NoError(tb, err)
	r.launch, r.terminate = r.Provider.Launch, r.Provider.Terminate
	r.job = runner.Job{
		Name: "job", Command: []string{"sh", "-c", jobtest.Chain}, Work: 90 * time.Second,
		Env:        map[string]string{"STEPS": strconv.Itoa(steps), "PAUSE": "0.03"},
		Checkpoint: runner.Checkpoint{Mode: runner.ModeRequest, MaxInterval: 10 * time.Second},
	}
	r.opts = runner.Options{Providers: []drivers.Provider{r}, Output: r.output, Poll: 10 * time.Millisecond}
	tb.Cleanup(func() {
		if tb.Failed() {
			for _, e := range r.events {
				tb.Log(e.Time.Format(time.TimeOnly), e)
			}
		}
	})
	return r
}

func (r *rig) Name() string { return r.Provider.Name() }

func (r *rig) Launch(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	return r.launch(ctx, spec)
}

func (r *rig) Terminate(ctx context.Context, id string) error { return r.terminate(ctx, id) }

// once calls do at the nth event of a kind.
func (r *rig) once(kind runner.EventKind, n int, do func(runner.Event)) {
	earlier := r.opts.OnEvent
	r.opts.OnEvent = func(e runner.Event) {
		if earlier != nil {
			earlier(e)
		}
		if e.Kind == kind && len(r.seen(kind)) == n {
			do(e)
		}
	}
}

func (r *rig) seen(kind runner.EventKind) []runner.Event {
	return slices.DeleteFunc(slices.Clone(r.events), func(e runner.Event) bool { return e.Kind != kind })
}

func (r *rig) run() runner.Report {
	opts := r.opts
	opts.OnEvent = func(e runner.Event) {
		if r.events = append(r.events, e); r.opts.OnEvent != nil {
			r.opts.OnEvent(e)
		}
	}
	ctx, cancel := context.WithTimeout(r.Context(), 3*time.Minute)
	defer cancel()
	run, err := runner.New(ctx, r.state, opts)
	require.NoError(r, err)
	defer run.Close()
	report, err := run.Run(ctx, r.job)
	require.NoError(r, err, "%v", report.TaskReports)
	require.Eventually(r, func() bool { return len(jobtest.ProcessesIn(r.state)) == 0 }, 10*time.Second, 10*time.Millisecond)
	return report
}

func (r *rig) runChain() runner.Report {
	report := r.run()
	jobtest.CheckChain(r, filepath.Join(r.output, "0"), 0, steps)
	return report
}

func (r *rig) revoke(e runner.Event) { require.NoError(r, r.Revoke(r.Context(), e.Instance)) }

func (r *rig) signal(instance string, signal syscall.Signal) {
	if pid, ok := jobtest.Agents(r.state)[instance]; ok {
		_ = syscall.Kill(pid, signal) // it may have just ended
	}
}

func TestCorruptNewestCheckpointFallsBack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var newest, launches atomic.Int64
	r.once(runner.EventCheckpointed, 2, r.revoke)
	r.launch = func(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
		if launches.Add(1) == 2 {
			manifests, _ := filepath.Glob(filepath.Join(r.state, "bucket/jobs/*/attempts/*/manifests/*"))
			newest.Store(int64(len(manifests)))
			if err := os.Truncate(slices.Max(manifests), 40); err != nil {
				return drivers.Instance{}, err
			}
		}
		return r.Provider.Launch(ctx, spec)
	}
	r.runChain()
	require.GreaterOrEqual(t, newest.Load(), int64(2))
	// A prune that was reading the manifest as it was cut may have warned too.
	warnings := slices.DeleteFunc(r.seen(runner.EventWarning), func(e runner.Event) bool { return !strings.Contains(e.Message, "corrupt") })
	require.NotEmpty(t, warnings)
	warning, resumed := warnings[0], r.seen(runner.EventStarted)[1]
	require.Positive(t, resumed.Work)
	require.Less(t, resumed.Work, warning.Work)
}

func TestLostLaunchReplyStartsNoSecondInstance(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var ids sync.Map
	var calls atomic.Int64
	r.launch = func(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
		in, err := r.Provider.Launch(ctx, spec)
		if ids.Store(in.ID, true); err == nil && calls.Add(1) <= 3 {
			return drivers.Instance{}, drivers.ErrOutcomeUnknown
		}
		return in, err
	}
	report := r.runChain()
	require.Len(t, report.Instances, 1)
	for id := range ids.Range {
		require.Equal(t, report.Instances[0].ID, id)
	}
}

func TestMissedHeartbeatsAreNotARevocation(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.once(runner.EventStarted, 1, func(e runner.Event) {
		r.signal(e.Instance, syscall.SIGSTOP)
		time.AfterFunc(time.Second, func() { r.signal(e.Instance, syscall.SIGCONT) }) // ten heartbeats
	})
	report := r.runChain()
	require.Len(t, report.Instances, 1)
	require.Zero(t, report.Revocations)
}

func TestAnAttemptThoughtDeadChangesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.opts.Silence = 4 * time.Second
	// The first attempt's result would be wrong, and comes while the second is at work.
	r.job.Command[2] += `if [ "$TENURE_ATTEMPT" = 1 ]; then echo stale > "$TENURE_OUTPUT_DIR/last"; else
		until grep -qs succeeded "$BUCKET"/jobs/*/instances/*/status.json; do sleep 0.05; done; sleep 0.3; fi`
	r.job.Env["BUCKET"] = filepath.Join(r.state, "bucket")
	var zombie atomic.Value
	var done atomic.Bool
	r.once(runner.EventCheckpointed, 1, func(e runner.Event) {
		zombie.Store(e.Instance)
		r.signal(e.Instance, syscall.SIGSTOP)
	})
	r.once(runner.EventStarted, 2, func(runner.Event) { r.signal(zombie.Load().(string), syscall.SIGCONT) })
	r.once(runner.EventSucceeded, 1, func(runner.Event) { done.Store(true) })
	r.terminate = func(ctx context.Context, id string) error {
		if id == zombie.Load() && !done.Load() {
			return nil // accepted, and not carried out
		}
		return r.Provider.Terminate(ctx, id)
	}
	r.runChain()
	require.Len(t, r.seen(runner.EventSucceeded), 1)
	require.Greater(t, r.seen(runner.EventSucceeded)[0].Attempt, 1)
}

func TestBucketOutage(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var setDown func(bool) error
	r.opts.Bucket, setDown = jobtest.FaultyBucket(filepath.Join(t.TempDir(), "bucket"))
	r.once(runner.EventCheckpointed, 1, func(runner.Event) {
		require.NoError(t, setDown(true))
		time.AfterFunc(2500*time.Millisecond, func() { _ = setDown(false) })
	})
	require.Len(t, r.runChain().Instances, 1)
	require.Contains(t, r.seen(runner.EventWarning)[0].Message, "the bucket is down")
}

// counter counts to 40 in the file $STATE, by atomic steps.
const counter = `n=$(cat "$STATE" 2>/dev/null || echo 0); echo "$n" > "$TENURE_OUTPUT_DIR/from"
while [ "$n" -lt 40 ]; do n=$((n + 1)); echo "$n" > "$STATE.new"; mv "$STATE.new" "$STATE"; sleep 0.04; done`

func TestModesResume(t *testing.T) {
	t.Parallel()
	for mode, c := range map[runner.Mode]struct {
		state         string
		save, restore []string
	}{
		runner.ModeSnapshot: {state: `"$TENURE_CHECKPOINT_DIR/n"`},
		runner.ModeCommand: {state: "n",
			save: []string{"sh", "-c", `cp n "$TENURE_CHECKPOINT_DIR"`}, restore: []string{"sh", "-c", `cp "$TENURE_CHECKPOINT_DIR/n" .`}},
		runner.ModeNone: {state: `"$TENURE_CHECKPOINT_DIR/n"`},
	} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.job.Command[2] = "STATE=" + c.state + "\n" + counter
			r.job.Checkpoint.Mode, r.job.Checkpoint.Save, r.job.Checkpoint.Restore = mode, c.save, c.restore
			if mode == runner.ModeNone {
				r.once(runner.EventStarted, 1, r.revoke)
			} else {
				r.once(runner.EventCheckpointed, 2, r.revoke)
			}
			require.Equal(t, 1, r.run().Revocations)
			from, err := os.ReadFile(filepath.Join(r.output, "0", "from"))
			require.NoError(t, err)
			require.Equal(t, mode == runner.ModeNone, string(from) == "0\n", "resumed from %s", from)
		})
	}
}

func TestBadSnapshotSpendsNoFailure(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// The first state that is restored never loads.
	r.job.Env["BAD"] = filepath.Join(t.TempDir(), "bad")
	r.job.Command[2] = `STATE="$TENURE_CHECKPOINT_DIR/n"; cp -n "$STATE" "$BAD" 2>/dev/null; cmp -s "$STATE" "$BAD" && exit 1` + "\n" + counter
	r.job.Checkpoint.Mode = runner.ModeSnapshot
	r.once(runner.EventCheckpointed, 2, r.revoke)
	require.Zero(t, r.run().TaskReports[0].Failures)
	require.FileExists(t, r.job.Env["BAD"])
}

func TestProgramThatIgnoresRequestsStillFinishes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.job.Command[2] = `sleep 0.5; echo done > "$TENURE_OUTPUT_DIR/out"`
	require.Zero(t, r.run().Checkpoints)
	require.FileExists(t, filepath.Join(r.output, "0", "out"))
}

func TestAutoShareRaisesTheDegreeOfWaitingTasks(t *testing.T) {
	r, most := newRig(t), 0
	r.job = runner.Job{Name: "io", Command: []string{"sleep", "0.5"}, Tasks: 16, Share: runner.ShareAuto, Limits: runner.Limits{Parallel: 1}}
	r.opts.OnEvent = func(e runner.Event) { most = max(most, e.Summary.Running) }
	require.Len(t, r.run().Instances, 1)
	require.GreaterOrEqual(t, most, 4)
}

// BenchmarkShare runs a bag whose tasks spend their time on reads from a slow pipe.
func BenchmarkShare(b *testing.B) {
	for name, share := range map[string]int{"degree-1": 1, "auto": runner.ShareAuto} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				r := newRig(b)
				r.job = runner.Job{Name: "io", Tasks: 48, Share: share, Limits: runner.Limits{Parallel: 1}, Command: []string{"sh", "-c",
					`for i in 1 2 3 4 5; do sleep 0.1; head -c 100000 /dev/urandom; done | cksum > "$TENURE_OUTPUT_DIR/sum"`}}
				r.run()
			}
		})
	}
}
