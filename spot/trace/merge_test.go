package trace_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/trace"
)

func TestOverlappingPiecesMergeIntoTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var whole spot.History
		for i, value := range rapid.SliceOfN(rapid.IntRange(0, 3), 1, 40).Draw(t, "values") {
			whole.Prices = append(whole.Prices, spot.PricePoint{Time: hour(i), Price: float64(value)})
			whole.Availability = append(whole.Availability, spot.AvailabilityPoint{Time: hour(i), Count: value})
			whole.Lifetimes = append(whole.Lifetimes, spot.Lifetime{Start: hour(i)})
			whole.End = hour(i + 1)
		}
		var pieces []spot.History
		for covered := 0; covered < len(whole.Prices); {
			from := rapid.IntRange(0, covered).Draw(t, "from")
			covered = rapid.IntRange(covered+1, len(whole.Prices)).Draw(t, "to")
			pieces = append(pieces, spot.History{End: hour(covered), Prices: slices.Clone(whole.Prices[from:covered]),
				Availability: whole.Availability[from:covered], Lifetimes: whole.Lifetimes[from:covered]})
		}
		before := fmt.Sprint(pieces)
		require.Equal(t, []spot.History{whole}, trace.Merge(rapid.Permutation(pieces).Draw(t, "order")))
		require.Equal(t, before, fmt.Sprint(pieces))
	})
}

func TestMergeInventsNothing(t *testing.T) {
	price := func(at int) spot.History {
		return spot.History{Prices: []spot.PricePoint{{Time: hour(at), Price: 1}}, End: hour(at + 1)}
	}
	count := func(at, n int) spot.History {
		return spot.History{Availability: []spot.AvailabilityPoint{{Time: hour(at), Count: n}}, End: hour(at + 2)}
	}
	windows := price(0)
	windows.Market.OS = "Windows"
	for name, pieces := range map[string][]spot.History{
		"a month of silence": {price(0), price(720)},
		"hours of silence":   {count(0, 1), count(5, 1)},
		"contradiction":      {count(0, 1), count(1, 0)},
		"another system":     {price(0), windows},
	} {
		require.Equal(t, pieces, trace.Merge(pieces), name)
	}
	require.Len(t, trace.Merge([]spot.History{price(0), price(48), count(1, 1)}), 1)
}
