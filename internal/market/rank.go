package market

import (
	"cmp"
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot"
)

// rankingLife is how long like demands share one ranking.
const rankingLife = 30 * time.Second

// A Demand is the work for which an instance is wanted.
type Demand struct {
	Need     Need
	Image    string
	OnDemand bool
	Bidding  Bidding
	// Task is what remains to be done. It does not matter on demand.
	Task spot.Task
	// Nodes is how many instances work on it together, if more than one. Costs are those of one.
	Nodes int
}

// Bidding says what to pay at most for a spot instance.
type Bidding struct {
	Bid spot.Bid
	// Everywhere applies Bid to markets that are no auctions as well.
	Everywhere bool
}

// A Placement is where and how to launch.
type Placement struct {
	Offer    drivers.Offer
	OnDemand bool
	// Choice is the forecast and expected cost of a spot placement.
	Choice spot.Choice
}

// Price is the placement's hourly price.
func (p Placement) Price() float64 {
	if p.OnDemand {
		return p.Offer.OnDemandPrice
	}
	return p.Offer.SpotPrice
}

// Forecast is about an instance of an offer: a running one, or a new one if launched is zero.
func (b *Book) Forecast(now time.Time, offer drivers.Offer, bidding Bidding, launched time.Time) spot.Pool {
	query := spot.Query{Market: offer.Market, Now: now, OnDemandPrice: offer.OnDemandPrice, Launched: launched}
	if offer.Auction || bidding.Everywhere {
		query.Bid = bidding.Bid
	}
	return spot.Pool{Market: offer.Market, Price: offer.SpotPrice, Notice: offer.Notice, Forecast: b.estimator.Forecast(query)}
}

// Rank returns every placement that meets a demand, lowest expected cost first. The caller must not change the slice.
func (b *Book) Rank(now time.Time, d Demand) []Placement {
	if b.rankings == nil || now.Sub(b.rankedAt) > rankingLife {
		b.rankings, b.rankedAt = map[Demand][]Placement{}, now
	}
	d.Image = ""
	// An hour more or less hardly changes the order, and lets a thousand revoked tasks share a few rankings.
	switch {
	case d.OnDemand:
		d.Task, d.Bidding = spot.Task{}, Bidding{}
	case d.Task.Work > 4*time.Hour:
		d.Task.Work = d.Task.Work.Round(time.Hour)
	case d.Task.Work > 10*time.Minute:
		d.Task.Work = d.Task.Work.Round(10 * time.Minute)
	}
	ranking, known := b.rankings[d]
	if !known {
		ranking = b.rank(now, d)
		b.rankings[d] = ranking
	}
	return ranking
}

func (b *Book) rank(now time.Time, d Demand) (ranking []Placement) {
	if d.OnDemand {
		for _, offer := range b.Offers(d.Need) {
			if offer.OnDemandPrice > 0 {
				ranking = append(ranking, Placement{Offer: offer, OnDemand: true})
			}
		}
		slices.SortStableFunc(ranking, func(a, b Placement) int { return cmp.Compare(a.Price(), b.Price()) })
		return ranking
	}
	offers := map[spot.Market]drivers.Offer{}
	var candidates []spot.Pool
	for _, offer := range b.Offers(d.Need) {
		if offer.SpotPrice <= 0 {
			continue
		}
		candidate := b.Forecast(now, offer, d.Bidding, time.Time{})
		candidate.Forecast = FirstLoss(candidate.Forecast, offer, d.Nodes)
		if bid := candidate.Forecast.BidPrice; bid == 0 || bid >= offer.SpotPrice {
			offers[offer.Market], candidates = offer, append(candidates, candidate)
		}
	}
	for _, choice := range b.chooser.Rank(now, d.Task, candidates) {
		ranking = append(ranking, Placement{Offer: offers[choice.Market], Choice: choice})
	}
	return ranking
}

// Open is Rank without the pools that are cooling down. Those in a zone where launches have lately failed come last.
func (b *Book) Open(now time.Time, d Demand) []Placement {
	usable := func(offer drivers.Offer) bool { return !b.coolingDown(now, pool{offer.Market, d.OnDemand}, d.Image) }
	if !slices.ContainsFunc(b.Offers(d.Need), usable) {
		return nil // without the cost of a ranking
	}
	var healthy, doubtful []Placement
	for _, at := range b.Rank(now, d) {
		switch {
		case !usable(at.Offer):
		case b.zoneFailed(now, at.Offer.Market, d.Image):
			doubtful = append(doubtful, at)
		default:
			healthy = append(healthy, at)
		}
	}
	return append(healthy, doubtful...)
}

// Better returns an open placement that would finish the demand for enough less to be worth a move from a running instance.
func (b *Book) Better(now time.Time, d Demand, spec *drivers.LaunchSpec, offer *drivers.Offer, launched time.Time) (Placement, bool) {
	if len(b.Offers(d.Need)) < 2 {
		return Placement{}, false
	}
	open := slices.DeleteFunc(b.Open(now, d), func(at Placement) bool {
		return at.Offer.Market == spec.Market || b.zoneFailed(now, at.Offer.Market, d.Image)
	})
	others := make([]spot.Pool, len(open))
	for i, at := range open {
		others[i] = at.Choice.Pool
	}
	current := b.Forecast(now, *offer, d.Bidding, launched)
	current.Price = b.Price(spec, offer, now)
	better, worthIt := b.chooser.Migrate(now, d.Task, now.Sub(launched), current, others)
	if !worthIt {
		return Placement{}, false
	}
	return open[slices.IndexFunc(open, func(at Placement) bool { return at.Offer.Market == better.Market })], true
}

// Cheapest is the lowest price at which a need is offered, or 0 if it is not.
func (b *Book) Cheapest(need Need, onDemand bool) (lowest float64) {
	for _, offer := range b.Offers(need) {
		price := Placement{Offer: offer, OnDemand: onDemand}.Price()
		if price > 0 && (lowest == 0 || price < lowest) {
			lowest = price
		}
	}
	return lowest
}
