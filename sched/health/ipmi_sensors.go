package health

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tenure/tenure/internal/input"
)

// ipmiLevels are ipmitool's status codes: no reading, non-critical, critical and non-recoverable, lower and upper.
var ipmiLevels = map[string]Level{
	"na": Unknown, "ns": Unknown, "us": Unknown, "ok": OK,
	"nc": Warning, "lnc": Warning, "unc": Warning,
	"cr": Critical, "lcr": Critical, "ucr": Critical,
	"nr": Critical, "lnr": Critical, "unr": Critical,
}

var (
	sensorID     = regexp.MustCompile(`^(?i)[0-9a-f]{2}h$`)
	entityID     = regexp.MustCompile(`^\d{1,3}[.,]\d{1,3}$`)
	valueInText  = regexp.MustCompile(`^(-?\d+(?:[.,]\d+)?)(?: ([^,]*))?(?:, *(.*))?$`)
	numberOrNone = regexp.MustCompile(`^(?i)(na$|-?\d+([.,]\d+)?$|0x)`)
)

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
	case n > 4 && entityID.MatchString(cells[4]) && !slices.ContainsFunc(cells[5:], numberOrNone.MatchString):
		// sdr as CSV, of a discrete sensor with a reading: name, value, unit, status, entity, states
		status = cells[3]
		err = sensor.setColumns(cells)
		sensor.State = strings.Join(cells[5:n], ", ")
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
	sensor.Level = level
	if level == OK {
		sensor.Level = levelOfWords(sensor.Name, sensor.State) // ipmitool says ok of any state that it could read
	}
	return sensor, err
}

func (s *Sensor) setReading(reading string) {
	match := valueInText.FindStringSubmatch(reading)
	if match == nil {
		s.State = reading
		return
	}
	value, _ := strconv.ParseFloat(strings.Replace(match[1], ",", ".", 1), 64)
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
