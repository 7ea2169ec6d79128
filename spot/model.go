package spot

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tenure/tenure/cbr"
	"github.com/tenure/tenure/spot/internal/timeline"
)

// ModelOptions configure a Model.
type ModelOptions struct {
	// Confidence is the probability of living for a forecast's SafeTime. The default is 0.98.
	Confidence float64
	// PriorLifetime is the mean lifetime assumed of a market with no cases and no seed. The default is 12 hours.
	PriorLifetime time.Duration
	// Similarity replaces the default likeness of two cases. It is several times slower.
	Similarity cbr.Similarity[Case]
}

const defaultPriorLifetime = 12 * time.Hour

func (o ModelOptions) withDefaults() ModelOptions {
	o.Confidence = cmp.Or(o.Confidence, 0.98)
	o.PriorLifetime = cmp.Or(o.PriorLifetime, defaultPriorLifetime)
	return o
}

// A Model is the default Estimator. Its cases are the lifetimes that it is
// given, and hypothetical launches every 13 minutes of a market's price and
// availability history. Without such a history it also learns from refusals and
// from related markets. A forecast weighs them by recency and by their likeness
// to the present, and its safe time is calibrated on the market's recent past.
//
// The zero Model knows nothing yet and has the default options.
type Model struct {
	opts    ModelOptions
	mu      sync.Mutex
	markets map[Market]*marketModel
	tried   []*marketModel // those with lifetimes or refusals
}

// A marketModel is all that is known of one market.
type marketModel struct {
	market  Market
	mu      sync.Mutex
	history History
	rate    InterruptionRate

	// The rest is derived from history.
	line      timeline.Line
	bases     map[Bid]*caseBase
	sightings *sightings // nil until they are needed
	tried     bool       // it is in Model.tried
}

func (mm *marketModel) end() timeline.Instant { return timeline.At(mm.history.End) }

