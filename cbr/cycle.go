package cbr

import "fmt"

// A Cycle is the steps by which Solve turns similar cases into a new one.
type Cycle[C any] struct {
	Retrieve RetrieveOptions
	// Reuse proposes a solved case from the matches, of which there may be none.
	Reuse func(query C, matches []Match[C]) (C, error)
	// Revise, if set, corrects the proposal against reality and says whether to retain it.
	Revise func(proposal C) (revised C, retain bool, err error)
}

// Solve runs the whole cycle: retrieve, reuse, revise, retain. Without Revise
// it retains nothing, since an unchecked guess would pass for evidence.
func (b *Base[C]) Solve(query C, cycle Cycle[C]) (C, error) {
	if cycle.Reuse == nil {
		return query, fmt.Errorf("%w: a cycle needs Reuse", ErrInvalid)
	}
	solved, err := cycle.Reuse(query, b.Retrieve(query, cycle.Retrieve))
	if err != nil || cycle.Revise == nil {
		return solved, err
	}
	solved, retain, err := cycle.Revise(solved)
	if err == nil && retain {
		b.Retain(solved)
	}
	return solved, err
}

// Mean is the usual reuse of a numeric solution: its mean over the matches,
// weighted by score. It returns false if there are none.
func Mean[C any](matches []Match[C], solution func(C) float64) (float64, bool) {
	var sum, weight float64
	for _, m := range matches {
		sum += m.Score * solution(m.Case)
		weight += m.Score
	}
	if weight == 0 {
		return 0, false
	}
	return sum / weight, true
}
