package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gocloud.dev/blob"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/instance"
	"github.com/tenure/tenure/planner/heal/internal/label"
	"github.com/tenure/tenure/planner/heal/internal/record"
	"github.com/tenure/tenure/planner/heal/process"
	"github.com/tenure/tenure/protocol"
)

// A manifest is an application with its locations and paths resolved. It is
// stored before anything is started, so that everything can be found again.
type manifest struct {
	Format int `json:"format"`
	Application
	// Bucket is empty for the one in the application's folder.
	Bucket string `json:"bucket,omitempty"`
}

func (m *Manager) resolve(a Application) (manifest, error) {
	a.Components = slices.Clone(a.Components)
	for i := range a.Components {
		c := &a.Components[i]
		c.Location = cmp.Or(c.Location, Process)
		if c.Location = cmp.Or(m.opts.Locations[c.Location], c.Location); c.Location != Process && !strings.Contains(c.Location, "://") {
			return manifest{}, c.invalid(fmt.Errorf("its location %q is not %q or a URL, and has not been mapped to one", c.Location, Process))
		}
		if c.WorkDir == "" && c.Location != Process {
			continue
		}
		var err error
		if c.WorkDir, err = c.absolute(c.WorkDir); err != nil {
			return manifest{}, err
		}
		if info, err := os.Stat(c.WorkDir); err != nil || !info.IsDir() {
			return manifest{}, c.invalid(fmt.Errorf("there is no folder %s", c.WorkDir))
		}
	}
	return manifest{Format: record.Format, Application: a, Bucket: m.opts.Bucket}, nil
}

// A Deployment is an application that this program has the sole right to
// operate on, with a Controller for each component.
type Deployment struct {
	stored      manifest
	dir         string
	opts        Options
	topology    *protocol.Topology
	controllers map[string]heal.Controller
	sites       map[string]instance.Site // by location
	closers     []io.Closer
}

func (m *Manager) connect(ctx context.Context, stored manifest) (*Deployment, error) {
	topology, err := stored.topology()
	if err != nil {
		return nil, err
	}
	d := &Deployment{
		stored: stored, dir: m.folder(stored.Name), opts: m.opts, topology: topology,
		controllers: map[string]heal.Controller{}, sites: map[string]instance.Site{},
	}
	for _, c := range stored.Components {
		if d.controllers[c.Name], err = d.controller(ctx, c); err != nil {
			d.Close()
			return nil, c.invalid(err)
		}
	}
	return d, nil
}

// Close gives the application up to other programs, and leaves its components running.
func (d *Deployment) Close() error {
	var err error
	for _, closer := range d.closers {
		err = errors.Join(err, closer.Close())
	}
	d.closers = nil
	return err
}

func (d *Deployment) controller(ctx context.Context, c Component) (heal.Controller, error) {
	dir := filepath.Join(d.dir, "components", label.For(c.Name))
	location, err := url.Parse(c.Location)
	if err != nil {
		return nil, err
	}
	if platform := d.opts.Platforms[location.Scheme]; platform != nil {
		return platform(ctx, location, d.stored.Name, c)
	}
	if c.Replicas > 1 {
		return nil, errors.New("only a Deployment has replicas")
	}
	if c.Location == Process {
		return process.New(c.Program, dir, process.Options{WorkDir: c.WorkDir, Grace: c.Grace})
	}
	if inside, err := filepath.Rel(c.WorkDir, d.dir); err == nil && filepath.IsLocal(inside) {
		return nil, fmt.Errorf("its folder %s is uploaded to its instance, so it must not hold the state folder", c.WorkDir)
	}
	site, err := d.site(ctx, c.Location)
	if err != nil {
		return nil, err
	}
	return instance.New(c.Name, c.Program, site, instance.Options{
		Resources: c.Resources, OnDemand: c.OnDemand, WorkDir: c.WorkDir, LogFile: filepath.Join(dir, "output.log"),
	})
}

func (d *Deployment) site(ctx context.Context, location string) (site instance.Site, err error) {
	if site, opened := d.sites[location]; opened {
		return site, nil
	}
	site = instance.Site{App: d.stored.Name, Agents: d.opts.Agents}
	dir := filepath.Join(d.dir, "providers", label.Digest(location))
	if site.Provider, err = drivers.Open(ctx, location, drivers.OpenOptions{Dir: dir, Logger: d.opts.Supervisor.Logger}); err != nil {
		return site, err
	}
	if closer, ok := site.Provider.(io.Closer); ok {
		d.closers = append(d.closers, closer)
	}
	if site.BucketURL, err = link.BucketURL(cmp.Or(d.stored.Bucket, filepath.Join(d.dir, "bucket"))); err != nil {
		return site, err
	}
	if strings.HasPrefix(site.BucketURL, "file:") && link.NeedsAgent(site.Provider) {
		return site, fmt.Errorf("instances of %s cannot reach a folder on this machine: give a bucket's URL", site.Provider.Name())
	}
	if site.Bucket, err = blob.OpenBucket(ctx, site.BucketURL); err != nil {
		return site, err
	}
	d.closers, d.sites[location] = append(d.closers, site.Bucket), site
	return site, nil
}

func (d *Deployment) supervisorOptions() heal.Options {
	opts := d.opts.Supervisor
	opts.Timeouts = map[string]time.Duration{}
	for _, c := range d.stored.Components {
		timeout := cmp.Or(c.Timeout, d.opts.Supervisor.Timeouts[c.Name], opts.Timeout)
		if timeout == 0 && c.Location == Process {
			timeout = max(time.Minute, 2*c.Grace)
		}
		opts.Timeouts[c.Name] = timeout
	}
	return opts
}

func (d *Deployment) reach(ctx context.Context, target protocol.Configuration) error {
	opts := d.supervisorOptions()
	// The goal of a partial or empty application is not one to announce.
	if tell := opts.OnEvent; tell != nil {
		opts.OnEvent = func(event heal.Event) {
			if event.Kind != heal.EventConverged {
				tell(event)
			}
		}
	}
	supervisor, err := heal.New(d.topology, d.controllers, opts)
	if err != nil {
		return err
	}
	return supervisor.Reach(ctx, target)
}

// retire releases the components of an earlier version of the application that
// have been removed or moved, since the new version could not find them.
func (m *Manager) retire(ctx context.Context, earlier, next manifest) error {
	places := map[string]string{}
	for _, c := range next.Components {
		places[c.Name] = c.Location
	}
	target := protocol.Configuration{}
	for _, c := range earlier.Components {
		scheme, _, _ := strings.Cut(c.Location, ":")
		onInstance := c.Location != Process && m.opts.Platforms[scheme] == nil
		if places[c.Name] != c.Location || onInstance && earlier.Bucket != next.Bucket {
			target[c.Name] = protocol.Unavailable
		}
	}
	if len(target) == 0 {
		return nil
	}
	d, err := m.connect(ctx, earlier)
	if err != nil {
		return fmt.Errorf("the application as it was deployed: %w", err)
	}
	defer d.Close()
	return d.reach(ctx, target)
}
