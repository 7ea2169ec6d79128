package health

import (
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/input"
)

const (
	maxLine  = 4096
	maxNoise = 20 // lines in a row that are no record
)

// ipmiLevels are ipmitool's status codes: no reading, non-critical, critical and non-recoverable, lower and upper.
var ipmiLevels = map[string]Level{
	"na": Unknown, "ns": Unknown, "us": Unknown, "ok": OK,
	"nc": Warning, "lnc": Warning, "unc": Warning,
	"cr": Critical, "lcr": Critical, "ucr": Critical,
	"nr": Critical, "lnr": Critical, "unr": Critical,
}

var (
	recordID    = regexp.MustCompile(`^(?i)[0-9a-f]{1,4}$`)
	sensorID    = regexp.MustCompile(`^(?i)[0-9a-f]{2}h$`)
	eventDate   = regexp.MustCompile(`^(?i)(pre-init|unspecified|s-\d+|(s\+ *)?\d+[-/.]\d+([-/.]\d+)?$)`)
	eventClock  = regexp.MustCompile(`^(?i)(\d\d?:\d\d(?::\d\d)?(?: [ap]m)?)(?: ([a-z]+|[-+]\d{2,4}))?$`)
	valueInText = regexp.MustCompile(`^(-?\d+(?:\.\d+)?)(?: ([^,]*))?(?:, *(.*))?$`)

	errNoRecord = errors.New("not a row of ipmitool sensor, sdr or sel")
)

