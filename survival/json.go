package survival

import (
	"encoding/json"
	"fmt"
	"slices"
)

const curveFormat = 1

// A savedCurve has a column for each thing that a Curve holds, so that it comes back bit for bit.
type savedCurve struct {
	Format   int       `json:"format"`
	Time     []float64 `json:"time"`
	Survival []float64 `json:"survival"`
	Events   []float64 `json:"events"`
	Censored []float64 `json:"censored"`
	// Survivors is the weight at risk less the events.
	Survivors []float64 `json:"survivors"`
}

// MarshalJSON writes "format": 1 and the arrays time, survival, events, censored and
// survivors (the weight at risk less the events), with one element for each step.
func (c Curve) MarshalJSON() ([]byte, error) {
	column := func() []float64 { return make([]float64, len(c.exits)) }
	saved := savedCurve{curveFormat, column(), column(), column(), column(), column()}
	for i, e := range c.exits {
		saved.Time[i], saved.Events[i], saved.Censored[i] = e.time, e.events, e.censored
	}
	copy(saved.Survival, c.survival)
	copy(saved.Survivors, c.survivors)
	return json.Marshal(saved)
}

// UnmarshalJSON reads what MarshalJSON wrote into a Curve that is not yet in use.
// An empty object is a curve with no steps.
func (c *Curve) UnmarshalJSON(data []byte) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return fmt.Errorf("%w: curve: %w", ErrInvalid, err)
	}
	if len(fields) == 0 {
		if fields != nil { // null changes nothing, by the custom of package json
			*c = Curve{}
		}
		return nil
	}
	var saved savedCurve
	err := json.Unmarshal(data, &saved)
	// A newer format may well not decode, and its number is the better explanation.
	if err == nil || saved.Format > curveFormat {
		err = saved.validate()
	}
	if err != nil {
		return fmt.Errorf("%w: curve: %w", ErrInvalid, err)
	}
	*c = Curve{exits: make([]exit, len(saved.Time)), survivors: saved.Survivors, survival: saved.Survival}
	for i, t := range saved.Time {
		c.exits[i] = exit{t, saved.Events[i], saved.Censored[i]}
	}
	return nil
}

func (s *savedCurve) validate() error {
	if s.Format != curveFormat {
		return fmt.Errorf("it has format %d, and this release reads format %d", s.Format, curveFormat)
	}
	for _, column := range [][]float64{s.Time, s.Survival, s.Events, s.Censored, s.Survivors} {
		if len(column) != len(s.Time) {
			return fmt.Errorf("it has %d times and a column of %d", len(s.Time), len(column))
		}
		if i := slices.IndexFunc(column, func(x float64) bool { return x < 0 }); i >= 0 {
			return fmt.Errorf("step %d has the negative value %v", i, column[i])
		}
	}
	time, survival := 0.0, 1.0
	for i := range s.Time {
		// Two times can be equal, where Given has rounded them together.
		if s.Time[i] < time || s.Survival[i] > survival {
			return fmt.Errorf("step %d goes from survival %v at %v to %v at %v", i, survival, time, s.Survival[i], s.Time[i])
		}
		time, survival = s.Time[i], s.Survival[i]
	}
	return nil
}
