package local

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"time"
)

// A clock ties the markets' time to the wall clock, so it runs without any process.
type clock struct {
	Format int       `json:"format"`
	Wall   time.Time `json:"wall"`
	Market time.Time `json:"market"`
	Speed  float64   `json:"speed"`
}

// openClock returns the clock that dir has for these settings, starting it if
// need be. A zero start is the present.
func openClock(dir string, start time.Time, speed float64) (clock, error) {
	now := time.Now()
	name := filepath.Join(dir, fmt.Sprintf("clock-%d-%g.json", max(0, start.Unix()), speed))
	c := clock{Format: formatVersion, Wall: now, Market: cmp.Or(start, now).UTC(), Speed: speed}
	if err := writeOnce(name, c); err != nil {
		return c, err
	}
	return c, readJSON(name, &c)
}

func (c clock) marketTime(wall time.Time) time.Time {
	return addSeconds(c.Market, secondsBetween(c.Wall, wall)*c.Speed).UTC()
}

func (c clock) wallTime(market time.Time) time.Time {
	return addSeconds(c.Wall, secondsBetween(c.Market, market)/c.Speed)
}

func (c clock) wallDuration(market time.Duration) time.Duration {
	return time.Duration(min(float64(market)/c.Speed, math.MaxInt64/2))
}

// A time.Duration spans 292 years, which a fast clock passes in a few weeks.

func secondsBetween(from, to time.Time) float64 {
	return float64(to.Unix()-from.Unix()) + float64(to.Nanosecond()-from.Nanosecond())/1e9
}

func addSeconds(t time.Time, seconds float64) time.Time {
	whole, fraction := math.Modf(seconds)
	return time.Unix(t.Unix()+int64(whole), int64(t.Nanosecond())+int64(math.Round(fraction*1e9)))
}
