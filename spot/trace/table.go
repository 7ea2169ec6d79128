package trace

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/internal/units"
	"github.com/tenure/tenure/spot"
)

// The names that a header may give each column. Where it has several, the first here counts.
const (
	timeNames     = "timestamp|datetime|time|date"
	priceNames    = "spot price|price"
	countNames    = "available|availability|count|instances"
	startNames    = "start|start time|launch time"
	endNames      = "end|end time"
	durationNames = "duration|lifetime"
	secondsNames  = "seconds|duration seconds|lifetime seconds"
	revokedNames  = "revoked|preempted|interrupted"
	providerNames = "provider|cloud"
	zoneNames     = "zone|availability zone|az|availability zone id|zone id|az id"
	regionNames   = "region|location|region name|arm region name"
	typeNames     = "instance type|machine type|vm size|arm sku name|type|sku|sku name|market"
	osNames       = "os|product description|operating system|os type|platform|product"
)

// mayNameType matches other words for an instance type, which may also mean one instance.
var mayNameType = regexp.MustCompile(`(?i)^(machine|instance|vm|server|gpu)?[ _-]?(size|flavou?r|shape|class|model)$|^(machine|instance|vm|pool)$`)

var headedFormats = []struct {
	required []string
	read     func(*input.Table, *collector) error
}{
	{[]string{timeNames, priceNames + "|" + countNames}, readPoints},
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
	provider, kind, system := t.Columns(providerNames), t.Columns(typeNames), t.Columns(osNames)
	region, zone := t.Columns(regionNames), t.Columns(zoneNames)
	tier := t.Columns("instance tier") // SpotLake splits Azure's Standard_A1 and Basic_A1 in two
	c.ignored = t.Ignored()
	if i := slices.IndexFunc(c.ignored, mayNameType.MatchString); i >= 0 && len(kind) == 0 {
		c.warnings = append(c.warnings, fmt.Sprintf("the column %.40q is not read; if it tells instance types apart, call it type", c.ignored[i]))
	}
	for t.Next() {
		m := spot.Market{Provider: t.First(provider), Zone: zoneIn(t.First(region), t.First(zone)), Type: t.First(kind), OS: t.First(system)}
		if prefix := t.First(tier); prefix != "" {
			m.Type = prefix + "_" + m.Type
		}
		s, err := c.series(m)
		if err == nil {
			err = row(s)
		}
		if err != nil {
			t.Failf("%w", err)
		}
	}
	return t.Err()
}

// timeReader returns a function that reads the row's time, which may be split into a date and a time of day.
func timeReader(t *input.Table) func() time.Time {
	when := t.Column(timeNames)
	if when != t.Column("time") || !t.Column("date").Exists() {
		return func() time.Time { return t.Time(when) }
	}
	date := t.Column("date")
	return func() time.Time {
		if !timeOfDay.MatchString(t.String(when)) {
			return t.Time(when)
		}
		at, err := input.ParseTime(t.String(date) + " " + t.String(when))
		if err != nil {
			t.Failf("date and time: %w", err)
		}
		return at
	}
}

var timeOfDay = regexp.MustCompile(`^\d\d?:\d\d`)

// readPoints reads prices, availability or both. Where one is missing, the one before it holds.
func readPoints(t *input.Table, c *collector) error {
	when, price, count := timeReader(t), t.Column(priceNames), t.Column(countNames)
	isSpotPrice := t.Column("spot price").Exists()
	var empty input.Tally
	err := eachRow(t, c, func(s *series) error {
		at := when()
		hasCount, hasPrice := t.Has(count) || !price.Exists() && !t.Missing(count), !t.Missing(price)
		if hasCount {
			if err := c.addCount(s, at, instances(t, count)); err != nil || t.String(price) == "" {
				return err
			}
		}
		if hasPrice {
			if value := t.Float(price); value != -1 || !isSpotPrice { // -1 is SpotLake's mark for no price
				return c.addPrice(s, at, value)
			}
		}
		if hasCount {
			return nil
		}
		empty.Add(t.Line())
		return c.count()
	})
	const what = "rows left out because their price or count is missing"
	if err == nil && empty.N > 0 && empty.N == c.records {
		return errors.New("no row has a value; " + empty.Warning(what)[0])
	}
	c.warn(empty, what)
	return err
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

// readLifetimes censors an instance without an end, which is still running, at the last time in the table.
func readLifetimes(t *input.Table, c *collector) error {
	start, revoked := t.Column(startNames), t.Column(revokedNames)
	end, duration, inSeconds := t.Column(endNames), t.Column(durationNames), t.Column(secondsNames)
	var last time.Time
	var unended input.Tally
	running := map[*series][]int{} // places among its lifetimes
	err := eachRow(t, c, func(s *series) error {
		life := spot.Lifetime{Start: t.Time(start)}
		var known bool
		life.Revoked, known = truth[strings.ToLower(t.String(revoked))]
		var err error
		switch {
		case !t.Missing(end):
			life.Duration = t.Time(end).Sub(life.Start)
		case !t.Missing(inSeconds):
			life.Duration, err = seconds(t.Large(inSeconds))
		case !t.Missing(duration):
			life.Duration, err = units.ParseDuration(t.String(duration))
		case life.Revoked:
			err = errors.New("the instance was revoked, but has no end or duration")
		default:
			known, running[s] = known || t.Missing(revoked), append(running[s], len(s.lifetimes))
			unended.Add(t.Line())
		}
		if err == nil && !known {
			err = fmt.Errorf("revoked: %.40q is not true or false", t.String(revoked))
		}
		if err != nil {
			return err
		}
		if life.Start.Add(life.Duration).After(last) {
			last = life.Start.Add(life.Duration)
		}
		return c.addLifetime(s, life)
	})
	if err != nil {
		return err
	}
	for s, places := range running {
		s.end = last
		for _, i := range places {
			s.lifetimes[i].Duration = last.Sub(s.lifetimes[i].Start)
		}
	}
	c.warn(unended, "instances without an end, taken as still running at the table's last time")
	return nil
}
