package survival_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/survival"
)

func randomSample(rng *rand.Rand, n int, duration func() float64) survival.Sample {
	var s survival.Sample
	for range n {
		s.Durations = append(s.Durations, duration())
		s.Events = append(s.Events, rng.Float64() > 0.3)
		s.Weights = append(s.Weights, rng.Float64())
	}
	return s
}

func TestAgreesWithTheDefinition(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for round := range 90 {
		s := randomSample(rng, 1+rng.IntN(600), []func() float64{
			func() float64 { return float64(1 + rng.IntN(40)) },
			func() float64 { return float64(1+rng.IntN(90)) / 7 },
			func() float64 { return math.Exp(20 * rng.NormFloat64()) },
		}[round%3])
		if round%2 == 0 {
			for _, d := range s.Durations {
				s.Entries = append(s.Entries, d*rng.Float64()*0.9)
			}
		}
		curve, err := survival.KaplanMeier(s)
		require.NoError(t, err)
		want, previous, rows := 1.0, -1.0, 0
		for step := range curve.Steps() {
			var n, d float64
			for i, exit := range s.Durations {
				if exit >= step.Time && (s.Entries == nil || s.Entries[i] < step.Time) {
					n += s.Weights[i]
				}
				if exit == step.Time {
					rows++
					if s.Events[i] {
						d += s.Weights[i]
					}
				}
			}
			want *= 1 - d/n
			require.Greater(t, step.Time, previous)
			require.InDelta(t, want, curve.At(step.Time), 1e-10)
			previous = step.Time
		}
		require.Len(t, s.Durations, rows)
	}
}

func TestInvalidSamples(t *testing.T) {
	for _, s := range []survival.Sample{
		{},
		{Durations: []float64{-1}},
		{Durations: []float64{math.NaN()}},
		{Durations: []float64{1}, Weights: []float64{math.Inf(1)}},
		{Durations: []float64{1}, Events: []bool{}},
		{Durations: []float64{1}, Entries: []float64{1}},
	} {
		_, err := survival.KaplanMeier(s)
		require.ErrorIs(t, err, survival.ErrInvalid, "%v", s)
	}
	censored := survival.Sample{Durations: []float64{1}, Events: []bool{false}}
	_, err := survival.LogRank(censored, censored)
	require.ErrorIs(t, err, survival.ErrInvalid)
}

func ExampleKaplanMeier() {
	// Five instances ran for these hours; the third was given up, not revoked.
	curve, err := survival.KaplanMeier(survival.Sample{
		Durations: []float64{1, 2, 3, 4, 8},
		Events:    []bool{true, true, false, true, true},
	})
	if err != nil {
		panic(err)
	}
	median, _ := curve.Quantile(0.5)
	mean, _ := curve.RestrictedMean(8)
	fmt.Printf("S(4) = %.2f, median %g, mean %.1f\n", curve.At(4), median, mean)
	fmt.Printf("after 2 hours, the chance of 2 more is %.2f\n", curve.Given(2).At(2))
	// Output:
	// S(4) = 0.30, median 4, mean 4.2
	// after 2 hours, the chance of 2 more is 0.50
}

func TestLargeSamplesAgreeWithAPlainSort(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for name, duration := range map[string]func() float64{
		"uniform":      rng.Float64,
		"many zeros":   func() float64 { return max(0, rng.NormFloat64()) },
		"clustered":    func() float64 { return float64(rng.IntN(5)) + 1e-12*rng.Float64() },
		"tied":         func() float64 { return float64(rng.IntN(300)) / 7 },
		"whole":        func() float64 { return float64(rng.IntN(9000)) },
		"large whole":  func() float64 { return math.Floor(math.Exp(60 * rng.Float64())) },
		"signed zeros": func() float64 { return []float64{0, math.Copysign(0, -1), 5e-324, math.MaxFloat64}[rng.IntN(4)] },
	} {
		s := randomSample(rng, 50_000, duration)
		clear(s.Weights[:1000])
		events := map[float64]float64{}
		for i, d := range s.Durations {
			events[d] += 0
			if s.Events[i] {
				events[d] += s.Weights[i]
			}
		}
		curve, err := survival.KaplanMeier(s)
		require.NoError(t, err)
		steps := slices.Collect(curve.Steps())
		require.Len(t, steps, len(events), name)
		for i, time := range slices.Sorted(maps.Keys(events)) {
			if steps[i].Time != time || math.Abs(steps[i].Events-events[time]) > 1e-9 {
				t.Fatalf("%s: step %d is %+v, want %v events at %v", name, i, steps[i], events[time], time)
			}
		}
	}
}

func TestNarrowBoundsAgreeWithTheFormula(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for i := range 9000 {
		s := math.Pow(rng.Float64(), []float64{3, 1e-4, 30}[i%3])
		step := survival.Step{Survival: s, StdErr: s * (1 - s) * math.Exp(-12*rng.Float64())}
		spread := math.Exp(-1.959963984540054 * step.StdErr / (s * math.Log(s)))
		lower, upper := step.Bounds(0.95)
		require.InEpsilon(t, math.Pow(s, spread), lower, 1e-13)
		require.InEpsilon(t, math.Pow(s, 1/spread), upper, 1e-13)
	}
}

func TestGivenPromisesNothingFromTheEndOn(t *testing.T) {
	for _, lastIsEvent := range []bool{true, false} {
		curve, err := survival.KaplanMeier(survival.Sample{Durations: []float64{1, 4}, Events: []bool{true, lastIsEvent}})
		require.NoError(t, err)
		require.Equal(t, 4.0, curve.End())
		require.Equal(t, 1.0, curve.Given(3.9).At(0))
		for _, beyond := range []*survival.Curve{curve.Given(4), curve.Given(100), curve.Given(math.NaN()), curve.Given(4).Given(1)} {
			median, reached := beyond.Quantile(0.5)
			mean, _ := beyond.RestrictedMean(10)
			require.True(t, reached)
			require.Equal(t, []float64{0, 0, 0, 0, 0}, []float64{beyond.At(0), beyond.At(10), median, mean, beyond.End()})
		}
	}
}
