// Package survival estimates how long things last from lifetimes of which some
// were cut short: Kaplan-Meier curves with weights, ties, right censoring and
// delayed entry, Greenwood errors, Nelson-Aalen hazards, the log-rank test, and
// Weibull and exponential fits.
//
// Times are in any one unit. Curves agree with R's survival package to 1e-12, and fits to 1e-8.
package survival

import (
	"errors"
	"fmt"
	"math"
)

// ErrInvalid is wrapped by every error about the data given.
var ErrInvalid = errors.New("invalid survival data")

// A Sample is a set of fewer than 2³² lifetimes, one per index. A row is at risk at time t if
// entry < t <= duration, so one censored at an event's time is at risk for it.
type Sample struct {
	// Durations are the times of exit, measured from 0 even with delayed entry.
	Durations []float64
	// Events is false where a row was censored. Nil means that none was.
	Events []bool
	// Weights count as frequencies. Nil means 1 each.
	Weights []float64
	// Entries are the times after which rows were observed. Nil means from the start, time 0 included.
	Entries []float64
}

// eventBit is 1 for an event and 0 for a censored row. It compiles to no branch on the data, which is unpredictable.
func (s *Sample) eventBit(i int) int {
	if s.Events == nil {
		return 1
	}
	bit := 0
	if s.Events[i] {
		bit = 1
	}
	return bit
}

func (s *Sample) weight(i int) float64 {
	if s.Weights == nil {
		return 1
	}
	return s.Weights[i]
}

func (s *Sample) entry(i int) float64 {
	if s.Entries == nil {
		return 0
	}
	return s.Entries[i]
}

func finiteNonNegative(x float64) bool { return x >= 0 && x <= math.MaxFloat64 }

func (s *Sample) validate() error {
	n := len(s.Durations)
	if n == 0 {
		return fmt.Errorf("%w: no rows", ErrInvalid)
	}
	if uint64(n) > math.MaxUint32 {
		return fmt.Errorf("%w: %d rows are 2³² or more", ErrInvalid, n)
	}
	if s.Events != nil && len(s.Events) != n || s.Weights != nil && len(s.Weights) != n || s.Entries != nil && len(s.Entries) != n {
		return fmt.Errorf("%w: the columns differ in length", ErrInvalid)
	}
	for i, d := range s.Durations {
		if !finiteNonNegative(d) {
			return fmt.Errorf("%w: row %d has duration %v", ErrInvalid, i, d)
		}
	}
	for i, w := range s.Weights {
		if !finiteNonNegative(w) {
			return fmt.Errorf("%w: row %d has weight %v", ErrInvalid, i, w)
		}
	}
	for i, entry := range s.Entries {
		if !(entry >= 0 && entry < s.Durations[i]) {
			return fmt.Errorf("%w: row %d enters at %v and exits at %v", ErrInvalid, i, entry, s.Durations[i])
		}
	}
	return nil
}
