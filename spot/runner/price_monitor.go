package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/spot"
)

const (
	// Each followed market costs a request for its history, so only a provider's cheapest are.
	followedOffers = 32
	historySpan    = 8 * 7 * 24 * time.Hour
)

// markets is what the controller knows of prices and supply.
type markets struct {
	estimator spot.Estimator
	offers    map[offerKey][]drivers.Offer
	prices    map[spot.Market][]spot.PricePoint
	// historyTo is how far each market's history has been read.
	historyTo map[spot.Market]time.Time
}

type offerKey struct {
	provider string
	need     drivers.Resources
}

// A survey is one round of questions to the providers.
type survey struct {
	at        time.Time
	offers    map[offerKey][]drivers.Offer
	histories map[spot.Market]spot.History
	rates     map[spot.Market]spot.InterruptionRate
	// offersErr is about what a launch needs, and historyErr about what only improves a forecast.
	offersErr, historyErr error
}

// A brief is what a survey needs from the controller's goroutine.
type brief struct {
	needs     []drivers.Resources
	inUse     map[spot.Market]bool
	historyTo map[spot.Market]time.Time
}

func (c *controller) brief() brief {
	b := brief{needs: c.needs(), inUse: map[spot.Market]bool{}, historyTo: maps.Clone(c.markets.historyTo)}
	for _, in := range c.active {
		b.inUse[in.Spec.Market] = true
	}
	return b
}

func (c *controller) monitorPrices(ctx context.Context) {
	pause := 5 * time.Minute
	if c.site.simulated {
		pause = max(c.site.wall(time.Minute), c.site.poll)
	}
	for sleep(ctx, pause) {
		s := c.survey(ctx, ask(ctx, c, c.brief))
		c.post(ctx, func() {
			c.warn("reading prices", s.offersErr)
			c.warn("reading market history", errors.Join(s.historyErr, c.markets.learn(s)))
		})
	}
}

// survey reads only fields that do not change, so it may run on any goroutine.
func (c *controller) survey(ctx context.Context, b brief) survey {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	s := survey{
		at: c.site.now(), offers: map[offerKey][]drivers.Offer{},
		histories: map[spot.Market]spot.History{}, rates: map[spot.Market]spot.InterruptionRate{},
	}
	for _, p := range c.site.providers {
		followed := map[spot.Market]bool{}
		for _, need := range b.needs {
			offers, err := p.Offers(ctx, need)
			if err != nil {
				s.offersErr = errors.Join(s.offersErr, fmt.Errorf("%s: %w", p.Name(), err))
				continue
			}
			offers = shortlist(c.bootable(p, offers), b.inUse)
			s.offers[offerKey{p.Name(), need}] = offers
			for _, offer := range offers {
				if offer.SpotPrice > 0 {
					followed[offer.Market] = true
				}
			}
		}
		s.readPast(ctx, p, followed, b.historyTo)
	}
	return s
}

// bootable drops the offers for whose architecture there is no agent.
func (c *controller) bootable(p drivers.Provider, offers []drivers.Offer) []drivers.Offer {
	return slices.DeleteFunc(slices.Clone(offers), func(o drivers.Offer) bool {
		return link.NeedsAgent(p) && c.agentFiles[cmp.Or(o.Resources.Arch, "amd64")] == ""
	})
}

// shortlist keeps the offers that are in use, or among the cheapest as spot or on demand.
func shortlist(offers []drivers.Offer, inUse map[spot.Market]bool) []drivers.Offer {
	kept := maps.Clone(inUse)
	keepCheapest := func(n int, price func(drivers.Offer) float64) {
		sold := slices.DeleteFunc(slices.Clone(offers), func(o drivers.Offer) bool { return price(o) <= 0 })
		slices.SortStableFunc(sold, func(a, b drivers.Offer) int { return cmp.Compare(price(a), price(b)) })
		for _, offer := range sold[:min(n, len(sold))] {
			kept[offer.Market] = true
		}
	}
	keepCheapest(followedOffers, func(o drivers.Offer) float64 { return o.SpotPrice })
	keepCheapest(followedOffers/4, func(o drivers.Offer) float64 { return o.OnDemandPrice })
	return slices.DeleteFunc(offers, func(o drivers.Offer) bool { return !kept[o.Market] })
}

