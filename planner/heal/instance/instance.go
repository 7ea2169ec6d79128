// Package instance runs a component on an instance of its own, rented from any
// drivers.Provider and driven through Tenure's agent.
//
// A start launches an instance where a day's service is expected to cost least,
// going by the markets' past and the component's own losses. A restart runs the
// program again on the same one, and a release terminates it. On a revocation
// notice a spare is launched at once. When that has booted, or half the warning
// has passed, the component counts as stopped: its dependents are stopped while
// it still answers, and its restart moves it to the spare.
//
// Instances carry the tags tenure-app, tenure-component and tenure-bucket. All state
// is in the bucket, so a Controller made later with the same names adopts the instance.
package instance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"gocloud.dev/blob"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/bucketerr"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/label"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/planner/heal/internal/record"
	"github.com/tenure/tenure/protocol"
)

// A Site is where an application's instances come from, and where they meet their Controllers.
type Site struct {
	App      string // the application's name, unique in the bucket
	Provider drivers.Provider
	Bucket   *blob.Bucket
	// BucketURL is the gocloud.dev/blob URL by which instances reach Bucket.
	BucketURL string
	// Agents are paths of tenure-agent executables for Linux. By default they
	// are looked for where "go install" puts them.
	Agents []string
	// Risk, if set, says why an instance's machine may fail soon. The program then
	// moves to a spare, as soon as one has booted on a machine that is not at risk.
	Risk func(context.Context, drivers.Instance) (reason string)
}

// Options are a Controller's optional settings.
type Options struct {
	// Resources is the least that the instance must have.
	Resources drivers.Resources
	// OnDemand rents an instance that is not revoked, instead of a spot one.
	OnDemand bool
	// WorkDir is a folder that is copied to the instance at each start and
	// restart, for the program to run in. By default it runs in an empty one.
	WorkDir string
	// LogFile has the program's output appended when a run is cleared away.
	// By default the output is discarded then.
	LogFile string
	// Poll is the time between reads of the bucket, at both ends. The default
	// is 2s, or 50ms if the bucket is a folder.
	Poll time.Duration
	// Silence is the time without a heartbeat after which the instance counts
	// as lost. The default is 1m.
	Silence time.Duration
}

// A Controller is a heal.Controller, heal.Preparer and heal.Victim for the default protocol.
type Controller struct {
	site       Site
	program    heal.Program
	opts       Options
	prefix     string
	tags       map[string]string
	definition string

	// mu keeps the methods of heal.Victim out of the others' way.
	mu    sync.Mutex
	tally probe.Tally
	fleet *tenant
	// leaving is what is known of the instance in the main record, if the program is to leave it.
	leaving departure
	// sweptAt is when strays were last looked for.
	sweptAt time.Time
	// staying is true from an observation of the program serving under notice until the next call.
	staying bool
}

// state is what a later Controller needs to adopt the instance. It is stored
// before the launch or order that it describes.
type state struct {
	Format int                `json:"format"`
	Launch drivers.LaunchSpec `json:"launch"`
	Notice time.Duration      `json:"notice,omitempty"` // the market's usual warning
	// Instance is the provider's ID, and empty until the launch is confirmed.
	Instance string       `json:"instance,omitempty"`
	Host     string       `json:"host,omitempty"`
	Port     int          `json:"port,omitempty"`
	Control  wire.Control `json:"control"`
	// Run counts the starts of the program on this instance.
	Run        int            `json:"run"`
	Ready      bool           `json:"ready,omitempty"`
	Definition string         `json:"definition,omitempty"`
	Uses       heal.Addresses `json:"uses"`
	// LaunchedAt and Lifetimes, which are of the component's earlier instances, are on the provider's clock.
	LaunchedAt time.Time  `json:"launched_at,omitzero"`
	Lifetimes  []lifetime `json:"lifetimes,omitempty"`

	record string // where under the component's prefix it is stored
}

const (
	mainRecord  = "instance.json"
	spareRecord = "spare.json"
)

func (s *state) address() string {
	if s.Host == "" {
		return ""
	}
	return net.JoinHostPort(s.Host, strconv.Itoa(s.Port))
}

// New returns the Controller of the named component.
//
// The program's address is the instance's first, which is a private one where
// there is one. TCP and HTTP checks connect to it from this machine. An exec
// check runs on the instance, under timeout(1). Secrets are "env:NAME",
// "file:PATH" or "exec:SHELL COMMAND", and are resolved on the instance.
func New(component string, program heal.Program, site Site, opts Options) (*Controller, error) {
	if err := program.Validate(); err != nil {
		return nil, err
	}
	if site.App == "" || site.Provider == nil || site.Bucket == nil || site.BucketURL == "" {
		return nil, errors.New("a site needs an application's name, a provider, a bucket and the bucket's URL")
	}
	if opts.Poll <= 0 {
		opts.Poll = 2 * time.Second
		if strings.HasPrefix(site.BucketURL, "file:") {
			opts.Poll = 50 * time.Millisecond
		}
	}
	opts.Silence = cmp.Or(opts.Silence, time.Minute)
	c := &Controller{site: site, program: program, opts: opts, tags: site.tags(), definition: probe.Definition(program)}
	c.tags[componentTag] = label.For(component)
	c.prefix = site.prefix(c.tags[componentTag])
	var err error
	if c.fleet, err = newTenant(site, opts, c.tags); err != nil {
		return nil, err
	}
	return c, nil
}

