package backtest

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/timeline"
	"github.com/tenure/tenure/survival"
)

const day = 24 * time.Hour

type instant = timeline.Instant

// A market is what really happened in one history, and the estimator that tries to foresee it.
type market struct {
	history   spot.History
	line      timeline.Line
	from, end instant // the part after the warm-up
	bid       spot.Bid
	onDemand  float64
	estimator spot.Estimator
	// later is the curve of the second half of a history that has only lifetimes.
	later *survival.Curve
}

// minLifetimes is the fewest that can be split into a half to learn from and a half to test on.
const minLifetimes = 20

// openMarkets returns the markets that can be replayed, and why the others cannot.
func openMarkets(histories []spot.History, r Replay) (markets []*market, skipped []string, err error) {
	for _, h := range histories {
		if err := h.Validate(); err != nil {
			return nil, nil, err
		}
	}
	for _, h := range poolLifetimes(histories) {
		m := &market{history: h, bid: r.Bid}
		if len(h.Prices)+len(h.Availability) > 0 {
			m.openSeries(r)
		} else if len(h.Lifetimes) >= minLifetimes {
			m.openLifetimes()
		}
		if m.end <= m.from {
			skipped = append(skipped, h.Market.String()+": too little history")
			continue
		}
		m.onDemand = cmp.Or(r.OnDemandPrice, r.OnDemandRatio*m.usualPrice())
		markets = append(markets, m)
	}
	if len(markets) == 0 {
		return nil, nil, noHistory(skipped)
	}
	return markets, skipped, nil
}

func noHistory(skipped []string) error {
	const shown = 3
	if len(skipped) == 0 {
		return fmt.Errorf("%w: there are no records", ErrNoHistory)
	}
	if more := len(skipped) - shown; more > 0 {
		skipped = append(skipped[:shown:shown], fmt.Sprintf("and %d more", more))
	}
	return fmt.Errorf("%w: %s", ErrNoHistory, strings.Join(skipped, "; "))
}

// poolLifetimes joins each provider's histories that have only lifetimes: one market seldom has enough.
func poolLifetimes(histories []spot.History) []spot.History {
	var pooled []spot.History
	places := map[string]int{}
	for _, h := range histories {
		at, seen := places[h.Market.Provider]
		switch {
		case len(h.Prices)+len(h.Availability) > 0 || len(h.Lifetimes) == 0:
			pooled = append(pooled, h)
		case !seen:
			places[h.Market.Provider] = len(pooled)
			h.Lifetimes = slices.Clone(h.Lifetimes)
			pooled = append(pooled, h)
		default:
			pooled[at].Market = spot.Market{Provider: h.Market.Provider, Type: "all-types"}
			pooled[at].Lifetimes = append(pooled[at].Lifetimes, h.Lifetimes...)
		}
	}
	for _, at := range places {
		slices.SortStableFunc(pooled[at].Lifetimes, func(a, b spot.Lifetime) int { return a.Start.Compare(b.Start) })
	}
	return pooled
}

func (m *market) openSeries(r Replay) {
	h := m.history
	warmUp := 14 * day
	if len(h.Prices) == 0 {
		warmUp, m.bid = 7*day, spot.Bid{}
	}
	m.line.Merge(
		len(h.Prices), func(i int) (instant, float64) { return timeline.At(h.Prices[i].Time), h.Prices[i].Price },
		len(h.Availability), func(i int) (instant, bool) {
			return timeline.At(h.Availability[i].Time), h.Availability[i].Count > 0
		})
	m.end = m.line.Start(m.line.Len() - 1)
	if h.End.After(timeline.Time(m.end)) {
		m.end = timeline.At(h.End)
	}
	m.from = m.line.Start(0) + cmp.Or(r.WarmUp, min(warmUp, (m.end-m.line.Start(0))/2))
}

// drawnSpan is how long a market of drawn lifetimes lasts, which sets the number of its jobs.
const drawnSpan = 500 * day

func (m *market) openLifetimes() {
	lifetimes := m.history.Lifetimes
	later := lifetimes[len(lifetimes)/2:]
	var sample survival.Sample
	for _, l := range later {
		sample.Durations, sample.Events = append(sample.Durations, l.Duration.Minutes()), append(sample.Events, l.Revoked)
	}
	m.later, _ = survival.KaplanMeier(sample) // the history is valid
	m.from, m.bid = timeline.At(later[0].Start), spot.Bid{}
	m.end = m.from + drawnSpan
	m.line.Append(m.from, 0, true)
}

// firstHalf is what was known of a history of lifetimes when its second half began.
func (m *market) firstHalf() spot.History {
	h := spot.History{Market: m.history.Market, End: timeline.Time(m.from)}
	for _, l := range m.history.Lifetimes {
		if elapsed := h.End.Sub(l.Start); elapsed > 0 {
			h.Lifetimes = append(h.Lifetimes, spot.Lifetime{Start: l.Start, Duration: min(l.Duration, elapsed), Revoked: l.Revoked && l.Duration <= elapsed})
		}
	}
	return h
}

