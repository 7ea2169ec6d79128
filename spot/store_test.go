package spot_test

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/format"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/synth"
)

func TestFormat1OpensWhole(t *testing.T) {
	fixture, err := os.ReadFile("testdata/format1/model.json")
	require.NoError(t, err)
	m, err := spot.LoadModel(bytes.NewReader(fixture), spot.ModelOptions{})
	require.NoError(t, err)
	var saved strings.Builder
	require.NoError(t, m.Save(&saved))
	require.JSONEq(t, string(fixture), saved.String())
}

func TestALoadedModelForecastsAsTheSavedOne(t *testing.T) {
	h := synth.Prices("a", 1, 10*day, 20*time.Minute)
	m := model(t, h)
	m.Seed(h.Market, spot.InterruptionRate{Fraction: 0.2, Per: day})
	for range 2 { // two instances can share a start and an end
		m.Retain(h.Market, spot.Lifetime{Start: synth.Start, Duration: time.Hour, Revoked: true})
	}
	var saved bytes.Buffer
	require.NoError(t, m.Save(&saved))
	loaded, err := spot.LoadModel(&saved, spot.ModelOptions{})
	require.NoError(t, err)
	for _, rule := range []string{"1.1x", "none"} {
		q := spot.Query{Market: h.Market, Now: h.End, Bid: bid(t, rule)}
		require.Equal(t, m.Forecast(q), loaded.Forecast(q))
	}
}

func TestLoadModelRefuses(t *testing.T) {
	for text, want := range map[string]error{
		`{"format":2,"markets":7}`: format.ErrNewer,
		`{}`:                       spot.ErrInvalid,
		`{"format":1,`:             spot.ErrInvalid,
		`{"format":1,"markets":[{"prices":[{"price":-1}]}]}`: spot.ErrInvalid,
	} {
		_, err := spot.LoadModel(strings.NewReader(text), spot.ModelOptions{})
		require.ErrorIs(t, err, want, text)
	}
}

func FuzzLoadModel(f *testing.F) {
	fixture, err := os.ReadFile("testdata/format1/model.json")
	require.NoError(f, err)
	f.Add(fixture)
	f.Add([]byte(`{"format":1,"markets":[{"market":{"provider":"gcp","zone":"us-central1-c"},"rate":{"fraction":1,"per":1}}]}`))
	f.Add([]byte(`{"format":1,"markets":[{"market":{"provider":"gcp","zone":"us-central1-c"},"rate":{"fraction":1e-320,"per":1000000000000}}]}`))
	markets := []spot.Market{{Provider: "aws", Zone: "us-east-1a", Type: "m5.large", OS: "Linux/UNIX"}, {Provider: "gcp", Zone: "us-central1-c"}}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := spot.LoadModel(bytes.NewReader(data), spot.ModelOptions{})
		if err != nil {
			return
		}
		for _, market := range markets {
			now := synth.Start.Add(2 * day)
			forecast := m.Forecast(spot.Query{Market: market, Now: now, Bid: bid(t, "1.1x"), Launched: now.Add(-time.Hour)})
			require.NotNil(t, forecast.Curve)
			require.InDelta(t, 0.5, forecast.Survival(time.Hour), 0.5)
		}
	})
}
