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
	// Task is what remains to be done.
	Task spot.Task
	// Restored and Uploaded are the GiB that a new instance fetches, and that a checkpoint adds to the bucket.
	Restored, Uploaded float64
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
	// Choice is the expected cost, and the forecast of a spot placement.
	Choice spot.Choice
}

// Price is the placement's hourly price.
func (p Placement) Price() float64 {
	if p.OnDemand {
		return p.Offer.OnDemandPrice
	}
	return p.Offer.SpotPrice
}

// pool prices an offer with its disk, its address and the demand's transfers.
func (d Demand) pool(offer drivers.Offer, price float64) spot.Pool {
	return spot.Pool{
		Market: offer.Market, Price: price + offer.OtherPrice,
		RestoreCost: d.Restored * offer.TransferPrice, SaveCost: d.Uploaded * offer.TransferPrice,
	}
}

// Forecast is about a spot instance of an offer: a running one, or a new one if launched is zero.
func (b *Book) Forecast(now time.Time, offer drivers.Offer, d Demand, launched time.Time) spot.Pool {
	query := spot.Query{Market: offer.Market, Now: now, OnDemandPrice: offer.OnDemandPrice, Launched: launched}
	if live := b.running[offer.Market]; live.count > 1 || live.count == 1 && launched.IsZero() {
		query.Running, query.RunningFor = live.count, now.Sub(live.launched)
	}
	if offer.Auction {
		query.Bid = d.Bidding.Bid
	}
	forecast := b.estimator.Forecast(query)
	if !offer.Auction && d.Bidding.Everywhere {
		// Prices that have stayed below a cap say nothing of capacity, so the worse risk counts.
		const horizon = 6 * time.Hour
		query.Bid = d.Bidding.Bid
		capped := b.estimator.Forecast(query)
		if capped.Survival(horizon) < forecast.Survival(horizon) {
			forecast = capped
		}
		forecast.BidPrice = capped.BidPrice
	}
	if chance, published := b.obtainable[offer.Market]; published {
		forecast.Shortage = (forecast.Shortage + 1 - chance) / 2
	}
	pool := d.pool(offer, offer.SpotPrice)
	pool.Forecast = FirstLoss(forecast, offer, d.Nodes)
	pool.Notice, pool.MissedNotices = b.ledger.notice(offer, d.Task.Checkpoint)
	return pool
}

// Rank returns every placement that meets a demand, lowest expected cost first. The caller must not change the slice.
func (b *Book) Rank(now time.Time, d Demand) []Placement {
	if b.rankings == nil || now.Sub(b.rankedAt) > rankingLife {
		b.rankings, b.rankedAt = map[Demand][]Placement{}, now
	}
	d.Image = ""
	// An hour more or less hardly changes the order, and lets a thousand revoked tasks share a few rankings.
	switch {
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
				pool, took := d.pool(offer, offer.OnDemandPrice), d.Task.Startup+d.Task.Work
				choice := spot.Choice{Pool: pool, Time: took, Cost: pool.Price*took.Hours() + pool.RestoreCost}
				ranking = append(ranking, Placement{Offer: offer, OnDemand: true, Choice: choice})
			}
		}
		slices.SortStableFunc(ranking, func(a, b Placement) int {
			return cmp.Or(cmp.Compare(a.Choice.Cost, b.Choice.Cost), cmp.Compare(a.Price(), b.Price()))
		})
		return ranking
	}
	offers := map[spot.Market]drivers.Offer{}
	var candidates []spot.Pool
	for _, offer := range b.Offers(d.Need) {
		if offer.SpotPrice <= 0 {
			continue
		}
		candidate := b.Forecast(now, offer, d, time.Time{})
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

// Current describes a running instance as a pool.
func (b *Book) Current(now time.Time, d Demand, spec *drivers.LaunchSpec, offer *drivers.Offer, launched time.Time) spot.Pool {
	if spec.OnDemand {
		return d.pool(*offer, offer.OnDemandPrice)
	}
	latest := *offer
	for _, o := range b.Offers(d.Need) {
		if o.Market == offer.Market {
			latest = o
		}
	}
	latest.SpotPrice = b.Price(spec, offer, now)
	return b.Forecast(now, latest, d, launched)
}

// Choose is the spot.Chooser's, which knows the pools that have failed.
func (b *Book) Choose(now time.Time, s spot.Situation) spot.Decision { return b.chooser.Choose(now, s) }

// Healthy leaves out the placements in zones where launches have lately failed.
func (b *Book) Healthy(now time.Time, d Demand, open []Placement) []Placement {
	return slices.DeleteFunc(slices.Clone(open), func(at Placement) bool { return b.zoneFailed(now, at.Offer.Market, d.Image) })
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
