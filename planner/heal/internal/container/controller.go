package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/logfile"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/planner/heal/internal/record"
	"github.com/tenure/tenure/protocol"
)

// Options are a Controller's optional settings.
type Options struct {
	// Port is the container's side of the port that is the component's address.
	Port int
	// Check replaces the health check of the container's image.
	Check heal.Check
	// Secrets maps variables to references, as package secret takes them.
	Secrets map[string]string
	// StartLimit bounds the wait for the check to pass. The default follows from the check.
	StartLimit time.Duration
	// Finite says that the containers may end with success, even during their start.
	Finite bool
	// Awaited says that they are meant to.
	Awaited bool
}

// A Controller is a heal.Controller, and a heal.Victim, for one service of a
// Stack. A release only stops its containers: removing them would cut the
// service off from its anonymous volumes, which no repair may do.
type Controller struct {
	stack   *Stack
	name    string
	service Service
	dir     string
	opts    Options

	// image is the ID that the service's image had at the first observation or the last start.
	image string
	// ready holds, by container, the start that has passed its check.
	ready map[string]string
	tally probe.Tally
	// unhealthy is set while containers run that only a restart can mend.
	unhealthy bool
	secrets   map[string]string
}

// state is what the engine cannot tell a later Controller. An adopted service has none.
type state struct {
	Format int   `json:"format"`
	Phase  phase `json:"phase"`
	// Label is what Compose put on the containers when it was given the service with
	// this Hash. The two differ if it has secrets, or names another's container.
	Hash  string `json:"hash,omitempty"`
	Label string `json:"label,omitempty"`
	Image string `json:"image,omitempty"`
	// Earlier lists, while starting, the runs that came before, whose exit status is not this start's.
	Earlier []string `json:"earlier,omitempty"`
}

type phase string

const (
	starting phase = "starting"
	wanted   phase = "running"
	stopped  phase = "stopped"
	released phase = "released"
)

// Controller returns that of a service, which keeps its state in the folder dir.
func (s *Stack) Controller(service, dir string, opts Options) *Controller {
	return &Controller{stack: s, name: service, service: s.project.Services[service], dir: dir, opts: opts, ready: map[string]string{}}
}

func (c *Controller) statePath() string { return filepath.Join(c.dir, "container.json") }

// load takes a damaged record for none, since the containers can be adopted without.
func (c *Controller) load() (state, error) {
	s, _, err := record.Load[state](c.statePath())
	if errors.Is(err, record.ErrDamaged) {
		return state{}, nil
	}
	return s, err
}

func (c *Controller) save(s state, p phase) error {
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	s.Format, s.Phase = record.Format, p
	return record.Save(c.statePath(), s)
}

func (c *Controller) containers(ctx context.Context) ([]inspection, error) {
	return c.stack.engine.containers(ctx, c.stack.project.Name, c.name)
}

func (c *Controller) look(ctx context.Context) (s state, all []inspection, err error) {
	if s, err = c.load(); err != nil {
		return s, nil, err
	}
	if c.image == "" {
		if c.image, err = c.stack.engine.imageID(ctx, c.service.Image); err != nil {
			return s, nil, err
		}
	}
	all, err = c.containers(ctx)
	return s, all, err
}

// outdated says why the containers are not those that the service describes, if they are not.
func (c *Controller) outdated(s state, all []inspection) string {
	for _, container := range all {
		if container.hash() != c.service.Hash && (s.Hash != c.service.Hash || s.Label != container.hash()) {
			return "its definition has changed"
		}
		if c.image != "" && container.Image != c.image && s.Image != c.image {
			return "its image has changed"
		}
	}
	if len(all) != c.service.Replicas {
		return fmt.Sprintf("it has %d containers and needs %d", len(all), c.service.Replicas)
	}
	return ""
}

// Observe reports "failed" if the containers have been removed. It reports "stopped"
// if one has ended, fails its check, is out of date, or was restarted by the engine.
func (c *Controller) Observe(ctx context.Context) (heal.Observation, error) {
	s, all, err := c.look(ctx)
	switch {
	case err != nil:
		return heal.Observation{}, err
	case len(all) == 0 && s.Phase == wanted:
		return heal.Observation{State: protocol.Failed, Detail: "it has no container"}, nil
	case len(all) == 0 && s.Phase == stopped:
		return heal.Observation{State: protocol.Stopped}, nil
	case len(all) == 0 || s.Phase == released && !slices.ContainsFunc(all, inspection.running):
		return heal.Observation{State: protocol.Unavailable}, nil
	}
	seen := heal.Observation{State: protocol.Stopped, Address: c.address(all[0])}
	if i := slices.IndexFunc(all, func(container inspection) bool { return !container.running() }); i >= 0 {
		if s.Phase != stopped {
			seen.Detail = c.ending(ctx, all[i])
		}
		return seen, nil
	}
	seen.Detail = c.outdated(s, all)
	if seen.Detail != "" {
		return seen, nil
	}
	for _, container := range all {
		switch began, known := c.ready[container.ID]; {
		case known && began != container.State.StartedAt:
			// Its dependents have lost it all the same.
			seen.Detail = container.name() + " has been restarted"
			return seen, nil
		case !known && c.check(ctx, container) != nil:
			seen.Detail = "it has not passed its check yet"
			return seen, nil
		}
		c.ready[container.ID] = container.State.StartedAt
	}
	seen.Detail = "container " + all[0].name()
	c.unhealthy, err = c.tally.Update(ctx, c.checkOf(all[0]), func() error { return c.check(ctx, all...) })
	if err != nil {
		seen.Detail += ", check failing: " + err.Error()
	}
	if !c.unhealthy {
		seen.State = protocol.Started
	}
	return seen, nil
}