// now returns the query's Now or, if that is zero, the latest time that the market's records or the query speak of.
func (mm *marketModel) now(q Query) time.Time {
	if !q.Now.IsZero() {
		return q.Now
	}
	// With no record every time gives the same forecast, but it must be one that an Instant can hold.
	times := []time.Time{time.Unix(0, 0), mm.history.End, q.Launched}
	for _, l := range mm.history.Lifetimes {
		times = append(times, l.Start.Add(l.Duration))
	}
	if n := len(mm.history.Refusals); n > 0 {
		times = append(times, mm.history.Refusals[n-1])
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// NewModel returns a Model that knows nothing yet.
func NewModel(opts ModelOptions) (*Model, error) {
	opts = opts.withDefaults()
	if !(opts.Confidence > 0 && opts.Confidence < 1) {
		return nil, fmt.Errorf("%w: confidence %v is not between 0 and 1", ErrInvalid, opts.Confidence)
	}
	if opts.PriorLifetime < 0 {
		return nil, fmt.Errorf("%w: the prior lifetime is negative", ErrInvalid)
	}
	return &Model{opts: opts, markets: map[Market]*marketModel{}}, nil
}

// lock returns a market's model, locked.
func (m *Model) lock(market Market) *marketModel {
	m.mu.Lock()
	if m.markets == nil {
		m.opts, m.markets = m.opts.withDefaults(), map[Market]*marketModel{}
	}
	mm := m.markets[market]
	if mm == nil {
		mm = &marketModel{market: market, history: History{Market: market}}
		m.markets[market] = mm
	}
	m.mu.Unlock()
	mm.mu.Lock()
	return mm
}

// Observe implements Estimator. Prices, availability and refusals are added only after
// the last known record of their series. A lifetime replaces a known one with
// the same Start if that was shorter and not revoked.
func (m *Model) Observe(h History) error {
	if err := h.Validate(); err != nil {
		return err
	}
	mm := m.lock(h.Market)
	defer mm.mu.Unlock()
	known := &mm.history
	prices := after(known.Prices, h.Prices, func(p PricePoint) time.Time { return p.Time })
	states := after(known.Availability, h.Availability, func(a AvailabilityPoint) time.Time { return a.Time })
	known.Prices, known.Availability = append(known.Prices, prices...), append(known.Availability, states...)
	// A record that arrives late changes cases that were already drawn.
	if len(prices) > 0 && !prices[0].Time.After(known.End) || len(states) > 0 && !states[0].Time.After(known.End) {
		mm.line, mm.bases = timeline.Line{}, nil
		prices, states = known.Prices, known.Availability
	}
	mm.line.Merge(len(prices), func(i int) (timeline.Instant, float64) { return prices[i].step() },
		len(states), func(i int) (timeline.Instant, bool) { return states[i].step() })
	ends := []time.Time{known.End, h.End}
	if len(prices) > 0 {
		ends = append(ends, prices[len(prices)-1].Time)
	}
	if len(states) > 0 {
		ends = append(ends, states[len(states)-1].Time)
	}
	known.End = slices.MaxFunc(ends, time.Time.Compare)
	refusals := after(known.Refusals, h.Refusals, func(t time.Time) time.Time { return t })
	known.Refusals = append(known.Refusals, refusals...)
	for _, t := range refusals {
		mm.sightings = mm.sightings.refusedAt(timeline.At(t))
	}
	mm.mergeLifetimes(h.Lifetimes)
	if len(refusals)+len(h.Lifetimes) > 0 {
		m.noteTried(mm)
	}
	return nil
}

// noteTried follows a change to a locked market's lifetimes or refusals.
func (m *Model) noteTried(mm *marketModel) {
	if !mm.tried {
		m.mu.Lock()
		defer m.mu.Unlock()
		mm.tried, m.tried = true, append(m.tried, mm)
	}
}

// mergeLifetimes matches each lifetime with at most one known one, since instances can start together.
func (mm *marketModel) mergeLifetimes(lifetimes []Lifetime) {
	if len(lifetimes) == 0 {
		return
	}
	known := mm.history.Lifetimes
	unmatched := map[timeline.Instant][]int{}
	for i, l := range known {
		unmatched[timeline.At(l.Start)] = append(unmatched[timeline.At(l.Start)], i)
	}
	for _, l := range lifetimes {
		start := timeline.At(l.Start)
		peers := unmatched[start]
		at := slices.IndexFunc(peers, func(i int) bool { return known[i].Duration == l.Duration && known[i].Revoked == l.Revoked })
		if at < 0 {
			at = slices.IndexFunc(peers, func(i int) bool { return !known[i].Revoked && known[i].Duration <= l.Duration })
		}
		if at < 0 {
			known = append(known, l)
			continue
		}
		known[peers[at]] = l
		unmatched[start] = slices.Delete(peers, at, at+1)
	}
	slices.SortStableFunc(known, func(a, b Lifetime) int { return a.Start.Compare(b.Start) })
	mm.history.Lifetimes, mm.sightings = known, nil
}

// Retain implements Estimator. It ignores a lifetime that History.Validate would refuse.
func (m *Model) Retain(market Market, l Lifetime) {
	if !l.valid() {
		return
	}
	mm := m.lock(market)
	defer mm.mu.Unlock()
	known := mm.history.Lifetimes
	at, _ := slices.BinarySearchFunc(known, l.Start, func(k Lifetime, t time.Time) int { return cmp.Or(k.Start.Compare(t), -1) })
	mm.history.Lifetimes, mm.sightings = slices.Insert(known, at, l), nil
	m.noteTried(mm)
}

// Seed implements Estimator. It ignores a rate that is unknown or not a fraction.
func (m *Model) Seed(market Market, rate InterruptionRate) {
	if !(rate.Fraction > 0 && rate.Fraction <= 1) || rate.Per <= 0 {
		return
	}
	mm := m.lock(market)
	defer mm.mu.Unlock()
	if rate != mm.rate {
		mm.rate, mm.bases = rate, nil // calibration rests on the prior too
	}
}
