package overcommit_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tenure/tenure/sched/overcommit"
)

// A workload gives the true seconds per task at a degree.
type workload func(degree float64) float64

func measure(runs []overcommit.Run, n, limit int, seconds workload) []overcommit.Run {
	for range n {
		degree := overcommit.Search{}.Next(runs, limit)
		runs = append(runs, overcommit.Run{Degree: degree, TimePerTask: time.Duration(seconds(float64(degree)) * 1e9)})
	}
	return runs
}

func degrees(runs []overcommit.Run) (all []int) {
	for _, run := range runs {
		all = append(all, run.Degree)
	}
	return all
}

// excess is how much slower degree is than the best one, found by trying all.
func (w workload) excess(degree, limit int) float64 {
	best := math.Inf(1)
	for d := 1; d <= limit; d++ {
		best = min(best, w(float64(d)))
	}
	return w(float64(degree))/best - 1
}

func valley(optimum, floor float64) workload {
	return func(d float64) float64 { return optimum/d + d/optimum + floor }
}

func sparkTC(d float64) float64 {
	times := []float64{5611, 2509, 1189, 727, 573, 573}
	whole, part := math.Modf(math.Log2(d))
	return times[int(whole)] * math.Pow(times[int(whole)+1]/times[int(whole)], part)
}

func TestDoublesThenBisectsThenStays(t *testing.T) {
	got := degrees(measure(nil, 20, 64, valley(11, 0)))
	require.Equal(t, []int{2, 4, 8, 16, 11}, got[:5])
	require.Equal(t, []int{11, 11, 11, 11, 11}, got[15:])
}

func TestSettlesInEightNoisyRuns(t *testing.T) {
	optimum := func(r *rand.Rand) float64 { return math.Pow(32, r.Float64()) }
	for _, c := range []struct {
		name  string
		limit int
		least float64
		draw  func(*rand.Rand) workload
	}{
		{"a/d+bd", 64, 0.99, func(r *rand.Rand) workload { return valley(optimum(r), 0) }},
		{"a/d+bd+c", 64, 0.98, func(r *rand.Rand) workload { return valley(optimum(r), 8*r.Float64()) }},
		{"SparkTC", 16, 0.99, func(*rand.Rand) workload { return sparkTC }},
		// These two are not of the shape that Search fits.
		{"plateau", 64, 0.95, func(r *rand.Rand) workload {
			knee := optimum(r)
			return func(d float64) float64 { return max(knee/d, 1) }
		}},
		{"cliff", 64, 0.75, func(r *rand.Rand) workload {
			edge := optimum(r)
			return func(d float64) float64 { return edge / d * math.Pow(max(d/edge, 1), 3) }
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			const trials = 2000
			r := rand.New(rand.NewPCG(1, 2))
			var good, nextGood, total float64
			for range trials {
				w := c.draw(r)
				runs := measure(nil, 8, c.limit, func(d float64) float64 { return w(d) * (1 + 0.05*r.NormFloat64()) })
				excess := w.excess(overcommit.Search{}.Best(runs, c.limit), c.limit)
				total += excess
				if excess <= 0.1 {
					good++
				}
				if w.excess(overcommit.Search{}.Next(runs, c.limit), c.limit) <= 0.1 {
					nextGood++
				}
			}
			t.Logf("within 10%%: Best %.1f%%, Next %.1f%%; mean excess of Best %.1f%%", 100*good/trials, 100*nextGood/trials, 100*total/trials)
			require.GreaterOrEqual(t, good/trials, c.least)
		})
	}
}

func TestRecoversFromADisturbedRun(t *testing.T) {
	w := valley(16, 0)
	runs := measure(nil, 1, 64, w)
	runs = measure(runs, 1, 64, func(d float64) float64 { return 5 * w(d) })
	runs = measure(runs, 14, 64, w)
	require.Less(t, w.excess(overcommit.Search{}.Best(runs, 64), 64), 0.05, degrees(runs))
}

func TestFollowsAChangedWorkload(t *testing.T) {
	runs := measure(nil, 60, 64, valley(24, 0))
	w := valley(3, 0)
	runs = measure(runs, 70, 64, w)
	require.Less(t, w.excess(overcommit.Search{}.Best(runs, 64), 64), 0.05, degrees(runs))
}

func TestStaysWithinTheLimitWhateverTheRuns(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		runs := rapid.SliceOf(rapid.Custom(func(t *rapid.T) overcommit.Run {
			return overcommit.Run{Degree: rapid.IntRange(-1, 80).Draw(t, "degree"), TimePerTask: time.Duration(rapid.Int64().Draw(t, "time"))}
		})).Draw(t, "runs")
		limit := rapid.IntRange(-1, 70).Draw(t, "limit")
		for _, degree := range []int{overcommit.Search{}.Next(runs, limit), overcommit.Search{}.Best(runs, limit)} {
			require.True(t, degree >= 1 && degree <= max(limit, 1), degree)
		}
	})
}
