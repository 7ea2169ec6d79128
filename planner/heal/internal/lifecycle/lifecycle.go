// Package lifecycle is the controller of components whose operations are
// scripts, or whose protocol is their own. Nothing can be asked what state such
// a component is in, so a record says so, and a check may contradict it.
package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/label"
	"github.com/tenure/tenure/planner/heal/internal/machine"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/planner/heal/internal/record"
	"github.com/tenure/tenure/protocol"
)

// Options describe a component.
type Options struct {
	// Name is the component's, under which its scripts find its own address as they do those of its dependencies.
	Name string
	// Protocol is nil for the default one, whose operations run the scripts of TOSCA's standard life cycle.
	Protocol *protocol.Protocol
	// Scripts holds them by operation. One without a script succeeds at once.
	Scripts map[string]Script
	Machine machine.Machine
	// Program gives the scripts' variables, the port and the check. Its command is not used.
	Program heal.Program
	// Runner, if set, runs a program while a custom protocol is in its running state. It then does the checking too.
	Runner heal.Controller
}

// A Controller is a heal.Controller and a heal.Preparer.
type Controller struct {
	dir                       string
	opts                      Options
	definition                string
	initial, running, resting string
	tally                     probe.Tally
	// checked is true once the check has passed for this Controller.
	checked    bool
	discarding bool
}

type state struct {
	Format int    `json:"format"`
	State  string `json:"state"`
	// Machine identifies where the scripts ran. What they did is gone with it.
	Machine    string         `json:"machine"`
	Definition string         `json:"definition"`
	Uses       heal.Addresses `json:"uses"`
	// Begun names the scripts that may have left processes.
	Begun []string `json:"begun,omitempty"`
	// Done identifies, by operation, the scripts and inputs that have succeeded.
	Done map[string]string `json:"done,omitempty"`
	// Starter is the operation that has begun to start the component, until it is stopped.
	Starter string `json:"starter,omitempty"`
	// Daemon says that its script has left processes, whose end is the component's.
	Daemon bool `json:"daemon,omitempty"`
}

// New returns a Controller that keeps its state in the folder dir.
func New(dir string, opts Options) *Controller {
	c := &Controller{dir: dir, opts: opts, initial: protocol.Unavailable}
	c.definition = probe.Definition(opts.Program, label.Digest(opts.Scripts))
	if opts.Protocol != nil {
		c.initial = opts.Protocol.Initial
	}
	c.running, c.resting = States(opts.Protocol)
	return c
}

func (c *Controller) statePath() string { return filepath.Join(c.dir, "lifecycle.json") }

// load returns the record, or a fresh one if that was of another machine, and the machine's host.
func (c *Controller) load(ctx context.Context) (s state, host string, err error) {
	if s, _, err = record.Load[state](c.statePath()); err != nil {
		return s, "", err
	}
	id, host, err := c.opts.Machine.Locate(ctx)
	if s.Machine != id || s.State == "" {
		s = state{State: c.initial, Machine: id}
	}
	if s.Done == nil {
		s.Done = map[string]string{}
	}
	return s, host, err
}

func (c *Controller) save(s *state) error {
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	s.Format = record.Format
	return record.Save(c.statePath(), s)
}

func (c *Controller) address(host string) string {
	if c.opts.Program.Port == 0 || host == "" {
		return host
	}
	return net.JoinHostPort(host, strconv.Itoa(c.opts.Program.Port))
}

// Observe reports the recorded state. A running component that has ended, fails its
// check or has another definition is in the state to which stopping it would lead.
func (c *Controller) Observe(ctx context.Context) (heal.Observation, error) {
	s, host, err := c.load(ctx)
	if errors.Is(err, record.ErrDamaged) {
		return heal.Observation{State: protocol.Failed, Detail: err.Error()}, nil
	} else if err != nil {
		return heal.Observation{}, err
	}
	seen := heal.Observation{State: s.State, Uses: s.Uses}
	if s.State != c.initial && c.opts.Runner == nil {
		seen.Address = c.address(host)
	}
	switch {
	case !c.declares(s.State):
		return heal.Observation{State: protocol.Failed, Detail: "its protocol has changed"}, nil
	case c.discarding && c.opts.Protocol == nil && s.State == c.initial && len(s.Begun) > 0:
		seen.State = protocol.Stopped
	case s.State != c.running:
	case c.opts.Runner != nil:
		if seen, err = c.opts.Runner.Observe(ctx); err != nil {
			return seen, err
		}
		seen.State = map[string]string{
			protocol.Started: c.running, protocol.Stopped: c.resting, protocol.Unavailable: c.resting, protocol.Failed: protocol.Failed,
		}[seen.State]
	case probe.Exists(c.opts.Program.Check):
		down, err := c.tally.Update(ctx, c.opts.Program.Check, func() error { return c.check(ctx, s, host) })
		if err != nil {
			seen.Detail = "check failing: " + err.Error()
		}
		// The record may be from before the machine was restarted, so it alone is not believed.
		c.checked = c.checked || err == nil
		if down || !c.checked {
			seen.State = c.resting
		}
	case s.Daemon:
		lingers, err := c.opts.Machine.Lingers(ctx, s.Starter)
		if err != nil {
			return seen, err
		} else if !lingers {
			seen.State, seen.Detail = c.resting, "the processes that its script started have ended"
		}
	}
	if seen.State == c.running && s.Definition != c.definition {
		seen.State, seen.Detail = c.resting, "its definition has changed"
	}
	return seen, nil
}

func (c *Controller) declares(name string) bool {
	p := c.opts.Protocol
	if p == nil {
		p = protocol.Default()
	}
	return slices.ContainsFunc(p.States, func(s protocol.State) bool { return s.Name == name })
}

// Discard makes the default protocol's release run the script of delete. A release
// that is part of a repair does not, because that would destroy the component's data.
func (c *Controller) Discard() { c.discarding = true }

// Prepare lets the Runner get ready for a failure.
func (c *Controller) Prepare(ctx context.Context) error {
	if preparer, ok := c.opts.Runner.(heal.Preparer); ok {
		return preparer.Prepare(ctx)
	}
	return nil
}

// Execute performs an operation of the component's protocol.
func (c *Controller) Execute(ctx context.Context, operation string, addresses heal.Addresses) error {
	s, host, err := c.load(ctx)
	if errors.Is(err, record.ErrDamaged) {
		if err = os.Rename(c.statePath(), c.statePath()+".damaged"); err == nil {
			s, host, err = c.load(ctx)
		}
	}
	if err != nil {
		return err
	}
	o := &run{Controller: c, state: &s, host: host, addresses: addresses}
	switch {
	case operation == protocol.Reset || c.opts.Protocol == nil && operation == protocol.Release && c.discarding:
		return o.delete(ctx)
	case c.opts.Protocol != nil:
		return o.transition(ctx, operation)
	case operation == protocol.Start || operation == protocol.Restart:
		return o.start(ctx)
	case operation == protocol.Release:
		s.State = protocol.Unavailable
		_ = o.stop(ctx, opStop) // the script may well fail on a program that has died
		return c.save(&s)
	case operation == protocol.Stop:
		s.State = protocol.Stopped
		return errors.Join(o.stop(ctx, opStop), c.save(&s))
	}
	return fmt.Errorf("the default protocol has no operation %q", operation)
}
