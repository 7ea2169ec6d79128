package app

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tenure/tenure/drivers"
)

// Sweep terminates the instances that carry the tags of a deployed application
// and that none of its components has, and returns them. With dryRun it only
// returns them. It is safe while the applications are supervised, and goes on
// after trouble with one.
func (m *Manager) Sweep(ctx context.Context, dryRun bool) (swept []drivers.Instance, err error) {
	names, err := m.Names()
	for _, name := range names {
		strays, sweepErr := m.sweep(ctx, name, dryRun)
		swept = append(swept, strays...)
		if sweepErr != nil {
			err = errors.Join(err, fmt.Errorf("application %s: %w", name, sweepErr))
		}
	}
	return swept, err
}

func (m *Manager) sweep(ctx context.Context, name string, dryRun bool) (swept []drivers.Instance, err error) {
	stored, err := m.load(name)
	if err != nil {
		return nil, err
	}
	d, err := m.connectEach(ctx, stored)
	if d == nil {
		return nil, err
	}
	defer d.Close()
	for _, location := range slices.Sorted(maps.Keys(d.sites)) {
		strays, sweepErr := d.sites[location].Sweep(ctx, dryRun)
		swept, err = append(swept, strays...), errors.Join(err, sweepErr)
	}
	return swept, err
}
