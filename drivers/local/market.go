package local

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot"
)

// A market replays one trace, over and over.
type market struct {
	trace         spot.History
	first         time.Time
	period        float64 // seconds; 0 if the trace has no length
	mostInstances int     // the highest availability, which stands for "at least that"
	flatPrice     float64
	onDemandPrice float64
}

// newMarkets also returns where the clock starts, which is zero for the present.
func newMarkets(opts Options) ([]*market, time.Time, error) {
	traces := opts.Traces
	if len(traces) == 0 {
		traces = []spot.History{{Market: spot.Market{Type: "process"}}}
	}
	var markets []*market
	for _, trace := range traces {
		trace.Market.Provider = opts.Name
		m := newMarket(trace, opts.Price)
		// A market may come in pieces with gaps between them, of which one is replayed.
		i := slices.IndexFunc(markets, func(other *market) bool { return other.trace.Market == trace.Market })
		if i < 0 {
			markets = append(markets, m)
		} else if !opts.Start.Before(m.first) {
			markets[i] = m
		}
	}
	first := slices.MaxFunc(markets, func(a, b *market) int { return a.first.Compare(b.first) }).first
	end := slices.MaxFunc(markets, func(a, b *market) int { return a.trace.End.Compare(b.trace.End) }).trace.End
	start := cmp.Or(opts.Start, first)
	if !first.IsZero() && (start.Before(first) || start.After(end)) {
		return nil, start, fmt.Errorf("start %s is outside the trace, which runs from %s to %s",
			start.Format(time.RFC3339), first.Format(time.RFC3339), end.Format(time.RFC3339))
	}
	for _, m := range markets {
		m.onDemandPrice = cmp.Or(opts.OnDemandPrice, onDemandFactor*m.medianPrice(start))
	}
	return markets, start, nil
}

func newMarket(trace spot.History, flatPrice float64) *market {
	m := &market{trace: trace, flatPrice: flatPrice}
	cover := func(from, to time.Time) {
		if m.first.IsZero() || from.Before(m.first) {
			m.first = from
		}
		if to.After(m.trace.End) {
			m.trace.End = to
		}
	}
	for _, point := range trace.Prices {
		cover(point.Time, point.Time)
	}
	for _, point := range trace.Availability {
		cover(point.Time, point.Time)
		m.mostInstances = max(m.mostInstances, point.Count)
	}
	for _, life := range trace.Lifetimes {
		cover(life.Start, life.Start.Add(life.Duration))
	}
	if !m.first.IsZero() {
		m.period = secondsBetween(m.first, m.trace.End)
	}
	return m
}

// lap is how often the trace has started over by t.
func (m *market) lap(t time.Time) int {
	if m.period == 0 {
		return 0
	}
	return int(max(0, math.Floor(secondsBetween(m.first, t)/m.period)))
}

// shift moves a time of the trace into the given lap.
func (m *market) shift(t time.Time, lap int) time.Time {
	return addSeconds(t, float64(lap)*m.period).UTC()
}

// A series is the times of one kind of point.
type series struct {
	length int
	time   func(i int) time.Time
}

func (m *market) prices() series {
	return series{len(m.trace.Prices), func(i int) time.Time { return m.trace.Prices[i].Time }}
}

func (m *market) availability() series {
	return series{len(m.trace.Availability), func(i int) time.Time { return m.trace.Availability[i].Time }}
}

// replay yields the time and index of the point in force at from, and of each
// later one through the given lap.
func (m *market) replay(s series, from time.Time, lastLap int) func(yield func(time.Time, int) bool) {
	return func(yield func(time.Time, int) bool) {
		lap := m.lap(from)
		i := max(0, sort.Search(s.length, func(i int) bool { return m.shift(s.time(i), lap).After(from) })-1)
		for ; lap <= lastLap; lap, i = lap+1, 0 {
			for ; i < s.length; i++ {
				// A point at the very end is replaced at once by the next lap's first.
				replaced := m.period > 0 && s.time(i).Equal(m.trace.End)
				if !replaced && !yield(m.shift(s.time(i), lap), i) {
					return
				}
			}
			if m.period == 0 {
				return
			}
		}
	}
}