// readIPMI reads rows of any of ipmitool's listings, so that their output can share a file.
// ipmitool mixes diagnostics in; a row as wide as the records is a damaged one instead.
func readIPMI(text string) (*Snapshot, error) {
	snapshot := new(Snapshot)
	number, noise, found := 0, 0, false
	skipped := map[int]int{} // the line of a row above the first record, by its width
	for line := range strings.Lines(text) {
		number++
		if strings.Trim(line, " \t\r\n,;|\"") == "" {
			continue
		}
		if len(line) > maxLine {
			return nil, fmt.Errorf("line %d: %w: a line is longer than %d bytes", number, input.ErrTooLarge, maxLine)
		}
		cells := splitRow(line)
		err := snapshot.addRow(cells)
		switch {
		case err == nil && skipped[len(cells)] > 0:
			return nil, fmt.Errorf("line %d: %w", skipped[len(cells)], errNoRecord)
		case err == nil:
			found, noise, skipped = true, 0, nil
		case errors.Is(err, errNoRecord) && isRemark(cells):
			found = found || strings.EqualFold(cells[0], "SEL has no entries")
			noise++
		case errors.Is(err, errNoRecord) && skipped != nil:
			skipped[len(cells)] = number
			noise++
		default:
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		if noise > maxNoise && found {
			return nil, fmt.Errorf("line %d: %w", number, errNoRecord)
		} else if noise > maxNoise {
			break
		}
		if len(snapshot.Sensors)+len(snapshot.Events) > maxRecords {
			return nil, fmt.Errorf("line %d: %w", number, errTooManyRecords)
		}
	}
	if !found {
		return nil, errors.New("line 1: not ipmitool or Redfish output, nor a table with the columns node, start and end, or node, time and state")
	}
	return snapshot, nil
}

func isRemark(cells []string) bool { return strings.Join(cells[1:], "") == "" }

// splitRow splits at bars, which ipmitool prints without quoting, or else as CSV.
func splitRow(line string) []string {
	cells := strings.Split(line, "|")
	if len(cells) == 1 {
		for _, comma := range ",;\t" {
			row := strings.Split(line, string(comma))
			if len(row) > 1 && strings.Contains(line, `"`) {
				r := csv.NewReader(strings.NewReader(line))
				r.Comma, r.LazyQuotes = comma, true
				row, _ = r.Read()
			}
			if len(row) > len(cells) {
				cells = row
			}
		}
	}
	for i, cell := range cells {
		cells[i] = strings.Trim(cell, " \t\r\n\"")
	}
	return cells
}

func (s *Snapshot) addRow(cells []string) error {
	if len(cells) >= 2 && recordID.MatchString(cells[0]) {
		if event, err := parseEvent(cells[1:]); !errors.Is(err, errNoRecord) {
			s.Events = append(s.Events, event)
			return err
		}
	}
	sensor, err := parseSensor(cells)
	if err == nil {
		s.Sensors = append(s.Sensors, sensor)
	}
	return err
}

func parseSensor(cells []string) (Sensor, error) {
	sensor := Sensor{Name: cells[0]}
	var status string
	var err error
	n := len(cells)
	for n > 1 && cells[n-1] == "" {
		n--
	}
	switch {
	case len(cells) >= 4 && sensorID.MatchString(cells[1]): // sdr elist: name, ID, status, entity, reading
		status = cells[2]
		sensor.setReading(strings.Trim(strings.Join(cells[4:], ", "), ", "))
	case n == 3: // sdr: name, reading, status
		status = cells[2]
		sensor.setReading(cells[1])
	case n > 4 && n <= 10 && len(cells) >= 10 && len(cells) < 16: // sensor: name, value, unit, status, then thresholds from lowest to highest
		status = cells[3]
		err = sensor.setColumns(cells, 4, 5, 6, 7, 8, 9)
	case len(cells) >= 16: // sdr as CSV with -v
		status = cells[3]
		err = sensor.setColumns(cells, 13, 14, 15, 12, 11, 10)
	case n == 4: // sdr as CSV
		status = cells[3]
		err = sensor.setColumns(cells)
	}
	level, known := ipmiLevels[strings.ToLower(status)]
	if strings.HasPrefix(strings.ToLower(status), "0x") {
		// These bits mean nothing without the sensor's type, which this listing leaves out.
		sensor.State = status
	} else if !known {
		return sensor, errNoRecord
	}
	if sensor.Level = level; level == OK {
		sensor.Level = levelOfWords(sensor.State) // ipmitool says ok of any state that it could read
	}
	return sensor, err
}

func (s *Sensor) setReading(reading string) {
	match := valueInText.FindStringSubmatch(reading)
	if match == nil {
		s.State = reading
		return
	}
	value, _ := strconv.ParseFloat(match[1], 64)
	s.Value, s.Unit, s.State = &value, match[2], match[3]
}

// setColumns takes the value, the unit, and the six thresholds if their columns are given, lowest first.
func (s *Sensor) setColumns(cells []string, thresholds ...int) error {
	var numbers [7]*float64
	for i, column := range append([]int{1}, thresholds...) {
		cell := strings.ToLower(cells[column])
		if cell == "" || cell == "na" || cell == "no reading" || cell == "disabled" || strings.HasPrefix(cell, "0x") {
			continue
		}
		x, err := input.ParseFloat(cell)
		if err != nil {
			return fmt.Errorf("%.40s: %w", s.Name, err)
		}
		numbers[i] = &x
	}
	s.Value, s.Unit = numbers[0], strings.TrimPrefix(cells[2], "% ")
	s.Lower = thresholdsOf(numbers[3], numbers[2], numbers[1])
	s.Upper = thresholdsOf(numbers[4], numbers[5], numbers[6])
	return nil
}

func thresholdsOf(warning, critical, fatal *float64) Thresholds {
	if critical == nil {
		critical = fatal
	}
	return Thresholds{Warning: warning, Critical: critical}
}

// parseEvent reads date, time, sensor, message, direction and details.
func parseEvent(cells []string) (Event, error) {
	switch first := strings.ToLower(cells[0]); {
	case strings.HasPrefix(first, "oem record"), strings.HasPrefix(first, "linux kernel panic"): // these have no date
		return Event{Message: cells[0], Level: levelOfWords(cells[0])}, nil
	case len(cells) < 4 || !eventDate.MatchString(first) || strings.Count(first, ".") == 1:
		return Event{}, errNoRecord
	}
	event := Event{Sensor: cells[2], Message: cells[3], Level: levelOfWords(cells[3])}
	event.Cleared = len(cells) > 4 && strings.EqualFold(cells[4], "Deasserted")
	var err error
	if first := cells[0][0]; first >= '0' && first <= '9' {
		event.Time, err = parseEventTime(cells[0], cells[1])
	}
	return event, err
}

// parseEventTime reads slashes as month first, which is how ipmitool writes them.
func parseEventTime(date, clock string) (time.Time, error) {
	match := eventClock.FindStringSubmatch(clock)
	if match == nil {
		return time.Time{}, fmt.Errorf("%.40q is not a time of day", clock)
	}
	for _, day := range []string{"1/2/2006", "1/2/06", "2006-1-2", "2006/1/2", "2.1.2006"} {
		for _, hour := range []string{" 15:04:05", " 3:04:05 PM", " 15:04"} {
			if when, err := time.Parse(day+hour, date+" "+strings.ToUpper(match[1])); err == nil {
				return when, nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a date with the month first; run ipmitool with LC_ALL=C", date+" "+clock)
}
