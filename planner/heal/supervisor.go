package heal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/lts"
	"github.com/tenure/tenure/protocol"
)

// A Supervisor takes an application to a target and holds it there. One of
// Reach, Keep and Observe runs at a time; Status may be called at any time.
type Supervisor struct {
	topology   *protocol.Topology
	components []component
	opts       Options

	running sync.Mutex
	mu      sync.Mutex // guards engine
	engine  *engine
}

// New returns a Supervisor for the topology, given a Controller for each of its nodes.
func New(topology *protocol.Topology, controllers map[string]Controller, opts Options) (*Supervisor, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	if topology == nil {
		return nil, errors.New("there is no topology")
	}
	s := &Supervisor{topology: topology, opts: opts}
	for _, node := range lts.Of(topology).Nodes {
		if controllers[node.Name] == nil {
			return nil, fmt.Errorf("component %q has no controller", node.Name)
		}
		s.components = append(s.components, newComponent(node, controllers[node.Name], opts))
	}
	s.engine, err = newEngine(topology, nil, Eager, opts)
	return s, err
}

// Reach returns once the application is in the target, such as {"*": "started"}
// or {"*": "unavailable"}. If it gives up on a component it does all that can be
// done without, and returns an error that wraps ErrGaveUp.
func (s *Supervisor) Reach(ctx context.Context, target protocol.Configuration) error {
	if err := s.run(ctx, target, Eager, func() bool { return true }); err != nil {
		return err
	}
	if status := s.Status(); !status.Converged {
		return cmp.Or(status.gaveUp(), invalidPlan("its remaining actions cannot run"))
	}
	return nil
}

// Keep takes the application to the target and repairs it until ctx ends. It
// then interrupts its operations, leaves the components as they are, and returns
// the context's error. Giving up on a component does not end it.
func (s *Supervisor) Keep(ctx context.Context, target protocol.Configuration) error {
	return s.run(ctx, target, Eager, func() bool { return false })
}

// Observe looks at every component once and changes nothing. The result is
// Converged if the application is in the target.
func (s *Supervisor) Observe(ctx context.Context, target protocol.Configuration) (Status, error) {
	if !s.running.TryLock() {
		return Status{}, errBusy
	}
	defer s.running.Unlock()
	e, err := newEngine(s.topology, target, Eager, s.opts)
	if err != nil {
		return Status{}, err
	}
	reports, err := s.survey(ctx)
	if err != nil {
		return Status{}, err
	}
	for _, r := range reports {
		e.observe(time.Now(), r.node, r.seen)
	}
	e.settle(time.Now())
	status := e.status()
	status.Converged = true
	for n, wanted := range e.wanted {
		status.Converged = status.Converged && (wanted == lts.Unnamed || e.believed[n] == wanted)
	}
	return status, nil
}

// Status returns what the running or latest call of Reach or Keep knows.
func (s *Supervisor) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.engine.status()
}

var errBusy = errors.New("the supervisor is already at work")

// survey observes every component.
func (s *Supervisor) survey(ctx context.Context) ([]report, error) {
	reports := make([]report, len(s.components))
	group, ctx := errgroup.WithContext(ctx)
	for n, c := range s.components {
		group.Go(func() error {
			seen, err := c.observe(ctx)
			if reports[n] = (report{node: n, seen: seen}); err != nil {
				return fmt.Errorf("observing %s: %w", c.Name, err)
			}
			return ctx.Err()
		})
	}
	return reports, group.Wait()
}

// run is the loop. Whenever there is nothing to do, it asks done whether to return.
func (s *Supervisor) run(ctx context.Context, target protocol.Configuration, strategy Strategy, done func() bool) error {
	if !s.running.TryLock() {
		return errBusy
	}
	defer s.running.Unlock()
	reports, err := s.survey(ctx)
	if err != nil {
		return err
	}
	// Keep after Reach goes on counting failures. Anything else begins afresh.
	e := s.engine
	if !e.converged || e.strategy != strategy || !maps.Equal(e.target, target) {
		if e, err = newEngine(s.topology, target, strategy, s.opts); err != nil {
			return err
		}
	}
	crew := newCrew(ctx, s.components)
	defer crew.dismiss()
	for {
		o, events, err := s.step(ctx, e, reports)
		for _, event := range events {
			s.opts.Logger.Debug(event.String())
			s.opts.OnEvent(event)
		}
		if err != nil || o.idle && done() {
			return err
		}
		crew.carryOut(o)
		if reports, err = crew.await(o.wake); err != nil {
			return err
		}
	}
}

func (s *Supervisor) step(ctx context.Context, e *engine, reports []report) (orders, []Event, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.engine = e
	now := time.Now()
	for _, r := range reports {
		if r.finished {
			e.finish(now, r.node, r.failure, r.seen)
		} else {
			e.observe(now, r.node, r.seen)
		}
	}
	o, err := e.decide(ctx, now)
	return o, e.takeEvents(), err
}
