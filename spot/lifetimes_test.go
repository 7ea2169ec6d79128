package spot_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/synth"
)

var east = spot.Market{Provider: "aws", Zone: "us-east-1a", Type: "m5.large"}

// lives returns a market's history of n instances, launched gap apart, that each lived for as long.
func lives(market spot.Market, n int, gap, lived time.Duration, revoked bool) spot.History {
	h := spot.History{Market: market}
	for i := range time.Duration(n) {
		h.Lifetimes = append(h.Lifetimes, spot.Lifetime{Start: synth.Start.Add(i * gap), Duration: lived, Revoked: revoked})
	}
	return h
}

func TestAHardLimitIsRespected(t *testing.T) {
	now := synth.Start.Add(10 * day)
	for _, limit := range []time.Duration{day, 6 * time.Hour, 1000 * time.Minute} {
		m := model(t, lives(east, 5000, time.Minute, limit, true))
		for _, market := range []spot.Market{east, {Provider: "aws", Zone: "eu-west-1b", Type: "c7i.xlarge"}} {
			f := m.Forecast(spot.Query{Market: market, Now: now, Launched: now.Add(30*time.Minute - limit)})
			require.Greater(t, f.Survival(29*time.Minute), 0.95)
			require.Less(t, f.Survival(31*time.Minute), 0.001)
			require.LessOrEqual(t, f.SafeTime, 30*time.Minute)
			marks := spot.Optimal{}.Schedule(spot.Task{Work: 3 * time.Hour, Checkpoint: 5 * time.Minute, Restart: time.Minute}, f)
			require.InDelta(t, 23, marks[0].Minutes(), 2, "a checkpoint ends just before the limit")
		}
	}
}

func TestOneShortageIsNoLimit(t *testing.T) {
	now := synth.Start.Add(day)
	f := model(t, lives(east, 50, time.Second, 5*time.Hour, true)).Forecast(spot.Query{Market: east, Now: now, Launched: now.Add(-299 * time.Minute)})
	require.Greater(t, f.Survival(3*time.Minute), 0.8)
}

func TestAnAdvertisedRateIsALowerBound(t *testing.T) {
	forecast := func(fraction float64, per time.Duration) spot.Forecast {
		m := model(t)
		m.Seed(east, spot.InterruptionRate{Fraction: fraction, Per: per})
		return m.Forecast(spot.Query{Market: east, Now: synth.Start})
	}
	worst, best := forecast(0.3, 30*day), forecast(0.025, 30*day)
	require.GreaterOrEqual(t, len(spot.Optimal{}.Schedule(dayLong, best)), 4)
	require.Less(t, worst.SafeTime, 10*time.Minute)
	require.Less(t, worst.Survival(day), best.Survival(day))
	require.InDelta(t, 0.5, forecast(0.5, time.Hour).Survival(time.Hour), 0.02, "a high rate is believed")
}

func TestRefusalsAndSurvivalAreEvidence(t *testing.T) {
	now := synth.Start.Add(2 * day)
	hour := func(q spot.Query, histories ...spot.History) float64 {
		q.Market, q.Now = east, now
		return model(t, histories...).Forecast(q).Survival(time.Hour)
	}
	refused := func(ago time.Duration) spot.History {
		return spot.History{Market: east, Refusals: []time.Time{now.Add(-ago)}}
	}
	unknown := hour(spot.Query{})
	require.Less(t, hour(spot.Query{}, refused(time.Minute)), hour(spot.Query{}, refused(2*time.Hour)))
	require.Less(t, hour(spot.Query{}, refused(2*time.Hour)), unknown)
	require.Equal(t, unknown, hour(spot.Query{}, refused(-time.Minute)), "it has not happened yet")
	require.Greater(t, hour(spot.Query{}, lives(east, 4, 10*time.Hour, 10*time.Hour, false)), unknown)
	require.Greater(t, hour(spot.Query{Running: 20, RunningFor: 3 * time.Hour}), hour(spot.Query{Running: 1, RunningFor: 3 * time.Hour}))
}

func TestRelatedMarketsShareEvidence(t *testing.T) {
	m := model(t, lives(east, 3, time.Hour, 10*time.Minute, true))
	last := 0.0
	for _, market := range []spot.Market{
		east,
		{Provider: "aws", Zone: "us-east-1b", Type: "m5.large"},
		{Provider: "aws", Zone: "us-east-1b", Type: "m5.xlarge"},
		{Provider: "aws", Zone: "eu-west-1b", Type: "c7i.xlarge"},
		{Provider: "gcp", Zone: "us-east-1a", Type: "m5.large"},
	} {
		alive := m.Forecast(spot.Query{Market: market, Now: synth.Start.Add(day)}).Survival(time.Hour)
		require.Greater(t, alive, last, market)
		last = alive
	}
	require.Equal(t, model(t).Forecast(spot.Query{}).Survival(time.Hour), last, "another provider says nothing")
}

func TestRefusalsGiveTheSameForecastHoweverTheyAreTold(t *testing.T) {
	h := lives(east, 5, 3*time.Hour, time.Hour, true)
	piecemeal := model(t, h)
	for i := range time.Duration(30) {
		at := synth.Start.Add(time.Hour + i*47*time.Minute)
		h.Refusals = append(h.Refusals, at)
		require.NoError(t, piecemeal.Observe(spot.History{Market: east, Refusals: []time.Time{at}}))
		q := spot.Query{Market: east, Now: at.Add(time.Minute)}
		require.Equal(t, model(t, h).Forecast(q), piecemeal.Forecast(q))
	}
	var saved bytes.Buffer
	require.NoError(t, piecemeal.Save(&saved))
	loaded, err := spot.LoadModel(&saved, spot.ModelOptions{})
	require.NoError(t, err)
	require.Equal(t, piecemeal.Forecast(spot.Query{Market: east}), loaded.Forecast(spot.Query{Market: east}))
	require.Greater(t, loaded.Forecast(spot.Query{Market: east}).Shortage, 0.5)
}

func TestInstancesThatOneShortageEndsAreOneObservation(t *testing.T) {
	hour := func(instances int) float64 {
		h := lives(east, instances, 0, 10*time.Minute, true)
		h.Refusals = []time.Time{synth.Start.Add(11 * time.Minute)}
		return model(t, h).Forecast(spot.Query{Market: east, Now: synth.Start.Add(30 * time.Minute)}).Survival(time.Hour)
	}
	require.InDelta(t, hour(1), hour(16), 1e-9)
}