func (m *market) priced() bool { return len(m.history.Prices) > 0 }

// auction reports whether only its price revokes an instance.
func (m *market) auction() bool {
	return m.priced() && len(m.history.Availability) == 0 && m.bid != spot.Bid{}
}

func (m *market) price(t instant) float64 {
	if !m.priced() {
		return 1
	}
	return m.line.Price(m.line.Index(t))
}

func (m *market) paid(from, to instant) float64 {
	if !m.priced() {
		return (to - from).Hours()
	}
	return m.line.Paid(from, to)
}

// usualPrice is the median of the warm-up's hourly prices.
func (m *market) usualPrice() float64 {
	var prices []float64
	for t := m.line.Start(0); t <= m.from; t += time.Hour {
		prices = append(prices, m.price(t))
	}
	slices.Sort(prices)
	return prices[len(prices)/2]
}

// bidAt returns the price that a launch at t bids, and whether it succeeds.
func (m *market) bidAt(t instant) (float64, bool) {
	bid := m.bid.Price(m.history.Prices, timeline.Time(t), m.onDemand)
	if bid == 0 {
		bid = timeline.NoBid
	}
	return bid, m.line.Level(m.line.Index(t)) <= bid
}

// death returns when the level next passes bid.
func (m *market) death(t instant, bid float64) instant {
	return m.line.Start(m.line.NextAbove(m.line.Index(t), bid))
}

// draw returns the lifetime at quantile p of the second half.
func (m *market) draw(p float64) time.Duration {
	minutes, ok := m.later.Quantile(p)
	if !ok {
		return drawnSpan
	}
	return max(time.Second, time.Duration(math.Round(minutes*60))*time.Second)
}

func (m *market) nextChange(t instant) instant { return m.line.Start(m.line.Index(t) + 1) }

// query asks about a launch at now, or about the instance launched at launched if that is earlier.
func (m *market) query(launched, now instant) spot.Query {
	q := spot.Query{Market: m.history.Market, Now: timeline.Time(now), Bid: m.bid, OnDemandPrice: m.onDemand}
	if launched < now {
		q.Launched = timeline.Time(launched)
	}
	return q
}

// A group is the markets among which a job may choose, and the time that they all cover.
type group struct {
	markets   []*market
	from, end instant
	career    career
	// hopeless is a policy under which a job was given up, and abandoned is set if so many were that the replay was.
	hopeless  string
	abandoned bool
}

func groupMarkets(markets []*market, failover bool) []*group {
	var groups []*group
	for _, m := range markets {
		at := slices.IndexFunc(groups, func(g *group) bool {
			first := g.markets[0]
			overlap := min(g.end, m.end) - max(g.from, m.from)
			return failover && first.priced() == m.priced() && first.later == nil && m.later == nil &&
				first.history.Market.OS == m.history.Market.OS && 2*overlap >= max(g.end-g.from, m.end-m.from)
		})
		if at < 0 {
			groups = append(groups, &group{markets: []*market{m}, from: m.from, end: m.end})
			continue
		}
		g := groups[at]
		g.markets, g.from, g.end = append(g.markets, m), max(g.from, m.from), min(g.end, m.end)
	}
	return groups
}

func (g *group) name() string {
	names := make([]string, len(g.markets))
	for i, m := range g.markets {
		names[i] = m.history.Market.String()
	}
	return strings.Join(names, " + ")
}

func (g *group) whyNoJob() string {
	if g.hopeless != "" {
		return g.name() + ": instances end too soon for a job to finish under " + g.hopeless
	}
	return g.name() + ": no job ends within the history after the warm-up"
}

// begins is the first time that every market's history covers.
func (g *group) begins() instant {
	first := g.markets[0].line.Start(0)
	for _, m := range g.markets {
		first = max(first, m.line.Start(0))
	}
	return first
}

func (g *group) onDemand() float64 {
	return slices.MinFunc(g.markets, func(a, b *market) int { return cmp.Compare(a.onDemand, b.onDemand) }).onDemand
}

func (g *group) nextChange(t instant) instant {
	next := timeline.Never
	for _, m := range g.markets {
		next = min(next, m.nextChange(t))
	}
	return next
}

// nextPrice is when a market's price first differs from that at t.
func (g *group) nextPrice(t instant) instant {
	next := timeline.Never
	for _, m := range g.markets {
		i := m.line.Index(t)
		for price := m.line.Price(i); m.line.Start(i) < next && m.line.Price(i) == price; {
			i++
		}
		next = min(next, m.line.Start(i))
	}
	return next
}
