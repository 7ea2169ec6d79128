package spot

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/tenure/tenure/spot/internal/timeline"
)

// Validate returns an error unless each series is sorted, its times and values
// make sense, and the prices and availability span at most 20 years.
func (h History) Validate() error {
	bad := func(series string, i int, problem string) error {
		return fmt.Errorf("%w: %s %d of market %q %s", ErrInvalid, series, i+1, h.Market, problem)
	}
	const disorder = "is out of order, or not between 1900 and 2150"
	for i, p := range h.Prices {
		if !plausible(p.Time) || i > 0 && p.Time.Before(h.Prices[i-1].Time) {
			return bad("price", i, disorder)
		}
		if !(p.Price >= 0) || math.IsInf(p.Price, 0) {
			return bad("price", i, fmt.Sprint("is ", p.Price))
		}
	}
	for i, a := range h.Availability {
		if !plausible(a.Time) || i > 0 && a.Time.Before(h.Availability[i-1].Time) {
			return bad("availability record", i, disorder)
		}
	}
	for i, l := range h.Lifetimes {
		if !l.valid() {
			return bad("lifetime", i, "is negative, or not between 1900 and 2150")
		}
	}
	for i, t := range h.Refusals {
		if !plausible(t) || i > 0 && t.Before(h.Refusals[i-1]) {
			return bad("refusal", i, disorder)
		}
	}
	if !h.End.IsZero() && !plausible(h.End) {
		return fmt.Errorf("%w: market %q ends in the year %d", ErrInvalid, h.Market, h.End.Year())
	}
	var bounds []time.Time
	if n := len(h.Prices); n > 0 {
		bounds = append(bounds, h.Prices[0].Time, h.Prices[n-1].Time)
	}
	if n := len(h.Availability); n > 0 {
		bounds = append(bounds, h.Availability[0].Time, h.Availability[n-1].Time)
	}
	if len(bounds) > 0 {
		first, last := slices.MinFunc(bounds, time.Time.Compare), slices.MaxFunc(append(bounds, h.End), time.Time.Compare)
		if last.Sub(first) > longestHistory {
			return fmt.Errorf("%w: market %q runs from %d to %d, and the limit is 20 years", ErrInvalid, h.Market, first.Year(), last.Year())
		}
	}
	return nil
}

// longestHistory keeps one mistyped year from making millions of cases.
const longestHistory = 20 * 365 * day

// plausible keeps times, and the differences between them, within a Duration.
func plausible(t time.Time) bool {
	const year1900, year2150 = -2208988800, 5680281600
	return t.Unix() >= year1900 && t.Unix() < year2150
}

func (l Lifetime) valid() bool {
	return l.Duration >= 0 && plausible(l.Start) && plausible(l.Start.Add(l.Duration))
}

// after returns the points that are later than all the known ones.
func after[P any](known, points []P, at func(P) time.Time) []P {
	if len(known) == 0 {
		return points
	}
	last := at(known[len(known)-1])
	return points[sort.Search(len(points), func(i int) bool { return at(points[i]).After(last) }):]
}

func (p PricePoint) step() (timeline.Instant, float64) { return timeline.At(p.Time), p.Price }

func (a AvailabilityPoint) step() (timeline.Instant, bool) { return timeline.At(a.Time), a.Count > 0 }
