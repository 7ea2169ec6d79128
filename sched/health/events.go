package health

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
	"time"
)

const (
	eventHalfLife = day
	eventMemory   = 7 * day
	// A controller logs in its own time zone, which may be this far ahead of UTC.
	clockSlack = 14 * time.Hour
	// This many corrected errors from one sensor in a day are a warning.
	correctedErrorBurst = 10
)

// A condition is all the events with one sensor and message.
type condition struct {
	text    string
	level   Level
	last    time.Time // when it last began
	today   int
	cleared bool
}

// distinctEvents drops what a later snapshot's log repeats of an earlier one's, and
// gives an undated entry the time of the one before it, the earliest that it can have.
func distinctEvents(snapshots []Snapshot) []Event {
	var events []Event
	most := map[Event]int{}
	for _, snapshot := range snapshots {
		here := map[Event]int{}
		var previous time.Time
		for _, event := range snapshot.Events {
			if event.Time.IsZero() {
				event.Time = previous
			}
			event.Time = event.Time.UTC()
			previous = event.Time
			here[event]++
			if here[event] > most[event] {
				most[event]++
				events = append(events, event)
			}
		}
	}
	slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return events
}

// A conditionLog follows a log's events, oldest first.
type conditionLog struct {
	all    []*condition
	byText map[string]*condition
	latest map[string]*condition // by sensor
	// asserted has the conditions that a better state of their family would end.
	asserted map[familyState][]*condition
}

type familyState struct {
	sensor, family string
	level          Level
}

func conditionsOf(events []Event, now time.Time) []*condition {
	log := conditionLog{byText: map[string]*condition{}, latest: map[string]*condition{}, asserted: map[familyState][]*condition{}}
	for _, event := range events {
		log.add(event, now)
	}
	return log.all
}

func (l *conditionLog) add(event Event, now time.Time) {
	if event.Level < Warning && l.latest[event.Sensor] == nil && !event.Cleared && !isCorrectedError(event.Message) {
		return // the usual case: a harmless event of a sensor that has had no fault
	}
	state := familyState{event.Sensor, familyOf(event.code + ", " + event.Message), event.Level}
	if !event.Cleared {
		l.endWorse(state)
	}
	if event.Level < Warning && !event.Cleared && !isCorrectedError(event.Message) {
		return
	}
	text := event.text()
	c := l.byText[text]
	if c == nil && event.code == "deassert" && strings.Contains(event.Sensor, "#") {
		c = l.latest[event.Sensor] // a Redfish log may word the end of a condition unlike its beginning
	}
	if c == nil {
		c = &condition{text: text, level: event.Level, last: event.Time}
		l.byText[text], l.all = c, append(l.all, c)
	}
	c.cleared = event.Cleared
	if c.cleared {
		return
	}
	c.level, c.last, l.latest[event.Sensor] = event.Level, event.Time, c
	if state.family != "" {
		l.asserted[state] = append(l.asserted[state], c)
	}
	if now.Sub(event.Time) <= day {
		c.today++
	}
	if c.today >= correctedErrorBurst {
		c.level = max(c.level, Warning)
	}
}

// endWorse clears the conditions that the sensor cannot be in, now that it is in state.
func (l *conditionLog) endWorse(state familyState) {
	for _, level := range []Level{Warning, Critical} {
		if level <= state.level {
			continue
		}
		worse := familyState{state.sensor, state.family, level}
		for _, c := range l.asserted[worse] {
			c.cleared = true
		}
		delete(l.asserted, worse)
	}
}

func eventReasons(snapshots []Snapshot, now time.Time) []Reason {
	var reasons []Reason
	var old []*condition
	events := distinctEvents(snapshots)
	past := sort.Search(len(events), func(i int) bool { return events[i].Time.After(now.Add(clockSlack)) })
	for _, c := range conditionsOf(events[:past], now) {
		if c.level < Warning {
			continue
		} else if now.Sub(c.last) > eventMemory {
			old = append(old, c)
		} else {
			reasons = append(reasons, c.reason(now))
		}
	}
	if len(old) > 0 {
		latest := slices.MaxFunc(old, func(a, b *condition) int { return a.last.Compare(b.last) })
		when := "undated"
		if !latest.last.IsZero() {
			when = "on " + latest.last.Format(time.DateOnly)
		}
		reasons = append(reasons, Reason{"event", OK, 0, fmt.Sprintf("older faults, not counted: %d; the latest, %s, is %s", len(old), when, latest.text)})
	}
	// A wrong clock, or a day taken for the month, must not hide a fault.
	if later := slices.DeleteFunc(events[past:], func(e Event) bool { return e.Level < Warning || e.Cleared }); len(later) > 0 {
		reasons = append(reasons, Reason{"event", OK, 0, fmt.Sprintf("faults dated later, not counted: %d; the first, on %s, is %s",
			len(later), later[0].Time.Format(time.DateOnly), later[0].text())})
	}
	return reasons
}

func (e Event) text() string { return strings.TrimPrefix(e.Sensor+": "+e.Message, ": ") }

// reason lowers the condition's level by one if it has cleared, and by one if it is over a day old.
func (c *condition) reason(now time.Time) Reason {
	age := max(now.Sub(c.last), 0)
	r := Reason{"event", c.level, levelScores[c.level] * math.Exp2(-float64(age)/float64(eventHalfLife)),
		fmt.Sprintf("%s, %s ago", c.text, roughly(age))}
	if c.today > 1 {
		r.Text += fmt.Sprintf(", %d times in a day", c.today)
	}
	if c.cleared {
		r.Level, r.Score, r.Text = r.Level-1, r.Score/4, r.Text+", since cleared"
	}
	if age > day {
		r.Level = max(r.Level-1, OK)
	}
	return r
}
