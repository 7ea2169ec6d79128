package health

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/input"
)

// The names that a header may give each column. The last ones are those of Los Alamos's release.
const (
	nodeNames  = "node|host|hostname|machine|node id|node name|server|nodenum"
	timeNames  = "time|timestamp"
	startNames = "start|start time|prob started"
	endNames   = "end|end time|prob fixed"
	fleetNames = "fleet|cluster|system"
)

const stillDown = "outages without an end, taken as still going on"

// traceStart is day 0 of a fault trace, which has no dates.
var traceStart = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)

func readOutageTable(t *input.Table) (Records, error) {
	node, start, end := t.Column(nodeNames), t.Column(startNames), t.Column(endNames)
	name, size := t.Column(fleetNames), t.Column("nodes")
	isLANL := t.Column("prob started").Exists()
	when := func(c input.Column) time.Time {
		if isLANL { // its layout says that the month comes first
			for _, layout := range []string{"1/2/2006 15:04", "1/2/06 15:04"} {
				if at, err := time.Parse(layout, t.String(c)); err == nil {
					return at
				}
			}
		}
		return checkedTime(t, c)
	}
	fleets := map[string]Fleet{}
	var ongoing, nameless input.Tally
	for rows := 1; t.Next(); rows++ {
		outage := Outage{Node: t.String(node), Start: when(start)}
		if outage.Node == "" && node.Exists() {
			nameless.Add(t.Line())
		}
		if t.Has(end) {
			outage.End = when(end)
		} else {
			ongoing.Add(t.Line())
		}
		if t.Has(end) && outage.End.Before(outage.Start) {
			t.Failf("the outage ends before it starts")
		}
		fleet := fleets[t.String(name)]
		fleet.Name, fleet.Outages = t.String(name), append(fleet.Outages, outage)
		if t.Has(size) {
			n := t.Float(size)
			if n < 0 || n > maxRecords || n != math.Trunc(n) {
				t.Failf("nodes: %g is not a whole number from 0 to %d", n, maxRecords)
			}
			fleet.Size = max(fleet.Size, int(n))
		}
		fleets[fleet.Name] = fleet
		if rows > maxRecords {
			t.Failf("%w", errTooManyRecords)
		}
	}
	if t.Err() == nil && len(fleets) == 0 {
		return Records{}, errors.New("line 1: the table has no outages")
	}
	return Records{
		Fleets: slices.SortedFunc(maps.Values(fleets), func(a, b Fleet) int { return cmp.Compare(a.Name, b.Name) }),
		Warnings: slices.Concat(ongoing.Warning(stillDown),
			nameless.Warning("outages without a node, taken as those of one more node in their fleet"), warnOfOneNode(t, node)),
	}, t.Err()
}

// warnOfOneNode warns if a column that is not read may have told the nodes apart.
func warnOfOneNode(t *input.Table, node input.Column) []string {
	if node.Exists() || len(t.Ignored()) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("no column is called node, so all rows are of one; these are not read: %.200s", strings.Join(t.Ignored(), ", "))}
}

// checkedTime refuses the years that only a mistake gives, and that a backtest would walk through day by day.
func checkedTime(t *input.Table, c input.Column) time.Time {
	when := t.Time(c)
	if when.Year() < 1970 || when.Year() > 2200 {
		t.Failf("the time %.40q is not between 1970 and 2200", t.String(c))
	}
	return when
}

// readFaultTrace reads the InfiniteHBD format. Faults of one node may overlap, so an end closes the oldest.
func readFaultTrace(text []byte) (Records, error) {
	const maxDays = 36500
	var outages []Outage
	var earlier, ongoing input.Tally
	open := map[string][]int{}
	j := input.NewJSON(bytes.NewReader(text))
	readEvent := func() error {
		var event struct {
			Node string   `json:"node_id"`
			Day  *float64 `json:"event_time"`
			Type string   `json:"event_type"`
		}
		if err := j.Decode(&event); err != nil {
			return err
		}
		if event.Day == nil || *event.Day < 0 || *event.Day > maxDays {
			return fmt.Errorf("a fault needs an event_time from 0 to %d days", maxDays)
		}
		when := traceStart.Add(time.Duration(*event.Day * float64(day)).Round(time.Millisecond))
		switch pending := open[event.Node]; {
		case len(outages) >= maxRecords:
			return errTooManyRecords
		case strings.EqualFold(event.Type, "fault_start"):
			open[event.Node] = append(pending, len(outages))
			outages = append(outages, Outage{Node: event.Node, Start: when})
		case !strings.EqualFold(event.Type, "fault_end"):
			return fmt.Errorf("event_type %.40q is not fault_start or fault_end", event.Type)
		case pending == nil: // no fault of this node has begun within the trace
			earlier.Add(0)
		case len(pending) == 0 || when.Before(outages[pending[0]].Start):
			return fmt.Errorf("a fault of %.40q ends before it starts", event.Node)
		default:
			outages[pending[0]].End, open[event.Node] = when, pending[1:]
		}
		return nil
	}
	if err := j.Documents(func() error { return j.Array(readEvent) }); err != nil {
		return Records{}, err
	}
	if len(outages) == 0 {
		return Records{}, errors.New("line 1: the list has no faults, or each ends before it starts")
	}
	for _, pending := range open {
		ongoing.N += len(pending)
	}
	warnings := append(earlier.Warning("faults left out because they began before the trace"), ongoing.Warning(stillDown)...)
	return Records{Fleets: []Fleet{{Outages: outages}}, Warnings: warnings}, nil
}

func readStateTable(t *input.Table) (Records, error) {
	node, when, state := t.Column(nodeNames), t.Column(timeNames), t.Column("state")
	fleet := t.Column(fleetNames)
	hyphenate := strings.NewReplacer(" ", "-", "_", "-")
	changes := map[string][]StateChange{}
	for rows := 1; t.Next(); rows++ {
		change := StateChange{Time: checkedTime(t, when), State: State(hyphenate.Replace(strings.ToLower(t.String(state))))}
		if !slices.Contains(states, change.State) {
			t.Failf("state: %.40q is not one of %v", t.String(state), states)
		}
		name := t.String(node)
		if t.Has(fleet) {
			name = strings.TrimSuffix(t.String(fleet)+"/"+name, "/")
		}
		changes[name] = append(changes[name], change)
		if rows > maxRecords {
			t.Failf("%w", errTooManyRecords)
		}
	}
	if t.Err() == nil && len(changes) == 0 {
		return Records{}, errors.New("line 1: the table has no states")
	}
	for _, list := range changes {
		slices.SortStableFunc(list, compareChanges)
	}
	return Records{States: changes, Warnings: warnOfOneNode(t, node)}, t.Err()
}
