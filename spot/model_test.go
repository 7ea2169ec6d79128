package spot_test

import (
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/cbr"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/synth"
)

func model(tb testing.TB, histories ...spot.History) *spot.Model {
	tb.Helper()
	m, err := spot.NewModel(spot.ModelOptions{})
	require.NoError(tb, err)
	for _, h := range histories {
		require.NoError(tb, m.Observe(h))
	}
	return m
}

// One model has seen the whole history, one only the past, and one is told piece by piece.
func TestAForecastDependsOnlyOnThePast(t *testing.T) {
	prices, outages := synth.Prices("a", 1, 12*day, 20*time.Minute), synth.Availability("a", 1, 12*day, 5*time.Hour, time.Hour)
	both := prices
	both.Availability = outages.Availability
	for _, h := range []spot.History{prices, outages, both} {
		for _, rule := range []string{"1.1x", "current", "mean-2d", "median-1d", "on-demand", "none"} {
			whole, piecemeal := model(t, h), model(t)
			for now := synth.Start.Add(time.Hour); now.Before(h.End); now = now.Add(1999 * time.Minute) {
				past := synth.Until(h, now)
				require.NoError(t, piecemeal.Observe(past))
				for _, launched := range []time.Time{{}, now.Add(-50 * time.Minute)} {
					q := spot.Query{Market: h.Market, Now: now, Bid: bid(t, rule), OnDemandPrice: 0.2, Launched: launched}
					want := model(t, past).Forecast(q)
					require.Equal(t, want, whole.Forecast(q), "%s at %v", rule, now)
					require.Equal(t, want, piecemeal.Forecast(q), "%s at %v", rule, now)
				}
			}
		}
	}
}

func TestALateRecordRedrawsTheCases(t *testing.T) {
	h := synth.Prices("a", 2, 5*day, 20*time.Minute)
	early := synth.Until(h, synth.Start.Add(3*day))
	early.End = synth.Start.Add(4 * day)
	m, q := model(t, early), spot.Query{Market: h.Market, Now: h.End, Bid: bid(t, "1.1x")}
	m.Forecast(q)
	require.NoError(t, m.Observe(h))
	require.Equal(t, model(t, h).Forecast(q), m.Forecast(q))
}

func TestForecastsRecoverExponentialLifetimes(t *testing.T) {
	const mean = 3 * time.Hour
	h := synth.Availability("a", 3, 200*day, mean, time.Minute)
	m := model(t, h)
	for _, horizon := range []time.Duration{30 * time.Minute, 2 * time.Hour, 6 * time.Hour} {
		var sum, n float64
		for now := synth.Start.Add(30 * day); now.Before(h.End); now = now.Add(17 * time.Hour) {
			sum, n = sum+m.Forecast(spot.Query{Market: h.Market, Now: now}).Survival(horizon), n+1
		}
		require.InDelta(t, math.Exp(-float64(horizon)/float64(mean)), sum/n, 0.05, horizon)
	}
}

func TestAStormShortensTheForecast(t *testing.T) {
	h := synth.Prices("a", 4, 30*day, 13*time.Minute)
	m, rule := model(t, h), bid(t, "1.1x")
	var alive, n [2]float64
	for i := len(h.Prices) / 2; i < len(h.Prices); i += 3 {
		stormy := 0
		for _, p := range h.Prices[i-6 : i] {
			if p.Price > 0.13 {
				stormy = 1
			}
		}
		if p := h.Prices[i]; p.Price < 0.11 {
			alive[stormy] += m.Forecast(spot.Query{Market: h.Market, Now: p.Time, Bid: rule}).Survival(time.Hour)
			n[stormy]++
		}
	}
	require.Greater(t, alive[0]/n[0], 0.9)
	require.Less(t, alive[1]/n[1], 0.7)
}

func TestASpikeIsExpectedToPass(t *testing.T) {
	h := synth.Prices("a", 4, 30*day, 13*time.Minute)
	h.Prices = append(h.Prices, spot.PricePoint{Time: h.End, Price: 0.35})
	require.Less(t, model(t, h).Forecast(spot.Query{Market: h.Market, Now: h.End, Bid: bid(t, "1.1x")}).PriceDrift, -0.2)
}

func TestRetainedCasesTakeOverFromTheSeed(t *testing.T) {
	m, market, random := model(t), spot.Market{Zone: "a"}, rand.New(rand.NewPCG(5, 5))
	q := spot.Query{Market: market, Now: synth.Start}
	require.Equal(t, 12*time.Hour, m.Forecast(q).MeanLifetime)

	m.Seed(market, spot.InterruptionRate{Fraction: 0.1, Per: 30 * day})
	seeded := m.Forecast(q)
	require.True(t, seeded.Prior)
	require.Less(t, seeded.Survival(day), 0.6, "an advertised rate is only a lower bound")

	for range 100 {
		lived := time.Duration(random.ExpFloat64() * float64(2*time.Hour))
		m.Retain(market, spot.Lifetime{Start: q.Now, Duration: min(lived, 3*time.Hour), Revoked: lived < 3*time.Hour})
		q.Now = q.Now.Add(3 * time.Hour)
	}
	learnt := m.Forecast(q)
	require.False(t, learnt.Prior)
	require.Equal(t, 100, learnt.Cases)
	require.InDelta(t, math.Exp(-0.5), learnt.Survival(time.Hour), 0.1)
	require.InEpsilon(t, 2, learnt.MeanLifetime.Hours(), 0.3)
}

