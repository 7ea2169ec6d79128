package runner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot"
)

const (
	// rankingLife is how long, on the providers' clock, like tasks share one ranking.
	rankingLife = 30 * time.Second
	// A pool that refuses is left alone for a while, which doubles up to a bound.
	firstRest = 30 * time.Second
	maxRest   = 4 * time.Minute
)

// A placement is where and how to launch.
type placement struct {
	offer    drivers.Offer
	onDemand bool
	// choice is the forecast and expected cost of a spot placement.
	choice spot.Choice
}

func (p placement) price() float64 {
	if p.onDemand {
		return p.offer.OnDemandPrice
	}
	return p.offer.SpotPrice
}

type poolKey struct {
	market   spot.Market
	onDemand bool
}

type rest struct {
	until  time.Time
	length time.Duration
}

type rankKey struct {
	need drivers.Resources
	task spot.Task
}

// pools ranks the places in which a task could run, and remembers which have just refused.
type pools struct {
	c        *controller
	bid      spot.Bid
	chooser  spot.Chooser
	resting  map[poolKey]rest
	rankings map[rankKey][]placement
	rankedAt time.Time
}

// pool forecasts an instance of an offer: a running one, or a new one if launched is zero.
func (p *pools) pool(offer drivers.Offer, launched time.Time) spot.Pool {
	query := spot.Query{Market: offer.Market, Now: p.c.now, OnDemandPrice: offer.OnDemandPrice, Launched: launched}
	if offer.Auction || p.c.job.Bid != "" {
		query.Bid = p.bid
	}
	return spot.Pool{Market: offer.Market, Price: offer.SpotPrice, Notice: offer.Notice, Forecast: p.c.markets.estimator.Forecast(query)}
}

// ranked returns the spot placements for a task, best first.
func (p *pools) ranked(need drivers.Resources, t spot.Task) []placement {
	if p.rankings == nil || p.c.now.Sub(p.rankedAt) > rankingLife {
		p.rankings, p.rankedAt = map[rankKey][]placement{}, p.c.now
	}
	// An hour more or less hardly changes the order, and lets a thousand revoked tasks share a few rankings.
	if t.Work > 4*time.Hour {
		t.Work = t.Work.Round(time.Hour)
	} else if t.Work > 10*time.Minute {
		t.Work = t.Work.Round(10 * time.Minute)
	}
	key := rankKey{need, t}
	if ranking, ok := p.rankings[key]; ok {
		return ranking
	}
	offers := map[spot.Market]drivers.Offer{}
	var candidates []spot.Pool
	for _, offer := range p.c.offers(need) {
		if offer.SpotPrice <= 0 {
			continue
		}
		if pool := p.pool(offer, time.Time{}); pool.Forecast.BidPrice == 0 || pool.Forecast.BidPrice >= offer.SpotPrice {
			offers[offer.Market], candidates = offer, append(candidates, pool)
		}
	}
	if len(candidates) == 0 && p.c.job.Deadline == 0 {
		p.c.warn("waiting", fmt.Errorf("every market's price is above the bid, %v", p.bid))
	}
	var ranking []placement
	for _, choice := range p.chooser.Rank(p.c.now, t, candidates) {
		ranking = append(ranking, placement{offer: offers[choice.Market], choice: choice})
	}
	p.rankings[key] = ranking
	return ranking
}

// open drops the placements that have just refused a launch.
func (p *pools) open(placements []placement) []placement {
	return slices.DeleteFunc(slices.Clone(placements), func(at placement) bool {
		return p.c.now.Before(p.resting[poolKey{at.offer.Market, at.onDemand}].until)
	})
}

// onDemand returns the on-demand placements, cheapest first.
func (p *pools) onDemand(need drivers.Resources) (placements []placement) {
	for _, offer := range p.c.offers(need) {
		if offer.OnDemandPrice > 0 {
			placements = append(placements, placement{offer: offer, onDemand: true})
		}
	}
	slices.SortStableFunc(placements, func(a, b placement) int { return cmp.Compare(a.price(), b.price()) })
	return placements
}

// anyOpen reports whether a spot launch is worth ranking for.
func (p *pools) anyOpen(need drivers.Resources) bool {
	return slices.ContainsFunc(p.c.offers(need), func(o drivers.Offer) bool {
		return o.SpotPrice > 0 && !p.c.now.Before(p.resting[poolKey{market: o.Market}].until)
	})
}

// refused rests a pool, and reports whether this is the first refusal since it last launched.
func (p *pools) refused(spec drivers.LaunchSpec, err error) (first bool) {
	key := poolKey{spec.Market, spec.OnDemand}
	last, known := p.resting[key]
	if p.c.now.Before(last.until) {
		return false
	}
	length := min(max(2*last.length, firstRest), maxRest)
	if p.c.site.simulated && !errors.Is(err, drivers.ErrQuota) {
		length = firstRest // asking costs nothing
	}
	p.resting[key] = rest{until: p.c.now.Add(length), length: length}
	if !spec.OnDemand {
		p.failed(spec.Market)
	}
	return !known
}

func (p *pools) failed(market spot.Market) {
	p.chooser.Failed(market, p.c.now)
	p.rankings = nil
}
