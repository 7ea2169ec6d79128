package app

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/tenure/tenure/planner"
	"github.com/tenure/tenure/protocol"
)

// Check returns what of the application's file is ignored in the locations that
// it is mapped to, and an error that joins all the reasons why it cannot run. It
// asks no container engine, cloud or cluster, and so may pass what Open refuses.
func (m *Manager) Check(a Application) (warnings []string, err error) {
	scratch, err := os.MkdirTemp("", "tenure-")
	if err != nil {
		return a.Warnings, err
	}
	defer os.RemoveAll(scratch)
	files, err := a.unpack(scratch)
	if err != nil {
		return a.Warnings, err
	}
	next, err := m.resolve(a, files)
	return next.Warnings, err
}

// A Preview says what Open and Start would do.
type Preview struct {
	// Locations holds that of each component.
	Locations map[string]string `json:"locations"`
	// Retired names the components that are released first, as they have been removed or moved.
	Retired []string      `json:"retired"`
	Plan    *planner.Plan `json:"plan"`
	// Warnings say what could not be observed. The plan then begins with nothing running.
	Warnings []string `json:"warnings"`
}

// Preview plans from what runs now, and changes nothing.
func (m *Manager) Preview(ctx context.Context, a Application) (Preview, error) {
	p := Preview{Locations: map[string]string{}, Retired: []string{}, Warnings: []string{}}
	scratch, err := os.MkdirTemp("", "tenure-")
	if err != nil {
		return p, err
	}
	defer os.RemoveAll(scratch)
	earlier, err := m.load(a.Name)
	deployed, files := err == nil, scratch
	if deployed { // scripts at other paths would count as changed
		files = m.path(a.Name, filesFolder)
	}
	next, unknown := m.prepare(ctx, a, files)
	if errors.Is(unknown, ErrInvalid) {
		return p, unknown
	}
	topology, err := next.topology()
	if err != nil {
		return p, cmp.Or(unknown, err)
	}
	for _, c := range next.Components {
		p.Locations[c.Name] = c.Location
	}
	next.Bucket = cmp.Or(next.Bucket, earlier.Bucket)
	p.Retired = append(p.Retired, m.retired(earlier, next)...)
	var current protocol.Configuration
	// Of an application that is not deployed, only containers can be running.
	if unknown == nil && (deployed || next.Containers != nil && !slices.ContainsFunc(next.Components, isElsewhere)) {
		current, unknown = m.current(ctx, next, p.Retired)
	}
	if unknown != nil {
		p.Warnings = append(p.Warnings, unknown.Error())
	}
	planning := m.opts.Supervisor.Planner
	if planning == nil {
		planning = planner.New(planner.Options{})
	}
	p.Plan, err = planning.Plan(ctx, topology, current, everythingUp)
	return p, err
}

func isElsewhere(c Component) bool { return placeOf(c.Location) == elsewhere }

func (m *Manager) current(ctx context.Context, next manifest, retired []string) (protocol.Configuration, error) {
	d, err := m.connect(ctx, next)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	status, err := d.observe(ctx)
	current := protocol.Configuration{}
	for _, c := range status.Components {
		if !slices.Contains(retired, c.Name) {
			current[c.Name] = c.State
		}
	}
	return current, err
}
