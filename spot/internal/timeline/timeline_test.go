package timeline

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSearchesAgreeWithAScan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, n := range []int{1, 15, 16, 17, 256, 257, 5000} {
		var line Line
		levels := make([]float64, n)
		for i := range levels {
			levels[i] = random.ExpFloat64()
			line.Append(time.Duration(i)*time.Hour, levels[i], true)
		}
		for range 300 {
			i, j, bid := random.IntN(n), random.IntN(n), 10*random.Float64()
			i, j = min(i, j), max(i, j)
			next, last, paid := i, i, 0.0
			for ; next < n && levels[next] <= bid; next++ {
			}
			for ; last >= 0 && levels[last] <= bid; last-- {
			}
			for _, price := range levels[i:j] {
				paid += price
			}
			require.Equal(t, next, line.NextAbove(i, bid))
			require.Equal(t, last, line.LastAbove(i, bid))
			require.Equal(t, slices.Max(levels[i:j+1]), line.Peak(i, j))
			require.InDelta(t, paid+levels[j]/2, line.Paid(line.Start(i), line.Start(j)+30*time.Minute), 1e-9)
		}
	}
}

func TestMergeJoinsPricesAndOutages(t *testing.T) {
	var line Line
	priceTimes, prices := []Instant{0, 2, 2, 4, 6}, []float64{1, 9, 2, 3, 3}
	stateTimes, states := []Instant{2, 5}, []bool{false, true}
	line.Merge(5, func(i int) (Instant, float64) { return priceTimes[i], prices[i] }, 2, func(i int) (Instant, bool) { return stateTimes[i], states[i] })
	require.Equal(t, []Instant{0, 2, 4, 5}, line.times)
	require.Equal(t, []float64{1, 2, 3, 3}, line.prices)
	require.Equal(t, []float64{1, math.Inf(1), math.Inf(1), 3}, line.Levels(0, 3))
}
