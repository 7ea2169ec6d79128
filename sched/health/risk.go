package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A Node is what is known of one machine.
type Node struct {
	// Name is the node's name in Outages.
	Name string
	// Snapshots give readings, and with three or more, trends.
	Snapshots []Snapshot
	// Outages is the model of its fleet, or nil.
	Outages *OutageModel
	States  []StateChange
}

// Options tunes [Assess].
type Options struct {
	// Horizon is how far ahead to look. The default is 24 hours.
	Horizon time.Duration
	// WarnAt is the probability, from outages or states, that makes a warning. The default is 0.25.
	WarnAt float64
}

// A Risk is the verdict on a node.
type Risk struct {
	// Level is that of the worst reason, or OK if there is evidence and no reason.
	Level Level `json:"level"`
	// Score runs from 0 to 1. From outages or states alone it is the probability
	// of an interruption within the horizon. Sensors and events raise it by
	// amounts that rank nodes, and are not measured probabilities.
	Score float64 `json:"score"`
	// Reasons come worst first.
	Reasons []Reason `json:"reasons"`
}

// A Reason is one finding behind a [Risk].
type Reason struct {
	// Kind is "sensor", "trend", "event", "outages" or "states".
	Kind  string  `json:"kind"`
	Level Level   `json:"level"`
	Score float64 `json:"score"`
	Text  string  `json:"text"`
}

// Warning returns the worst reason if the level is Warning or Critical, and otherwise "".
func (r Risk) Warning() string {
	if r.Level < Warning || len(r.Reasons) == 0 {
		return ""
	}
	return r.Reasons[0].Text
}

// levelScores are what a sensor or a fresh event adds to the score.
var levelScores = map[Level]float64{Warning: 0.2, Critical: 0.7}

// Assess rates a node at now, ignoring snapshots and state changes after it.
func Assess(node Node, now time.Time, opts Options) Risk {
	opts.Horizon, opts.WarnAt = cmp.Or(opts.Horizon, day), cmp.Or(opts.WarnAt, 0.25)
	snapshots := slices.DeleteFunc(slices.Clone(node.Snapshots), func(s Snapshot) bool { return s.Time.After(now) })
	slices.SortStableFunc(snapshots, func(a, b Snapshot) int { return a.Time.Compare(b.Time) })

	risk := Risk{Reasons: []Reason{}}
	if slices.ContainsFunc(snapshots, Snapshot.hasEvidence) {
		risk.Level = OK
	}
	// One fault shows in many sensors and events, so of each kind only the worst counts.
	worst := map[string]float64{}
	for _, reason := range slices.Concat(sensorReasons(snapshots, opts.Horizon), eventReasons(snapshots, now),
		outageReasons(node, opts), stateReasons(node.States, now, opts)) {
		risk.Level, risk.Reasons = max(risk.Level, reason.Level), append(risk.Reasons, reason)
		if before := worst[reason.Kind]; reason.Score > before {
			worst[reason.Kind] = reason.Score
		}
	}
	for _, kind := range []string{"sensor", "trend", "event", "outages", "states"} {
		risk.Score += (1 - risk.Score) * worst[kind]
	}
	slices.SortStableFunc(risk.Reasons, func(a, b Reason) int {
		return cmp.Or(cmp.Compare(b.Level, a.Level), cmp.Compare(b.Score, a.Score))
	})
	return risk
}

func (s Snapshot) hasEvidence() bool {
	return len(s.Events) > 0 || slices.ContainsFunc(s.Sensors, func(s Sensor) bool { return s.Level != Unknown || s.Value != nil })
}

func (opts Options) levelOf(probability float64) Level {
	if probability >= opts.WarnAt {
		return Warning
	}
	return OK
}

func outageReasons(node Node, opts Options) []Reason {
	if node.Outages == nil || len(node.Outages.nodes) == 0 {
		return nil
	}
	record, past := node.Outages.nodes[node.Name], "it has never failed"
	if record != nil && record.down {
		return []Reason{{"outages", Critical, 1, "it is down"}}
	} else if record != nil {
		past = fmt.Sprintf("up for %s, and fails %.1f times as often as its peers", roughly(time.Duration(record.age*float64(day))), record.factor)
	}
	p := node.Outages.Probability(node.Name, opts.Horizon)
	return []Reason{{"outages", opts.levelOf(p), p, fmt.Sprintf("%.1f%% chance of an outage within %s: %s", 100*p, roughly(opts.Horizon), past)}}
}

func stateReasons(changes []StateChange, now time.Time, opts Options) []Reason {
	switch forecast := ForecastStates(changes, now, opts.Horizon); {
	case forecast.Current == "":
		return nil
	case forecast.Current != Available:
		return []Reason{{"states", Critical, 1, "its state is " + string(forecast.Current)}}
	case forecast.Next == nil:
		return []Reason{{"states", Unknown, 0, "too little history to look " + roughly(opts.Horizon) + " ahead"}}
	default:
		p := 1 - forecast.Next[Available]
		text := fmt.Sprintf("%.1f%% chance of an interruption within %s", 100*p, roughly(opts.Horizon))
		for _, state := range states[1:] {
			if share := forecast.Next[state]; share >= 0.0005 {
				text += fmt.Sprintf(", %s %.1f%%", state, 100*share)
			}
		}
		return []Reason{{"states", opts.levelOf(p), p, text}}
	}
}

func roughly(d time.Duration) string {
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%.0f days", d.Hours()/24)
	case d >= 2*time.Hour:
		return fmt.Sprintf("%.0f h", d.Hours())
	}
	return fmt.Sprintf("%.0f min", d.Minutes())
}
