package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/cbr"
	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot/runner/internal/store"
)

// patience is the wall time for which the database, bucket or provider may fail
// before a controller that can do nothing else gives up.
const patience = 10 * time.Minute

// A controller runs one job. One goroutine, loop, owns all of its fields.
// Monitors and chores do the I/O, and post their results to it.
type controller struct {
	*ledger
	opts       Options
	store      *store.Store
	lock       *store.Lock
	site       *site
	job        Job
	fresh      bool    // the state has not seen this job before
	earlier    *ledger // of the job that had its name, if it is fresh
	files      []jobFileEntry
	agentFiles map[string]string
	agents     map[string]drivers.AgentBinary
	pastRuns   *cbr.Base[pastRun]
	markets    *markets
	planner    *corePlanner
	metrics    *metrics

	now      time.Time // on the providers' clock, as of this turn of the loop
	inbox    chan func()
	queued   []func(context.Context)
	inFlight int
	events   []Event
	warned   map[string]time.Time

	lookups, transfers quota
	sweeping           chore
	// Instances lost in a row for no reason that a market explains.
	bootFailures, barrenLosses int
	lastLossAt                 time.Time

	halting                 *halt
	recordedAt, publishedAt time.Time // wall
	reported                Summary
}

func (c *controller) run(ctx context.Context) (Report, error) {
	// The work goes on after ctx has ended, in order to save and to terminate.
	working, stop := context.WithCancel(context.WithoutCancel(ctx))
	group, working := errgroup.WithContext(working)
	c.adopt()
	group.Go(func() error { c.monitorPrices(working); return nil })
	group.Go(func() error { c.monitorHeartbeats(working); return nil })
	group.Go(func() error { c.monitorCancellation(working); return nil })
	for _, p := range c.site.providers {
		group.Go(func() error { c.monitorProvider(working, p); return nil })
	}
	group.Go(func() error {
		defer stop()
		return c.loop(working, ctx, group)
	})
	err := group.Wait()
	if err == nil {
		err = c.conclude(context.WithoutCancel(ctx))
	}
	return c.report(), err
}

func (c *controller) loop(ctx, caller context.Context, group *errgroup.Group) error {
	tick := time.NewTicker(c.site.poll)
	defer tick.Stop()
	interrupted := caller.Done()
	for {
		c.now = c.site.now()
		c.step(ctx)
		if err := c.commit(ctx, caller); err != nil {
			return err
		}
		for _, work := range c.queued {
			group.Go(func() error { work(ctx); return nil })
		}
		c.queued = nil
		if over, err := c.over(); over {
			return err
		}
		select {
		case change := <-c.inbox:
			c.now = c.site.now()
			change()
			for range len(c.inbox) {
				(<-c.inbox)()
			}
		case <-tick.C:
		case <-c.lock.Lost():
			return ErrLocked
		case <-interrupted:
			if interrupted = nil; c.opts.Detach {
				return context.Cause(caller)
			}
			c.halt(JobStopped, "interrupted", context.Cause(caller))
		}
	}
}

// step brings every part up to date with the ledger. It does no I/O.
func (c *controller) step(ctx context.Context) {
	c.account()
	c.enforceLimits()
	if c.halting == nil {
		c.planner.plan(ctx)
	}
	for _, in := range c.active {
		c.recover(in)
		c.manage(in)
	}
	c.active = slices.DeleteFunc(c.active, func(in *instance) bool { return in.Phase == phaseGone && len(in.attempts) == 0 })
	for _, t := range c.tasks {
		c.deliver(t)
		c.prune(t)
	}
}

// commit makes the turn's changes durable, and only then tells of them.
func (c *controller) commit(ctx, caller context.Context) error {
	for began := time.Now(); ; {
		err := c.store.Commit(ctx, &c.batch, c.lock)
		if err == nil {
			break
		}
		if errors.Is(err, ErrLocked) || time.Since(began) > patience || !sleep(caller, time.Second) {
			return fmt.Errorf("saving the state: %w", err)
		}
		c.opts.Logger.Warn("saving the state", "error", err)
	}
	c.publish(ctx)
	return nil
}

// account brings costs up to date, and records progress now and then for Status to see.
func (c *controller) account() {
	record := time.Since(c.recordedAt) >= max(12*c.site.poll, time.Second)
	for _, in := range c.active {
		if !in.LaunchedAt.IsZero() && in.EndedAt.IsZero() {
			in.Cost = c.markets.cost(in, c.now)
		}
		if record && in.Phase == phaseLive {
			c.saveInstance(in)
			for _, a := range in.attempts {
				c.saveAttempt(a)
			}
		}
	}
	if record {
		c.recordedAt, c.record.UpdatedAt = time.Now(), c.now
		c.saveJob()
	}
}

// over reports whether the loop has nothing left to wait for.
func (c *controller) over() (bool, error) {
	idle := len(c.active) == 0 && c.inFlight == 0
	if c.halting != nil {
		if !idle && time.Since(c.halting.graceEnds) > patience/5 {
			return true, errors.New("could not wind the job down, and instances may remain; run it again, or gc")
		}
		return idle, nil
	}
	return idle && !slices.ContainsFunc(c.tasks, func(t *task) bool { return t.unfinished() || c.undelivered(t) }), nil
}

// conclude sweeps for stray instances and records how the job ended.
func (c *controller) conclude(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := c.site.sweep(ctx, c.tags(), c.orphans(), false)
	c.warn("looking for stray instances", err)

	var cause error
	switch s := c.summary(); {
	case s.Succeeded == s.Tasks && !slices.ContainsFunc(c.tasks, c.undelivered):
		c.record.State = JobSucceeded
	case c.halting != nil:
		c.record.State, c.record.Reason, cause = c.halting.state, c.halting.reason, c.halting.cause
	default:
		c.record.State, c.record.Reason = JobFailed, fmt.Sprintf("%d of %d tasks failed", s.Failed, s.Tasks)
	}
	c.record.UpdatedAt = c.now
	c.saveJob()
	cancelTable.Delete(&c.batch, c.record.ID, c.record.ID)
	if err := c.commit(ctx, ctx); err != nil || c.record.State == JobSucceeded {
		return err
	}
	if cause != nil {
		return fmt.Errorf("%w: %s: %w", ErrUnfinished, c.record.Reason, cause)
	}
	return fmt.Errorf("%w: %s", ErrUnfinished, c.record.Reason)
}

func (c *controller) tags() map[string]string {
	return map[string]string{stateTag: c.store.ID, jobTag: c.record.ID}
}
