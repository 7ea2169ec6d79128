package app

import (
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
	if next.ScriptDigests, err = next.digestScripts(); err != nil {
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
