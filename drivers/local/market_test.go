package local

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot"
)

var epoch = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)

func minute(n int) time.Time { return epoch.Add(time.Duration(n) * time.Minute) }

// The replay is compared with stepping through a table of minutes, over several laps.
func TestReplayAgainstBruteForce(t *testing.T) {
	const length = 30
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		trace := spot.History{End: minute(length)}
		var prices [length]float64
		var counts [length]int
		most := 0
		for i := range length {
			prices[i], counts[i] = prices[max(0, i-1)], counts[max(0, i-1)]
			if i == 0 || random.IntN(6) == 0 {
				prices[i] = float64(1 + random.IntN(4))
				trace.Prices = append(trace.Prices, spot.PricePoint{Time: minute(i), Price: prices[i]})
			}
			if i == 0 || random.IntN(6) == 0 {
				counts[i] = random.IntN(4)
				trace.Availability = append(trace.Availability, spot.AvailabilityPoint{Time: minute(i), Count: counts[i]})
			}
			most = max(most, counts[i])
		}
		m := newMarket(trace, defaultPrice)
		for range 20 {
			now, bid, slot := random.IntN(4*length), float64(random.IntN(5)), 1+random.IntN(4)
			full := func(i int) bool { return counts[i%length] == 0 || counts[i%length] < min(slot, most) }
			outbid := func(i int) bool { return bid > 0 && prices[i%length] > bid }
			var want time.Time
			for i := now + length; i > now; i-- {
				if full(i) || outbid(i) {
					want = minute(i)
				}
			}
			got, err := m.revocation(minute(now), bid, slot, random)
			switch {
			case full(now):
				require.ErrorIs(t, err, drivers.ErrNoCapacity)
			case outbid(now):
				require.ErrorIs(t, err, drivers.ErrPriceTooLow)
			default:
				require.NoError(t, err)
				require.Equal(t, want, got)
			}
			require.Equal(t, prices[now%length], m.price(minute(now)))

			since := max(0, now-random.IntN(length))
			history := m.history(minute(since), minute(now))
			require.False(t, history.Prices[0].Time.After(minute(since)))
			require.False(t, history.Prices[len(history.Prices)-1].Time.After(minute(now)))
			require.False(t, history.Availability[len(history.Availability)-1].Time.After(minute(now)))
			for i, next := since, 0; i <= now; i++ {
				for next < len(history.Prices) && !history.Prices[next].Time.After(minute(i)) {
					next++
				}
				require.Equal(t, prices[i%length], history.Prices[next-1].Price)
			}
		}
	}
}

func TestNothingAfterTheStartIsRevealed(t *testing.T) {
	markets, _, err := newMarkets(Options{Start: minute(10), Traces: []spot.History{{
		Prices: []spot.PricePoint{{Time: minute(0), Price: 1}, {Time: minute(11), Price: 9}, {Time: minute(12), Price: 9}},
		Lifetimes: []spot.Lifetime{
			{Start: minute(0), Duration: 5 * time.Minute, Revoked: true},
			{Start: minute(8), Duration: 5 * time.Minute, Revoked: true},
			{Start: minute(11), Duration: time.Minute, Revoked: true},
		},
	}}})
	require.NoError(t, err)
	require.Equal(t, 3.0, markets[0].onDemandPrice)
	require.Equal(t, spot.History{
		Prices:    []spot.PricePoint{{Time: minute(0), Price: 1}},
		Lifetimes: []spot.Lifetime{{Start: minute(0), Duration: 5 * time.Minute, Revoked: true}, {Start: minute(8), Duration: 2 * time.Minute}},
		End:       minute(10),
	}, markets[0].history(time.Time{}, minute(10)))
}

// For lifetimes 1, 2+, 3, 4+ the Kaplan-Meier curve falls by 1/4 at 1 and 3/8 at 3, and 3/8 is left.
func TestDrawnLifetimesFollowKaplanMeier(t *testing.T) {
	lifetimes := []spot.Lifetime{{Duration: 1, Revoked: true}, {Duration: 2}, {Duration: 3, Revoked: true}, {Duration: 4}}
	random, share := rand.New(rand.NewPCG(1, 1)), map[time.Duration]float64{}
	for range 20_000 {
		life, _ := drawLifetime(lifetimes, random)
		share[life] += 1.0 / 20_000
	}
	require.InDeltaMapValues(t, map[time.Duration]float64{1: 0.25, 3: 0.375, 0: 0.375}, share, 0.015)
}

func TestFastClockOutrunsADuration(t *testing.T) {
	c := clock{Wall: epoch, Market: epoch, Speed: 3600}
	wall := epoch.AddDate(0, 0, 60)
	require.Equal(t, epoch.AddDate(0, 0, 60*3600), c.marketTime(wall))
	require.True(t, wall.Equal(c.wallTime(c.marketTime(wall))))
}
