package health

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tenure/tenure/internal/input"
)

var redfishLevels = map[string]Level{"ok": OK, "warning": Warning, "critical": Critical}

// redfishLevel also judges the words that some controllers use in place of the schema's three.
func redfishLevel(word string) Level {
	level, standard := redfishLevels[strings.ToLower(word)]
	if !standard && levelOfWords("", word) > OK {
		return levelOfWords("", word)
	}
	return level
}

// A redfishItem has the properties of every kind of sensor, part and log entry that is read.
type redfishItem struct {
	Link                        string `json:"@odata.id"`
	Name, FanName, ID, MemberID string
	Status                      struct {
		State, Health, HealthRollup string
		Conditions                  []struct{ Message, MessageID, Severity string }
	}
	Enabled          *bool
	FailurePredicted bool
	LineInputStatus  string

	Reading, CurrentReading, ReadingCelsius, ReadingVolts, PowerConsumedWatts *float64
	ReadingUnits, Units                                                       string

	LowerThresholdNonCritical, LowerThresholdCritical, LowerThresholdFatal *float64
	UpperThresholdNonCritical, UpperThresholdCritical, UpperThresholdFatal *float64
	Thresholds                                                             struct {
		LowerCaution, LowerCritical, LowerFatal, LowerCautionUser, LowerCriticalUser redfishThreshold
		UpperCaution, UpperCritical, UpperFatal, UpperCautionUser, UpperCriticalUser redfishThreshold
	}

	Created, EventTimestamp, Severity, MessageSeverity, Message, MessageID, SensorType, EntryCode string
	SensorNumber                                                                                  json.RawMessage // a string on some controllers
	Resolved                                                                                      bool
}

type redfishThreshold struct {
	Reading    *float64
	Activation string
}

func (t redfishThreshold) limit() *float64 {
	if strings.EqualFold(t.Activation, "Disabled") {
		return nil
	}
	return t.Reading
}

func (item redfishItem) isEvent() bool {
	return cmp.Or(item.Message, item.Severity, item.MessageSeverity, item.EntryCode) != ""
}

// isLink reports whether the item only points to a resource. A fragment points into the one at hand.
func (item redfishItem) isLink() bool {
	return item.Link != "" && !strings.Contains(item.Link, "#") && !item.isEvent() && item.Reading == nil &&
		cmp.Or(item.Name, item.ID, item.Status.State, item.Status.Health) == ""
}

// event reports false if the entry has a time that cannot be read.
func (item redfishItem) event() (event Event, dated bool) {
	event = Event{Sensor: item.SensorType, Message: cmp.Or(item.Message, item.EntryCode, item.MessageID), code: strings.ToLower(item.EntryCode)}
	if number := strings.Trim(string(item.SensorNumber), `"`); number != "" && number != "null" {
		event.Sensor = strings.TrimSpace(item.SensorType + " #" + number)
	}
	event.Level = cmp.Or(redfishLevel(cmp.Or(item.MessageSeverity, item.Severity)), levelOfWords(item.SensorType, item.Message+", "+item.EntryCode))
	event.Cleared = item.Resolved || event.code == "deassert"
	// Controllers write 0000-00-00 and the like before their clock is set.
	stamp := cmp.Or(item.EventTimestamp, item.Created)
	if stamp == "" || strings.HasPrefix(stamp, "0000") {
		return event, true
	}
	var err error
	event.Time, err = input.ParseTime(stamp)
	return event, err == nil
}

// isOff reports whether the part is absent or disabled, so that what it still reports is stale or made up.
func (item redfishItem) isOff() bool {
	state := strings.ToLower(item.Status.State)
	return state == "absent" || state == "disabled" || item.Enabled != nil && !*item.Enabled
}

func (item redfishItem) health() Level {
	return max(redfishLevel(item.Status.Health), redfishLevel(item.Status.HealthRollup))
}

func (item redfishItem) sensor() Sensor {
	sensor := Sensor{Name: cmp.Or(item.Name, item.FanName, item.ID, item.MemberID)}
	if item.isOff() {
		sensor.State = item.Status.State
		return sensor
	}
	sensor.State, sensor.Level = item.state()
	switch {
	case item.ReadingCelsius != nil:
		sensor.Value, sensor.Unit = item.ReadingCelsius, "degrees C"
	case item.ReadingVolts != nil:
		sensor.Value, sensor.Unit = item.ReadingVolts, "Volts"
	case item.PowerConsumedWatts != nil:
		sensor.Value, sensor.Unit = item.PowerConsumedWatts, "Watts"
	default:
		sensor.Value, sensor.Unit = cmp.Or(item.Reading, item.CurrentReading), cmp.Or(item.ReadingUnits, item.Units)
	}
	// A user's threshold lies inside the maker's.
	t := item.Thresholds
	sensor.Lower = thresholdsOf(cmp.Or(item.LowerThresholdNonCritical, t.LowerCautionUser.limit(), t.LowerCaution.limit()),
		cmp.Or(item.LowerThresholdCritical, t.LowerCriticalUser.limit(), t.LowerCritical.limit()), cmp.Or(item.LowerThresholdFatal, t.LowerFatal.limit()))
	sensor.Upper = thresholdsOf(cmp.Or(item.UpperThresholdNonCritical, t.UpperCautionUser.limit(), t.UpperCaution.limit()),
		cmp.Or(item.UpperThresholdCritical, t.UpperCriticalUser.limit(), t.UpperCritical.limit()), cmp.Or(item.UpperThresholdFatal, t.UpperFatal.limit()))
	return sensor
}

// state puts into words what a part says of itself, which its Health need not reflect.
func (item redfishItem) state() (string, Level) {
	var phrases []string
	level := item.health()
	note := func(phrase string, least Level) { phrases, level = append(phrases, phrase), max(level, least) }
	switch strings.ToLower(item.Status.State) {
	case "", "enabled", "ok":
	case "degraded":
		note(item.Status.State, Warning)
	default:
		note(item.Status.State, Unknown)
	}
	if item.FailurePredicted {
		note("failure predicted", Warning)
	}
	if status := item.LineInputStatus; strings.EqualFold(status, "NoInput") || strings.EqualFold(status, "OutOfRange") {
		note("line input "+status, Warning)
	}
	for _, condition := range item.Status.Conditions {
		note(cmp.Or(condition.Message, condition.MessageID), redfishLevel(condition.Severity))
	}
	return strings.Join(phrases, ", "), level
}
