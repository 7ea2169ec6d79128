package instance

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/google/uuid"
	"gocloud.dev/blob"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/planner/heal/internal/record"
)

// idleLimit ends an instance whose program is not running and that nobody looks after.
const idleLimit = time.Hour

func (c *Controller) save(ctx context.Context, s *state) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return c.site.Bucket.WriteAll(ctx, c.prefix+s.record, data, &blob.WriterOptions{ContentType: "application/json"})
}

// acquire returns the state of a launched instance: that of s if there is one.
// It waits for capacity until ctx ends.
func (c *Controller) acquire(ctx context.Context, s *state) (*state, error) {
	if s != nil && s.Instance != "" {
		return s, nil
	}
	if s != nil {
		if err := c.confirm(ctx, s); err == nil || ctx.Err() != nil {
			return s, err
		}
		if err := c.forget(ctx, s); err != nil {
			return nil, err
		}
	}
	boot, err := c.boot(ctx)
	if err != nil {
		return nil, err
	}
	var failure error
	for {
		if s, failure = c.launchCheapest(ctx, boot, mainRecord); failure == nil || errors.Is(failure, drivers.ErrInvalid) {
			return s, failure
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", context.Cause(ctx), failure)
		case <-time.After(2 * pollsPerGet * c.opts.Poll):
		}
	}
}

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

// launchCheapest tries each market once.
func (c *Controller) launchCheapest(ctx context.Context, boot drivers.Boot, record string) (*state, error) {
	offers, err := c.offers(ctx, boot)
	if err != nil {
		return nil, err
	}
	for _, offer := range offers {
		s := c.intend(offer, boot)
		s.record = record
		if err := c.order(ctx, s); err != nil {
			return nil, err
		}
		if err = c.confirm(ctx, s); err == nil || ctx.Err() != nil {
			return s, err
		}
		if err := c.forget(ctx, s); err != nil {
			return nil, err
		}
		if !errors.Is(err, drivers.ErrNoCapacity) && !errors.Is(err, drivers.ErrPriceTooLow) {
			break
		}
	}
	return nil, err
}

func (c *Controller) offers(ctx context.Context, boot drivers.Boot) ([]drivers.Offer, error) {
	offers, err := c.site.Provider.Offers(ctx, c.opts.Resources)
	if err != nil {
		return nil, err
	}
	price := func(offer drivers.Offer) float64 {
		if c.opts.OnDemand {
			return offer.OnDemandPrice
		}
		return offer.SpotPrice
	}
	offers = slices.DeleteFunc(slices.Clone(offers), func(offer drivers.Offer) bool {
		_, hasAgent := boot.Agents[offer.Resources.Arch]
		return price(offer) <= 0 || boot.Agents != nil && offer.Resources.Arch != "" && !hasAgent
	})
	if len(offers) == 0 {
		return nil, fmt.Errorf("%w: %s offers no instance that fits", drivers.ErrInvalid, c.site.Provider.Name())
	}
	slices.SortStableFunc(offers, func(a, b drivers.Offer) int { return cmp.Compare(price(a), price(b)) })
	if i := slices.IndexFunc(offers, func(offer drivers.Offer) bool { return offer.Market == c.shunned }); i >= 0 {
		offers = slices.Concat(offers[:i], offers[i+1:], offers[i:i+1])
	}
	return offers, nil
}

func (c *Controller) intend(offer drivers.Offer, boot drivers.Boot) *state {
	id := "tenure-app-" + uuid.NewString() // cloud permissions are granted by this prefix
	boot.Prefix = c.prefix + id + "/"
	spec := drivers.LaunchSpec{ID: id, Market: offer.Market, OnDemand: c.opts.OnDemand, Resources: c.opts.Resources, Tags: c.tags, Boot: boot}
	if offer.Auction && !spec.OnDemand {
		// A service has no checkpoint to fall back on, so it bids high.
		spec.MaxPrice = max(offer.OnDemandPrice, 2*offer.SpotPrice)
	}
	control := wire.Control{Speed: 1, Poll: c.opts.Poll, Heartbeat: c.opts.Silence / 6, Idle: idleLimit}
	return &state{Format: record.Format, Launch: spec, Notice: offer.Notice, Control: control}
}

// confirm repeats the launch of s until its outcome is known. Unless ctx has
// ended, an error means that there is no instance.
func (c *Controller) confirm(ctx context.Context, s *state) error {
	return probe.Await(ctx, pollsPerGet*c.opts.Poll, func() error {
		if s.Instance == "" {
			instance, err := c.site.Provider.Launch(ctx, s.Launch)
			if errors.Is(err, drivers.ErrOutcomeUnknown) || errors.Is(err, drivers.ErrThrottled) {
				return err
			} else if err != nil {
				return backoff.Permanent(err)
			}
			s.Instance = instance.ID
		}
		return c.save(ctx, s)
	})
}

// release returns once the instance of s, if any, can no longer run the program.
func (c *Controller) release(ctx context.Context, s *state) error {
	if s == nil {
		return nil
	}
	if s.Instance == "" {
		// Only the launch itself can tell whether it happened: a listing may lag.
		if err := c.confirm(ctx, s); err != nil && ctx.Err() != nil {
			return err
		}
	}
	if s.Instance != "" {
		if err := c.terminate(ctx, s); err != nil {
			return err
		}
	}
	c.keepLog(ctx, s)
	return c.forget(ctx, s)
}

func (c *Controller) terminate(ctx context.Context, s *state) error {
	began, ordered := time.Now(), false
	return probe.Await(ctx, c.opts.Poll, func() error {
		if !ordered {
			switch err := c.site.Provider.Terminate(ctx, s.Instance); {
			case errors.Is(err, drivers.ErrNotFound) && (s.Run > 0 || time.Since(began) > c.opts.Silence):
				return nil // not just too new to be known
			case errors.Is(err, drivers.ErrInvalid):
				return backoff.Permanent(err)
			case err != nil:
				return err
			}
			ordered = true
		}
		instance, err := c.site.Provider.Get(ctx, s.Instance)
		if err == nil && instance.State != drivers.StateEnded {
			return fmt.Errorf("instance %s has not ended", s.Instance)
		}
		return unlessNotFound(err)
	})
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
	return c.site.Bucket.Delete(ctx, c.prefix+s.record)
}
