package cloud

import (
	"cmp"
	"path"
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot"
)

// A Selection is the zones and types that a user allows, as path.Match
// patterns. An empty list allows all.
type Selection struct {
	Zones, Types []string
	// OwnImage is set if the machine image is not the default.
	OwnImage bool
}

// Drivable hides GPUs that the default image cannot drive, unless the user has
// chosen the image or the types, and so may have seen to a driver.
func (s Selection) Drivable(size drivers.Resources, byDefaultImage bool) drivers.Resources {
	if byDefaultImage || s.OwnImage || len(s.Types) > 0 {
		return size
	}
	return withoutGPUs(size)
}

// AllowsType takes whether the type is an ordinary one. The others, such as
// burstable ones, look cheap but suit few jobs, and so must be asked for.
func (s Selection) AllowsType(name string, ordinary bool) bool {
	if len(s.Types) == 0 {
		return ordinary
	}
	return matchesAny(s.Types, name)
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}

// Offers keeps those that are for sale in an allowed zone and cover the need, cheapest first.
func (s Selection) Offers(all []drivers.Offer, need drivers.Resources) []drivers.Offer {
	if len(s.Types) == 0 {
		need.Arch = cmp.Or(need.Arch, "amd64")
	}
	var offers []drivers.Offer
	for _, o := range all {
		if price(o) > 0 && o.Resources.Covers(need) && (len(s.Zones) == 0 || matchesAny(s.Zones, o.Market.Zone)) {
			offers = append(offers, o)
		}
	}
	return cheapestFirst(offers)
}

func price(o drivers.Offer) float64 { return cmp.Or(o.SpotPrice, o.OnDemandPrice) }

func cheapestFirst(offers []drivers.Offer) []drivers.Offer {
	slices.SortFunc(offers, func(a, b drivers.Offer) int {
		return cmp.Or(cmp.Compare(price(a), price(b)), cmp.Compare(a.Market.Type, b.Market.Type), cmp.Compare(a.Market.Zone, b.Market.Zone))
	})
	return offers
}

// History puts prices, in any order and with repeats, into the shape that drivers.Historian promises.
func History(market spot.Market, prices []spot.PricePoint, since, now time.Time) spot.History {
	prices = slices.DeleteFunc(prices, func(p spot.PricePoint) bool { return p.Time.After(now) || !(p.Price > 0) })
	slices.SortStableFunc(prices, func(a, b spot.PricePoint) int { return a.Time.Compare(b.Time) })
	prices = slices.CompactFunc(prices, func(a, b spot.PricePoint) bool { return a.Time.Equal(b.Time) })
	for len(prices) > 1 && !prices[1].Time.After(since) {
		prices = prices[1:]
	}
	return spot.History{Market: market, Prices: prices, End: now.UTC()}
}
