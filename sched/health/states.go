package health

import (
	"math"
	"slices"
	"time"
)

// A State is one of the five that a shared machine moves between.
type State string

// The states. Only in the first can a machine do work for others.
const (
	Available            State = "available"
	UserPresent          State = "user-present"           // its owner is using it
	CPUThresholdExceeded State = "cpu-threshold-exceeded" // local load crowds guests out
	BecomingUnavailable  State = "becoming-unavailable"   // it gave notice, so guests can checkpoint
	Unavailable          State = "unavailable"            // it is gone, and unsaved work with it
)

var states = []State{Available, UserPresent, CPUThresholdExceeded, BecomingUnavailable, Unavailable}

// A StateChange says that a machine is in State from Time until the next change.
type StateChange struct {
	Time  time.Time
	State State
}

func compareChanges(a, b StateChange) int { return a.Time.Compare(b.Time) }

const (
	stateHalfLife = 14 * day
	stateMemory   = 8 * stateHalfLife
	stateStep     = 15 * time.Minute
)

// A StateForecast tells how a machine's present availability will end.
type StateForecast struct {
	// Current is the state now, or "" if none is recorded.
	Current State
	// Next has the probability that each state is the first to interrupt the
	// machine within the horizon and, under Available, that none does. It is
	// nil if the machine is not available now, or never was for long enough ago.
	Next map[State]float64
	// Class is the state that most often ended its availability, or Available if none has.
	Class State
}

// ForecastStates predicts from the changes up to now. It starts an imaginary job
// every 15 minutes of past availability and sees what became of it, giving more
// weight to recent starts and to those at the same time of day and kind of day as now.
//
// The half-life is 14 days, and the kinds of day are weekdays and weekends.
func ForecastStates(changes []StateChange, now time.Time, horizon time.Duration) StateForecast {
	known := slices.DeleteFunc(slices.Clone(changes), func(c StateChange) bool { return c.Time.After(now) })
	slices.SortStableFunc(known, compareChanges)
	known = slices.CompactFunc(known, func(a, b StateChange) bool { return a.State == b.State })
	if len(known) == 0 {
		return StateForecast{}
	}
	forecast := StateForecast{Current: known[len(known)-1].State, Class: classOf(known)}
	if forecast.Current != Available {
		return forecast
	}
	// Only starts whose whole horizon has passed count: of the later ones, just the interrupted are known yet.
	weights, total := map[State]float64{}, 0.0
	i := len(known) - 1
	for ago := (max(horizon, 0) + stateStep - 1).Truncate(stateStep); ago >= 0 && ago-horizon < stateMemory; ago += stateStep {
		start := now.Add(-ago)
		for i >= 0 && known[i].Time.After(start) {
			i--
		}
		if i < 0 {
			break
		}
		if known[i].State != Available {
			continue
		}
		outcome := Available
		if i+1 < len(known) && !known[i+1].Time.After(start.Add(horizon)) {
			outcome = known[i+1].State
		}
		weight := likeness(start, now)
		weights[outcome] += weight
		total += weight
	}
	if total > 0 {
		for state := range weights {
			weights[state] /= total
		}
		forecast.Next = weights
	}
	return forecast
}

// likeness is never 0, so that a short history still gives a forecast.
func likeness(start, now time.Time) float64 {
	ago := now.Sub(start)
	hoursApart := min(ago%day, day-ago%day).Hours()
	weight := math.Exp2(-float64(ago)/float64(stateHalfLife)) * (0.002 + math.Exp(-hoursApart*hoursApart/2))
	if isWeekend(start) != isWeekend(now) {
		weight /= 20
	}
	return weight
}

func isWeekend(t time.Time) bool { return t.Weekday() == time.Saturday || t.Weekday() == time.Sunday }

func classOf(changes []StateChange) State {
	class, exits := Available, map[State]int{}
	for i, change := range changes[1:] {
		if changes[i].State != Available {
			continue
		}
		exits[change.State]++
		if exits[change.State] >= exits[class] {
			class = change.State
		}
	}
	return class
}
