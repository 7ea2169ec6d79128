package instance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/google/uuid"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/planner/heal/internal/ports"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/planner/heal/internal/record"
	"github.com/tenure/tenure/spot"
)

// idleLimit ends an instance whose program is not running and that nobody looks after.
const idleLimit = time.Hour

// dayOfService is what markets are ranked for. A service loses no work with
// its instance, and an outage counts as much as a quarter of an hour's rent.
var dayOfService = spot.Task{Work: 24 * time.Hour, Checkpoint: time.Second, Restart: 15 * time.Minute}

// acquire returns the state of a launched instance: that of s if there is one.
// It waits for capacity until ctx ends.
func (c *Controller) acquire(ctx context.Context, s *state) (*state, error) {
	if s != nil && s.Instance != "" {
		return s, nil
	}
	if s != nil {
		if err := c.launch(ctx, s); err == nil || ctx.Err() != nil {
			return s, err
		}
	}
	for {
		s, err := c.launchBest(ctx, mainRecord)
		if err == nil || errors.Is(err, drivers.ErrInvalid) || errors.Is(err, errNoAgent) {
			return s, err
		}
		if retry.Sleep(ctx, 2*pollsPerListing*c.opts.Poll) != nil {
			return nil, fmt.Errorf("%w: %w", context.Cause(ctx), err)
		}
	}
}

var errNoAgent = errors.New("providing the agent")

func (c *Controller) boot(ctx context.Context) (drivers.Boot, error) {
	boot := drivers.Boot{Bucket: c.site.BucketURL, Image: c.program.Image}
	if !link.NeedsAgent(c.site.Provider) {
		return boot, nil
	}
	agents, err := link.FindAgents(c.site.Agents)
	if err == nil {
		boot.Agents, err = link.PublishAgents(ctx, c.site.Bucket, agents)
	}
	return boot, err
}

// launchBest tries each market once. Its error wraps drivers.ErrInvalid only if no market would do.
func (c *Controller) launchBest(ctx context.Context, name string) (*state, error) {
	boot, err := c.boot(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoAgent, err)
	}
	need := market.Need{Resources: c.opts.Resources, Agents: strings.Join(slices.Sorted(maps.Keys(boot.Agents)), ",")}
	placements, err := c.fleet.placements(ctx, market.Demand{Need: need, Image: boot.Image, OnDemand: c.opts.OnDemand, Task: dayOfService})
	if len(placements) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("%w: %s offers no instance that fits", drivers.ErrInvalid, c.site.Provider.Name()))
	}
	var failure error
	for _, at := range placements {
		s := c.intend(at.Offer, boot, name)
		err := c.launch(ctx, s)
		if err == nil || ctx.Err() != nil {
			return s, err
		}
		if failure == nil || !errors.Is(err, drivers.ErrInvalid) {
			failure = err
		}
	}
	return nil, failure
}

func (c *Controller) intend(offer drivers.Offer, boot drivers.Boot, name string) *state {
	id := "tenure-app-" + uuid.NewString() // cloud permissions are granted by this prefix
	boot.Prefix = c.prefix + id + "/"
	spec := drivers.LaunchSpec{ID: id, Market: offer.Market, OnDemand: c.opts.OnDemand, Resources: c.opts.Resources, Tags: c.tags, Boot: boot}
	if offer.Auction && !spec.OnDemand {
		// A service has no checkpoint to fall back on, so it bids high.
		spec.MaxPrice = max(offer.OnDemandPrice, 2*offer.SpotPrice)
	}
	s := &state{Format: record.Format, Launch: spec, Notice: offer.Notice, Control: wire.Control{Speed: 1, Idle: idleLimit}, record: name}
	c.fleet.request(s, offer)
	return s
}

// launch returns once the outcome of the launch of s is known. Unless ctx has
// ended, an error means that there is no instance, and no record of it.
func (c *Controller) launch(ctx context.Context, s *state) error {
	in := c.fleet.track(s)
	if err := c.drive(ctx, in, func() bool { return !in.State.Launching() }); err != nil || s.Instance != "" {
		return err
	}
	return errors.Join(in.Trouble(), c.forget(ctx, s))
}

// order stores s and sends its Control to the agent, if the instance is there to read it.
func (c *Controller) order(ctx context.Context, s *state) error {
	in := c.fleet.track(s)
	if !in.State.Live() {
		return c.save(ctx, s)
	}
	c.fleet.Instruct(in)
	return probe.Await(ctx, c.opts.Poll, func() error {
		if err := cmp.Or(c.act(ctx, in), in.Trouble()); err != nil || in.Instructed() {
			return backoff.Permanent(err)
		}
		return errors.New("the instance has not been given its orders")
	})
}

// release returns once the instance of s, if any, can no longer run the program.
func (c *Controller) release(ctx context.Context, s *state) error {
	if s == nil {
		return nil
	}
	in := c.fleet.track(s)
	err := c.drive(ctx, in, func() bool {
		c.fleet.Release(in)
		return in.State == fleet.Gone
	})
	if err != nil {
		return err
	}
	c.keepLog(ctx, s)
	return c.forget(ctx, s)
}

// deleteAll tries again, because listing a folder fails if the agent renames a file meanwhile.
func (c *Controller) deleteAll(ctx context.Context, prefix string) error {
	return probe.Await(ctx, c.opts.Poll, func() error { return link.DeleteAll(ctx, c.site.Bucket, prefix) })
}

// forget removes what the bucket holds about a launch, and its record last.
func (c *Controller) forget(ctx context.Context, s *state) error {
	if err := c.deleteAll(ctx, s.Launch.Boot.Prefix); err != nil {
		return err
	}
	c.fleet.drop(s)
	ports.Release(s.Port, c.portOwner(s))
	return c.site.Bucket.Delete(ctx, c.prefix+s.record)
}
