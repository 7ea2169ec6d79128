package survival

import "math"

// An exit is the weight that leaves the risk set at one time.
type exit struct{ time, events, censored float64 }

// tally sums a valid sample by distinct duration, in ascending order.
func tally(s Sample) []exit {
	if exits, ok := tallyWhole(s); ok {
		return exits
	}
	return tallySorted(s)
}

// tallyWhole needs no sort, but works only if the durations are whole numbers
// that are small beside the number of rows.
func tallyWhole(s Sample) ([]exit, bool) {
	// Adding any weight, even 0, clears the sign of -0, which marks the time as seen.
	unseen := math.Copysign(0, -1)
	var sums [][2]float64 // censored, events
	for i, d := range s.Durations {
		t := int(d)
		if float64(t) != d {
			return nil, false
		}
		if uint(t) >= uint(len(sums)) {
			if uint(t) > 4*uint(len(s.Durations)) {
				return nil, false
			}
			for len(sums) <= t {
				sums = append(sums, [2]float64{unseen, unseen})
			}
		}
		sums[t][s.eventBit(i)] += math.Abs(s.weight(i))
	}
	exits := make([]exit, 0, min(len(sums), len(s.Durations)))
	for t, sum := range sums {
		if !math.Signbit(sum[0]) || !math.Signbit(sum[1]) {
			exits = append(exits, exit{float64(t), math.Abs(sum[1]), math.Abs(sum[0])})
		}
	}
	return exits, true
}

// A headcount is the weight at risk, followed backwards in time so that
// without delayed entry nothing is subtracted.
type headcount struct {
	atRisk, peak float64
	entries      []exit // those not yet passed, with their weight as events
}

func newHeadcount(s Sample) headcount {
	if s.Entries == nil {
		return headcount{}
	}
	return headcount{entries: tally(Sample{Durations: s.Entries, Weights: s.Weights})}
}

// dropEnteredFrom takes out the rows that entered at t or later.
func (h *headcount) dropEnteredFrom(t float64) {
	for last := len(h.entries) - 1; last >= 0 && h.entries[last].time >= t; last-- {
		h.peak = max(h.peak, h.atRisk)
		h.atRisk -= h.entries[last].events
		// An emptied risk set must come to exactly 0, not to what rounding left.
		if h.atRisk < 1e-13*h.peak {
			h.atRisk, h.peak = 0, 0
		}
		h.entries = h.entries[:last]
	}
}

// survivors returns, for each exit, the weight that is at risk there and has no event there.
func survivors(s Sample, exits []exit) []float64 {
	left := make([]float64, len(exits))
	h := newHeadcount(s)
	var later float64 // h.atRisk, where the compiler can keep it in a register
	for i := len(exits) - 1; i >= 0; i-- {
		if len(h.entries) > 0 {
			h.atRisk = later
			h.dropEnteredFrom(exits[i].time)
			later = h.atRisk
		}
		left[i] = later + exits[i].censored
		later = left[i] + exits[i].events
	}
	return left
}
