// Package runner runs a bag of tasks, or a graph of them, to completion on
// instances that may be revoked at any moment.
//
// A controller (the program that calls [Runner.Run]) and its instances never
// connect to each other. They meet in a bucket, and the controller records each
// intent in a database before it acts, so either side can die. The controller
// has the six parts of the method it follows, each in a file of its name:
//
//   - the verifier refuses a job that cannot run, before anything is launched;
//   - the price monitor follows offers and market history;
//   - the core planner decides where each task runs and when it checkpoints;
//   - the executor manager launches, instructs and terminates instances;
//   - the executor monitor reads heartbeats and the providers' listings;
//   - recovery decides what survives of an attempt that has ended.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"go.opentelemetry.io/otel/metric"
	"gocloud.dev/blob"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/sched/workflow"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/runner/internal/store"
)

// A Runner's errors wrap one of these where one applies.
var (
	// ErrInvalid: the job or the options are at fault, and nothing was launched.
	ErrInvalid = errors.New("invalid job")
	// ErrLocked: another controller is using the state.
	ErrLocked = store.ErrLocked
	// ErrNoJob: the state has no job of that name.
	ErrNoJob = errors.New("no such job")
	// ErrUnfinished: the job failed, was cancelled or stopped. Its Report says which.
	ErrUnfinished = errors.New("job did not finish")
)

// Options configure a Runner. The zero value runs jobs on this machine.
type Options struct {
	// ProviderURLs are opened with drivers.Open and remembered with the job.
	// With no provider at all, a job keeps those it had, or gets "local://".
	ProviderURLs []string
	// Providers are used beside ProviderURLs. The Runner does not close them.
	Providers []drivers.Provider
	// Bucket is a folder, or a gocloud.dev/blob URL that the instances can reach
	// and whose scheme's package is imported. By default a job keeps the one it
	// had, or gets a folder inside the state.
	Bucket string
	// BucketClient, if set, is the controller's own way into Bucket. The Runner does not close it.
	BucketClient *blob.Bucket
	// Output is the folder in which each task's outputs land, under the task's
	// name or index. If it is empty they stay in the bucket.
	Output string
	// Agents are tenure-agent executables for the instances' architectures. By
	// default they are looked for where "go install" puts them.
	Agents []string

	// Estimator forecasts lifetimes; nil is a new spot.Model. The Runner
	// tells it every history and lifetime that it knows at each Run.
	Estimator spot.Estimator
	// DeadlinePolicy mixes spot and on-demand instances; nil is spot.KeepSlack.
	DeadlinePolicy spot.DeadlinePolicy
	// CheckpointPolicy and ReplicationPolicy override the ones that a job names.
	CheckpointPolicy  spot.CheckpointPolicy
	ReplicationPolicy workflow.ReplicationPolicy
	// Risk is asked about each running instance whenever its provider is
	// listed. While it gives a reason, the instance gets no new task; when it
	// first does, the instance's tasks checkpoint at once.
	Risk func(context.Context, drivers.Instance) (reason string)

	// Detach leaves instances running when Run's context ends, for the next Run
	// to adopt. Otherwise they checkpoint and are terminated.
	Detach bool
	// Standby makes Run wait for another controller to die, rather than return ErrLocked.
	Standby bool
	// Poll is the wall time between reads of the bucket: 5 s for a cloud, and less for a simulator.
	Poll time.Duration
	// Silence is the wall time without a heartbeat after which an instance is given up. 0 means 3 minutes.
	Silence time.Duration
	// Lease is how long a PostgreSQL state outlasts its controller. 0 means 30 s.
	Lease time.Duration

	// OnEvent is called in order, on the controller's goroutine, so it must be quick.
	OnEvent func(Event)
	// MeterProvider receives metrics; nil records none.
	MeterProvider metric.MeterProvider
	// Logger receives diagnostics; nil discards them.
	Logger *slog.Logger
}

// A Runner runs and reports on the jobs of one state. It is safe for concurrent
// use, but a state runs one job at a time.
type Runner struct {
	opts  Options
	state string
	store *store.Store
}

// New opens a state, creating it if need be. The state is a folder, or a
// postgres:// URL if github.com/jackc/pgx/v5/stdlib is imported.
func New(ctx context.Context, state string, opts Options) (*Runner, error) {
	if state == "" {
		return nil, errors.New("no state folder given")
	}
	s, err := store.Open(ctx, state)
	if err != nil {
		return nil, fmt.Errorf("opening the state: %w", err)
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	opts.Silence = cmp.Or(opts.Silence, 3*time.Minute)
	opts.Lease = cmp.Or(opts.Lease, 30*time.Second)
	return &Runner{opts: opts, state: state, store: s}, nil
}

// Close closes the state.
func (r *Runner) Close() error { return r.store.Close() }

// Run returns when the job has ended or ctx has, with a nil error only if every
// task succeeded. If the state has a job of that name, Run resumes it: it adopts
// what still runs and repeats no finished task. A job whose commands, files or
// tasks have changed starts afresh, unless the old one is unfinished.
func (r *Runner) Run(ctx context.Context, job Job) (Report, error) {
	if err := job.Validate(); err != nil {
		return Report{}, err
	}
	lock, err := r.lock(ctx, r.opts.Standby)
	if err != nil {
		return Report{}, err
	}
	defer r.release(lock)
	c, err := r.verify(ctx, job)
	if err != nil {
		return Report{}, err
	}
	defer c.site.close()
	c.lock = lock
	if err := c.submit(ctx); err != nil {
		return Report{}, err
	}
	return c.run(ctx)
}

func (r *Runner) lock(ctx context.Context, wait bool) (*store.Lock, error) {
	for {
		lock, err := r.store.Lock(ctx, r.opts.Lease)
		if !wait || !errors.Is(err, ErrLocked) {
			return lock, err
		}
		if !sleep(ctx, min(time.Second, r.opts.Lease)) {
			return nil, ctx.Err()
		}
	}
}

func (r *Runner) release(lock *store.Lock) {
	if err := lock.Release(); err != nil {
		r.opts.Logger.Warn("releasing the state", "error", err)
	}
}

// allJobs returns every job that the state has had, oldest first.
func (r *Runner) allJobs(ctx context.Context) ([]*jobRecord, error) {
	jobs, err := jobTable.All(ctx, r.store, stateScope)
	slices.SortFunc(jobs, func(a, b *jobRecord) int { return a.Serial - b.Serial })
	return jobs, err
}

// findJob returns the latest job of that name, or of any name if it is empty.
func (r *Runner) findJob(ctx context.Context, name string) (*jobRecord, error) {
	jobs, err := r.allJobs(ctx)
	if err != nil {
		return nil, err
	}
	for _, job := range slices.Backward(jobs) {
		if name == "" || job.Name == name {
			return job, nil
		}
	}
	if name == "" {
		return nil, fmt.Errorf("%w: the state is empty", ErrNoJob)
	}
	return nil, fmt.Errorf("%w: %q", ErrNoJob, name)
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
