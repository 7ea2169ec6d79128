package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gofrs/flock"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/instance"
	"github.com/tenure/tenure/planner/heal/internal/container"
	"github.com/tenure/tenure/planner/heal/internal/record"
	"github.com/tenure/tenure/protocol"
)

// A Deployment is an application that this program has the sole right to
// operate on, with a Controller for each component.
type Deployment struct {
	manager    *Manager
	stored     manifest
	dir        string
	opts       Options
	topology   *protocol.Topology
	components map[string]Component
	awaited    map[string]bool // see Application.dependents

	controllers map[string]heal.Controller
	stack       *container.Stack
	containers  map[string]*container.Controller
	sites       map[string]instance.Site // by location
	closers     []io.Closer
	lock        *flock.Flock // nil if the caller holds it, or only looks
}

// connect fails if any component can have no Controller.
func (m *Manager) connect(ctx context.Context, stored manifest) (*Deployment, error) {
	d, problems := m.connectEach(ctx, stored)
	if problems != nil && d != nil {
		d.Close()
		d = nil
	}
	return d, problems
}

// connectEach gives a component that can have no Controller one that always fails.
// It returns a Deployment beside those errors.
func (m *Manager) connectEach(ctx context.Context, stored manifest) (*Deployment, error) {
	topology, err := stored.topology()
	if err != nil {
		return nil, err
	}
	d := &Deployment{
		manager: m, stored: stored, dir: m.folder(stored.Name), opts: m.opts, topology: topology,
		components: stored.byName(), awaited: stored.dependents(),
		controllers: map[string]heal.Controller{}, containers: map[string]*container.Controller{}, sites: map[string]instance.Site{},
	}
	if stored.Containers != nil {
		d.stack = container.NewStack(stored.Containers)
	}
	var problems []error
	for _, scripted := range []bool{false, true} {
		for _, c := range stored.Components {
			if c.scripted() != scripted {
				continue
			}
			if d.controllers[c.Name], err = d.controller(ctx, c); err != nil {
				d.controllers[c.Name] = unreachable{err}
				problems = append(problems, c.invalid(err))
			}
		}
	}
	return d, errors.Join(problems...)
}

// Close gives the application up to other programs, and leaves its components running.
func (d *Deployment) Close() error {
	var err error
	for _, closer := range d.closers {
		err = errors.Join(err, closer.Close())
	}
	if d.lock != nil {
		err = errors.Join(err, d.lock.Close())
	}
	d.closers, d.lock = nil, nil
	return err
}

func (d *Deployment) supervisorOptions() heal.Options {
	opts := d.opts.Supervisor
	opts.Timeouts = map[string]time.Duration{}
	for _, c := range d.stored.Components {
		opts.Timeouts[c.Name] = cmp.Or(c.Timeout, d.opts.Supervisor.Timeouts[c.Name], opts.Timeout, d.timeout(c))
	}
	return opts
}

// supervisor returns one to which a component has failed if its Controller returns an error that isolate accepts.
func (d *Deployment) supervisor(opts heal.Options, isolate func(error) bool) (*heal.Supervisor, error) {
	controllers := map[string]heal.Controller{}
	for name, controller := range d.controllers {
		controllers[name] = isolated{controller, isolate}
	}
	return heal.New(d.topology, controllers, opts)
}

func isDamaged(err error) bool { return errors.Is(err, record.ErrDamaged) }
func always(error) bool        { return true }

// reach takes components down, as far as target says.
func (d *Deployment) reach(ctx context.Context, target protocol.Configuration, isolate func(error) bool) error {
	opts := d.supervisorOptions()
	// The goal of a partial or empty application is not one to announce.
	opts.OnEvent = func(event heal.Event) {
		if event.Kind != heal.EventConverged {
			d.tell(event)
		}
	}
	supervisor, err := d.supervisor(opts, isolate)
	if err != nil {
		return err
	}
	return supervisor.Reach(ctx, target)
}

// An isolated Controller spoils only its own component. A Supervisor begins nothing until it has observed all.
type isolated struct {
	heal.Controller
	accepts func(error) bool
}

func (c isolated) Observe(ctx context.Context) (heal.Observation, error) {
	seen, err := c.Controller.Observe(ctx)
	if err != nil && ctx.Err() == nil && c.accepts(err) {
		return heal.Observation{State: protocol.Failed, Detail: err.Error()}, nil
	}
	return seen, err
}

func (c isolated) Execute(ctx context.Context, operation string, addresses heal.Addresses) error {
	err := c.Controller.Execute(ctx, operation, addresses)
	if isDamaged(err) {
		return hopeless{err}
	}
	return err
}

func (c isolated) Prepare(ctx context.Context) error {
	if preparer, ok := c.Controller.(heal.Preparer); ok {
		return preparer.Prepare(ctx)
	}
	return nil
}

// hopeless tells the Supervisor that trying again is of no use.
type hopeless struct{ error }

func (hopeless) Is(target error) bool { return target == heal.ErrGaveUp }

// unreachable stands in for a Controller that could not be made.
type unreachable struct{ reason error }

func (u unreachable) Observe(context.Context) (heal.Observation, error) {
	return heal.Observation{}, u.reason
}

func (u unreachable) Execute(context.Context, string, heal.Addresses) error {
	return hopeless{fmt.Errorf("it cannot be reached: %w", u.reason)}
}