func TestARunningInstanceNearsItsTimeLimit(t *testing.T) {
	h := spot.History{Market: spot.Market{Zone: "a"}}
	for i := range time.Duration(50) {
		h.Lifetimes = append(h.Lifetimes, spot.Lifetime{Start: synth.Start.Add(i * time.Hour), Duration: day + time.Minute, Revoked: true})
	}
	now := synth.Start.Add(4 * day)
	f := model(t, h, h).Forecast(spot.Query{Market: h.Market, Now: now, Launched: now.Add(-20 * time.Hour)})
	require.Equal(t, 50, f.Cases, "observing twice adds nothing")
	require.Greater(t, f.Survival(3*time.Hour), 0.9)
	require.Less(t, f.Survival(6*time.Hour), 0.25)
}

func TestOnlyRevocationsThatThePricesMissedAddRisk(t *testing.T) {
	h := synth.Availability("a", 6, 10*day, 20*time.Hour, time.Hour)
	m, q := model(t, h), spot.Query{Market: h.Market, Now: h.End}
	before := m.Forecast(q)
	for i := 0; i+1 < len(h.Availability); i += 2 {
		m.Retain(h.Market, spot.Lifetime{Start: h.Availability[i].Time, Duration: h.Availability[i+1].Time.Sub(h.Availability[i].Time), Revoked: true})
	}
	require.Equal(t, before, m.Forecast(q))

	calm := spot.History{Market: h.Market, Prices: []spot.PricePoint{{Time: synth.Start, Price: 1}}, End: h.End}
	m, q.Bid = model(t, calm), bid(t, "1.1x")
	require.Greater(t, m.Forecast(q).Survival(time.Hour), 0.99)
	for i := range time.Duration(20) {
		m.Retain(h.Market, spot.Lifetime{Start: synth.Start.Add(i * time.Hour), Duration: time.Hour, Revoked: true})
	}
	require.InDelta(t, math.Exp(-1), m.Forecast(q).Survival(time.Hour), 0.05)
}

// noons is a market that runs dry every day from 12:00 to 13:00.
func noons() spot.History {
	h := spot.History{Market: spot.Market{Zone: "a"}, End: synth.Start.Add(28 * day)}
	for t := synth.Start.Add(-11 * time.Hour); t.Add(23 * time.Hour).Before(h.End); t = t.Add(day) {
		h.Availability = append(h.Availability, spot.AvailabilityPoint{Time: t, Count: 1}, spot.AvailabilityPoint{Time: t.Add(23 * time.Hour)})
	}
	h.Availability = append(h.Availability, spot.AvailabilityPoint{Time: h.End.Add(-11 * time.Hour), Count: 1})
	return h
}

func TestTheWeekShowsADailyOutage(t *testing.T) {
	h := noons()
	for _, hours := range model(t, h).Week(spot.Query{Market: h.Market, Now: h.End}) {
		require.Greater(t, hours[22], 2*hours[10])
	}
}

func TestACustomSimilarityIsUsed(t *testing.T) {
	h := noons()
	m, err := spot.NewModel(spot.ModelOptions{Similarity: cbr.SimilarityFunc[spot.Case](func(query, other spot.Case) float64 {
		assert.InDelta(t, (other.Time.Hour()+11)%24, other.Calm.Hours(), 3.5)
		return cbr.Equal(query.Time.Hour(), other.Time.Hour())
	})})
	require.NoError(t, err)
	require.NoError(t, m.Observe(h))
	alive := func(hoursBeforeMidnight time.Duration) float64 {
		return m.Forecast(spot.Query{Market: h.Market, Now: h.End.Add(-hoursBeforeMidnight * time.Hour)}).Survival(2 * time.Hour)
	}
	require.Less(t, alive(13), 0.2)
	require.Greater(t, alive(10), 0.95)
}

func TestBadOptionsAndHistoriesAreRefused(t *testing.T) {
	for _, opts := range []spot.ModelOptions{{Confidence: 1}, {Confidence: math.NaN()}, {PriorLifetime: -1}} {
		_, err := spot.NewModel(opts)
		require.ErrorIs(t, err, spot.ErrInvalid)
	}
	later := synth.Start.Add(time.Hour)
	for want, h := range map[string]spot.History{
		"price 2":               {Prices: []spot.PricePoint{{Time: later}, {Time: synth.Start}}},
		"is NaN":                {Prices: []spot.PricePoint{{Time: later, Price: math.NaN()}}},
		"availability record 1": {Availability: []spot.AvailabilityPoint{{}}},
		"lifetime 1":            {Lifetimes: []spot.Lifetime{{Start: later, Duration: -1}}},
		"from 2024 to 2104":     {Prices: []spot.PricePoint{{Time: later}}, End: later.AddDate(80, 0, 0)},
		"year 3024":             {End: later.AddDate(1000, 0, 0)},
	} {
		require.ErrorContains(t, model(t).Observe(h), want)
	}
}

func TestConcurrentUseGivesTheSameForecast(t *testing.T) {
	h := synth.Prices("a", 7, 6*day, 20*time.Minute)
	m, q := model(t), spot.Query{Market: h.Market, Now: h.End, Bid: bid(t, "1.1x")}
	var wg sync.WaitGroup
	for days := range time.Duration(6) {
		wg.Go(func() {
			assert.NoError(t, m.Observe(synth.Until(h, synth.Start.Add((days+1)*day))))
			m.Forecast(q)
		})
	}
	wg.Wait()
	require.Equal(t, model(t, h).Forecast(q), m.Forecast(q))
}
