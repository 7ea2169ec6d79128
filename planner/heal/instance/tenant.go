package instance

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/cenkalti/backoff/v5"
	"gocloud.dev/blob"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/spot"
)

const (
	// pollsPerListing spares the provider's API: the bucket is read that much more often.
	pollsPerListing = 5
	keptLifetimes   = 64
)

// A tenant is a component as the client of a fleet, in which it has one
// instance and at times a spare. The records in the bucket are the truth, and
// the fleet follows them, since another Controller may have changed them.
type tenant struct {
	*fleet.Fleet
	site *fleet.Site
	book *market.Book
	// records has the latest copy of each instance's record, by launch ID.
	records   map[string]*state
	lifetimes []lifetime
}

type lifetime struct {
	ID       string        `json:"id"`
	Market   spot.Market   `json:"market"`
	Lifetime spot.Lifetime `json:"lifetime"`
}

func (site Site) open(opts Options) (*fleet.Site, error) {
	return fleet.NewSite([]drivers.Provider{site.Provider}, link.Mailbox{Bucket: site.Bucket}, opts.Poll, opts.Silence)
}

func newTenant(site Site, opts Options, tags map[string]string) (*tenant, error) {
	opened, siteErr := site.open(opts)
	model, modelErr := spot.NewModel(spot.ModelOptions{})
	if err := errors.Join(siteErr, modelErr); err != nil {
		return nil, err
	}
	opened.ListingPause, opened.Heartbeat, opened.Risk = pollsPerListing*opts.Poll, opts.Silence/6, site.Risk
	t := &tenant{site: opened, book: market.NewBook(model, opened.Providers, opened.Simulated), records: map[string]*state{}}
	t.Fleet = fleet.New(fleet.Options{
		Profile: opened.Profile, Book: t.book, Tags: tags, Services: true,
		Claimed: func(string) bool { return true }, // only the records can tell, and Site.sweep reads them
		Orders:  func(in *fleet.Instance) wire.Control { return t.records[in.Spec.ID].Control },
	})
	return t, nil
}

func (t *tenant) request(s *state, offer drivers.Offer) {
	t.SetTime(t.site.Now())
	t.records[s.Launch.ID] = s
	t.Request(s.Launch, offer)
}

// track returns the instance of a record, which it adopts if it is new or has been changed by another.
func (t *tenant) track(s *state) *fleet.Instance {
	t.SetTime(t.site.Now())
	in := t.Find(s.Launch.ID)
	if in != nil && in.ControlVersion >= s.Control.Version && (in.CloudID != "" || s.Instance == "") {
		t.records[s.Launch.ID], s.Instance = s, in.CloudID
		return in
	}
	for _, known := range t.records {
		if known.record == s.record || known.Launch.ID == s.Launch.ID {
			t.drop(known)
		}
	}
	for _, earlier := range s.Lifetimes {
		if t.remember(earlier) {
			t.book.Retain(earlier.Market, earlier.Lifetime)
		}
	}
	stored := fleet.Record{Spec: s.Launch, State: fleet.Unconfirmed, CloudID: s.Instance, ControlVersion: s.Control.Version, LaunchedAt: s.LaunchedAt}
	if s.Ready {
		stored.State = fleet.Running
	} else if s.Instance != "" {
		stored.State = fleet.Booting
	}
	t.records[s.Launch.ID] = s
	return t.Adopt(stored)
}

func (t *tenant) drop(s *state) {
	if in := t.Find(s.Launch.ID); in != nil {
		t.Forget(in)
	}
	delete(t.records, s.Launch.ID)
}

// remember reports whether a lifetime is new.
func (t *tenant) remember(l lifetime) bool {
	if slices.ContainsFunc(t.lifetimes, func(known lifetime) bool { return known.ID == l.ID }) {
		return false
	}
	t.lifetimes = append(t.lifetimes[max(len(t.lifetimes)+1-keptLifetimes, 0):], l)
	return true
}

// perform makes the calls one after another, and learns from what they bring.
func (t *tenant) perform(ctx context.Context, calls []fleet.Call) {
	for _, call := range calls {
		reply := t.site.Perform(ctx, call)
		t.SetTime(t.site.Now())
		t.Handle(reply)
	}
	for _, news := range t.News() {
		switch in := news.Instance; news.Kind {
		case fleet.LifetimeKnown:
			t.remember(lifetime{in.Spec.ID, in.Spec.Market, news.Lifetime})
		case fleet.InstanceNoticed, fleet.InstanceLost:
			t.book.Revoked(t.site.Now().Market, in.Spec.Market)
		}
	}
}

// placements surveys the markets. A service cannot wait, so if all are cooling down it tries them anyway.
func (t *tenant) placements(ctx context.Context, demand market.Demand) ([]market.Placement, error) {
	survey := market.Ask(ctx, t.site.Drivers, t.site.Now().Market, t.book.Question([]market.Need{demand.Need}, nil))
	_ = t.book.Learn(survey) // evidence that is refused only makes the forecast poorer
	now := t.site.Now().Market
	if open := t.book.Open(now, demand); len(open) > 0 {
		return open, nil
	}
	return t.book.Rank(now, demand), survey.OffersErr
}

func (c *Controller) save(ctx context.Context, s *state) error {
	s.Lifetimes = slices.Clone(c.fleet.lifetimes)
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return c.site.Bucket.WriteAll(ctx, c.prefix+s.record, data, &blob.WriterOptions{ContentType: "application/json"})
}

// act makes the calls that change something. Each is in its instance's record first.
func (c *Controller) act(ctx context.Context, in *fleet.Instance) error {
	t := c.fleet
	t.SetTime(t.site.Now())
	calls, s := t.ActOn(in), t.records[in.Spec.ID]
	s.Control.Version, s.Control.Poll, s.Control.Heartbeat = in.ControlVersion, t.site.Poll, t.site.Heartbeat
	if len(calls) > 0 && in.State != fleet.Terminating {
		if err := c.save(ctx, s); err != nil {
			t.drop(s) // the calls are not made, so the fleet starts over from the record
			return err
		}
	}
	t.perform(ctx, calls)
	t.Changed()
	if s.Instance == in.CloudID {
		return nil
	}
	s.Instance, s.LaunchedAt = in.CloudID, in.LaunchedAt
	return probe.Await(ctx, c.opts.Poll, func() error { return c.save(ctx, s) })
}

// drive acts on an instance until done says so.
func (c *Controller) drive(ctx context.Context, in *fleet.Instance, done func() bool) error {
	return probe.Await(ctx, c.opts.Poll, func() error {
		if done() {
			return nil
		}
		if err := c.act(ctx, in); err != nil || done() {
			return backoff.Permanent(err)
		}
		if errors.Is(in.Trouble(), drivers.ErrInvalid) {
			return backoff.Permanent(in.Trouble())
		}
		return cmp.Or(in.Trouble(), fmt.Errorf("instance %s is %s", in.Spec.ID, in.State))
	})
}
