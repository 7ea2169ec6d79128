package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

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
	// Agents are as in instance.Site.
	Agents     []string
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

var (
	everythingUp   = protocol.Configuration{protocol.All: protocol.Started}
	everythingDown = protocol.Configuration{protocol.All: protocol.Unavailable}
)

// Open checks an application and records it, but starts nothing. If an earlier
// version is deployed, it releases the components that have been removed or have
// another location. Close the Deployment when done.
func (m *Manager) Open(ctx context.Context, a Application) (_ *Deployment, err error) {
	next, err := m.resolve(a)
	if err != nil {
		return nil, err
	}
	if _, err := a.topology(); err != nil {
		return nil, err
	}
	lock, err := m.lock(ctx, a.Name)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			lock.Close()
		}
	}()
	earlier, _, err := record.Load[manifest](m.path(a.Name, manifestFile))
	if err != nil {
		return nil, err
	}
	next.Bucket = cmp.Or(next.Bucket, earlier.Bucket)
	d, err := m.connect(ctx, next)
	if err != nil {
		return nil, err
	}
	if err = m.retire(ctx, earlier, next); err == nil {
		err = record.Save(m.path(a.Name, manifestFile), next)
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	d.closers = append(d.closers, lock)
	return d, nil
}

// Down ends the application's supervisor, in whichever program it runs, and
// releases every component, dependents first. The logs stay.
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
	d, err := m.connect(ctx, stored)
	if err != nil {
		return err
	}
	err = d.reach(ctx, everythingDown)
	if d.Close(); err != nil {
		return err
	}
	return errors.Join(os.Remove(m.path(name, manifestFile)), os.RemoveAll(m.path(name, "providers")), os.RemoveAll(m.path(name, "bucket")))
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
		var ok bool
		if victims[name], ok = controller.(heal.Victim); !ok {
			return report, fmt.Errorf("the controller of %q cannot inject faults", name)
		}
	}
	opts.Supervisor = d.supervisorOptions()
	return heal.Monkey(ctx, d.topology, victims, opts)
}
