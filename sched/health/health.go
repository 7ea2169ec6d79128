// Package health rates the risk that a machine is about to fail, and says why.
//
// [Assess] weighs three kinds of evidence, any of which may be missing:
//
//   - [Snapshot]s of the sensors and event log of its management controller;
//   - its outages and those of its [Fleet], from which an [OutageModel]
//     estimates a survival curve;
//   - its past moves between five availability states ([ForecastStates]).
//
// [Read] takes all three from files, and package bmc polls live machines.
// A scheduler can use [Risk.Score] as a processor's risk, and the runner takes
// [Risk.Warning] as the cue for a checkpoint.
//
// The outage model is checked on public traces. The rules for sensors and
// events are not validated against real failures: no public data links the two.
//
// # Sensors and events
//
//   - Of each kind only the worst finding counts, and kinds combine as independent chances.
//   - A trend needs 3 readings over 5 minutes and uses the latest 30. Both halves must move the
//     same way, and the slower slope is followed for at most twice as long as it was seen.
//   - An event's share halves each day. It drops a level after a day, and a level and three
//     quarters of its share once cleared or back in a better state. After a week, or if it lies in
//     the future, it is mentioned but not counted. Redfish events keep the severity that the
//     controller gave them.
package health

import (
	"fmt"
	"slices"
	"time"
)

// A Level is how serious something is. Higher is worse.
type Level int

// The levels, in order.
const (
	Unknown Level = iota // nothing to judge by
	OK
	Warning
	Critical
)

var levelNames = []string{"unknown", "ok", "warning", "critical"}

// String returns the level's name in lower case.
func (l Level) String() string {
	if l < Unknown || l > Critical {
		return fmt.Sprintf("Level(%d)", int(l))
	}
	return levelNames[l]
}

// MarshalText writes the level's name.
func (l Level) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads a level's name.
func (l *Level) UnmarshalText(text []byte) error {
	i := slices.Index(levelNames, string(text))
	if i < 0 {
		return fmt.Errorf("%.40q is not a health level", text)
	}
	*l = Level(i)
	return nil
}

// A Snapshot is what a machine's management controller reported at one time.
type Snapshot struct {
	Time    time.Time
	Sensors []Sensor
	Events  []Event // in the order of the log
}

// A Sensor is one reading, or the state of one part.
type Sensor struct {
	Name string
	// Value is nil for a sensor that gives a State, or nothing.
	Value *float64
	Unit  string
	State string
	// Level is the controller's own verdict, or for a State what its words say.
	Level        Level
	Lower, Upper Thresholds
}

// Thresholds are the limits on one side of a sensor's range. Nil means none.
type Thresholds struct {
	Warning, Critical *float64
}

// An Event is one entry of the system event log.
type Event struct {
	// Time is zero for an entry made before the controller's clock was set.
	Time            time.Time
	Sensor, Message string
	Level           Level
	// Cleared is true if the entry says that the condition has ended.
	Cleared bool

	// code is a Redfish entry's EntryCode: IPMI's phrase, where Message is free text.
	code string
}
