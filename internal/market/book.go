// Package market knows where instances can be had: the offers and their
// prices, the evidence on how long instances live, and which pools have just
// refused or failed. Only Ask does I/O; a Book takes the time as an argument.
package market

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot"
)

// A Need is a kind of instance to ask the providers about.
type Need struct {
	drivers.Resources
	// Agents lists, with commas, the architectures for which there is an agent.
	// It does not bind a provider that brings its own.
	Agents string
}

// A Book is what is known of some providers' markets. Its times are on their
// clock. It is not safe for concurrent use.
type Book struct {
	estimator spot.Estimator
	providers []string
	simulated bool

	offers map[offerKey][]drivers.Offer
	prices map[spot.Market][]spot.PricePoint
	// historyTo is how far each market's history has been read.
	historyTo map[spot.Market]time.Time

	ledger *Ledger
	// obtainable is the published chance that a launch succeeds.
	obtainable map[spot.Market]float64
	ratedAt    time.Time
	running    map[spot.Market]running
	// news counts the revocations and changes of price.
	news int

	chooser   spot.Chooser
	coolDowns map[pool]coolDown
	failures  map[imagePool]coolDown
	rankings  map[Demand][]Placement
	rankedAt  time.Time
}

type offerKey struct {
	provider string
	need     Need
}

// NewBook returns an empty Book for the named providers. A simulated market is
// asked again sooner after a refusal, since asking costs nothing.
func NewBook(estimator spot.Estimator, providers []string, simulated bool) *Book {
	return &Book{
		estimator: estimator, providers: providers, simulated: simulated,
		offers: map[offerKey][]drivers.Offer{}, prices: map[spot.Market][]spot.PricePoint{}, historyTo: map[spot.Market]time.Time{},
		ledger: NewLedger(estimator, nil), coolDowns: map[pool]coolDown{}, failures: map[imagePool]coolDown{},
	}
}

// Offers returns what the latest survey found for a need.
func (b *Book) Offers(need Need) (offers []drivers.Offer) {
	for _, provider := range b.providers {
		offers = append(offers, b.offers[offerKey{provider, need}]...)
	}
	return offers
}

// Surveyed reports whether any provider has answered about a need.
func (b *Book) Surveyed(need Need) bool {
	return slices.ContainsFunc(b.providers, func(provider string) bool {
		_, answered := b.offers[offerKey{provider, need}]
		return answered
	})
}

// Learn takes in a survey. Its error is about evidence that could not be read, or that the estimator refused.
func (b *Book) Learn(s Survey) (err error) {
	for key, offers := range s.offers {
		if known, asked := b.offers[key]; !asked || !slices.Equal(known, offers) {
			b.offers[key], b.rankings = offers, nil
			b.news++
		}
	}
	if s.chances != nil {
		b.obtainable, b.ratedAt, b.rankings, err = s.chances, s.at, nil, s.chancesErr
	}
	for _, rate := range s.rates {
		b.estimator.Seed(rate.market, rate.InterruptionRate)
	}
	priced := map[spot.Market]bool{}
	for _, history := range s.histories {
		err = cmp.Or(err, b.estimator.Observe(history))
		b.historyTo[history.Market], priced[history.Market] = s.at, len(history.Prices) > 0
		for _, point := range history.Prices {
			b.notePrice(history.Market, point)
		}
	}
	for _, offer := range s.followed {
		if priced[offer.Market] {
			continue
		}
		point := spot.PricePoint{Time: s.at, Price: offer.SpotPrice}
		b.notePrice(offer.Market, point)
		if _, known := b.historyTo[offer.Market]; !known {
			b.historyTo[offer.Market] = s.at.Add(-historySpan)
		}
		// A price seen today would shut out the older ones that a later survey may yet bring.
		if s.HistoryErr == nil {
			err = cmp.Or(err, b.estimator.Observe(spot.History{Market: offer.Market, Prices: []spot.PricePoint{point}, End: s.at}))
		}
	}
	if s.newNeeds {
		b.rankings = nil
	}
	return err
}

// Retain adds the lifetime of a spot instance to the evidence.
func (b *Book) Retain(market spot.Market, lifetime spot.Lifetime) {
	b.estimator.Retain(market, lifetime)
	b.rankings = nil
}

// News changes whenever something has happened that may make another market the better one.
func (b *Book) News() int { return b.news }

// running is how many of a market's instances are alive, and their mean time of launch.
type running struct {
	count    int
	launched time.Time
}

// SetRunning takes the times at which the live spot instances were launched, so that their survival counts before they end.
func (b *Book) SetRunning(launches map[spot.Market][]time.Time) {
	b.running = make(map[spot.Market]running, len(launches))
	for market, times := range launches {
		mean := times[0]
		for _, t := range times {
			mean = mean.Add(t.Sub(times[0]) / time.Duration(len(times)))
		}
		b.running[market] = running{len(times), mean}
	}
}

func (b *Book) notePrice(market spot.Market, point spot.PricePoint) {
	known := b.prices[market]
	if n := len(known); n == 0 || point.Time.After(known[n-1].Time) && point.Price != known[n-1].Price {
		b.prices[market] = append(known, point)
	}
}

// Price is what an instance that was launched on an offer costs per hour at a time.
func (b *Book) Price(spec *drivers.LaunchSpec, offer *drivers.Offer, at time.Time) float64 {
	if spec.OnDemand {
		return offer.OnDemandPrice
	}
	price := offer.SpotPrice
	if points, i := b.pricesAfter(spec.Market, at); i > 0 {
		price = points[i-1].Price
	}
	if spec.MaxPrice > 0 {
		return min(price, spec.MaxPrice)
	}
	return price
}

// Cost integrates Price over a span.
func (b *Book) Cost(spec *drivers.LaunchSpec, offer *drivers.Offer, from, until time.Time) (sum float64) {
	points, i := b.pricesAfter(spec.Market, from)
	for ; i < len(points) && points[i].Time.Before(until); i++ {
		sum += b.Price(spec, offer, from) * points[i].Time.Sub(from).Hours()
		from = points[i].Time
	}
	return sum + b.Price(spec, offer, from)*max(until.Sub(from), 0).Hours()
}

// pricesAfter returns a market's prices, and the index of the first that is later than at.
func (b *Book) pricesAfter(market spot.Market, at time.Time) ([]spot.PricePoint, int) {
	points := b.prices[market]
	return points, sort.Search(len(points), func(i int) bool { return points[i].Time.After(at) })
}
