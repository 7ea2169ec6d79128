package runner_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"gocloud.dev/blob"
	"gocloud.dev/blob/driver"
	"gocloud.dev/gcerrors"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/runner"
)

var scaleTasks = flag.Int("scale", 0, "measure the controller on this many tasks, in ten jobs on 1,000 simulated instances")

// A lightCloud is a provider, a bucket and agents in one, which keeps nothing
// of a task once it is done. So the process's memory is the controller's.
type lightCloud struct {
	driver.Bucket
	work time.Duration

	mu        sync.Mutex
	instances map[string]drivers.Instance
	agents    map[string]*lightAgent // by prefix
}

// A lightAgent runs its attempts one after another. Each has the time at which it ends.
type lightAgent struct {
	version, beat int64
	ids           []string
	ends          map[string]time.Time
	freeAt        time.Time
}

func lightOptions(work time.Duration) runner.Options {
	c := &lightCloud{work: work, instances: map[string]drivers.Instance{}, agents: map[string]*lightAgent{}}
	return runner.Options{Providers: []drivers.Provider{c}, Bucket: "mem://", BucketClient: blob.NewBucket(c)}
}

func (c *lightCloud) Name() string   { return "light" }
func (c *lightCloud) HasAgent() bool { return true }

func (c *lightCloud) Offers(context.Context, drivers.Resources) ([]drivers.Offer, error) {
	return []drivers.Offer{{Market: spot.Market{Provider: c.Name()}, SpotPrice: 1, OnDemandPrice: onDemandPrice}}, nil
}

func (c *lightCloud) Launch(_ context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.instances[spec.ID] = drivers.Instance{ID: spec.ID, LaunchID: spec.ID, Market: spec.Market, State: drivers.StateRunning, Tags: spec.Tags}
	return c.instances[spec.ID], nil
}

func (c *lightCloud) Get(_ context.Context, id string) (drivers.Instance, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if in, ok := c.instances[id]; ok {
		return in, nil
	}
	return drivers.Instance{}, drivers.ErrNotFound
}

func (c *lightCloud) List(context.Context, map[string]string) ([]drivers.Instance, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.AppendSeq(make([]drivers.Instance, 0, len(c.instances)), maps.Values(c.instances)), nil
}

func (c *lightCloud) Terminate(_ context.Context, id string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.instances, id)
	return nil
}

func (c *lightCloud) ErrorCode(error) gcerrors.ErrorCode                          { return gcerrors.NotFound }
func (c *lightCloud) Delete(context.Context, string, *driver.DeleteOptions) error { return nil }
func (c *lightCloud) Close() error                                                { return nil }

func (c *lightCloud) ListPaged(context.Context, *driver.ListOptions) (*driver.ListPage, error) {
	return &driver.ListPage{}, nil
}

type lightWriter struct {
	bytes.Buffer
	cloud *lightCloud
	key   string
}

func (c *lightCloud) NewTypedWriter(_ context.Context, key, _ string, _ *driver.WriterOptions) (driver.Writer, error) {
	return &lightWriter{cloud: c, key: key}, nil
}

func (w *lightWriter) Close() error {
	prefix, isControl := strings.CutSuffix(w.key, wire.ControlKey(""))
	var control struct {
		Version  int64
		Attempts []struct{ ID string }
	}
	if !isControl {
		return nil
	} else if err := json.Unmarshal(w.Bytes(), &control); err != nil {
		return err
	}
	c := w.cloud
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.agents[prefix] == nil {
		c.agents[prefix] = &lightAgent{}
	}
	a, ends := c.agents[prefix], map[string]time.Time{}
	a.ids = a.ids[:0]
	for _, attempt := range control.Attempts {
		end, known := a.ends[attempt.ID]
		if !known {
			a.freeAt = slices.MaxFunc([]time.Time{a.freeAt, time.Now()}, time.Time.Compare).Add(c.work)
			end = a.freeAt
		}
		a.ids, ends[attempt.ID] = append(a.ids, attempt.ID), end
	}
	a.version, a.ends = control.Version, ends
	return nil
}

type lightReader struct{ *bytes.Reader }

func (r lightReader) Close() error { return nil }
func (r lightReader) As(any) bool  { return false }
func (r lightReader) Attributes() *driver.ReaderAttributes {
	return &driver.ReaderAttributes{Size: r.Size(), ModTime: time.Now()}
}

