package trace

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/spot"
)

// A skyTrace is a SkyPilot trace: a count of instances, and perhaps a price, at each tick.
type skyTrace struct {
	metadata struct {
		Gap float64 `json:"gap_seconds"`
	}
	counts, prices ticks
}

// ticks has a value at each of n ticks, of which only the changes are kept.
type ticks struct {
	changes []tickChange
	n       int
}

type tickChange struct {
	tick  int
	value float64
}

func (t *ticks) read(j *input.JSON, c *collector, check func(float64) error) error {
	var value *float64
	return j.Array(func() error {
		if err := j.Decode(&value); err != nil {
			return err
		}
		if value == nil {
			return errors.New("null is not a number")
		}
		if t.n == 0 || t.changes[len(t.changes)-1].value != *value {
			t.changes = append(t.changes, tickChange{t.n, *value})
		}
		t.n++
		return cmp.Or(check(*value), c.count())
	})
}

func (t *skyTrace) addTo(c *collector) error {
	n := t.counts.n
	if n == 0 {
		return nil
	}
	gap, _ := seconds(t.metadata.Gap)
	if _, err := seconds(t.metadata.Gap * float64(n)); err != nil || gap == 0 {
		return errors.New("metadata.gap_seconds must be positive, and the trace shorter than a century")
	}
	if t.prices.n > 0 && t.prices.n != n {
		c.warnings = append(c.warnings, fmt.Sprintf("the prices are left out: there are %d for %d ticks", t.prices.n, n))
		t.prices = ticks{}
	}
	s, err := c.series(spot.Market{})
	if err != nil {
		return err
	}
	start := c.start()
	for _, change := range t.counts.changes {
		s.counts.add(start.Add(gap*time.Duration(change.tick)), change.value)
	}
	for _, change := range t.prices.changes {
		s.prices.add(start.Add(gap*time.Duration(change.tick)), change.value)
	}
	s.end = start.Add(gap * time.Duration(n))
	return cmp.Or(checkTime(start), checkTime(s.end))
}
