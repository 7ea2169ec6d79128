package health

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	recordID = regexp.MustCompile(`^(?i)[0-9a-f]{1,4}$`)
	// undated is what ipmitool prints for an entry made before the controller's clock was set.
	undated     = regexp.MustCompile(`^(?i)(pre-init|unspecified|unknown|s-\d+|s\+)`)
	numericDate = regexp.MustCompile(`^\d+[-/.]\d+[-/.]\d+$`)
	eventClock  = regexp.MustCompile(`^(?i)(\d\d?:\d\d(?::\d\d)?(?: [ap]m)?)(?: ?([a-z]+|[-+]\d\d(?::?\d\d)?))?$`)
	weekday     = regexp.MustCompile(`^(?i)(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +`)
)

// dateLayouts are the locales' forms of a date. Slashes have the month first, as in the C locale.
var dateLayouts = []string{"1/2/2006", "1/2/06", "2006-1-2", "2006/1/2", "2.1.2006", "2.1.06", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "2006年1月2日"}

// zoneHours are the offsets of the abbreviations that only one zone has. CST and IST, for example, have several.
var zoneHours = map[string]float64{
	"": 0, "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "SAST": 2,
	"PKT": 5, "WIB": 7, "HKT": 8, "AWST": 8, "JST": 9, "KST": 9, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13,
	"HST": -10, "AKST": -9, "AKDT": -8, "PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CDT": -5, "EST": -5, "EDT": -4, "AST": -4, "ADT": -3,
}

func isDirection(cell string) bool {
	return strings.EqualFold(cell, "Asserted") || strings.EqualFold(cell, "Deasserted")
}

// parseEvent reads date, time, sensor, message, direction and details. The
// message may hold the separator, which ipmitool does not quote.
func (r *ipmiReader) parseEvent(cells []string) (Event, error) {
	// These have no date, for which CSV leaves two empty cells.
	if i := slices.IndexFunc(cells, func(cell string) bool { return cell != "" }); i >= 0 {
		if text := strings.ToLower(cells[i]); strings.HasPrefix(text, "oem record") || strings.HasPrefix(text, "linux kernel panic") {
			return Event{Message: cells[i], Level: levelOfWords("", text)}, nil
		}
	}
	if len(cells) < 4 {
		return Event{}, errNoRecord
	}
	date, clock, direction := cells[0], cells[1], slices.IndexFunc(cells[4:], isDirection)
	if !undated.MatchString(date) && !numericDate.MatchString(date) && !eventClock.MatchString(clock) && direction < 0 {
		return Event{}, errNoRecord
	}
	event := Event{Sensor: cells[2], Message: cells[3]}
	if direction >= 0 {
		event.Message = strings.Trim(strings.Join(cells[3:4+direction], ", "), ", ")
		event.Cleared = strings.EqualFold(cells[4+direction], "Deasserted")
	}
	words := [2]string{event.Sensor, event.Message}
	if r.levels[words] == Unknown {
		r.levels[words] = levelOfWords(event.Sensor, event.Message)
	}
	event.Level = r.levels[words]
	if undated.MatchString(date) {
		return event, nil
	}
	var err error
	event.Time, err = r.parseEventTime(date, clock)
	return event, err
}

func (r *ipmiReader) parseEventTime(date, clock string) (time.Time, error) {
	const remedy = "run ipmitool with LC_ALL=C"
	match := eventClock.FindStringSubmatch(strings.ToUpper(clock))
	if match == nil {
		return time.Time{}, fmt.Errorf("%.40q is not a time of day; %s", clock, remedy)
	}
	zone, isNamed := match[2], !strings.ContainsAny(match[2], "+-")
	hours, known := zoneHours[zone]
	offset := "+0000"
	if !isNamed {
		offset = (strings.Replace(zone, ":", "", 1) + "00")[:len(offset)]
	} else if !known {
		r.unknownZones.Add(r.line)
	}
	text := weekday.ReplaceAllString(date, "") + " " + match[1] + " " + offset
	for _, day := range dateLayouts {
		for _, hour := range []string{" 15:04:05", " 3:04:05 PM", " 15:04", " 3:04 PM"} {
			if when, err := time.Parse(day+hour+" -0700", text); err == nil {
				return when.Add(-time.Duration(hours * float64(time.Hour))).UTC(), nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a date with the month first; %s", date+" "+clock, remedy)
}

// logIsFull reports whether the log has said that it takes no more entries, and has not been cleared since.
func logIsFull(events []Event) (full bool) {
	for _, event := range events {
		switch strings.ToLower(event.Message) {
		case "log full", "all event logging disabled":
			full = !event.Cleared
		case "log area reset/cleared":
			full = false
		}
	}
	return full
}