func (c *lightCloud) NewRangeReader(_ context.Context, key string, _, _ int64, _ *driver.ReaderOptions) (driver.Reader, error) {
	prefix, isStatus := strings.CutSuffix(key, wire.StatusKey(""))
	c.mu.Lock()
	defer c.mu.Unlock()
	a := c.agents[prefix]
	if !isStatus {
		return lightReader{bytes.NewReader(nil)}, nil
	} else if a == nil {
		return nil, fs.ErrNotExist
	}
	a.beat++
	status := wire.Status{Format: wire.Format, Beat: a.beat, ControlVersion: a.version, Queues: true}
	for _, id := range a.ids {
		if left := time.Until(a.ends[id]); left <= 0 {
			status.Attempts = append(status.Attempts, wire.AttemptStatus{ID: id, Phase: wire.PhaseSucceeded, Work: c.work})
		} else if left <= c.work {
			status.Attempts = append(status.Attempts, wire.AttemptStatus{ID: id, Phase: wire.PhaseRunning, Work: c.work - left})
		}
	}
	data, err := json.Marshal(status)
	return lightReader{bytes.NewReader(data)}, err
}

func usage(tb testing.TB) (cpu time.Duration, peakMiB int64) {
	var self syscall.Rusage
	require.NoError(tb, syscall.Getrusage(syscall.RUSAGE_SELF, &self))
	return time.Duration(self.Utime.Nano() + self.Stime.Nano()), self.Maxrss / 1024
}

// TestScale is a benchmark, which only a test can run on synctest's clock. The
// tasks take 30 s, the poll is a cloud's, and the state is SQLite on disk.
func TestScale(t *testing.T) {
	if *scaleTasks == 0 {
		t.Skip("needs -scale")
	}
	state := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		const jobs, instances, work = 10, 1000, 30 * time.Second
		r, err := runner.New(t.Context(), state, lightOptions(work))
		require.NoError(t, err)
		defer r.Close()
		require.NoError(t, r.SetLimits(t.Context(), runner.StateLimits{Parallel: instances}))
		before, _ := usage(t)
		for i := range jobs {
			job := runner.Job{Name: fmt.Sprint("job", i), Command: []string{"work"}, Tasks: *scaleTasks / jobs, Work: work, Limits: runner.Limits{Parallel: instances}}
			_, err := r.Submit(t.Context(), job, runner.JobOptions{})
			require.NoError(t, err)
		}
		require.NoError(t, r.Serve(t.Context(), runner.ServeOptions{UntilIdle: true}))
		after, peak := usage(t)
		reports, err := r.List(t.Context())
		require.NoError(t, err)
		var hours float64
		for _, report := range reports {
			require.Equal(t, *scaleTasks/jobs, report.Succeeded)
			hours += report.Cost
		}
		t.Logf("%d tasks: %v of CPU each, %d MiB at most, instances %.1f%% busy",
			*scaleTasks, (after-before)/time.Duration(*scaleTasks), peak, 100*float64(*scaleTasks)*work.Hours()/hours)
	})
}

// BenchmarkThousandJobs asks about a state while its controller runs 1,000 jobs of ten tasks, each on an instance.
func BenchmarkThousandJobs(b *testing.B) {
	state := b.TempDir()
	r, err := runner.New(b.Context(), state, lightOptions(time.Minute))
	require.NoError(b, err)
	ctx, stop := context.WithCancel(b.Context())
	served := make(chan error)
	go func() { served <- r.Serve(ctx, runner.ServeOptions{}) }()
	for i := range 1000 {
		job := runner.Job{Name: fmt.Sprint("job", i), Command: []string{"work"}, Tasks: 10, Limits: runner.Limits{Parallel: 1}}
		_, err := r.Submit(ctx, job, runner.JobOptions{Detach: true})
		require.NoError(b, err)
	}
	require.Eventually(b, func() bool {
		reports, _ := r.List(ctx)
		return len(reports) == 1000 && !slices.ContainsFunc(reports, func(job runner.Report) bool { return job.Running == 0 })
	}, 5*time.Minute, time.Second)
	// Each question opens the state anew, as a command does.
	ask := func(question func(*runner.Runner) error) func(*testing.B) {
		return func(b *testing.B) {
			for b.Loop() {
				other, err := runner.New(ctx, state, runner.Options{})
				require.NoError(b, err)
				require.NoError(b, question(other))
				require.NoError(b, other.Close())
			}
		}
	}
	b.Run("jobs", ask(func(r *runner.Runner) error { _, err := r.List(ctx); return err }))
	b.Run("status", ask(func(r *runner.Runner) error { _, err := r.Status(ctx, ""); return err }))
	stop()
	require.NoError(b, <-served)
	require.NoError(b, r.Close())
}
