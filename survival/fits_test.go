package survival_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/survival"
)

var fitsFile = flag.String("fits", "testdata/fits.json", "what testdata/fits.R wrote")

// A fitCase is a sample and R's results for it. A bound of -1 is R's NA.
type fitCase struct {
	Durations, Weights                          []float64
	Events, Groups                              []int
	Confidence                                  float64
	Lower, Upper, Weibull, Exponential, LogRank []float64
}

func TestFitsAndTestsMatchR(t *testing.T) {
	t.Parallel()
	data, err := os.ReadFile(*fitsFile)
	require.NoError(t, err)
	var cases []fitCase
	require.NoError(t, json.Unmarshal(data, &cases))
	require.NotEmpty(t, cases)
	worst := map[string]float64{}
	for i, c := range cases {
		check := func(what string, want []float64, got ...float64) {
			require.Len(t, got, len(want))
			for j, x := range got {
				if math.IsInf(x, 1) {
					x = -1
				}
				if x != want[j] {
					assert.InEpsilon(t, want[j], x, 1e-8, "case %d: %s[%d]", i, what, j)
					worst[what] = max(worst[what], math.Abs(x/want[j]-1))
				}
			}
		}
		s := survival.Sample{Durations: c.Durations, Weights: c.Weights}
		groups := make([]survival.Sample, slices.Max(c.Groups)+1)
		for row, g := range c.Groups {
			s.Events = append(s.Events, c.Events[row] == 1)
			groups[g].Durations, groups[g].Events = append(groups[g].Durations, c.Durations[row]), append(groups[g].Events, s.Events[row])
		}

		w, err := survival.FitWeibull(s)
		require.NoError(t, err)
		check("Weibull", c.Weibull, w.Shape, w.Scale, w.ShapeStdErr, w.ScaleStdErr, w.LogLikelihood)
		w, err = survival.FitExponential(s)
		require.NoError(t, err)
		check("exponential", c.Exponential, w.Shape, w.Scale, w.ShapeStdErr, w.ScaleStdErr, w.LogLikelihood)

		curve, err := survival.KaplanMeier(s)
		require.NoError(t, err)
		for j := range c.Lower {
			lower, upper := curve.QuantileBounds(float64(j+1)/10, c.Confidence)
			check("quantile bounds", []float64{c.Lower[j], c.Upper[j]}, lower, upper)
		}

		r, err := survival.LogRankGroups(groups...)
		if degrees := c.LogRank[1]; degrees == 0 {
			require.ErrorIs(t, err, survival.ErrInvalid)
			continue
		}
		require.NoError(t, err)
		check("log-rank", c.LogRank, slices.Concat(
			[]float64{r.ChiSquare, float64(r.DegreesOfFreedom), r.P}, r.Observed, r.Expected, slices.Concat(r.Covariance...))...)
	}
	t.Logf("largest relative differences in %d cases: %v", len(cases), worst)
}

// R's survreg has no delayed entry. But cutting a life in two, at a censoring and an entry, must change nothing.
func TestDelayedEntryContinuesACensoredRow(t *testing.T) {
	t.Parallel()
	rng := rand.New(rand.NewPCG(4, 4))
	for range 30 {
		shape := math.Exp(2 * rng.NormFloat64() / 3)
		var whole, cut [3]survival.Sample
		for g := range whole {
			whole[g] = randomSample(rng, 50, func() float64 { return 1000 * math.Pow(rng.ExpFloat64(), 1/shape) })
			for i, d := range whole[g].Durations {
				at, weight := d*rng.Float64(), whole[g].Weights[i]
				cut[g].Entries, cut[g].Durations = append(cut[g].Entries, 0, at), append(cut[g].Durations, at, d)
				cut[g].Events, cut[g].Weights = append(cut[g].Events, false, whole[g].Events[i]), append(cut[g].Weights, weight, weight)
			}
		}
		results := func(samples [3]survival.Sample) []float64 {
			w, err := survival.FitWeibull(samples[0])
			require.NoError(t, err)
			e, err := survival.FitExponential(samples[0])
			require.NoError(t, err)
			r, err := survival.LogRankGroups(samples[:]...)
			require.NoError(t, err)
			return []float64{w.Shape, w.Scale, w.ShapeStdErr, w.ScaleStdErr, w.LogLikelihood, e.Scale, e.LogLikelihood, r.ChiSquare}
		}
		require.InEpsilonSlice(t, results(whole), results(cut), 1e-9)
	}
}

