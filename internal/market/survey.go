package market

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/spot"
)

const (
	// Each followed market costs a request for its history, so only a provider's cheapest are.
	followedOffers = 32
	// Quotas go by family, and a few types can fill the cheapest offers with their zones.
	followedTypes = 16
	// chanceAge is how long the published chances of a launch are kept.
	chanceAge   = time.Hour
	historySpan = 8 * 7 * 24 * time.Hour
)

// A Question is what to ask the providers. It shares nothing with its Book.
type Question struct {
	// OffersOnly leaves out what would only improve a forecast.
	OffersOnly bool

	needs     []Need
	newNeeds  bool
	ratedAt   time.Time
	inUse     map[spot.Market]bool
	historyTo map[spot.Market]time.Time
}

// Question asks about the needs, and about the markets in use even if others have become cheaper.
func (b *Book) Question(needs []Need, inUse map[spot.Market]bool) Question {
	return Question{
		needs: needs, inUse: inUse, ratedAt: b.ratedAt, historyTo: maps.Clone(b.historyTo),
		newNeeds: slices.ContainsFunc(needs, func(need Need) bool { return !b.Surveyed(need) }),
	}
}

// A Survey is the providers' answers to a Question.
type Survey struct {
	// OffersErr is about what a launch needs, and HistoryErr about what only improves a forecast.
	OffersErr, HistoryErr error

	at        time.Time
	newNeeds  bool
	offers    map[offerKey][]drivers.Offer
	followed  []drivers.Offer // one for each spot market
	histories []spot.History
	rates     []publishedRate
	// chances are those of a launch. They are nil if they were not asked for.
	chances    map[spot.Market]float64
	chancesErr error
}

type publishedRate struct {
	market spot.Market
	spot.InterruptionRate
}

// Ask puts a question to the providers, whose clock shows now. One that fails does not keep the others from answering.
func Ask(ctx context.Context, providers []drivers.Provider, now time.Time, q Question) Survey {
	s := Survey{at: now, newNeeds: q.newNeeds, offers: map[offerKey][]drivers.Offer{}}
	for _, p := range providers {
		var followed []drivers.Offer
		seen := map[spot.Market]bool{}
		for _, need := range q.needs {
			offers, err := p.Offers(ctx, need.Resources)
			if err != nil {
				s.OffersErr = errors.Join(s.OffersErr, fmt.Errorf("%s: %w", p.Name(), err))
				continue
			}
			offers = shortlist(bootable(p, need, offers), q.inUse)
			s.offers[offerKey{p.Name(), need}] = offers
			for _, offer := range offers {
				if offer.SpotPrice > 0 && !seen[offer.Market] {
					seen[offer.Market], followed = true, append(followed, offer)
				}
			}
		}
		if !q.OffersOnly {
			s.followed = append(s.followed, followed...)
			s.readPast(ctx, p, followed, q.historyTo)
			if now.Sub(q.ratedAt) >= chanceAge {
				s.readChances(ctx, p, followed)
			}
		}
	}
	return s
}

// bootable drops the offers for whose architecture there is no agent.
func bootable(p drivers.Provider, need Need, offers []drivers.Offer) []drivers.Offer {
	agents := strings.Split(need.Agents, ",")
	return slices.DeleteFunc(slices.Clone(offers), func(o drivers.Offer) bool {
		return link.NeedsAgent(p) && !slices.Contains(agents, cmp.Or(o.Resources.Arch, "amd64"))
	})
}

// shortlist keeps the offers that are in use, or among the cheapest as spot or on demand.
func shortlist(offers []drivers.Offer, inUse map[spot.Market]bool) []drivers.Offer {
	cheap := map[spot.Market]bool{}
	keepCheapest := func(n int, price func(drivers.Offer) float64) {
		types := map[string]bool{}
		sold := slices.DeleteFunc(slices.Clone(offers), func(o drivers.Offer) bool { return price(o) <= 0 })
		slices.SortStableFunc(sold, func(a, b drivers.Offer) int { return cmp.Compare(price(a), price(b)) })
		for i, offer := range sold {
			if i < n || !types[offer.Market.Type] && len(types) < followedTypes {
				cheap[offer.Market], types[offer.Market.Type] = true, true
			}
		}
	}
	keepCheapest(followedOffers, func(o drivers.Offer) float64 { return o.SpotPrice })
	keepCheapest(followedOffers/4, func(o drivers.Offer) float64 { return o.OnDemandPrice })
	return slices.DeleteFunc(offers, func(o drivers.Offer) bool { return !cheap[o.Market] && !inUse[o.Market] })
}

func (s *Survey) readPast(ctx context.Context, p drivers.Provider, followed []drivers.Offer, historyTo map[spot.Market]time.Time) {
	var unrated []spot.Market
	for _, offer := range followed {
		since, known := historyTo[offer.Market]
		if !known {
			since, unrated = s.at.Add(-historySpan), append(unrated, offer.Market)
		}
		if historian, ok := drivers.As[drivers.Historian](p); ok {
			history, err := historian.History(ctx, offer.Market, since)
			s.HistoryErr = cmp.Or(s.HistoryErr, err)
			if err == nil {
				history.Market = offer.Market
				s.histories = append(s.histories, history)
			}
		}
	}
	rater, ok := drivers.As[drivers.InterruptionRater](p)
	if !ok || len(unrated) == 0 {
		return
	}
	rates, err := rater.InterruptionRates(ctx, unrated)
	s.HistoryErr = cmp.Or(s.HistoryErr, err)
	for _, market := range unrated {
		if rate, published := rates[market]; published {
			s.rates = append(s.rates, publishedRate{market, rate})
		}
	}
}

func (s *Survey) readChances(ctx context.Context, p drivers.Provider, followed []drivers.Offer) {
	rater, ok := drivers.As[drivers.CapacityRater](p)
	if !ok || len(followed) == 0 {
		return
	}
	markets := make([]spot.Market, len(followed))
	for i, offer := range followed {
		markets[i] = offer.Market
	}
	chances, err := rater.LaunchChances(ctx, markets)
	if s.chances == nil {
		s.chances = map[spot.Market]float64{}
	}
	maps.Copy(s.chances, chances)
	s.chancesErr = cmp.Or(s.chancesErr, err)
}
