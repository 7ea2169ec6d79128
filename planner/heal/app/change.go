package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tenure/tenure/planner/heal/internal/lifecycle"
	"github.com/tenure/tenure/planner/heal/internal/ports"
	"github.com/tenure/tenure/planner/heal/internal/record"
	"github.com/tenure/tenure/planner/heal/internal/step"
	"github.com/tenure/tenure/protocol"
)

// prepare turns an application into what is stored. Apart from unpacking an archive under files, it changes nothing.
func (m *Manager) prepare(ctx context.Context, a Application, files string) (next manifest, err error) {
	if files, err = a.unpack(files); err != nil {
		return next, err
	}
	if next, err = m.resolve(a, files); err != nil {
		return next, err
	}
	next.Containers, err = next.resolveContainers(ctx)
	next.bindContainers()
	return next, err
}

// install makes next the application's version, under the caller's lock. It first
// releases the components of the earlier version that next could not find.
func (m *Manager) install(ctx context.Context, earlier, next manifest) (*Deployment, error) {
	d, err := m.connect(ctx, next)
	if err != nil {
		return nil, err
	}
	path := m.path(next.Name, manifestFile)
	if err = m.retire(ctx, earlier, next); err == nil {
		err = record.Save(path, next)
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// claimPorts keeps the ports that the application assigns from being chosen for another component.
func (m *Manager) claimPorts(a Application) {
	for _, port := range a.fixedPorts() {
		ports.Claim(port, m.path(a.Name, manifestFile))
	}
}

// retired names the components of earlier that have been removed or moved, or are run in another way.
func (m *Manager) retired(earlier, next manifest) (names []string) {
	was, is := earlier.byName(), next.byName()
	for _, c := range earlier.Components {
		now := is[c.Name]
		if now.Location != c.Location || now.scripted() != c.scripted() || (now.Protocol == nil) != (c.Protocol == nil) ||
			m.onInstance(c) && (earlier.Bucket != next.Bucket || bottom(c, was).Name != bottom(now, is).Name) ||
			c.Location == Container && !sameStack(earlier, next) || c.Location == Process && max(now.Replicas, 1) < c.Replicas {
			names = append(names, c.Name)
		}
	}
	return names
}

func sameStack(a, b manifest) bool {
	return a.Containers != nil && b.Containers != nil && a.Containers.Name == b.Containers.Name && a.Containers.Socket == b.Containers.Socket
}

func (m *Manager) retire(ctx context.Context, earlier, next manifest) error {
	names := m.retired(earlier, next)
	if len(names) == 0 {
		return nil
	}
	d, err := m.connect(ctx, earlier)
	if err != nil {
		return fmt.Errorf("the application as it was deployed: %w", err)
	}
	defer d.Close()
	if err := d.remove(ctx, names, isDamaged); err != nil {
		return err
	}
	if d.stack != nil && !sameStack(earlier, next) {
		return d.stack.Down(ctx)
	}
	return nil
}

// remove releases components, and clears away what a release leaves for the sake of a later start.
func (d *Deployment) remove(ctx context.Context, names []string, isolate func(error) bool) (err error) {
	// Guests go before their hosts. A plan would rather let them vanish with those, and not run their scripts.
	byDepth := map[int]protocol.Configuration{}
	for _, name := range names {
		if scripts, ok := d.controllers[name].(*lifecycle.Controller); ok {
			scripts.Discard()
		}
		depth := 0
		for c := d.components[name]; c.host() != ""; c = d.components[c.host()] {
			depth++
		}
		byDepth[depth] = with(byDepth[depth], name, protocol.Unavailable)
	}
	for _, depth := range slices.Backward(slices.Sorted(maps.Keys(byDepth))) {
		err = errors.Join(err, d.reach(ctx, byDepth[depth], isolate))
	}
	if err != nil {
		return err
	}
	for _, name := range names {
		err = errors.Join(err, step.Forget(componentDir(d.dir, name)))
		if container := d.containers[name]; container != nil {
			err = errors.Join(err, container.Remove(ctx))
		}
		// The guests of a failed host count as gone, which on this machine they are not.
		if d.components[name].scripted() {
			err = errors.Join(err, d.controllers[name].Execute(ctx, protocol.Reset, nil))
		}
	}
	return err
}

// ErrRolledBack is wrapped by the error of an Apply after which the earlier version runs again.
var ErrRolledBack = errors.New("the earlier version is back")

// Apply changes a deployed application, whether or not it is supervised. It builds
// the images that have a build, and then does what Open and Start do. If that fails, or ctx
// ends, it brings the earlier version back. A supervisor waits meanwhile, and then goes on.
func (m *Manager) Apply(ctx context.Context, a Application) (err error) {
	if _, err := m.load(a.Name); err != nil {
		return err
	}
	next, err := m.prepare(ctx, a, m.path(a.Name, filesFolder))
	if err != nil {
		return err
	}
	restoreImages, err := next.build(ctx)
	lasting := context.WithoutCancel(ctx)
	defer func() {
		if err != nil && !errors.Is(err, ErrRolledBack) {
			err = errors.Join(err, restoreImages(lasting))
		}
	}()
	if err != nil {
		return err
	}
	earlier, turn, err := m.takeTurn(ctx, a.Name)
	if err != nil {
		return err
	}
	defer turn.end()
	next.Bucket = cmp.Or(next.Bucket, earlier.Bucket)
	m.claimPorts(next.Application)
	failure := m.change(ctx, earlier, next)
	if failure == nil || errors.Is(failure, ErrTakenDown) || errors.Is(failure, ErrInvalid) {
		return failure
	}
	// The new version is on record only if the change got that far.
	current, err := m.load(a.Name)
	if err == nil {
		err = errors.Join(restoreImages(lasting), m.change(lasting, current, earlier))
	}
	if err != nil {
		return fmt.Errorf("%w; and the earlier version did not come back: %w", failure, err)
	}
	return fmt.Errorf("%w; %w", failure, ErrRolledBack)
}

func (m *Manager) change(ctx context.Context, from, to manifest) error {
	d, err := m.install(ctx, from, to)
	if err != nil {
		return err
	}
	defer d.Close()
	return d.Start(ctx)
}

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
	if err := m.stop(ctx, stored, component); err != nil {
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
func (m *Manager) stop(ctx context.Context, stored manifest, component string) error {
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
