package health

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	trendReadings = 30
	// A shorter rise is a machine warming to its load.
	minTrendSpan = 5 * time.Minute
	// A trend is followed no further than this many times as long as it has been seen.
	trendReach = 2
)

type reading struct {
	time  time.Time
	value float64
}

// A sensorHistory is a sensor's latest report and its values so far.
type sensorHistory struct {
	Sensor
	readings []reading
}

// sensorHistories tells apart sensors that share a name by their order in each snapshot.
func sensorHistories(snapshots []Snapshot) []*sensorHistory {
	var all []*sensorHistory
	byName := map[string][]*sensorHistory{}
	for _, snapshot := range snapshots {
		seen := map[string]int{}
		for _, sensor := range snapshot.Sensors {
			if seen[sensor.Name] == len(byName[sensor.Name]) {
				all = append(all, new(sensorHistory))
				byName[sensor.Name] = append(byName[sensor.Name], all[len(all)-1])
			}
			h := byName[sensor.Name][seen[sensor.Name]]
			seen[sensor.Name]++
			if sensor.Value != nil {
				h.readings = append(h.readings, reading{snapshot.Time, *sensor.Value})
			}
			if sensor.Lower == (Thresholds{}) && sensor.Upper == (Thresholds{}) { // sdr leaves out what sensor gave
				sensor.Lower, sensor.Upper = h.Lower, h.Upper
			}
			h.Sensor = sensor
		}
	}
	return all
}

func sensorReasons(snapshots []Snapshot, horizon time.Duration) []Reason {
	var reasons []Reason
	for _, h := range sensorHistories(snapshots) {
		level, why := h.judge()
		if level >= Warning {
			reasons = append(reasons, Reason{"sensor", level, levelScores[level], h.describe() + ", " + why})
		}
		if limit, eta, ok := h.trend(); ok && level < Critical && eta <= horizon {
			reasons = append(reasons, Reason{"trend", Warning, levelScores[Warning],
				fmt.Sprintf("%s, and at this rate reaches its critical threshold of %g in %s", h.describe(), limit, roughly(eta))})
		}
	}
	return reasons
}

func (s Sensor) describe() string {
	var parts []string
	if s.Value != nil {
		parts = append(parts, strings.TrimSpace(fmt.Sprintf("%g %s", *s.Value, s.Unit)))
	}
	if s.State != "" {
		parts = append(parts, s.State)
	}
	if parts == nil {
		return s.Name
	}
	return s.Name + ": " + strings.Join(parts, ", ")
}

// isSet is false for 0 too, which controllers give for a threshold that they do not have.
func isSet(threshold *float64) bool { return threshold != nil && *threshold != 0 }

// judge returns the worse of the controller's verdict and that of the thresholds.
func (s Sensor) judge() (Level, string) {
	for _, check := range []struct {
		level        Level
		lower, upper *float64
	}{{Critical, s.Lower.Critical, s.Upper.Critical}, {Warning, s.Lower.Warning, s.Upper.Warning}} {
		switch {
		case s.Value == nil || s.Level > check.level:
		case isSet(check.lower) && isSet(check.upper) && *check.lower >= *check.upper: // no value could satisfy both
		case isSet(check.upper) && *s.Value >= *check.upper:
			return check.level, fmt.Sprintf("at or above its %s threshold of %g", check.level, *check.upper)
		case isSet(check.lower) && *s.Value <= *check.lower:
			return check.level, fmt.Sprintf("at or below its %s threshold of %g", check.level, *check.lower)
		}
	}
	return s.Level, "reported as " + s.Level.String()
}

// trend projects the latest readings onto a critical threshold. It takes the
// slower of the two slopes between the medians of their thirds, so that neither
// a spike nor a single step makes a trend.
func (h *sensorHistory) trend() (limit float64, eta time.Duration, ok bool) {
	recent := h.readings[max(0, len(h.readings)-trendReadings):]
	third := len(recent) / 3
	if third == 0 || h.Value == nil {
		return 0, 0, false
	}
	span := recent[len(recent)-1].time.Sub(recent[0].time)
	a, b, c := median(recent[:third]), median(recent[third:len(recent)-third]), median(recent[len(recent)-third:])
	if span < minTrendSpan || !a.time.Before(b.time) || !b.time.Before(c.time) {
		return 0, 0, false
	}
	early, late := (b.value-a.value)/b.time.Sub(a.time).Seconds(), (c.value-b.value)/c.time.Sub(b.time).Seconds()
	var slope float64
	switch {
	case early > 0 && late > 0 && isSet(h.Upper.Critical):
		slope, limit = min(early, late), *h.Upper.Critical
	case early < 0 && late < 0 && isSet(h.Lower.Critical):
		slope, limit = max(early, late), *h.Lower.Critical
	default:
		return 0, 0, false
	}
	seconds := (limit - *h.Value) / slope
	return limit, time.Duration(seconds * float64(time.Second)), seconds >= 0 && seconds <= trendReach*span.Seconds()
}

// median returns the median value, at the middle time.
func median(readings []reading) reading {
	values := make([]float64, len(readings))
	for i, r := range readings {
		values[i] = r.value
	}
	slices.Sort(values)
	low, high := (len(values)-1)/2, len(values)/2
	return reading{readings[low].time.Add(readings[high].time.Sub(readings[low].time) / 2), (values[low] + values[high]) / 2}
}
