package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/record"
	"github.com/tenure/tenure/protocol"
)

// A Platform makes the Controller of a component whose location has the
// Platform's URL scheme. kube.Open is one.
type Platform func(ctx context.Context, location *url.URL, app string, c Component) (heal.Controller, error)

// Options are a Manager's optional settings.
type Options struct {
	// Locations maps the locations that a file gives, Process included, to others.
	Locations map[string]string
	// Platforms holds the kinds of location that are no drivers.Provider, by URL scheme.
	Platforms map[string]Platform
	// Bucket is the gocloud.dev/blob URL through which instances are driven. The
	// default is the one last used, or else a folder, which only local:// can reach.
	Bucket string
	// Agents and Risk are as in instance.Site.
	Agents     []string
	Risk       func(context.Context, drivers.Instance) (reason string)
	Supervisor heal.Options
}

// A Manager runs the applications whose state is in one folder. It is safe for
// concurrent use, also beside other programs that use the folder.
type Manager struct {
	dir  string
	opts Options
}

// New returns the Manager of a state folder, which is made when first needed.
func New(dir string, opts Options) (*Manager, error) {
	dir, err := filepath.Abs(dir)
	if err == nil && opts.Bucket != "" && !strings.Contains(opts.Bucket, "://") {
		opts.Bucket, err = filepath.Abs(opts.Bucket)
	}
	return &Manager{dir, opts}, err
}

var everythingUp = protocol.Configuration{protocol.All: protocol.Started}

// Open checks an application and records it, but starts nothing. If an earlier
// version is deployed, it releases the components that have been removed or have
// another location. Close the Deployment when done.
func (m *Manager) Open(ctx context.Context, a Application) (*Deployment, error) {
	next, err := m.prepare(ctx, a, m.path(a.Name, filesFolder))
	if err != nil {
		return nil, err
	}
	lock, err := m.lock(ctx, a.Name)
	if err != nil {
		return nil, err
	}
	earlier, _, err := record.Load[manifest](m.path(a.Name, manifestFile))
	if isDamaged(err) { // the components that are still in the file are adopted all the same
		earlier, err = manifest{}, nil
	}
	var d *Deployment
	if err == nil {
		next.Bucket = cmp.Or(next.Bucket, earlier.Bucket)
		m.claimPorts(next.Application)
		d, err = m.install(ctx, earlier, next)
	}
	if err != nil {
		lock.Close()
		return nil, err
	}
	d.lock = lock
	return d, nil
}

// Down ends the application's supervisor, in whichever program it runs, and
// releases every component, dependents first. One that cannot be released does
// not hold the others up. The logs stay, and so do the volumes of containers.
func (m *Manager) Down(ctx context.Context, name string) error {
	if _, err := m.load(name); err != nil {
		return err
	}
	lock, err := m.seize(ctx, name)
	if err != nil {
		return err
	}
	defer lock.Close()
	stored, err := m.load(name) // it may have changed before the lock was had
	if err != nil {
		return err
	}
	d, err := m.connectEach(ctx, stored)
	if d == nil {
		return err
	}
	err = d.remove(ctx, slices.Sorted(maps.Keys(d.components)), always)
	if err == nil && d.stack != nil {
		err = d.stack.Down(ctx)
	}
	d.Close()
	if err != nil {
		return err
	}
	return errors.Join(record.Remove(m.path(name, manifestFile)), os.RemoveAll(m.path(name, "providers")), os.RemoveAll(m.path(name, "bucket")))
}

// Monkey runs heal.Monkey on a copy of the application, whose name ends in
// "-monkey", and takes that down afterwards, even if ctx has ended. The
// Manager's Options.Supervisor takes the place of opts.Supervisor.
func (m *Manager) Monkey(ctx context.Context, a Application, opts heal.MonkeyOptions) (report heal.MonkeyReport, err error) {
	a.Name += "-monkey"
	d, err := m.Open(ctx, a)
	if err != nil {
		return report, err
	}
	defer func() {
		d.Close()
		err = errors.Join(err, m.Down(context.WithoutCancel(ctx), a.Name))
	}()
	victims := map[string]heal.Victim{}
	for name, controller := range d.controllers {
		victim, ok := controller.(heal.Victim)
		if !ok {
			return report, fmt.Errorf("the controller of %q cannot inject faults", name)
		}
		victims[name] = victim
	}
	opts.Supervisor = d.supervisorOptions()
	return heal.Monkey(ctx, d.topology, victims, opts)
}
