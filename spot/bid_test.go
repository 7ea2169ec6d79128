package spot_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/synth"
)

const day = 24 * time.Hour

func bid(tb testing.TB, text string) spot.Bid {
	tb.Helper()
	b, err := spot.ParseBid(text)
	require.NoError(tb, err)
	return b
}

func TestParseBid(t *testing.T) {
	for text, want := range map[string]string{
		"": "1.1x", " 1.3X ": "1.3x", "current": "1x", "Mean-7d": "mean-7d", "median-36h": "median-36h0m0s",
		"on-demand": "on-demand", "0.25": "0.25", "none": "none",
	} {
		require.Equal(t, want, bid(t, text).String())
		require.Equal(t, bid(t, text), bid(t, want))
	}
	for _, text := range []string{"0.9x", "x", "-1", "0", "nan", "infx", "mean", "mean-0d", "median-999d", "1,1x"} {
		_, err := spot.ParseBid(text)
		require.ErrorIs(t, err, spot.ErrInvalid, text)
	}
}

func TestBidPricesAgreeWithEveryMinutesPrice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var prices []spot.PricePoint
	var byMinute []float64
	for len(byMinute) < 5000 {
		price := float64(1+random.IntN(20)) / 100
		prices = append(prices, spot.PricePoint{Time: synth.Start.Add(time.Duration(len(byMinute)) * time.Minute), Price: price})
		byMinute = append(byMinute, slices.Repeat([]float64{price}, 1+random.IntN(90))...)
	}
	for minute := 1; minute < 5000; minute += 97 {
		now, window := synth.Start.Add(time.Duration(minute)*time.Minute), slices.Sorted(slices.Values(byMinute[max(0, minute-1440):minute]))
		var sum float64
		for _, price := range window {
			sum += price
		}
		for text, want := range map[string]float64{
			"1.2x": 1.2 * byMinute[minute], "mean-1d": sum / float64(len(window)), "median-1d": window[(len(window)-1)/2],
			"on-demand": 0.7, "0.3": 0.3, "none": 0,
		} {
			require.InDelta(t, want, bid(t, text).Price(prices, now, 0.7), 2e-9, "%s at minute %d", text, minute)
		}
	}
	require.Zero(t, bid(t, "1.1x").Price(prices, synth.Start.Add(-time.Hour), 0), "before the first price")
}
