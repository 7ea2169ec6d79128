package trace

import (
	"cmp"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/spot"
)

// The longest silences that Merge bridges. AWS repeats an unchanged price about
// daily; availability changes within minutes, so little may be assumed of it.
const (
	maxPriceGap        = 7 * 24 * time.Hour
	maxAvailabilityGap = time.Hour
)

// Merge joins the histories of each market, dropping the records that they
// share, and orders the result by market and time. It does not change its argument.
//
// A point holds until the next one, so joining across a long silence would
// invent a calm market. Pieces therefore stay apart, and their market comes more
// than once, if their prices are over a week apart, or if their availability is
// over an hour apart or contradictory.
func Merge(histories []spot.History) []spot.History {
	merged, _ := merge(histories)
	return merged
}

// merge also counts the prices that replace a different one.
func merge(histories []spot.History) (merged []spot.History, conflicts input.Tally) {
	borrowed := false // whether the last of merged still has the caller's series
	for _, h := range slices.SortedStableFunc(slices.Values(histories), compareHistories) {
		if len(merged) == 0 || !continues(merged[len(merged)-1], h) {
			merged, borrowed = append(merged, h), true
			continue
		}
		last := &merged[len(merged)-1]
		if borrowed {
			last.Prices, last.Availability, last.Lifetimes = slices.Clone(last.Prices), slices.Clone(last.Availability), slices.Clone(last.Lifetimes)
		}
		for _, p := range h.Prices {
			if p.Time.After(last.End) {
				break
			}
			if i, found := slices.BinarySearchFunc(last.Prices, p, comparePrices); found && last.Prices[i].Price != p.Price {
				conflicts.Add(0)
			}
		}
		*last, borrowed = join(*last, h), false
	}
	return merged, conflicts
}

func compareHistories(a, b spot.History) int {
	x, y := foldMarket(a.Market), foldMarket(b.Market)
	return cmp.Or(cmp.Compare(x.Provider, y.Provider), cmp.Compare(x.Zone, y.Zone),
		cmp.Compare(x.Type, y.Type), cmp.Compare(x.OS, y.OS), firstPoint(a).Compare(firstPoint(b)))
}

func comparePrices(a, b spot.PricePoint) int { return a.Time.Compare(b.Time) }

func compareAvailability(a, b spot.AvailabilityPoint) int { return a.Time.Compare(b.Time) }

func compareLifetimes(a, b spot.Lifetime) int {
	return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.Duration, b.Duration))
}

// firstPoint is when h's prices or availability begin, or the zero time if it has neither.
func firstPoint(h spot.History) time.Time {
	var first time.Time
	if len(h.Prices) > 0 {
		first = h.Prices[0].Time
	}
	if len(h.Availability) > 0 && (first.IsZero() || h.Availability[0].Time.Before(first)) {
		first = h.Availability[0].Time
	}
	return first
}

// continues reports whether b, which begins no earlier than a, can be joined to it.
func continues(a, b spot.History) bool {
	if foldMarket(a.Market) != foldMarket(b.Market) {
		return false
	}
	gap := firstPoint(b).Sub(a.End)
	switch {
	case len(a.Availability) > 0 && len(b.Availability) > 0:
		overlap, _ := slices.BinarySearchFunc(a.Availability, b.Availability[0], compareAvailability)
		a.Availability = a.Availability[max(overlap-1, 0):]
		return gap <= maxAvailabilityGap && agree(a, b) && agree(b, a)
	case firstPoint(a).IsZero():
		return true
	}
	return gap <= maxPriceGap
}

// agree reports whether a has b's count at each point of b that it covers.
func agree(a, b spot.History) bool {
	i := -1
	for _, p := range b.Availability {
		for i+1 < len(a.Availability) && !a.Availability[i+1].Time.After(p.Time) {
			i++
		}
		if i >= 0 && p.Time.Before(a.End) && a.Availability[i].Count != p.Count {
			return false
		}
	}
	return true
}

func join(a, b spot.History) spot.History {
	a.Prices = union(a.Prices, b.Prices, comparePrices)
	a.Availability = union(a.Availability, b.Availability, compareAvailability)
	a.Lifetimes = union(a.Lifetimes, b.Lifetimes, compareLifetimes)
	if b.End.After(a.End) {
		a.End = b.End
	}
	return a
}

// union merges sorted b into sorted a, in time that depends only on their overlap and b.
// An element of b replaces an equal one of a.
func union[T any](a, b []T, compare func(T, T) int) []T {
	if len(b) == 0 {
		return a
	}
	overlap, _ := slices.BinarySearchFunc(a, b[0], compare)
	all, a := a[:overlap], slices.Clone(a[overlap:])
	for len(a) > 0 && len(b) > 0 {
		switch order := compare(a[0], b[0]); {
		case order < 0:
			all, a = append(all, a[0]), a[1:]
		case order > 0:
			all, b = append(all, b[0]), b[1:]
		default:
			a = a[1:]
			all, b = append(all, b[0]), b[1:]
		}
	}
	return append(append(all, a...), b...)
}
