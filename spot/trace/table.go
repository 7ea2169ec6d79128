package trace

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/internal/units"
	"github.com/tenure/tenure/spot"
)

// The names that a header may give each column.
const (
	timeNames     = "timestamp|time|datetime|date"
	priceNames    = "price|spot price"
	countNames    = "available|availability|count|instances"
	startNames    = "start|start time|launch time"
	endNames      = "end|end time"
	durationNames = "duration|lifetime"
	secondsNames  = "seconds|duration seconds|lifetime seconds"
	revokedNames  = "revoked|preempted|interrupted"
	providerNames = "provider|cloud"
	zoneNames     = "zone|availability zone|az|availability zone id|zone id|region|location"
	typeNames     = "type|instance type|machine type|vm size|sku|market"
	osNames       = "os|product description|product|operating system|platform"
)

var headedFormats = []struct {
	required []string
	read     func(*input.Table, *collector) error
}{
	{[]string{timeNames, priceNames}, readPrices},
	{[]string{timeNames, countNames}, readAvailability},
	{[]string{startNames, endNames + "|" + durationNames + "|" + secondsNames, revokedNames}, readLifetimes},
}

// readDelimited reads text, whose beginning is head.
func readDelimited(text io.Reader, head []byte, c *collector) error {
	for _, format := range headedFormats {
		if _, err := input.NewTable(bytes.NewReader(head), format.required...); err != nil {
			continue
		}
		table, err := input.NewTable(text, format.required...)
		if err != nil {
			return err
		}
		return format.read(table, c)
	}
	if found, err := readHeaderless(text, head, c); found {
		return err
	}
	return errors.New("line 1: not a known kind of trace: a table needs a header that names " +
		"timestamp and price, or timestamp and available, or start, duration and revoked; " +
		"without a header its first row must be zone, type, system, price and time")
}

// eachRow calls row with the series of the market that each row names.
func eachRow(t *input.Table, c *collector, row func(*series) error) error {
	provider, zone, kind, system := t.Column(providerNames), t.Column(zoneNames), t.Column(typeNames), t.Column(osNames)
	for t.Next() {
		s, err := c.series(spot.Market{Provider: t.String(provider), Zone: t.String(zone), Type: t.String(kind), OS: t.String(system)})
		if err == nil {
			err = row(s)
		}
		if err != nil {
			t.Failf("%w", err)
		}
	}
	return t.Err()
}

func readPrices(t *input.Table, c *collector) error {
	when, price, count := t.Column(timeNames), t.Column(priceNames), t.Column(countNames)
	return eachRow(t, c, func(s *series) error {
		at := t.Time(when)
		if t.String(count) != "" {
			if err := c.addCount(s, at, instances(t, count)); err != nil || t.String(price) == "" {
				return err
			}
		}
		return c.addPrice(s, at, t.Float(price))
	})
}

func readAvailability(t *input.Table, c *collector) error {
	when, count := t.Column(timeNames), t.Column(countNames)
	return eachRow(t, c, func(s *series) error { return c.addCount(s, t.Time(when), instances(t, count)) })
}

var truth = map[string]bool{"true": true, "yes": true, "1": true, "false": false, "no": false, "0": false}

// instances reads a count, for which yes and no stand as 1 and 0.
func instances(t *input.Table, count input.Column) float64 {
	switch yes, known := truth[strings.ToLower(t.String(count))]; {
	case !known:
		return t.Float(count)
	case yes:
		return 1
	}
	return 0
}

func readLifetimes(t *input.Table, c *collector) error {
	start, revoked := t.Column(startNames), t.Column(revokedNames)
	end, duration, inSeconds := t.Column(endNames), t.Column(durationNames), t.Column(secondsNames)
	return eachRow(t, c, func(s *series) error {
		began := t.Time(start)
		var length time.Duration
		var err error
		switch {
		case end.Exists():
			length = t.Time(end).Sub(began)
		case inSeconds.Exists():
			length, err = seconds(t.Large(inSeconds))
		default:
			length, err = units.ParseDuration(t.String(duration))
		}
		if err != nil {
			return err
		}
		wasRevoked, known := truth[strings.ToLower(t.String(revoked))]
		if !known {
			t.Failf("revoked: %.40q is not true or false", t.String(revoked))
		}
		return c.addLifetime(s, spot.Lifetime{Start: began, Duration: length, Revoked: wasRevoked})
	})
}