// firstTime returns the first time from now at which the point in force meets the condition.
func (m *market) firstTime(s series, now time.Time, met func(i int) bool) (time.Time, bool) {
	for t, i := range m.replay(s, now, m.lap(now)+1) {
		if met(i) {
			return t, true
		}
	}
	return time.Time{}, false
}

func (m *market) price(now time.Time) float64 {
	for _, i := range m.replay(m.prices(), now, m.lap(now)) {
		return m.trace.Prices[i].Price
	}
	return m.flatPrice
}

func (m *market) medianPrice(until time.Time) float64 {
	var prices []float64
	for _, point := range m.trace.Prices {
		if !point.Time.After(until) {
			prices = append(prices, point.Price)
		}
	}
	if len(prices) == 0 {
		return m.flatPrice
	}
	slices.Sort(prices)
	return prices[len(prices)/2]
}

// revocation returns when the market takes back an instance launched now, as
// the slot-th of those running, or the zero time for never. It fails if the
// market would not grant the instance.
func (m *market) revocation(now time.Time, bid float64, slot int, random *rand.Rand) (time.Time, error) {
	var ends []time.Time
	needed := max(1, min(slot, m.mostInstances))
	if t, ok := m.firstTime(m.availability(), now, func(i int) bool { return m.trace.Availability[i].Count < needed }); ok {
		if !t.After(now) {
			return t, fmt.Errorf("%w in %v", drivers.ErrNoCapacity, m.trace.Market)
		}
		ends = append(ends, t)
	}
	if t, ok := m.firstTime(m.prices(), now, func(i int) bool { return bid > 0 && m.trace.Prices[i].Price > bid }); ok {
		if !t.After(now) {
			return t, fmt.Errorf("%w: %v costs %g, and the bid is %g", drivers.ErrPriceTooLow, m.trace.Market, m.price(now), bid)
		}
		ends = append(ends, t)
	}
	// A trace that also has availability already tells when its instances were revoked.
	if life, ok := drawLifetime(m.trace.Lifetimes, random); ok && len(m.trace.Availability) == 0 {
		ends = append(ends, now.Add(life))
	}
	if len(ends) == 0 {
		return time.Time{}, nil
	}
	return slices.MinFunc(ends, time.Time.Compare), nil
}

// drawLifetime samples the Kaplan-Meier curve of the lifetimes: a pick that was
// cut short passes its chance on to those that outlived it.
func drawLifetime(lifetimes []spot.Lifetime, random *rand.Rand) (time.Duration, bool) {
	for len(lifetimes) > 0 {
		pick := lifetimes[random.IntN(len(lifetimes))]
		if pick.Revoked {
			return pick.Duration, true
		}
		lifetimes = slices.DeleteFunc(slices.Clone(lifetimes), func(l spot.Lifetime) bool { return l.Duration <= pick.Duration })
	}
	return 0, false
}

// history holds nothing that happens after now, and goes back at most to the previous lap.
func (m *market) history(since, now time.Time) spot.History {
	h, lap := spot.History{Market: m.trace.Market, End: now}, m.lap(now)
	from := since
	if earliest := m.shift(m.first, max(0, lap-1)); from.Before(earliest) {
		from = earliest
	}
	for t, i := range m.replay(m.prices(), from, lap) {
		if t.After(now) {
			break
		}
		h.Prices = append(h.Prices, spot.PricePoint{Time: t, Price: m.trace.Prices[i].Price})
	}
	for t, i := range m.replay(m.availability(), from, lap) {
		if t.After(now) {
			break
		}
		h.Availability = append(h.Availability, spot.AvailabilityPoint{Time: t, Count: m.trace.Availability[i].Count})
	}
	for _, life := range m.trace.Lifetimes {
		if age := now.Sub(life.Start); age < life.Duration {
			life.Duration, life.Revoked = age, false
		}
		if life.Start.Before(now) && !life.Start.Add(life.Duration).Before(since) {
			h.Lifetimes = append(h.Lifetimes, life)
		}
	}
	return h
}
