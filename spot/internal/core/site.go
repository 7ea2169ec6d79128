package core

import (
	"errors"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
)

// A site is the fleet and the markets of the jobs that have the same providers and bucket.
type site struct {
	fleet.Profile
	core  *Core
	key   string
	now   fleet.Time
	fleet *fleet.Fleet
	book  *market.Book
	jobs  []*job

	surveying retry.Op
	// newNeeds is set when a job needs a kind of instance that has not been asked about.
	newNeeds   bool
	surveyedAt time.Time // wall
	offersErr  error
	// These are the wall times at which costs were last counted, and progress last stored.
	accountedAt, recordedAt time.Time
}

func (c *Core) site(key string) *site {
	if i := slices.IndexFunc(c.sites, func(s *site) bool { return s.key == key }); i >= 0 {
		return c.sites[i]
	}
	return nil
}

func (c *Core) openSite(key string, profile fleet.Profile) *site {
	if s := c.site(key); s != nil {
		return s
	}
	s := &site{Profile: profile, core: c, key: key, book: market.NewBook(c.config.Estimator, profile.Providers, profile.Simulated)}
	s.book.Keep(c.ledger)
	s.fleet = fleet.New(fleet.Options{
		Profile: profile, Book: s.book, Tags: map[string]string{StateTag: c.config.State},
		// Another site may have the same account at a provider.
		Claimed: func(launchID string) bool { return c.leases[launchID] != nil || c.config.Reserved[launchID] != "" },
		Orders:  func(in *fleet.Instance) wire.Control { return c.leases[in.Spec.ID].orders() },
	})
	s.setTime(c.clock.At(key))
	c.sites = append(c.sites, s)
	return s
}

func (s *site) setTime(now fleet.Time) {
	s.now = now
	s.fleet.SetTime(now)
}

// call issues the fleet's and the markets' calls that are due.
func (s *site) call() {
	if len(s.jobs) == 0 {
		return
	}
	ref := Ref{Site: s.key}
	for _, call := range s.fleet.Act() {
		s.core.change(FleetCall{ref, call})
	}
	for _, call := range s.fleet.Watch() {
		s.core.perform(FleetCall{ref, call})
	}
	s.react()
	s.survey()
	s.core.wakeBy(s.fleet.Wake())
}

func (r FleetReply) apply(c *Core) {
	s := c.site(r.Site)
	s.fleet.Handle(r.Reply)
	s.react()
}

// react passes the fleet's news on to the leases, and stores the records that have changed.
func (s *site) react() {
	for _, in := range s.fleet.Changed() {
		if l := s.core.leases[in.Spec.ID]; l != nil {
			l.save()
		}
	}
	all := s.fleet.News()
	if slices.ContainsFunc(all, func(n fleet.News) bool { return n.Kind == fleet.InstanceBooted || n.Kind == fleet.LifetimeKnown }) {
		s.countRunning()
	}
	for _, news := range all {
		if news.Instance == nil {
			s.warn(news.Detail, news.Err)
		} else if l := s.core.leases[news.Instance.Spec.ID]; l != nil {
			l.learn(news)
			l.react(news)
		}
	}
	for _, e := range s.core.ledger.Changed() {
		Evidence.Put(&s.core.out.Writes, StateScope, e.Market.String(), e)
	}
}

func (s *site) countRunning() {
	launches := map[spot.Market][]time.Time{}
	for _, in := range s.fleet.Instances() {
		if in.State.Live() && !in.Spec.OnDemand {
			launches[in.Spec.Market] = append(launches[in.Spec.Market], in.LaunchedAt)
		}
	}
	s.book.SetRunning(launches)
}

func (s *site) warn(doing string, err error) {
	if err == nil {
		return
	}
	for _, j := range s.jobs {
		j.warn(doing, err)
	}
}

func (s *site) survey() {
	pause := 5 * time.Minute
	if s.Simulated {
		pause = max(s.Wall(time.Minute), s.Poll)
	}
	if !s.surveying.Due(s.now.Wall) || !s.newNeeds && s.now.Wall.Sub(s.surveyedAt) < pause {
		return
	}
	s.newNeeds, s.surveyedAt = false, s.now.Wall
	s.core.perform(AskMarkets{Ref{Site: s.key, Ticket: s.surveying.Begin(&s.core.tickets)}, s.question()})
}

func (s *site) question() market.Question {
	var needs []market.Need
	asked := map[market.Need]bool{}
	for _, j := range s.jobs {
		for _, k := range j.classes {
			if k.unfinished > 0 && !asked[k.need] {
				asked[k.need], needs = true, append(needs, k.need)
			}
		}
	}
	inUse := map[spot.Market]bool{}
	for _, in := range s.fleet.Instances() {
		inUse[in.Spec.Market] = true
	}
	return s.book.Question(needs, inUse)
}

func (r MarketsAsked) apply(c *Core) {
	s := c.site(r.Site)
	if s.surveying.End(r.Ticket, r.Survey.OffersErr, s.now.Wall, 4*s.Poll) {
		s.learn(r.Survey)
	}
}

func (s *site) learn(survey market.Survey) {
	s.offersErr = survey.OffersErr
	s.warn("reading prices", survey.OffersErr)
	s.warn("reading market history", errors.Join(survey.HistoryErr, s.book.Learn(survey)))
}
