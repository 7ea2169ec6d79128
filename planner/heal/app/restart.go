package app

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tenure/tenure/planner/heal/internal/lifecycle"
	"github.com/tenure/tenure/planner/heal/internal/step"
	"github.com/tenure/tenure/protocol"
)

// Restart stops a component and what cascades from it, and starts them again. A step
// runs again. If the application is supervised, its supervisor does the starting.
func (m *Manager) Restart(ctx context.Context, name, component string) error {
	stored, err := m.load(name)
	if err == nil {
		err = stored.has(component)
	}
	if err != nil {
		return err
	}
	stored, turn, err := m.takeTurn(ctx, name)
	if err != nil {
		return err
	}
	defer turn.end()
	if err := m.stop(ctx, stored, component, !turn.borrowed); err != nil {
		return err
	}
	if !turn.borrowed {
		return m.change(ctx, stored, stored)
	}
	turn.end()
	return m.awaitRepair(ctx, name)
}

// ErrNoComponent is wrapped by the error for a name that is none of an application's components.
var ErrNoComponent = errors.New("no such component")

func (a Application) has(component string) error {
	if !slices.ContainsFunc(a.Components, func(c Component) bool { return c.Name == component }) {
		return fmt.Errorf("%w in %s: %q", ErrNoComponent, a.Name, component)
	}
	return nil
}

// stop names the dependents in its target too, since the planner might as well release them.
// startsHere says that this process, not a supervisor, will start them again.
func (m *Manager) stop(ctx context.Context, stored manifest, component string, startsHere bool) error {
	d, err := m.connect(ctx, stored)
	if err != nil {
		return err
	}
	defer d.Close()
	status, err := d.observe(ctx)
	if err != nil {
		return err
	}
	affected, target := d.cascade(component), protocol.Configuration{}
	if err := checkSecrets(ctx, stored, func(name string) bool { return startsHere && affected[name] }); err != nil {
		return err
	}
	for _, c := range status.Components {
		running, resting := lifecycle.States(d.components[c.Name].Protocol)
		if affected[c.Name] && (c.State == running || c.State == protocol.FailedDependencies) {
			target[c.Name] = resting
		}
		if c.Name == component && c.State == running && resting == protocol.Crashed {
			return fmt.Errorf("the protocol of %q has no operation that stops it", component)
		}
	}
	if err := d.reach(ctx, target, isDamaged); err != nil {
		return err
	}
	// One that counts as stopped may still run, failing its check.
	if d.components[component].Protocol == nil && target[component] == "" && stateOf(status, component) == protocol.Stopped {
		if err := d.controllers[component].Execute(ctx, protocol.Stop, nil); err != nil {
			return err
		}
	}
	return step.Forget(componentDir(d.dir, component))
}

// cascade returns a component and all that cannot run without it.
func (d *Deployment) cascade(component string) map[string]bool {
	users := map[string][]string{}
	for _, node := range d.topology.Nodes() {
		for _, r := range node.Requirements {
			if !r.NoCascade {
				users[r.Node] = append(users[r.Node], node.Name)
			}
		}
	}
	affected := map[string]bool{}
	for queue := []string{component}; len(queue) > 0; queue = queue[1:] {
		if !affected[queue[0]] {
			affected[queue[0]] = true
			queue = append(queue, users[queue[0]]...)
		}
	}
	return affected
}
