package survival_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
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

const lifelinesPeer = `
import sys, time, warnings, numpy as np, lifelines
warnings.simplefilter("ignore")
rng, n = np.random.default_rng(1), 10_000_000
d = rng.random(n) * 1e5
if sys.argv[1] == "whole": d = np.floor(d)
e, w = rng.random(n) > 0.3, rng.random(n)
start = time.perf_counter()
lifelines.KaplanMeierFitter().fit(d, e, weights=w)
print(time.perf_counter() - start)`

// BenchmarkKaplanMeier fits 10 million weighted rows and computes every bound.
// With TENURE_LIFELINES_PYTHON set, it also times lifelines on data of the same distribution.
func BenchmarkKaplanMeier(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 1))
	for name, duration := range map[string]func() float64{
		"whole":     func() float64 { return float64(rng.IntN(1e5)) },
		"arbitrary": func() float64 { return rng.Float64() * 1e5 },
	} {
		b.Run(name, func(b *testing.B) {
			s := randomSample(rng, 1e7, duration)
			var width float64
			for b.Loop() {
				curve, err := survival.KaplanMeier(s)
				require.NoError(b, err)
				for step := range curve.Steps() {
					lower, upper := step.Bounds(0.95)
					width += upper - lower
				}
			}
			if python := os.Getenv("TENURE_LIFELINES_PYTHON"); python != "" {
				out, err := exec.Command(python, "-c", lifelinesPeer, name).Output()
				require.NoError(b, err)
				seconds, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
				require.NoError(b, err)
				b.ReportMetric(seconds, "lifelines-s")
				b.ReportMetric(seconds/(b.Elapsed().Seconds()/float64(b.N)), "times-faster")
			}
		})
	}
}
