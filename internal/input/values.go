package input

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/araddon/dateparse"
)

// thousands matches a number whose comma may be either kind of separator.
var thousands = regexp.MustCompile(`^[-+]?[1-9]\d{0,2},\d{3}$`)

// ParseFloat reads a finite number with a decimal point, or a comma that can only be decimal.
func ParseFloat(s string) (float64, error) {
	number := s
	if strings.Contains(s, ",") && !thousands.MatchString(s) {
		number = strings.Replace(s, ",", ".", 1)
	}
	x, err := strconv.ParseFloat(number, 64)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return 0, fmt.Errorf("%.40q is not a number (use a decimal point, and no unit or thousands separator)", s)
	}
	return x, nil
}

var (
	yearLast    = regexp.MustCompile(`^(\d\d?)[-/.](\d\d?)[-/.](\d{4})\b(.*)$`)
	unixSeconds = regexp.MustCompile(`^\d{10}\.\d+$`)
	// dateparse takes a zone's abbreviation for UTC.
	zoneName = regexp.MustCompile(`:\d\d(?:\.\d+)?(?: [AP]M)? \(?([A-Z]{3,5})\b`)
)

// ParseTime reads any unambiguous spelling of a time, as UTC unless it gives an offset.
func ParseTime(s string) (time.Time, error) {
	// Nearly every large file has RFC 3339, which the standard library reads ten times faster.
	if when, err := time.Parse(time.RFC3339, strings.ToUpper(strings.Replace(s, " ", "T", 1))); err == nil {
		return when.UTC(), nil
	}
	if unixSeconds.MatchString(s) {
		seconds, _ := strconv.ParseFloat(s, 64)
		return time.UnixMicro(int64(math.Round(seconds * 1e6))).UTC(), nil
	}
	if zone := zoneName.FindStringSubmatch(s); zone != nil && zone[1] != "UTC" && zone[1] != "GMT" {
		return time.Time{}, fmt.Errorf("%.40q names its time zone, which is ambiguous; write an offset such as -08:00", s)
	}
	spelling, ok := yearFirst(s)
	when, err := dateparse.ParseStrict(spelling)
	if !ok || errors.Is(err, dateparse.ErrAmbiguousMMDD) && strings.Contains(s, "/") {
		return time.Time{}, fmt.Errorf("%.40q may be day-first or month-first; write dates as 2006-01-02", s)
	} else if err != nil {
		return time.Time{}, fmt.Errorf("%.40q is not a time such as 2006-01-02T15:04:05Z", s)
	}
	return when.UTC(), nil
}

// yearFirst respells a date that ends in its year, unless its day and month could be either way round.
func yearFirst(s string) (string, bool) {
	parts := yearLast.FindStringSubmatch(s)
	if parts == nil {
		return s, true
	}
	a, _ := strconv.Atoi(parts[1])
	b, _ := strconv.Atoi(parts[2])
	return fmt.Sprintf("%s-%02d-%02d%s", parts[3], min(a, b), max(a, b), parts[4]), a == b || max(a, b) > 12
}
