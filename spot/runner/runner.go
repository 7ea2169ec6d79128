// Package runner runs bags of tasks, and graphs of them, to completion on
// instances that may be revoked at any moment.
//
// A state, which is a database, holds any number of jobs. [Runner.Submit],
// [Runner.Add] and [Runner.Cancel] record what a user wants, from any process.
// One process at a time is the state's controller and carries that out: the one
// that is in [Runner.Serve], [Runner.Wait] or [Runner.Run].
//
// A controller and its instances never connect to each other. They meet in a
// bucket, and the controller records each intent before it acts, so either side can die.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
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
	// ErrLocked: another controller is using the state, or the job is being run already.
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
	// name or index, or a bucket URL in its place. If it is empty they stay in Bucket.
	Output string
	// Agents are tenure-agent executables for the instances' architectures. By
	// default they are looked for where "go install" puts them.
	Agents []string

	// Estimator forecasts lifetimes; nil is a new spot.Model. The Runner
	// tells it the markets' histories, and each of the state's lifetimes once.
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

	// Reuse lets an edited job replace one of its name that is not running. A task
	// whose definition, files, data and needed results are unchanged keeps its
	// result or its checkpoints. So does the job its bucket and providers, unless others are given.
	Reuse bool
	// KeepCheckpoints is Reuse, and lets the changed tasks go on from their checkpoints too.
	KeepCheckpoints bool
	// Detach leaves instances running when Run's context ends, for the next Run
	// to adopt. Otherwise they checkpoint and are terminated.
	Detach bool
	// Standby makes Run and Serve wait for another controller to die, rather than return ErrLocked.
	Standby bool
	// HandOver makes Run give its job to another controller and follow it, rather than return ErrLocked.
	HandOver bool
	// Poll is the wall time between reads of the bucket: 5 s for a cloud, and less for a simulator.
	Poll time.Duration
	// Silence is the wall time without a heartbeat after which an instance is given up. 0 means 3 minutes.
	Silence time.Duration
	// Lease is how long a PostgreSQL state outlasts its controller. 0 means 30 s.
	Lease time.Duration

	// OnEvent is called in order, on the controller's goroutine, so it must be
	// quick. It is told of the jobs that this Runner submits or waits for, and
	// during Serve of all.
	OnEvent func(Event)
	// MeterProvider receives metrics; nil records none.
	MeterProvider metric.MeterProvider
	// Logger receives diagnostics; nil discards them.
	Logger *slog.Logger
}

// A Runner runs and reports on the jobs of one state. It is safe for concurrent use.
type Runner struct {
	opts    Options
	state   string
	store   *store.Store
	metrics *metrics
	// closing ends when Close is called.
	closing context.Context
	close   context.CancelFunc
	// publishing keeps events in order.
	publishing sync.Mutex
	// joining is held while a session is joined, begun or ended.
	joining chan struct{}

	mu      sync.Mutex
	session *session
	// attending counts the calls of Run, Wait and Serve under way, and serving those of Serve.
	attending, serving int
	watches            map[string]*watch // by job ID
	running            map[string]bool   // the names of the jobs that are in Run
	taught             map[string]bool   // the lifetimes that Options.Estimator has been told
}

var errClosed = errors.New("the Runner was closed while in use; instances run on until the next controller adopts them")

// New opens a state, creating it if need be. The state is a folder, or a
// postgres:// URL if github.com/jackc/pgx/v5/stdlib is imported.
func New(ctx context.Context, state string, opts Options) (*Runner, error) {
	if state == "" {
		return nil, errors.New("no state folder given")
	}
	metrics, err := newMetrics(opts.MeterProvider)
	if err != nil {
		return nil, err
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
	r := &Runner{
		opts: opts, state: state, store: s, metrics: metrics, joining: make(chan struct{}, 1),
		watches: map[string]*watch{}, running: map[string]bool{}, taught: map[string]bool{},
	}
	r.closing, r.close = context.WithCancel(context.Background())
	return r, nil
}

// Close closes the state. During Run, Wait or Serve it returns an error, as
// they then do, and their jobs are left as with Options.Detach.
func (r *Runner) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.close()
	if r.attending > 0 {
		return errClosed // the last of them closes the store
	}
	return r.store.Close()
}

// attend begins a call that Close cuts short. Its context ends then, and done must follow.
func (r *Runner) attend(ctx context.Context) (attending context.Context, done func(), err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closing.Err() != nil {
		return nil, nil, errors.New("the Runner is closed")
	}
	r.attending++
	attending, cancel := context.WithCancelCause(ctx)
	unhook := context.AfterFunc(r.closing, func() { cancel(errClosed) })
	return attending, func() {
		unhook()
		cancel(nil)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.attending--
		if r.attending == 0 && r.closing.Err() != nil {
			_ = r.store.Close() // Close has already returned an error
		}
	}, nil
}
