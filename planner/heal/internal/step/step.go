// Package step lets a component end. One that has ended with success counts as
// started from then on, and runs again only when its definition changes.
package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/planner/heal/internal/record"
	"github.com/tenure/tenure/protocol"
)

// A Runner is a Controller for the default protocol that knows how its program has ended.
type Runner interface {
	heal.Victim
	// Outcome identifies the program's definition, and reports whether a
	// program of that definition has ended by itself with success.
	Outcome(ctx context.Context) (definition string, succeeded bool, err error)
}

// Options say what is expected of the program.
type Options struct {
	// Awaited makes a start last until the program has ended.
	Awaited bool
	// Patience is how long a start otherwise waits for that, before it takes the program for a server.
	Patience time.Duration
	// Server says that a success is not recorded, so that a later Controller starts the program again.
	Server bool
	// Attempts is the number of failures after which it is not run again. 0 is no limit.
	Attempts int
}

// A Controller is a heal.Controller, heal.Preparer and heal.Victim for the default protocol.
type Controller struct {
	Runner
	dir  string
	opts Options

	completed string // the definition that this Controller has seen succeed
	// resting is the state in which an operation has left a completed step, if not "started".
	resting string
	// running is true from when the program is seen at work until its end is accounted for.
	running     bool
	failures    int
	lastFailure string
}

type state struct {
	Format int `json:"format"`
	// Completed is the definition that last succeeded.
	Completed string `json:"completed"`
}

// New returns a Controller that keeps its state in the folder dir.
func New(runner Runner, dir string, opts Options) *Controller {
	return &Controller{Runner: runner, dir: dir, opts: opts}
}

func statePath(dir string) string { return filepath.Join(dir, "step.json") }

// Forget has the step in a folder, if there is one, run again by a later Controller. It must be stopped.
func Forget(dir string) error { return record.Remove(statePath(dir)) }

// look observes the program, and reports whether the step is done.
func (c *Controller) look(ctx context.Context) (seen heal.Observation, done bool, err error) {
	// In this order, a program that ends meanwhile is not taken for one that failed.
	if seen, err = c.Runner.Observe(ctx); err != nil {
		return seen, false, err
	}
	definition, succeeded, err := c.Outcome(ctx)
	if err != nil {
		return seen, false, err
	}
	s, _, err := record.Load[state](statePath(c.dir))
	if err != nil && !errors.Is(err, record.ErrDamaged) {
		return seen, false, err
	}
	if succeeded {
		c.completed = definition
	}
	done = c.completed == definition || s.Completed == definition && !c.opts.Server && seen.State != protocol.Started
	if c.running && !done && seen.State != protocol.Started {
		c.failures, c.lastFailure = c.failures+1, cmp.Or(seen.Detail, "found "+seen.State)
	}
	c.running = !done && seen.State == protocol.Started
	return seen, done, nil
}

// Observe reports "started" for a step that has completed, and "stopped" for an awaited one that is still at work.
func (c *Controller) Observe(ctx context.Context) (heal.Observation, error) {
	seen, done, err := c.look(ctx)
	switch {
	case err != nil:
	case done:
		seen = heal.Observation{State: cmp.Or(c.resting, protocol.Started), Detail: "completed"}
	case c.opts.Awaited && seen.State == protocol.Started:
		seen = heal.Observation{State: protocol.Stopped, Detail: "not completed yet, " + seen.Detail}
	}
	return seen, err
}

// Prepare records a success that has been observed.
func (c *Controller) Prepare(context.Context) error {
	if c.completed == "" || c.opts.Server {
		return nil
	}
	if s, _, _ := record.Load[state](statePath(c.dir)); s.Completed == c.completed {
		return nil
	}
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	return record.Save(statePath(c.dir), state{record.Format, c.completed})
}

// Execute performs start, restart, stop or release. For a step that has completed, the first two do nothing.
func (c *Controller) Execute(ctx context.Context, operation string, addresses heal.Addresses) error {
	seen, done, err := c.look(ctx)
	if err != nil {
		return err
	}
	if operation == protocol.Stop || operation == protocol.Release {
		c.running, c.resting = false, protocol.Stopped
		if operation == protocol.Release {
			c.resting = protocol.Unavailable
		}
		return errors.Join(c.Prepare(ctx), c.Runner.Execute(ctx, operation, addresses))
	}
	c.resting = ""
	if !done {
		if err := c.run(ctx, operation, addresses, seen); err != nil {
			return err
		}
	}
	return c.Prepare(ctx)
}

func (c *Controller) run(ctx context.Context, operation string, addresses heal.Addresses, seen heal.Observation) (err error) {
	if c.spent() {
		return finalError{errors.New(c.lastFailure)}
	}
	// One that an interrupted start has left at work is waited for.
	if seen.State != protocol.Started {
		err = c.Runner.Execute(ctx, operation, addresses)
	}
	if err == nil {
		err = c.await(ctx)
	}
	if err == nil {
		return nil
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		c.failures, c.lastFailure = c.failures+1, err.Error()
	}
	if c.spent() {
		return finalError{err}
	}
	return err
}

func (c *Controller) spent() bool { return c.opts.Attempts > 0 && c.failures >= c.opts.Attempts }

func (c *Controller) await(ctx context.Context) error {
	began := time.Now()
	return probe.Await(ctx, 250*time.Millisecond, func() error {
		seen, done, err := c.look(ctx)
		c.running = false // run counts a failure
		switch {
		case err != nil || done:
			return err
		case seen.State != protocol.Started:
			return backoff.Permanent(errors.New(cmp.Or(seen.Detail, "found "+seen.State)))
		case c.opts.Awaited || time.Since(began) < c.opts.Patience:
			return errors.New("it has not completed")
		}
		c.running = true
		return nil
	})
}

// KillProgram spares a program that would not be repaired.
func (c *Controller) KillProgram(ctx context.Context) (bool, error) {
	if c.opts.Awaited || c.opts.Attempts > 0 {
		return false, nil
	}
	return c.Runner.KillProgram(ctx)
}

// KillHost is KillProgram: a step that has completed has no host to lose.
func (c *Controller) KillHost(ctx context.Context) (bool, error) { return c.KillProgram(ctx) }

// A finalError tells the Supervisor to give up at once.
type finalError struct{ error }

func (e finalError) Error() string {
	return fmt.Sprintf("%v; its restart policy allows no further run", e.error)
}
func (e finalError) Is(target error) bool { return target == heal.ErrGaveUp }
