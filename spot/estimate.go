package spot

import (
	"math"
	"time"

	"github.com/tenure/tenure/cbr"
	"github.com/tenure/tenure/spot/internal/timeline"
)

// Forecast implements Estimator.
func (m *Model) Forecast(q Query) Forecast {
	mm := m.lock(q.Market)
	defer mm.mu.Unlock()
	now := timeline.At(q.Now)
	var f Forecast
	var table lifeTable
	var e evidence
	if step := mm.line.Index(now); step >= 0 {
		bid := q.Bid.resolve(q.OnDemandPrice)
		launched := now
		if !q.Launched.IsZero() {
			launched = max(timeline.At(q.Launched), mm.line.Start(0))
		}
		if price := bid.at(&mm.line, mm.line.Index(launched), launched); price != timeline.NoBid {
			f.BidPrice = price
		}
		if f.BidPrice > 0 || len(mm.history.Availability) > 0 {
			if mm.bases == nil {
				mm.bases = map[Bid]*caseBase{}
			}
			if mm.bases[bid] == nil {
				mm.bases[bid] = &caseBase{bid: bid}
			}
			end := timeline.At(mm.history.End)
			mm.bases[bid].update(&mm.line, end)
			for _, l := range mm.bases[bid].before(now) {
				lived := (min(l.death, now, end) - l.start).Minutes()
				table.add(binOf(lived), lived, cbr.Recency(now-l.start, 7*day), l.death <= now)
				f.Cases++
			}
			e.include(&table, caseSpacing.Minutes())
		}
	}
	table = lifeTable{}
	for _, l := range mm.history.Lifetimes {
		if elapsed := q.Now.Sub(l.Start); elapsed > 0 {
			lived := min(l.Duration, elapsed).Minutes()
			table.add(binOf(lived), lived, 1, l.Revoked && l.Duration <= elapsed)
			f.Cases++
		}
	}
	e.include(&table, 0)
	rate := 1 / m.opts.PriorLifetime.Minutes()
	if mm.rate.Per > 0 {
		rate = -math.Log1p(-min(mm.rate.Fraction, 0.99)) / mm.rate.Per.Minutes()
	}
	var prior hazards
	deaths, exposure := 1.0, 1/rate
	for i := range prior {
		prior[i] = rate
		deaths, exposure = deaths+e.deaths[i], exposure+e.exposure[i]
	}
	h := e.shrink(&prior, 1)
	f.Curve, f.MeanLifetime, f.Prior = h.curve(float64(f.Cases+1)), fromMinutes(exposure/deaths), f.Cases < 20
	f.SafeTime = min(day, fromMinutes(h.reach(-math.Log(m.opts.Confidence))).Truncate(time.Minute))
	return f
}
