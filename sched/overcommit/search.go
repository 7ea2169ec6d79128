package overcommit

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

const (
	// window is how many runs count. As older ones drop out the neighbours of
	// the best degree are tried again, which follows a workload that changes.
	window = 48
	// closeEnough is the ratio of two degrees between which there is too little to gain.
	closeEnough = 1.35
	firstDegree = 2
)

// Search is the [Estimator] that tries 2, then 4, doubles while the largest
// degree is the best, and then bisects on both sides of the best.
//
// Single timings are too noisy to compare, so it compares a curve fitted to
// all of them, or each degree's median where no such curve fits.
type Search struct {
	// Noise is the relative standard deviation of a timing. The default is 0.05.
	Noise float64
}

// Next implements [Estimator].
func (s Search) Next(runs []Run, limit int) int {
	limit = min(max(limit, 1), maxDegree)
	tried, i := s.rank(runs, limit)
	if len(tried) == 0 {
		return min(firstDegree, limit)
	}
	best := tried[i].degree
	if i == len(tried)-1 && best < limit {
		return min(2*best, limit)
	}
	if i == 0 && best > 1 {
		return best / 2
	}
	around := slices.Clone(tried[max(i-1, 0):min(i+2, len(tried))])
	slices.SortStableFunc(around, func(a, b trial) int { return cmp.Compare(a.expected, b.expected) })
	next, widest := best, closeEnough
	for _, neighbour := range around {
		low, high := float64(min(best, neighbour.degree)), float64(max(best, neighbour.degree))
		if high-low > 1 && high/low > widest {
			next, widest = int(max(math.Round(math.Sqrt(low*high)), low+1)), high/low
		}
	}
	if next != best {
		return next
	}
	// One unlucky timing must not wall off the degrees beyond it.
	for _, neighbour := range around {
		if len(neighbour.times) == 1 && len(tried[i].times) > 2 {
			return neighbour.degree
		}
	}
	return best
}

// Best returns the degree up to limit that has done best so far, or 1 before
// any run. Use it in place of Next when no time should go to trying others.
func (s Search) Best(runs []Run, limit int) int {
	tried, i := s.rank(runs, min(max(limit, 1), maxDegree))
	if len(tried) == 0 {
		return 1
	}
	return tried[i].degree
}

// A trial is the timings of one degree, in seconds.
type trial struct {
	degree   int
	times    []float64
	expected float64
}

// typical is the median, taking the faster of two: disturbances slow a run and never speed it up.
func (t trial) typical() float64 {
	sorted := slices.Sorted(slices.Values(t.times))
	low, high := sorted[(len(sorted)-1)/2], sorted[len(sorted)/2]
	if len(sorted) == 2 {
		return low
	}
	return (low + high) / 2
}

// rank returns the degrees tried, in ascending order, and the index of the best.
func (s Search) rank(runs []Run, limit int) (tried []trial, best int) {
	times := map[int][]float64{}
	for _, run := range runs[max(0, len(runs)-window):] {
		if run.Degree <= limit && run.validate() == nil {
			times[run.Degree] = append(times[run.Degree], run.TimePerTask.Seconds())
		}
	}
	for _, degree := range slices.Sorted(maps.Keys(times)) {
		tried = append(tried, trial{degree: degree, times: times[degree]})
	}
	curve, fits := fitCurve(tried, cmp.Or(s.Noise, 0.05))
	for i, t := range tried {
		tried[i].expected = t.typical()
		if fits {
			tried[i].expected = curve.at(t.degree)
		}
		const rounding = 1e-9 // a tie goes to the lower degree
		if tried[i].expected < tried[best].expected*(1-rounding) {
			best = i
		}
	}
	return tried, best
}
