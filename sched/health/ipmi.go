package health

import (
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/input"
)

const (
	maxLine  = 4096
	maxNoise = 20 // lines in a row that are no record
)

var (
	errNoRecord = errors.New("not a row of ipmitool sensor, sdr or sel")

	complaint = regexp.MustCompile(`(?i)error|fail|unable|invalid|could not|timed? ?out`)
	// harmless are what ipmitool says when it probes for extensions that a controller lacks.
	harmless = regexp.MustCompile(`(?i)picmg|vita|hpm\.x|cipher suites`)
)

// unreadListings are known by one of their lines, so that the error can give the remedy.
var unreadListings = []struct {
	line   *regexp.Regexp
	remedy string
}{
	{regexp.MustCompile(`^(Sensor ID|SEL Record ID) +:`), "this is a verbose listing, which is not read; run ipmitool without -v"},
	{regexp.MustCompile(`^ID *[|,] *(Name|Date) *[|,]`), "this is FreeIPMI's output, which is not read; run ipmitool sensor, sdr elist or sel elist"},
}

// An ipmiReader reads rows of any of ipmitool's listings, so that their output can share a file.
type ipmiReader struct {
	Snapshot
	line, noise int
	found       bool
	skipped     map[int]int // the line of a row above the first record, by its width

	levels map[[2]string]Level // by sensor and message, since a long log repeats a few

	complaints, unknownZones input.Tally
}

func readIPMI(text string) (Records, error) {
	r := ipmiReader{skipped: map[int]int{}, levels: map[[2]string]Level{}}
	for line := range strings.Lines(text) {
		r.line++
		if strings.Trim(line, " \t\r\n,;|\"") == "" {
			continue
		}
		if err := r.readLine(line); err != nil {
			return Records{}, fmt.Errorf("line %d: %w", r.line, err)
		}
		if r.noise > maxNoise {
			break
		}
	}
	if !r.found {
		return Records{}, errors.New("line 1: not ipmitool or Redfish output, nor a table with the columns node, start and end, or node, time and state")
	}
	warnings := slices.Concat(
		r.complaints.Warning("lines that tell of an error or are damaged, so the listing may be partial"),
		r.unknownZones.Warning("events taken as UTC because their zone's name is ambiguous (run ipmitool with TZ=UTC)"),
	)
	if logIsFull(r.Events) {
		warnings = append(warnings, "the event log is full, so it lacks any later events; save it and run ipmitool sel clear")
	}
	return Records{Snapshot: &r.Snapshot, Warnings: warnings}, nil
}

// readLine passes over titles and the diagnostics that ipmitool mixes in, but never over what may be a damaged record.
func (r *ipmiReader) readLine(line string) error {
	if len(line) > maxLine {
		return fmt.Errorf("%w: a line is longer than %d bytes", input.ErrTooLarge, maxLine)
	}
	cells := splitRow(line)
	err := r.addRow(cells)
	switch {
	case err == nil && r.skipped[len(cells)] > 0:
		r.line = r.skipped[len(cells)]
		return errNoRecord
	case err == nil && len(r.Sensors)+len(r.Events) > maxRecords:
		return errTooManyRecords
	case err == nil:
		r.found, r.noise, r.skipped = true, 0, nil
		return nil
	case !errors.Is(err, errNoRecord):
		return err
	}
	for _, listing := range unreadListings {
		if listing.line.MatchString(line) {
			return errors.New(listing.remedy)
		}
	}
	switch {
	case isRemark(cells):
		r.found = r.found || strings.EqualFold(cells[0], "SEL has no entries")
	case r.skipped == nil || resemblesRecord(cells):
		return err
	default:
		r.skipped[len(cells)] = r.line
	}
	if (complaint.MatchString(line) || len(cells) > 3 && !isRemark(cells)) && !harmless.MatchString(line) {
		r.complaints.Add(r.line)
	}
	r.noise++
	if r.noise > maxNoise && r.found {
		return err
	}
	return nil
}

// resemblesRecord reports whether a row has a status or an event's direction.
func resemblesRecord(cells []string) bool {
	return slices.ContainsFunc(cells[1:], func(cell string) bool {
		_, isStatus := ipmiLevels[strings.ToLower(cell)]
		return isStatus || isDirection(cell) || eventClock.MatchString(cell) && recordID.MatchString(cells[0])
	})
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

func (r *ipmiReader) addRow(cells []string) error {
	if len(cells) >= 2 && recordID.MatchString(cells[0]) {
		if event, err := r.parseEvent(cells[1:]); !errors.Is(err, errNoRecord) {
			r.Events = append(r.Events, event)
			return err
		}
	}
	sensor, err := parseSensor(cells)
	if err == nil {
		r.Sensors = append(r.Sensors, sensor)
	}
	return err
}
