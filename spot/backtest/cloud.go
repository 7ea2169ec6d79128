package backtest

import (
	"context"
	"slices"
	"sort"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/timeline"
)

// leastBilled is the time that clouds charge for an instance, however soon its owner ends it.
const leastBilled = time.Minute

// A cloud plays a group's markets to one controller. It tells only what a real
// one does: prices, an advertised rate, refusals and revocations. It is also the
// bucket, through which the controller reaches its instances' agents.
type cloud struct {
	*ledger
	now instant
	// orders are those written for instances that may yet be launched, by prefix.
	orders map[string]wire.Control
	// instances are those that have not been terminated.
	instances []*instance
	saves     saves
	// launched is told of each spot launch.
	launched func(m *market, death instant)
}

func (*cloud) Name() string { return "replay" }

func (*cloud) HasAgent() bool { return true }

// nameOf keeps the markets of different clouds apart under one provider.
func (c *cloud) nameOf(m *market) spot.Market {
	name := m.history.Market
	name.Provider, name.OS = c.Name(), name.Provider+name.OS
	return name
}

func (c *cloud) find(name spot.Market) *market {
	return c.group.markets[slices.IndexFunc(c.group.markets, func(m *market) bool { return c.nameOf(m) == name })]
}

func (c *cloud) Offers(context.Context, drivers.Resources) ([]drivers.Offer, error) {
	offers := make([]drivers.Offer, len(c.group.markets))
	for i, m := range c.group.markets {
		offers[i] = drivers.Offer{
			Market: c.nameOf(m), SpotPrice: m.price(c.now), OnDemandPrice: c.group.onDemand(), Notice: c.opts.Task.Notice,
			Auction: m.auction(), TransferPrice: c.egressTo(m), // a checkpoint has one GiB
		}
	}
	return offers, nil
}

func (c *cloud) History(_ context.Context, name spot.Market, since time.Time) (spot.History, error) {
	prices, now := c.find(name).history.Prices, timeline.Time(c.now)
	upTo := func(t time.Time) int {
		return sort.Search(len(prices), func(i int) bool { return prices[i].Time.After(t) })
	}
	return spot.History{Market: name, Prices: prices[max(upTo(since)-1, 0):upTo(now)], End: now}, nil
}

func (c *cloud) InterruptionRates(_ context.Context, names []spot.Market) (map[spot.Market]spot.InterruptionRate, error) {
	rates := map[spot.Market]spot.InterruptionRate{}
	for _, name := range names {
		rates[name] = spot.InterruptionRate{Fraction: c.opts.Published, Per: 30 * day}
	}
	return rates, nil
}

func (c *cloud) Launch(_ context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	m := c.find(spec.Market)
	in := &instance{cloud: c, market: m, prefix: spec.Boot.Prefix, launched: c.now, clock: c.now, death: timeline.Never, notice: timeline.Never}
	in.Instance = drivers.Instance{
		ID: spec.ID, LaunchID: spec.ID, Market: spec.Market, OnDemand: spec.OnDemand, Tags: spec.Tags,
		State: drivers.StateRunning, LaunchedAt: timeline.Time(c.now),
	}
	if !spec.OnDemand {
		bid := timeline.NoBid
		if spec.MaxPrice > 0 {
			bid = spec.MaxPrice
		}
		if level := m.line.Level(m.line.Index(c.now)); level > timeline.NoBid {
			return drivers.Instance{}, drivers.ErrNoCapacity
		} else if level > bid {
			return drivers.Instance{}, drivers.ErrPriceTooLow
		}
		in.death = c.deathAt(m, c.now, bid)
		in.notice = c.noticeOf(m, c.now, in.death)
		c.launched(m, in.death)
	}
	in.obey(c.orders[in.prefix])
	c.instances = append(c.instances, in)
	return in.Instance, nil
}

func (c *cloud) instance(match func(*instance) bool) *instance {
	if i := slices.IndexFunc(c.instances, match); i >= 0 {
		return c.instances[i]
	}
	return nil
}

func (c *cloud) Get(_ context.Context, id string) (drivers.Instance, error) {
	if in := c.instance(func(in *instance) bool { return in.ID == id }); in != nil {
		return in.Instance, nil
	}
	return drivers.Instance{}, drivers.ErrNotFound
}

func (c *cloud) List(context.Context, map[string]string) (listed []drivers.Instance, _ error) {
	for _, in := range c.instances {
		listed = append(listed, in.Instance)
	}
	return listed, nil
}

func (c *cloud) Terminate(_ context.Context, id string) error {
	in := c.instance(func(in *instance) bool { return in.ID == id })
	if in == nil {
		return drivers.ErrNotFound
	}
	if in.State != drivers.StateEnded {
		in.end(drivers.EndTerminated, min(max(c.now, in.launched+leastBilled), in.death))
	}
	c.instances = slices.DeleteFunc(c.instances, func(other *instance) bool { return other == in })
	return nil
}

func (c *cloud) WriteControl(_ context.Context, prefix string, control wire.Control) error {
	switch in := c.instance(func(in *instance) bool { return in.prefix == prefix }); {
	case in == nil:
		c.orders[prefix] = control
	case in.unread == nil && in.onlyReschedules(control):
		in.obey(control) // a schedule is about later work, so a poll's delay changes nothing
	default:
		in.unread, in.readAt = &control, c.now+poll
	}
	return nil
}

func (c *cloud) ReadStatus(_ context.Context, prefix string) (wire.Status, time.Time, error) {
	if in := c.instance(func(in *instance) bool { return in.prefix == prefix }); in != nil {
		return in.heartbeat(), timeline.Time(in.clock), nil
	}
	return wire.Status{}, time.Time{}, nil
}

func (c *cloud) Clear(_ context.Context, prefix string) error {
	delete(c.orders, prefix)
	return nil
}

// advance lets the instances run up to a time.
func (c *cloud) advance(to instant) {
	c.now = to
	for _, in := range c.instances {
		in.advance(to)
	}
}

// nextNews is when the controller next hears of a change to an instance, or Never.
func (c *cloud) nextNews() instant {
	next := timeline.Never
	for _, in := range c.instances {
		switch event := in.nextEvent(); event {
		case timeline.Never:
		case in.death:
			next = min(next, event.Truncate(listingPause)+listingPause)
		default:
			next = min(next, event.Truncate(poll)+poll)
		}
	}
	return next
}
