package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/tenure/tenure/internal/secret"
	"github.com/tenure/tenure/planner/heal/internal/record"
)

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
	if err := checkSecrets(ctx, next, func(string) bool { return true }); err != nil {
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
	if failure == nil && turn.borrowed && record.Remove(m.path(a.Name, statusFile)) == nil {
		// Until the supervisor has posted a status of its own, the application would look unsupervised.
		turn.end()
		_ = m.awaitRepair(ctx, a.Name) // the change stands, whatever becomes of the supervisor
	}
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

// checkSecrets fails if this process lacks a variable that it would need to start one of the
// chosen components. Files and commands are not tried, since another component may provide them.
func checkSecrets(ctx context.Context, stored manifest, chosen func(component string) bool) error {
	components := stored.byName()
	for _, c := range stored.Components {
		if !chosen(c.Name) || isElsewhere(c) || isElsewhere(bottom(c, components)) {
			continue
		}
		variables := maps.Clone(c.Program.Secrets)
		maps.DeleteFunc(variables, func(_, reference string) bool { return !strings.HasPrefix(reference, "env:") })
		if _, err := secret.Resolve(ctx, variables, ""); err != nil {
			return fmt.Errorf("%s could not be started from here, so nothing was stopped: %w", c.Name, err)
		}
	}
	return nil
}

func (m *Manager) change(ctx context.Context, from, to manifest) error {
	d, err := m.install(ctx, from, to)
	if err != nil {
		return err
	}
	defer d.Close()
	return d.Start(ctx)
}
