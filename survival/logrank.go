package survival

import (
	"fmt"
	"math"
	"slices"
)

// A LogRankResult is the test of whether two samples share one survival curve.
type LogRankResult struct {
	// Observed and Expected are the events in each sample.
	Observed, Expected [2]float64
	Variance           float64
	// ChiSquare has one degree of freedom; P is the chance of one as large if the curves are the same.
	ChiSquare, P float64
}

// LogRank compares two samples. It fails if no event happens while both are at risk.
func LogRank(a, b Sample) (LogRankResult, error) {
	r, err := LogRankGroups(a, b)
	if err != nil {
		return LogRankResult{}, err
	}
	return LogRankResult{[2]float64(r.Observed), [2]float64(r.Expected), r.Covariance[0][0], r.ChiSquare, r.P}, nil
}

// A LogRankGroupsResult is the test of whether several samples share one survival curve.
type LogRankGroupsResult struct {
	// Observed and Expected are the events in each sample, and Covariance is that of their differences.
	Observed, Expected []float64
	Covariance         [][]float64
	// DegreesOfFreedom is one less than the number of samples, or fewer if some are never at risk together.
	DegreesOfFreedom int
	// P is the chance of a ChiSquare as large if the curves are the same.
	ChiSquare, P float64
}

// maxGroups bounds the covariance, which grows with its square.
const maxGroups = 1000

// LogRankGroups compares 2 to 1,000 samples. It fails if no event happens while two of them are at risk.
func LogRankGroups(samples ...Sample) (LogRankGroupsResult, error) {
	k := len(samples)
	if k < 2 || k > maxGroups {
		return LogRankGroupsResult{}, fmt.Errorf("%w: the log-rank test takes 2 to %d samples, not %d", ErrInvalid, maxGroups, k)
	}
	r := LogRankGroupsResult{Observed: make([]float64, k), Expected: make([]float64, k), Covariance: make([][]float64, k)}
	var times []float64
	groups := make([]riskSet, k)
	for g, s := range samples {
		if err := s.validate(); err != nil {
			return LogRankGroupsResult{}, fmt.Errorf("sample %d: %w", g, err)
		}
		groups[g], r.Covariance[g] = newRiskSet(s), make([]float64, k)
		for _, e := range groups[g].exits {
			times = append(times, e.time)
		}
	}
	slices.Sort(times)
	atRisk, events := make([]float64, k), make([]float64, k)
	for _, t := range slices.Backward(slices.Compact(times)) {
		for g := range groups {
			atRisk[g], events[g] = groups[g].backTo(t)
		}
		r.add(atRisk, events)
	}
	for g, row := range r.Covariance {
		for h := range g {
			r.Covariance[h][g] = row[h]
			r.Covariance[h][h] -= row[h]
			row[g] -= row[h]
		}
	}
	r.ChiSquare, r.DegreesOfFreedom = r.statistic()
	if r.DegreesOfFreedom == 0 {
		return LogRankGroupsResult{}, fmt.Errorf("%w: the samples have no event by which to compare them", ErrInvalid)
	}
	r.P = chiSquareTail(r.ChiSquare, r.DegreesOfFreedom)
	return r, nil
}

// add counts one time. Of the covariance it fills in only what is below the diagonal.
func (r *LogRankGroupsResult) add(atRisk, events []float64) {
	var n, d float64
	for g := range atRisk {
		n, d = n+atRisk[g], d+events[g]
	}
	if d == 0 {
		return
	}
	var spread float64
	if n > 1 {
		spread = d * max(n-d, 0) / (n - 1)
	}
	for g, row := range r.Covariance {
		share := atRisk[g] / n
		r.Observed[g] += events[g]
		r.Expected[g] += d * share
		perRow := spread * share / n
		for h, other := range atRisk[:g] {
			row[h] -= perRow * other
		}
	}
}

// statistic returns x'V⁻x, where x is observed less expected and V⁻ a generalised
// inverse of the covariance, and the rank of V. Each row of V sums to 0, and still does
// during Gaussian elimination. So a pivot is taken from the rest of its row, with no
// cancellation, and is exactly 0 when there is no sample left to compare with.
func (r *LogRankGroupsResult) statistic() (chiSquare float64, rank int) {
	v, x := make([][]float64, len(r.Observed)), make([]float64, len(r.Observed))
	for g := range v {
		v[g], x[g] = slices.Clone(r.Covariance[g][:g]), r.Observed[g]-r.Expected[g]
	}
	for g, row := range slices.Backward(v) {
		var pivot float64
		for _, covariance := range row {
			pivot -= covariance
		}
		if !(pivot > 0) {
			continue
		}
		chiSquare += x[g] * x[g] / pivot
		rank++
		for h, covariance := range row {
			factor := covariance / pivot
			x[h] -= factor * x[g]
			for j := range h {
				v[h][j] -= factor * row[j]
			}
		}
	}
	return chiSquare, rank
}

// chiSquareTail returns the chance that a chi-square variable exceeds x. It is the
// upper incomplete gamma function Q(degrees/2, x/2), by Q(a+1, y) = Q(a, y) + yᵃe⁻ʸ/Γ(a+1).
func chiSquareTail(x float64, degrees int) float64 {
	y := x / 2
	a, tail := 1.0, math.Exp(-y)
	if degrees%2 == 1 {
		a, tail = 0.5, math.Erfc(math.Sqrt(y))
	}
	for ; 2*a < float64(degrees); a++ {
		logGamma, _ := math.Lgamma(a + 1)
		tail += math.Exp(a*math.Log(y) - y - logGamma)
	}
	return min(tail, 1)
}

// A riskSet follows one sample backwards in time.
type riskSet struct {
	exits []exit
	headcount
}

func newRiskSet(s Sample) riskSet { return riskSet{tally(s), newHeadcount(s)} }

// backTo must be called for every time of exit, latest first.
func (r *riskSet) backTo(t float64) (atRisk, events float64) {
	r.dropEnteredFrom(t)
	if last := len(r.exits) - 1; last >= 0 && r.exits[last].time == t {
		events = r.exits[last].events
		r.atRisk += events + r.exits[last].censored
		r.exits = r.exits[:last]
	}
	return r.atRisk, events
}
