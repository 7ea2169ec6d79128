package simulation

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/spot"
)

const onDemandPrice = 3

// A cloud is a Provider with its own books.
type cloud struct {
	*world
	zones     []*zone
	instances map[string]*instance // by launch ID
	running   []*instance
	listable  []*instance
	downUntil time.Time

	// Some clouds date an end, and some forget an instance at once.
	datesEnds, forgets bool
	lag, notice        time.Duration
	flakiness, badness float64
}

type zone struct {
	name      string
	price     float64
	meanLife  time.Duration
	fullUntil time.Time
	capacity  int // during the storm; 0 is no limit
	// trouble is "", "never boots" or "refuses".
	trouble string
}

type instance struct {
	drivers.Instance
	agent
	price     float64
	revokeAt  time.Time
	expiresAt time.Time
}

func newCloud(w *world) *cloud {
	c := &cloud{
		world: w, instances: map[string]*instance{}, datesEnds: w.chance(0.5), forgets: w.chance(0.3),
		lag: time.Duration(w.often(30)) * time.Second, notice: time.Duration(w.often(120)) * time.Second, flakiness: w.often(0.15), badness: w.often(0.2),
	}
	for i, name := range []string{"a", "b", "c"} {
		z := &zone{name: name, price: 0.5 + w.random.Float64(), meanLife: 10*time.Minute + w.upTo(2*time.Hour), capacity: int(w.often(6))}
		if i > 0 && w.chance(0.3) {
			z.trouble, z.price = []string{"never boots", "refuses"}[i-1], 0.4
		}
		c.zones = append(c.zones, z)
		w.recur(w.often(3), func() { z.fullUntil = w.now.Add(w.upTo(30 * time.Minute)) })
	}
	w.recur(w.often(2), func() { c.downUntil = w.now.Add(w.upTo(5 * time.Minute)) })
	w.recur(w.often(3), func() {
		if len(c.running) > 0 {
			in := c.running[w.random.IntN(len(c.running))]
			in.cutOffUntil = w.now.Add(w.upTo(15 * time.Minute))
			w.note("instance cut off", in.ID)
		}
	})
	return c
}

func (c *cloud) down() bool { return c.now.Before(c.downUntil) }

func (c *cloud) fails() bool { return c.down() || c.fault(c.flakiness) }

func (c *cloud) Name() string   { return "cloud" }
func (c *cloud) HasAgent() bool { return true }

func (c *cloud) Offers(_ context.Context, need drivers.Resources) (offers []drivers.Offer, err error) {
	if c.fails() {
		return nil, drivers.ErrThrottled
	}
	for _, z := range c.zones {
		offers = append(offers, drivers.Offer{
			Market: spot.Market{Provider: c.Name(), Zone: z.name}, Resources: need, SpotPrice: z.price, OnDemandPrice: onDemandPrice, Notice: c.notice,
		})
	}
	return offers, nil
}

func (c *cloud) Launch(_ context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	z := c.zones[slices.IndexFunc(c.zones, func(z *zone) bool { return z.name == spec.Market.Zone })]
	switch {
	case c.fails():
		return drivers.Instance{}, []error{drivers.ErrThrottled, drivers.ErrOutcomeUnknown}[c.random.IntN(2)]
	case c.instances[spec.ID] != nil && c.forgets && c.instances[spec.ID].State == drivers.StateEnded:
		return drivers.Instance{}, drivers.ErrNotFound
	case c.instances[spec.ID] != nil:
	case z.trouble == "refuses":
		c.note("unknown refusal", spec.ID)
		return drivers.Instance{}, errors.New("unsupported operation")
	case c.now.Before(z.fullUntil) && !spec.OnDemand, c.stormy() && z.capacity > 0 && c.runningIn(z) >= z.capacity:
		return drivers.Instance{}, drivers.ErrNoCapacity
	default:
		c.start(spec, z)
	}
	if c.fault(c.flakiness) {
		c.note("launch reply lost", spec.ID)
		return drivers.Instance{}, drivers.ErrOutcomeUnknown
	}
	return c.describe(c.instances[spec.ID]), nil
}

func (c *cloud) runningIn(z *zone) (n int) {
	for _, in := range c.running {
		if in.Market.Zone == z.name {
			n++
		}
	}
	return n
}

