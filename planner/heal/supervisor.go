package heal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/lts"
	"github.com/tenure/tenure/protocol"
)

// A Supervisor takes an application to a target and holds it there. One of
// Reach, Keep, Steer and Observe runs at a time; Status and Retarget may be called at any time.
type Supervisor struct {
	topology   *protocol.Topology
	components []component
	opts       Options

	running sync.Mutex
	mu      sync.Mutex // guards engine and active
	engine  *engine
	// active says that a loop will act on a change to engine, when retargeted wakes it.
	active     bool
	retargeted chan struct{}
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
	s := &Supervisor{topology: topology, opts: opts, retargeted: make(chan struct{}, 1)}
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
	if err := s.run(ctx, job{target: target, strategy: Eager, done: func() bool { return true }}); err != nil {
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
	return s.run(ctx, job{target: target, strategy: Eager, done: never})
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
	status.Converged = e.sys.Meets(e.believed, e.wanted) == nil
	return status, nil
}

// Status returns what the running or latest call of Reach, Keep or Steer knows.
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
			reports[n] = report{node: n, seen: seen}
			if err != nil {
				return fmt.Errorf("observing %s: %w", c.Name, err)
			}
			return ctx.Err()
		})
	}
	return reports, group.Wait()
}