// address is where this machine reaches the service's port. It is empty if that is not known.
func (c *Controller) address(container inspection) string {
	port := strconv.Itoa(c.opts.Port)
	if c.opts.Port == 0 {
		return ""
	}
	if published := container.NetworkSettings.Ports[port+"/tcp"]; len(published) > 0 {
		host := published[0].HostIP
		if host == "" || net.ParseIP(host).IsUnspecified() {
			host = "127.0.0.1"
		}
		return net.JoinHostPort(host, published[0].HostPort)
	}
	if container.HostConfig.NetworkMode == "host" {
		return net.JoinHostPort("127.0.0.1", port)
	}
	networks := container.NetworkSettings.Networks
	for _, name := range slices.Sorted(maps.Keys(networks)) {
		if networks[name].IPAddress != "" {
			return net.JoinHostPort(networks[name].IPAddress, port)
		}
	}
	return ""
}

// ending says how a container that does not run has ended.
func (c *Controller) ending(ctx context.Context, container inspection) string {
	if status := container.State.Status; status != "exited" && status != "stopped" && status != "restarting" {
		return container.name() + " is " + status
	}
	how := fmt.Sprintf("exit status %d", container.State.ExitCode)
	if container.State.OOMKilled {
		how += ", out of memory"
	}
	// An adopted container's secrets are not known, so they could not be hidden.
	if len(c.opts.Secrets) == len(c.secrets) {
		how += probe.LastLine(c.stack.engine.lastOutput(ctx, container), c.secrets)
	}
	return how + " (container " + container.name() + ")"
}

func succeeded(container inspection) bool {
	return (container.State.Status == "exited" || container.State.Status == "stopped") && container.State.ExitCode == 0
}

// Outcome identifies the service's definition and image, and reports whether containers of these have ended by themselves with status 0.
func (c *Controller) Outcome(ctx context.Context) (definition string, done bool, err error) {
	s, all, err := c.look(ctx)
	if err != nil {
		return "", false, err
	}
	wasUp, err := c.stack.foundUp(ctx)
	// A server in a stack that its user has stopped has ended with status 0 too.
	byItself := s.Phase == wanted || s.Phase == "" && (c.opts.Awaited || wasUp) ||
		s.Phase == starting && !slices.ContainsFunc(all, func(container inspection) bool { return slices.Contains(s.Earlier, container.run()) })
	done = byItself && c.outdated(s, all) == "" && !slices.ContainsFunc(all, func(container inspection) bool { return !succeeded(container) })
	return c.service.Hash + " " + cmp.Or(c.image, s.Image), done, err
}

// Execute performs start, restart, stop or release.
func (c *Controller) Execute(ctx context.Context, operation string, _ heal.Addresses) error {
	s, err := c.load()
	if err != nil {
		return err
	}
	switch operation {
	case protocol.Start, protocol.Restart:
		return c.start(ctx, s)
	case protocol.Stop:
		return errors.Join(c.save(s, stopped), c.stop(ctx))
	case protocol.Release:
		return errors.Join(c.save(s, released), c.stop(ctx))
	}
	return fmt.Errorf("a container has no operation %q", operation)
}

func (c *Controller) stop(ctx context.Context) error {
	clear(c.ready)
	c.unhealthy = false
	all, err := c.containers(ctx)
	if err != nil || !slices.ContainsFunc(all, func(container inspection) bool { return container.State.Status != "exited" }) {
		return err
	}
	return c.stack.run(ctx, "stop", "--", c.name)
}

// Remove deletes the containers of a service that has been released, and moves the end of their output to its folder.
func (c *Controller) Remove(ctx context.Context) error {
	all, err := c.containers(ctx)
	if err != nil {
		return err
	}
	if len(all) > 0 {
		if log, _, err := logfile.Append(filepath.Join(c.dir, logfile.Name)); err == nil {
			_ = c.copyLogs(ctx, url.Values{"tail": {"10000"}}, log) // some logging drivers keep nothing
			log.Close()
		}
		if err := c.stack.run(ctx, "rm", "--force", "--stop", "--", c.name); err != nil {
			return err
		}
	}
	return record.Remove(c.statePath())
}

// KillProgram sends SIGKILL to a container that runs.
func (c *Controller) KillProgram(ctx context.Context) (bool, error) {
	all, err := c.containers(ctx)
	i := slices.IndexFunc(all, inspection.running)
	if i < 0 {
		return false, err
	}
	_, err = c.stack.engine.call(ctx, http.MethodPost, "/containers/"+all[i].ID+"/kill", nil)
	return err == nil, nil // it may have just ended
}

// KillHost removes a container that runs.
func (c *Controller) KillHost(ctx context.Context) (bool, error) {
	all, err := c.containers(ctx)
	i := slices.IndexFunc(all, inspection.running)
	if i < 0 {
		return false, err
	}
	killed, _ := c.KillProgram(ctx) // Podman would first wait out the grace
	_, err = c.stack.engine.call(ctx, http.MethodDelete, "/containers/"+all[i].ID+"?force=1", nil)
	return killed || err == nil, nil
}
