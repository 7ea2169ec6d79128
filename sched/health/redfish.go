package health

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/input"
)

var redfishLevels = map[string]Level{"ok": OK, "warning": Warning, "critical": Critical}

// redfishLists are the properties whose elements are parts or log entries.
var redfishLists = []string{"temperatures", "fans", "voltages", "powersupplies", "powercontrol", "redundancy", "members"}

// A redfishItem has the properties of every kind of sensor, part and log entry that is read.
type redfishItem struct {
	Name, FanName, ID, MemberID string
	Status                      struct{ State, Health, HealthRollup string }

	Reading, CurrentReading, ReadingCelsius, ReadingVolts, PowerConsumedWatts *float64
	ReadingUnits, Units                                                       string

	LowerThresholdNonCritical, LowerThresholdCritical, LowerThresholdFatal *float64
	UpperThresholdNonCritical, UpperThresholdCritical, UpperThresholdFatal *float64
	Thresholds                                                             struct {
		LowerCaution, LowerCritical, LowerFatal, UpperCaution, UpperCritical, UpperFatal struct{ Reading *float64 }
	}

	Created, EventTimestamp, Severity, Message, SensorType, EntryCode string
	Resolved                                                          bool
}

// readRedfish reads resources one after another. Lists are streamed, since a log can be long.
func readRedfish(text []byte) (*Snapshot, error) {
	snapshot := new(Snapshot)
	j := input.NewJSON(bytes.NewReader(text))
	items := 0
	add := func(item redfishItem) error {
		if items++; items > maxRecords {
			return errTooManyRecords
		}
		snapshot.addRedfish(item)
		return nil
	}
	err := j.Documents(func() error {
		var top redfishItem
		properties := map[string]any{
			"name": &top.Name, "id": &top.ID, "status": &top.Status, "thresholds": &top.Thresholds,
			"reading": &top.Reading, "readingunits": &top.ReadingUnits,
			"created": &top.Created, "eventtimestamp": &top.EventTimestamp, "severity": &top.Severity,
			"message": &top.Message, "sensortype": &top.SensorType, "entrycode": &top.EntryCode, "resolved": &top.Resolved,
		}
		isRedfish := false
		err := j.Object(func(key string) error {
			key = strings.ToLower(key)
			isList := slices.Contains(redfishLists, key)
			isRedfish = isRedfish || isList || strings.HasPrefix(key, "@odata.")
			if property, ok := properties[key]; ok {
				return j.Decode(property)
			} else if !isList {
				return j.Skip()
			}
			return j.Array(func() error {
				var item redfishItem
				if err := j.Decode(&item); err != nil {
					return err
				}
				return add(item)
			})
		})
		if err == nil && !isRedfish && top.Reading == nil {
			err = errors.New("not a Redfish resource: it has no @odata property, sensors or members")
		}
		if err != nil {
			return err
		}
		return add(top)
	})
	return snapshot, err
}

func (s *Snapshot) addRedfish(item redfishItem) {
	if item.Message != "" || item.Severity != "" {
		s.Events = append(s.Events, item.event())
	} else if sensor := item.sensor(); sensor.Value != nil || sensor.State != "" || sensor.Level != Unknown {
		s.Sensors = append(s.Sensors, sensor)
	}
}

func (item redfishItem) event() Event {
	// Controllers write 0000-00-00 and the like before their clock is set.
	when, _ := input.ParseTime(cmp.Or(item.EventTimestamp, item.Created))
	return Event{
		Time: when, Sensor: item.SensorType, Message: cmp.Or(item.Message, item.EntryCode),
		Level:   cmp.Or(redfishLevels[strings.ToLower(item.Severity)], levelOfWords(item.Message)),
		Cleared: item.Resolved || strings.EqualFold(item.EntryCode, "Deassert"),
	}
}

func (item redfishItem) sensor() Sensor {
	sensor := Sensor{Name: cmp.Or(item.Name, item.FanName, item.ID, item.MemberID)}
	switch state := item.Status.State; strings.ToLower(state) {
	case "absent", "disabled": // what such a part still reports is stale or made up
		sensor.State = state
		return sensor
	case "enabled", "ok":
	default:
		sensor.State = state
	}
	sensor.Level = max(redfishLevels[strings.ToLower(item.Status.Health)], redfishLevels[strings.ToLower(item.Status.HealthRollup)])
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
	t := item.Thresholds
	sensor.Lower = thresholdsOf(cmp.Or(item.LowerThresholdNonCritical, t.LowerCaution.Reading),
		cmp.Or(item.LowerThresholdCritical, t.LowerCritical.Reading), cmp.Or(item.LowerThresholdFatal, t.LowerFatal.Reading))
	sensor.Upper = thresholdsOf(cmp.Or(item.UpperThresholdNonCritical, t.UpperCaution.Reading),
		cmp.Or(item.UpperThresholdCritical, t.UpperCritical.Reading), cmp.Or(item.UpperThresholdFatal, t.UpperFatal.Reading))
	return sensor
}