const componentTag = "tenure-component"

// tags tell the application's instances from those of one with its name in another bucket.
func (site Site) tags() map[string]string {
	return map[string]string{"tenure-app": label.For(site.App), "tenure-bucket": label.Digest(site.BucketURL)}
}

func (site Site) prefix(componentLabel string) string {
	return "apps/" + label.For(site.App) + "/" + componentLabel + "/"
}

// load returns nil if there is no instance.
func (c *Controller) load(ctx context.Context, name string) (*state, error) {
	return c.site.load(ctx, c.prefix, name)
}

func (site Site) load(ctx context.Context, prefix, name string) (*state, error) {
	data, err := site.Bucket.ReadAll(ctx, prefix+name)
	if bucketerr.Missing(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	s, err := record.Decode[state](prefix+name, data)
	if err != nil {
		return nil, err
	}
	s.record = name
	return &s, nil
}

// Observe reports "failed" for an instance that is lost and has no spare, or was
// launched for another image. It reports "stopped" for a program that should
// move to a spare, has ended, fails its check, or has another definition.
func (c *Controller) Observe(ctx context.Context) (heal.Observation, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.staying = false
	s, err := c.load(ctx, mainRecord)
	if s == nil && err == nil {
		// A move to the spare may have been interrupted.
		s, err = c.load(ctx, spareRecord)
	}
	if s == nil {
		return heal.Observation{State: protocol.Unavailable}, err
	}
	seen := heal.Observation{State: protocol.Stopped, Address: s.address(), Uses: s.Uses}
	if s.Instance == "" {
		seen.Detail = "its launch is not confirmed"
		return seen, nil
	}
	status, err := c.watch(ctx, s)
	lost, isLost := errors.AsType[lostError](err)
	var spared, stay bool
	if isLost {
		spared, stay, err = c.prospects(ctx, s, lost)
	} else if err == nil && s.Ready && c.leaving.risk != "" {
		lost, isLost = lostError{why: "instance " + s.Instance + " is at risk: " + c.leaving.risk}, true
		spared, err = c.spareIsFit(ctx)
		stay = !spared
	}
	switch ended := runEnded(s, status); {
	case err != nil:
		return heal.Observation{}, err
	case isLost && !stay && spared:
		seen.Detail = lost.why + ", and a spare has been launched"
	case isLost && !stay:
		seen.State, seen.Detail = protocol.Failed, lost.why
	case s.Launch.Boot.Image != c.program.Image:
		// Some providers make the instance from the image.
		seen.State, seen.Detail = protocol.Failed, "its image has changed"
	case !s.Ready:
		seen.Detail = "instance " + s.Instance
	case ended != nil:
		seen.Detail = ended.Error()
	case s.Definition != c.definition:
		seen.Detail = "its definition has changed"
	default:
		seen.Detail = cmp.Or(lost.why, "instance "+s.Instance)
		down, err := c.tally.Update(ctx, c.program.Check, func() error { return probe.Network(ctx, c.program.Check, s.address()) })
		if err != nil {
			seen.Detail += ", check failing: " + err.Error()
		}
		if !down {
			seen.State, c.staying = protocol.Started, stay
		}
	}
	return seen, nil
}

// Execute performs start, restart, stop or release.
func (c *Controller) Execute(ctx context.Context, operation string, addresses heal.Addresses) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.staying = false
	s, err := c.load(ctx, mainRecord)
	if err != nil {
		return err
	}
	switch operation {
	case protocol.Start, protocol.Restart:
		if s, err = c.promote(ctx, s); err != nil {
			return err
		}
		if s, err = c.acquire(ctx, s); err != nil {
			return err
		}
		if err := c.stop(ctx, s); err != nil {
			return err
		}
		return c.start(ctx, s, addresses)
	case protocol.Stop:
		return c.stop(ctx, s)
	case protocol.Release:
		if err := c.releaseAll(ctx, s); err != nil {
			return err
		}
		_, _ = c.site.sweep(ctx, c.tags, false) // a provider that fails now is asked again by Prepare or Sweep
		return nil
	}
	return fmt.Errorf("a component on an instance has no operation %q", operation)
}

// KillProgram has the agent end the program. It does nothing during an operation.
func (c *Controller) KillProgram(ctx context.Context) (bool, error) {
	if !c.mu.TryLock() {
		return false, nil
	}
	defer c.mu.Unlock()
	s, err := c.load(ctx, mainRecord)
	if s == nil || !s.Ready || s.Control.Attempts[0].Stop != "" {
		return false, err
	}
	s.Control.Attempts[0].Stop = wire.StopNow
	return true, c.order(ctx, s)
}

// KillHost terminates the instance behind the Controller's back.
func (c *Controller) KillHost(ctx context.Context) (bool, error) {
	s, err := c.load(ctx, mainRecord)
	if s == nil || s.Instance == "" {
		return false, err
	}
	if instance, err := c.site.Provider.Get(ctx, s.Instance); err != nil || instance.State == drivers.StateEnded {
		return false, unlessNotFound(err)
	}
	return true, unlessNotFound(c.site.Provider.Terminate(ctx, s.Instance))
}

func unlessNotFound(err error) error {
	if errors.Is(err, drivers.ErrNotFound) {
		return nil
	}
	return err
}