func (s *survey) readPast(ctx context.Context, p drivers.Provider, followed map[spot.Market]bool, historyTo map[spot.Market]time.Time) {
	var unrated []spot.Market
	for market := range followed {
		since, known := historyTo[market]
		if !known {
			since, unrated = s.at.Add(-historySpan), append(unrated, market)
		}
		if historian, ok := p.(drivers.Historian); ok {
			history, err := historian.History(ctx, market, since)
			if s.historyErr = cmp.Or(s.historyErr, err); err == nil {
				s.histories[market] = history
			}
		}
	}
	if rater, ok := p.(drivers.InterruptionRater); ok && len(unrated) > 0 {
		rates, err := rater.InterruptionRates(ctx, unrated)
		s.historyErr = cmp.Or(s.historyErr, err)
		maps.Copy(s.rates, rates)
	}
}

func (c *controller) offers(need drivers.Resources) (offers []drivers.Offer) {
	for _, provider := range c.site.providers {
		offers = append(offers, c.markets.offers[offerKey{provider.Name(), need}]...)
	}
	return offers
}

func (m *markets) learn(s survey) (err error) {
	maps.Copy(m.offers, s.offers)
	for market, rate := range s.rates {
		m.estimator.Seed(market, rate)
	}
	for market, history := range s.histories {
		err = cmp.Or(err, m.estimator.Observe(history))
		m.historyTo[market] = s.at
		for _, point := range history.Prices {
			m.notePrice(market, point)
		}
	}
	for _, offers := range s.offers {
		for _, offer := range offers {
			if offer.SpotPrice <= 0 || len(s.histories[offer.Market].Prices) > 0 {
				continue
			}
			point := spot.PricePoint{Time: s.at, Price: offer.SpotPrice}
			m.notePrice(offer.Market, point)
			if _, known := m.historyTo[offer.Market]; !known {
				m.historyTo[offer.Market] = s.at.Add(-historySpan)
			}
			// A price seen today would shut out the older ones that a later survey may yet bring.
			if s.historyErr == nil {
				err = cmp.Or(err, m.estimator.Observe(spot.History{Market: offer.Market, Prices: []spot.PricePoint{point}, End: s.at}))
			}
		}
	}
	return err
}

func (m *markets) notePrice(market spot.Market, point spot.PricePoint) {
	known := m.prices[market]
	if n := len(known); n == 0 || point.Time.After(known[n-1].Time) && point.Price != known[n-1].Price {
		m.prices[market] = append(known, point)
	}
}

// price is what an instance costs per hour at a time.
func (m *markets) price(in *instance, at time.Time) float64 {
	if in.Spec.OnDemand {
		return in.Offer.OnDemandPrice
	}
	price := in.Offer.SpotPrice
	if points, i := m.pricesAfter(in, at); i > 0 {
		price = points[i-1].Price
	}
	if in.Spec.MaxPrice > 0 {
		return min(price, in.Spec.MaxPrice)
	}
	return price
}

// pricesAfter returns the prices of an instance's market, and the index of the first that is later than at.
func (m *markets) pricesAfter(in *instance, at time.Time) ([]spot.PricePoint, int) {
	points := m.prices[in.Spec.Market]
	return points, sort.Search(len(points), func(i int) bool { return points[i].Time.After(at) })
}

// cost integrates an instance's price from its launch.
func (m *markets) cost(in *instance, until time.Time) (sum float64) {
	from := in.LaunchedAt
	points, i := m.pricesAfter(in, from)
	for ; i < len(points) && points[i].Time.Before(until); i++ {
		sum += m.price(in, from) * points[i].Time.Sub(from).Hours()
		from = points[i].Time
	}
	return sum + m.price(in, from)*max(until.Sub(from), 0).Hours()
}
