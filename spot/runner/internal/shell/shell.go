// Package shell is the controller's I/O: one loop for a state, which steps the
// core, commits its writes, performs its effects and feeds the results back.
package shell

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/runner/internal/store"
)

// patience is the wall time for which the database may fail before the controller gives up.
const patience = 10 * time.Minute

// ErrStateDeleted ends a controller whose state folder has been removed.
var ErrStateDeleted = errors.New("the state has been deleted")

// A Host is what a controller needs of the program that it runs in. It is safe for concurrent use.
type Host interface {
	// Estimator returns one that knows the lifetimes.
	Estimator([]*core.LifetimeRecord) (spot.Estimator, error)
	OpenSite(context.Context, *core.Request) (*Site, error)
	// Spec fails with ErrCannotRun for a job that this program cannot run.
	Spec(context.Context, *core.Request) (core.Spec, error)
	// Delivers reports whether a job's output folder is on this machine.
	Delivers(*core.Request) bool
	// Upload puts back a job's agents, and with files its files.
	Upload(ctx context.Context, site *Site, job string, files bool) error
	// These are called on the loop's goroutine. Learned names a lifetime that the estimator has been told.
	Learned(launchID string)
	Publish(context.Context, core.Update)
	Blocked(job string, why error)
}

// ErrCannotRun is wrapped by the error for a job that needs something which this controller lacks.
var ErrCannotRun = errors.New("this controller cannot run the job")

// Config is what a Controller works with.
type Config struct {
	Store *store.Store
	Lock  *store.Lock
	Host  Host
	// Only, if set, is the ID of the one job to attend to.
	Only string
	// InboxPoll is the wall time between looks at what users have ordered.
	InboxPoll time.Duration
	Logger    *slog.Logger
}

// A Controller runs the jobs of a state. Only Run's goroutine uses the core.
type Controller struct {
	Config
	core    *core.Core
	sites   sites
	inputs  chan core.Input
	loads   chan load
	nudges  chan struct{}
	running sync.WaitGroup
	// turn is held from a commit until its news is published.
	turn sync.Mutex
	idle atomic.Bool
	// passedOver maps each job that could not be run to its revision at the time.
	passedOver sync.Map

	// pending are the jobs that should be in the core and are not.
	pending     map[string]*pendingJob
	limits      core.Limits
	inboxReadAt time.Time
	wake        time.Time
}

// New returns a Controller that is ready to Run.
func New(config Config) *Controller {
	return &Controller{
		Config: config, inputs: make(chan core.Input, 1024), loads: make(chan load), nudges: make(chan struct{}, 1),
		pending: map[string]*pendingJob{}, sites: sites{open: map[string]*Site{}},
	}
}

// Nudge has the inbox read at once.
func (c *Controller) Nudge() {
	c.idle.Store(false)
	select {
	case c.nudges <- struct{}{}:
	default:
	}
}

// Idle reports whether there was, at the last look, no job that the Controller could run.
func (c *Controller) Idle() bool { return c.idle.Load() }

// Sync returns once the news of every commit so far has been published.
func (c *Controller) Sync() {
	c.turn.Lock()
	defer c.turn.Unlock()
}

// Run returns nil when ctx ends, and leaves the jobs as a crash would: their instances run on.
func (c *Controller) Run(ctx context.Context) error {
	working, stop := context.WithCancel(ctx)
	defer c.sites.close()
	defer c.running.Wait()
	defer stop()
	err := c.start(working)
	if err == nil {
		err = c.loop(working)
	}
	if errors.Is(err, ErrStateDeleted) {
		c.terminateAll(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (c *Controller) start(ctx context.Context) error {
	memory, err := core.LoadMemory(ctx, c.Store)
	if err != nil {
		return err
	}
	backlog, err := core.LoadBacklog(ctx, c.Store)
	if err != nil {
		return err
	}
	estimator, err := c.Host.Estimator(memory.Lifetimes)
	if err != nil {
		return err
	}
	c.core = core.New(core.Config{
		State: c.Store.ID, Estimator: estimator, Memory: memory, Reserved: backlog.Reserved,
		Random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
	})
	for _, id := range backlog.Jobs {
		c.expect(id, 0)
	}
	return nil
}

func (c *Controller) loop(ctx context.Context) error {
	alarm := retry.After(0)
	for {
		var inputs []core.Input
		var loaded *load
		select {
		case input := <-c.inputs:
			inputs = append(inputs, input)
			for range len(c.inputs) {
				inputs = append(inputs, <-c.inputs)
			}
		case l := <-c.loads:
			loaded = &l
		case <-c.nudges:
			c.inboxReadAt = time.Time{}
		case <-alarm:
		case <-c.Lock.Lost():
			return store.ErrLocked
		case <-ctx.Done():
			return nil
		}
		// Orders are read before a step, so that a controller which was suspended obeys a cancellation before it launches anything.
		if time.Since(c.inboxReadAt) >= c.InboxPoll {
			if c.Store.Deleted() {
				return ErrStateDeleted
			}
			inputs = append(inputs, c.readInbox(ctx)...)
		}
		if loaded != nil {
			inputs = append(inputs, c.admit(ctx, *loaded)...)
		}
		if err := c.step(ctx, inputs); err != nil {
			return err
		}
		c.idle.Store(c.core.Idle() && !c.expectsAny() && len(c.nudges) == 0)
		next := c.inboxReadAt.Add(c.InboxPoll)
		if !c.wake.IsZero() && c.wake.Before(next) {
			next = c.wake
		}
		alarm = retry.After(time.Until(next))
	}
}

func (c *Controller) step(ctx context.Context, inputs []core.Input) error {
	if len(inputs) == 0 && (c.wake.IsZero() || time.Now().Before(c.wake)) {
		return nil
	}
	out := c.core.Step(c.sites.clock(), inputs...)
	c.wake = out.Wake
	return c.carryOut(ctx, &out)
}

// carryOut makes a step's changes durable, and only then acts on them and tells of them.
func (c *Controller) carryOut(ctx context.Context, out *core.Output) error {
	c.turn.Lock()
	defer c.turn.Unlock()
	for began := time.Now(); !out.Writes.Empty() || out.Fence; {
		err := c.Store.Commit(ctx, &out.Writes, c.Lock)
		if err == nil {
			break
		}
		if c.Store.Deleted() {
			return ErrStateDeleted
		}
		if errors.Is(err, store.ErrLocked) || time.Since(began) > patience || retry.Sleep(ctx, time.Second) != nil {
			return fmt.Errorf("saving the state: %w", err)
		}
		c.Logger.Warn("saving the state", "error", err)
	}
	for _, launchID := range out.Learned {
		c.Host.Learned(launchID)
	}
	for _, update := range out.Updates {
		c.Host.Publish(ctx, update)
	}
	for _, effect := range out.Effects {
		site := c.sites.get(core.SiteOf(effect))
		c.running.Go(func() { send(ctx, c.inputs, c.perform(ctx, site, effect)) })
	}
	return nil
}

func send[T any](ctx context.Context, to chan<- T, value T) {
	select {
	case to <- value:
	case <-ctx.Done():
	}
}

// terminateAll ends the instances of a state that is gone, since nobody could find them again.
func (c *Controller) terminateAll(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, fleet.CallTimeout)
	defer cancel()
	for key, site := range c.sites.all() {
		for _, in := range c.core.Held(key) {
			if in.CloudID == "" {
				continue
			}
			if err := site.Terminate(ctx, in.Spec.Market.Provider, in.CloudID); err != nil {
				c.Logger.Warn("terminating an instance", "instance", in.CloudID, "error", err)
			}
		}
	}
}
