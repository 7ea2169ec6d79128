// Package synth generates market histories for tests and benchmarks.
package synth

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/tenure/tenure/spot"
)

// Start is when every history begins. It is a Monday.
var Start = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)

func exponential(random *rand.Rand, mean time.Duration) time.Duration {
	return time.Second + time.Duration(random.ExpFloat64()*float64(mean)).Truncate(time.Second)
}

// Prices returns an auction with a record about every gap. It wanders about
// 0.1, and now and then has a stormy spell of spikes.
func Prices(zone string, seed uint64, span, gap time.Duration) spot.History {
	random := rand.New(rand.NewPCG(seed, 1))
	h := spot.History{Market: spot.Market{Zone: zone}, End: Start.Add(span), Prices: make([]spot.PricePoint, 0, span/gap*21/20)}
	var wander float64
	stormy := false
	for t := time.Duration(0); t < span; t += exponential(random, gap) {
		if chance := random.Float64(); chance < 0.004 || stormy && chance < 0.02 {
			stormy = !stormy
		}
		wander = 0.99*wander + 0.005*random.NormFloat64()
		price := 0.1 * math.Exp(wander)
		if stormy && random.Float64() < 0.2 {
			price *= 1 + 3*random.Float64()
		}
		h.Prices = append(h.Prices, spot.PricePoint{Time: Start.Add(t), Price: math.Round(price*1e4) / 1e4})
	}
	return h
}

// Availability returns a market that is up and down for exponential times with the given means.
func Availability(zone string, seed uint64, span, up, down time.Duration) spot.History {
	random := rand.New(rand.NewPCG(seed, 2))
	h := spot.History{Market: spot.Market{Zone: zone}, End: Start.Add(span)}
	for t, count := time.Duration(0), 1; t < span; count = 1 - count {
		h.Availability = append(h.Availability, spot.AvailabilityPoint{Time: Start.Add(t), Count: count})
		t += exponential(random, []time.Duration{down, up}[count])
	}
	return h
}

// Until returns what was known of h's prices and availability at t.
func Until(h spot.History, t time.Time) spot.History {
	known := spot.History{Market: h.Market, End: t}
	for _, p := range h.Prices {
		if !p.Time.After(t) {
			known.Prices = append(known.Prices, p)
		}
	}
	for _, a := range h.Availability {
		if !a.Time.After(t) {
			known.Availability = append(known.Availability, a)
		}
	}
	return known
}
