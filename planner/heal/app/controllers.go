package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"gocloud.dev/blob"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/instance"
	"github.com/tenure/tenure/planner/heal/internal/container"
	"github.com/tenure/tenure/planner/heal/internal/label"
	"github.com/tenure/tenure/planner/heal/internal/lifecycle"
	"github.com/tenure/tenure/planner/heal/internal/logfile"
	"github.com/tenure/tenure/planner/heal/internal/machine"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/planner/heal/internal/step"
	"github.com/tenure/tenure/planner/heal/process"
)

const (
	defaultGrace = 10 * time.Second
	// stepPatience is how long the dependents of a step wait for it, unless they ask for its completion.
	stepPatience = time.Minute
	stepTimeout  = 24 * time.Hour
)

func componentDir(appDir, name string) string {
	return filepath.Join(appDir, "components", label.For(name))
}

// controller is called for a component with a program before it is for those that it hosts.
func (d *Deployment) controller(ctx context.Context, c Component) (heal.Controller, error) {
	dir := componentDir(d.dir, c.Name)
	if !c.scripted() && c.Protocol == nil {
		return d.runner(ctx, c, dir)
	}
	opts := lifecycle.Options{Name: c.Name, Protocol: c.Protocol, Program: c.Program, Scripts: map[string]lifecycle.Script{}}
	for operation, script := range c.Scripts {
		opts.Scripts[operation] = lifecycle.Script{
			File: script.File, Digest: d.stored.ScriptDigests[script.File], Inputs: script.Inputs, Artifacts: script.Artifacts,
		}
	}
	opts.Machine = machine.NewLocal(dir, c.WorkDir, cmp.Or(c.Grace, defaultGrace))
	var err error
	if !c.scripted() {
		opts.Runner, err = d.runner(ctx, c, dir)
	} else if c.Location != Process {
		opts.Machine, err = d.remoteMachine(c, dir)
	}
	return lifecycle.New(dir, opts), err
}

func (d *Deployment) remoteMachine(c Component, dir string) (machine.Machine, error) {
	host := d.instanceOf(c)
	if host == nil {
		return nil, errors.New("the instance of its host cannot be reached")
	}
	return host.Guest(c.Name, c.WorkDir, filepath.Join(dir, logfile.Name)), d.checkUpload(c)
}

// instanceOf returns nil for a component that is not on an instance.
func (d *Deployment) instanceOf(c Component) machine.Instance {
	return machine.InstanceOf(d.controllers[bottom(c, d.components).Name])
}

func (d *Deployment) checkUpload(c Component) error {
	if inside, err := filepath.Rel(c.WorkDir, d.dir); err == nil && filepath.IsLocal(inside) {
		return fmt.Errorf("its folder %s is uploaded to its instance, so it must not hold the state folder", c.WorkDir)
	}
	return nil
}

// runner returns the Controller of a component's program, for the default protocol.
func (d *Deployment) runner(ctx context.Context, c Component, dir string) (heal.Controller, error) {
	if placeOf(c.Location) == elsewhere {
		return d.remoteRunner(ctx, c, dir)
	}
	policy, isStep := d.stepOptions(c)
	local, err := d.localRunner(c, dir, isStep)
	if err != nil || !isStep {
		return local, err
	}
	return step.New(local, dir, policy), nil
}

// stepOptions reports whether a component may end, and on what terms.
func (d *Deployment) stepOptions(c Component) (opts step.Options, isStep bool) {
	awaited, needed := d.awaited[c.Name]
	opts = step.Options{Awaited: awaited, Server: !awaited && (c.Program.Port != 0 || probe.Exists(c.Program.Check))}
	if c.Restart == RestartNo {
		opts.Attempts = 1
		if needed && !opts.Server {
			opts.Patience = stepPatience
		}
	} else if c.MaxRestarts > 0 {
		opts.Attempts = 1 + c.MaxRestarts
	}
	return opts, awaited || c.Restart != ""
}

func (c Component) processOptions(finite bool) process.Options {
	return process.Options{WorkDir: c.WorkDir, Grace: c.Grace, StopSignal: c.StopSignal, User: c.User, Finite: finite}
}

func (d *Deployment) localRunner(c Component, dir string, finite bool) (step.Runner, error) {
	if c.Location == Container {
		d.containers[c.Name] = d.stack.Controller(c.Name, dir, container.Options{
			Port: c.Program.Port, Check: c.Program.Check, Secrets: c.Program.Secrets, StartLimit: c.Timeout,
			Finite: finite, Awaited: d.awaited[c.Name],
		})
		return d.containers[c.Name], nil
	}
	if d.awaited[c.Name] {
		c.Program.Check = heal.Check{} // its exit status is its check
	}
	var all replicas
	for _, dir := range replicaDirs(dir, c) {
		replica, err := process.New(c.Program, dir, c.processOptions(finite))
		if err != nil {
			return nil, err
		}
		all = append(all, replica)
	}
	if len(all) == 1 {
		return all[0], nil
	}
	return all, nil
}

func (d *Deployment) remoteRunner(ctx context.Context, c Component, dir string) (heal.Controller, error) {
	location, err := url.Parse(c.Location)
	if err != nil {
		return nil, err
	}
	if platform := d.opts.Platforms[location.Scheme]; platform != nil {
		return platform(ctx, location, d.stored.Name, c)
	}
	if err := d.checkUpload(c); err != nil {
		return nil, err
	}
	site, err := d.site(ctx, c.Location)
	if err != nil {
		return nil, err
	}
	return instance.New(c.Name, c.Program, site, instance.Options{
		Resources: c.Resources, OnDemand: c.OnDemand, WorkDir: c.WorkDir, LogFile: filepath.Join(dir, logfile.Name),
	})
}

func (d *Deployment) site(ctx context.Context, location string) (site instance.Site, err error) {
	if site, opened := d.sites[location]; opened {
		return site, nil
	}
	site = instance.Site{App: d.stored.Name, Agents: d.opts.Agents, Risk: d.opts.Risk}
	dir := filepath.Join(d.dir, "providers", label.Digest(location))
	if site.Provider, err = drivers.Open(ctx, location, drivers.OpenOptions{Dir: dir, Logger: d.opts.Supervisor.Logger}); err != nil {
		return site, err
	}
	if closer, ok := drivers.As[io.Closer](site.Provider); ok {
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

// timeout is the default limit on a component's operations. 0 leaves it to the Supervisor.
func (d *Deployment) timeout(c Component) time.Duration {
	const remote = 10 * time.Minute
	policy, _ := d.stepOptions(c)
	start := probe.StartLimit(c.Program.Check, c.StartPeriod) + policy.Patience
	switch {
	case policy.Awaited:
		return stepTimeout
	case c.Location == Process && !c.scripted() && len(c.Scripts) == 0:
		return max(start, c.Grace) + c.Grace
	case c.Location == Container: // it may have to be pulled or built first
		return remote + start + c.Grace
	case start > time.Minute:
		return remote + start
	}
	return 0
}