func TestLogRankOfGroupsThatNeverMeet(t *testing.T) {
	a, b := survival.Sample{Durations: []float64{1, 2, 3}}, survival.Sample{Durations: []float64{2, 5, 6}}
	later := func(s survival.Sample) survival.Sample {
		return survival.Sample{Durations: []float64{s.Durations[0] + 10, s.Durations[1] + 10, s.Durations[2] + 10}, Entries: []float64{10, 10, 10}}
	}
	pair, err := survival.LogRank(a, b)
	require.NoError(t, err)
	r, err := survival.LogRankGroups(a, later(a), b, later(b))
	require.NoError(t, err)
	assert.Equal(t, 2, r.DegreesOfFreedom)
	assert.InEpsilon(t, 2*pair.ChiSquare, r.ChiSquare, 1e-14)
	_, err = survival.LogRankGroups(a, later(b))
	require.ErrorIs(t, err, survival.ErrInvalid)
	_, err = survival.LogRankGroups(a)
	require.ErrorIs(t, err, survival.ErrInvalid)
	_, err = survival.LogRankGroups(a, b, survival.Sample{})
	require.ErrorContains(t, err, "sample 2")
}

func TestWeibullOfExtremeSamples(t *testing.T) {
	base, err := survival.FitWeibull(survival.Sample{Durations: []float64{1, 2, 4, 9}})
	require.NoError(t, err)
	// Raising times to a power divides the shape by it, and a unit changes only the scale.
	for _, c := range []struct{ power, unit float64 }{{1e-6, 1e9}, {100, 1}, {1, 1e-300}, {1, 1e300}} {
		s := survival.Sample{Durations: []float64{1, 2, 4, 9}}
		for i, d := range s.Durations {
			s.Durations[i] = c.unit * math.Pow(d, c.power)
		}
		w, err := survival.FitWeibull(s)
		require.NoError(t, err, c)
		assert.InEpsilon(t, base.Shape/c.power, w.Shape, 1e-7, c)
		assert.InEpsilon(t, c.unit*math.Pow(base.Scale, c.power), w.Scale, 1e-7, c)
		assert.InDelta(t, 0.7, w.At(w.Quantile(0.3)), 1e-7, c)
	}
	for message, s := range map[string]survival.Sample{
		"no rows":                {},
		"an event before":        {Durations: []float64{1, 2}, Events: []bool{false, false}},
		"before the longest":     {Durations: []float64{1, 2, 2, 3}, Events: []bool{false, true, true, true}, Weights: []float64{1, 1, 1, 0}},
		"row 1 has an event at":  {Durations: []float64{1, 0, 2}},
		"has no maximum at any ": {Durations: []float64{1.001, 1.002, 1e6}, Events: []bool{true, true, false}, Entries: []float64{1, 1, 1}},
	} {
		_, err := survival.FitWeibull(s)
		require.ErrorIs(t, err, survival.ErrInvalid, message)
		assert.ErrorContains(t, err, message)
	}
	for _, s := range []survival.Sample{{Durations: []float64{0}}, {Durations: []float64{1}, Events: []bool{false}}, {Durations: []float64{1}, Weights: []float64{0}}} {
		_, err := survival.FitExponential(s)
		require.ErrorIs(t, err, survival.ErrInvalid)
	}
}

func ExampleFitWeibull() {
	// Three disks failed after these months, and two still work.
	w, err := survival.FitWeibull(survival.Sample{
		Durations: []float64{20, 31, 38, 40, 40},
		Events:    []bool{true, true, true, false, false},
	})
	if err != nil {
		panic(err)
	}
	fmt.Printf("shape %.1f, mean life %.0f, S(60) = %.2f\n", w.Shape, w.Mean(), w.At(60))
	// Output: shape 3.7, mean life 37, S(60) = 0.02
}