func (c *cloud) start(spec drivers.LaunchSpec, z *zone) {
	in := &instance{price: z.price, Instance: drivers.Instance{
		ID: spec.ID, LaunchID: spec.ID, Market: spec.Market, OnDemand: spec.OnDemand, State: drivers.StateRunning, Tags: maps.Clone(spec.Tags), LaunchedAt: c.now,
		Addresses: []string{spec.ID},
	}}
	in.agent = agent{prefix: spec.Boot.Prefix, bootsAt: c.now.Add(c.upTo(time.Minute)), bad: c.fault(c.badness), usefulAt: c.now}
	if z.trouble == "never boots" {
		in.bootsAt = c.now.Add(storm + calm)
	}
	if spec.OnDemand {
		in.price = onDemandPrice
	} else if c.stormy() {
		in.revokeAt = c.now.Add(time.Duration(c.random.ExpFloat64() * float64(z.meanLife)))
	}
	if spec.MaxLifetime > 0 {
		in.expiresAt = c.now.Add(spec.MaxLifetime)
	}
	c.instances[in.ID], c.running, c.listable = in, append(c.running, in), append(c.listable, in)
	c.note("launch", in.ID+" in "+z.name)
}

func (c *cloud) end(in *instance, reason drivers.EndReason) {
	if in.State != drivers.StateEnded {
		in.State, in.End, in.EndedAt = drivers.StateEnded, reason, c.now
		c.running = slices.DeleteFunc(slices.Clone(c.running), func(other *instance) bool { return other == in })
		c.note("end: "+string(reason), in.ID)
	}
}

func (c *cloud) tick() {
	for _, in := range c.running {
		switch {
		case !in.revokeAt.IsZero() && c.now.After(in.revokeAt):
			c.end(in, drivers.EndRevoked)
		case !in.expiresAt.IsZero() && c.now.After(in.expiresAt), in.leaving:
			c.end(in, drivers.EndTerminated)
		case c.now.After(in.bootsAt):
			in.status.Notice = !in.revokeAt.IsZero() && in.revokeAt.Sub(c.now) < c.notice
			in.tick(c.world, in.ID)
		}
	}
	c.listable = slices.DeleteFunc(c.listable, func(in *instance) bool { return !in.EndedAt.IsZero() && c.now.Sub(in.EndedAt) > 10*time.Minute })
}

// cost is what the cloud charges for an instance.
func (c *cloud) cost(in *instance) float64 {
	if in.EndedAt.IsZero() {
		return in.price * c.now.Sub(in.LaunchedAt).Hours()
	}
	return in.price * in.EndedAt.Sub(in.LaunchedAt).Hours()
}

func (c *cloud) visible(in *instance) bool {
	return in != nil && c.now.Sub(in.LaunchedAt) >= c.lag && (!c.forgets || in.State != drivers.StateEnded)
}

func (c *cloud) describe(in *instance) drivers.Instance {
	shown := in.Instance
	if !c.datesEnds {
		shown.EndedAt = time.Time{}
	}
	return shown
}

func (c *cloud) Get(_ context.Context, id string) (drivers.Instance, error) {
	if c.fails() {
		return drivers.Instance{}, drivers.ErrThrottled
	} else if !c.visible(c.instances[id]) {
		return drivers.Instance{}, drivers.ErrNotFound
	}
	return c.describe(c.instances[id]), nil
}

func (c *cloud) List(_ context.Context, tags map[string]string) (listed []drivers.Instance, err error) {
	if c.fails() {
		return nil, drivers.ErrThrottled
	}
	for _, in := range c.listable {
		if c.visible(in) && fleet.Tagged(in.Instance, tags) {
			listed = append(listed, c.describe(in))
		}
	}
	return listed, nil
}

func (c *cloud) Terminate(_ context.Context, id string) error {
	in := c.instances[id]
	if c.fails() {
		return drivers.ErrThrottled
	} else if !c.visible(in) {
		return drivers.ErrNotFound
	}
	if in.State != drivers.StateEnded {
		c.checkTermination(in)
	}
	c.end(in, drivers.EndTerminated)
	if c.fault(c.flakiness) {
		return errors.New("connection reset")
	}
	return nil
}
