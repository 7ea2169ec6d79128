package spot_test

import (
	"encoding/json"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/synth"
)

func TestAQueryWithoutNowIsAtTheEndOfWhatIsKnown(t *testing.T) {
	t.Parallel()
	prices := synth.Prices("a", 1, 12*day, 20*time.Minute)
	lifetimes := spot.History{Market: prices.Market}
	for i := range time.Duration(20) {
		lifetimes.Lifetimes = append(lifetimes.Lifetimes, spot.Lifetime{Start: synth.Start.Add(i * time.Hour), Duration: 3 * time.Hour, Revoked: true})
	}
	for name, c := range map[string]struct {
		history       spot.History
		launched, now time.Time
		prior         bool
	}{
		"prices":             {history: prices, now: prices.End},
		"a running instance": {history: prices, launched: prices.End.Add(-time.Hour), now: prices.End},
		"a later launch":     {history: prices, launched: prices.End.Add(time.Hour), now: prices.End.Add(time.Hour)},
		"lifetimes":          {history: lifetimes, now: synth.Start.Add(22 * time.Hour)},
		"nothing":            {history: spot.History{Market: prices.Market}, now: synth.Start, prior: true},
	} {
		m, q := model(t, c.history), spot.Query{Market: prices.Market, Bid: bid(t, "1.1x"), Launched: c.launched}
		got, week := m.Forecast(q), m.Week(q)
		q.Now = c.now
		require.Equal(t, m.Forecast(q), got, name)
		require.Equal(t, m.Week(q), week, name)
		require.Equal(t, c.prior, got.Prior, name)
	}
}

func TestTheZeroModelHasTheDefaultOptions(t *testing.T) {
	t.Parallel()
	h := synth.Availability("a", 1, 5*day, 5*time.Hour, time.Hour)
	q := spot.Query{Market: h.Market, Now: h.End}
	require.Equal(t, model(t).Forecast(q), new(spot.Model).Forecast(q))
	require.NoError(t, new(spot.Model).Save(io.Discard))
	var m spot.Model
	require.NoError(t, m.Observe(h))
	require.Equal(t, model(t, h).Forecast(q), m.Forecast(q))
}

func TestForecastsSurviveJSON(t *testing.T) {
	t.Parallel()
	h := synth.Prices("a", 1, 5*day, 20*time.Minute)
	for _, f := range []spot.Forecast{model(t, h).Forecast(spot.Query{Market: h.Market, Bid: bid(t, "1.1x")}), model(t).Forecast(spot.Query{}), {}} {
		data, err := json.Marshal(f)
		require.NoError(t, err)
		var back spot.Forecast
		require.NoError(t, json.Unmarshal(data, &back))
		require.Equal(t, f, back)
	}
}
