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
	var times []float64
	var groups [2]riskSet
	for g, s := range [2]Sample{a, b} {
		if err := s.validate(); err != nil {
			return LogRankResult{}, err
		}
		groups[g] = newRiskSet(s)
		times = append(times, s.Durations...)
	}
	slices.Sort(times)
	var r LogRankResult
	for _, t := range slices.Backward(slices.Compact(times)) {
		nA, dA := groups[0].backTo(t)
		nB, dB := groups[1].backTo(t)
		n, d := nA+nB, dA+dB
		if d == 0 {
			continue
		}
		r.Observed[0] += dA
		r.Observed[1] += dB
		r.Expected[0] += d * nA / n
		r.Expected[1] += d * nB / n
		if n > 1 {
			r.Variance += d * (nA / n) * (nB / n) * (n - d) / (n - 1)
		}
	}
	if !(r.Variance > 0) {
		return LogRankResult{}, fmt.Errorf("%w: the samples have no event by which to compare them", ErrInvalid)
	}
	excess := r.Observed[0] - r.Expected[0]
	r.ChiSquare = excess * excess / r.Variance
	r.P = math.Erfc(math.Sqrt(r.ChiSquare / 2))
	return r, nil
}

// A riskSet follows one sample backwards in time.
type riskSet struct {
	exits, entries []exit
	atRisk         float64
}

func newRiskSet(s Sample) riskSet {
	r := riskSet{exits: tally(s)}
	if s.Entries != nil {
		r.entries = tally(Sample{Durations: s.Entries, Weights: s.Weights})
	}
	return r
}

// backTo must be called for every time of exit, latest first.
func (r *riskSet) backTo(t float64) (atRisk, events float64) {
	if last := len(r.exits) - 1; last >= 0 && r.exits[last].time == t {
		events = r.exits[last].events
		r.atRisk += events + r.exits[last].censored
		r.exits = r.exits[:last]
	}
	for last := len(r.entries) - 1; last >= 0 && r.entries[last].time >= t; last-- {
		r.atRisk -= r.entries[last].events
		r.entries = r.entries[:last]
	}
	return max(r.atRisk, 0), events
}
