// Package units parses the durations and sizes that people write in files and flags.
package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

var days = regexp.MustCompile(`[0-9.]+d`)

// ParseDuration is time.ParseDuration with the unit d, for 24 hours, in either letter case.
func ParseDuration(s string) (time.Duration, error) {
	inHours := days.ReplaceAllStringFunc(strings.ToLower(strings.TrimSpace(s)), func(part string) string {
		n, err := strconv.ParseFloat(strings.TrimSuffix(part, "d"), 64)
		if err != nil {
			return part
		}
		return strconv.FormatFloat(n*24, 'f', -1, 64) + "h"
	})
	d, err := time.ParseDuration(inHours)
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration such as 90s, 10m, 1h30m or 2d", s)
	}
	return d, nil
}

// ParseBytes parses a size such as 512MiB or 125MB.
func ParseBytes(s string) (int64, error) {
	n, err := humanize.ParseBytes(s)
	// humanize drops commas, which would make "1,5GB" 15 GB.
	if err != nil || n > math.MaxInt64 || strings.Contains(s, ",") {
		return 0, fmt.Errorf("%q is not a size such as 512MiB or 1.5GB", s)
	}
	return int64(n), nil
}
