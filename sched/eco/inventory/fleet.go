// Package inventory reads the tables that describe a data centre to package eco:
// fleets, P-states and customer classes. They are CSV files, plain, gzip or
// zstd, of at most 16 MiB. docs/energy.md lists their columns.
package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/sched/eco"
	"github.com/tenure/tenure/sched/eco/internal/columns"
)

const (
	maxBytes = 16 << 20
	maxHosts = 1_000_000
	maxName  = 200

	className = "class|model|machine"
	classCPUs = "vcpu|vcpus|threads|cpus|cpu|cores"
)

var errNoRows = errors.New("no rows below the header")

func openTable(r io.Reader, required ...string) (*input.Table, error) {
	text, err := input.Text(r, maxBytes)
	if err != nil {
		return nil, err
	}
	return input.NewTable(text, required...)
}

// FleetOptions tune ReadFleet.
type FleetOptions struct {
	// PStates are the frequency tables that rows name in a pstates column, or by their class.
	PStates PStates
	// Logger is warned of columns and P-state tables that have no effect. Nil discards.
	Logger *slog.Logger
}

// ReadFleetFile calls ReadFleet on a file.
func ReadFleetFile(path string, opts FleetOptions) ([]eco.Host, error) {
	opts.Logger = input.FileLogger(opts.Logger, path)
	return input.File(path, func(r io.Reader) ([]eco.Host, error) { return ReadFleet(r, opts) })
}

// ReadFleet reads a table with a row per class of host, and returns at most a
// million hosts, named CLASS-1, CLASS-2 and so on. A row's power comes from its
// P-state table or else from its SPECpower columns, w0 to w100.
func ReadFleet(r io.Reader, opts FleetOptions) ([]eco.Host, error) {
	t, err := openTable(r, className, classCPUs, columns.Memory)
	if err != nil {
		return nil, err
	}
	name, count, sector, table := t.Column(className), t.Column("count|hosts"), t.Column("sector"), t.Column("pstates")
	capacity, curve := columns.Resources(t, classCPUs), newCurveColumns(t)
	unusedTables := maps.Clone(opts.PStates)
	var overridden input.Tally
	var hosts []eco.Host
	numbered := map[string]int{}
	// Rows that repeat a class for another sector share it, so that a pool indexes their hosts together.
	classes := map[string]*eco.Class{}
	for t.Next() {
		if t.String(name) == "" || len(t.String(name)) > maxName {
			t.Failf("a class needs a name of 1 to %d bytes", maxName)
		}
		if strings.EqualFold(t.String(name), "total") {
			t.Failf("a row of totals would count as hosts; remove it")
		}
		n := 1.0
		if count.Exists() {
			n = t.Float(count)
		}
		if n < 0 || n != math.Trunc(n) || n > float64(maxHosts-len(hosts)) {
			t.Failf("count: %g is not a whole number that keeps the fleet within %d hosts", n, maxHosts)
		}
		states := opts.PStates.lookUp(cmp.Or(t.String(table), t.String(name)))
		delete(unusedTables, strings.ToLower(cmp.Or(t.String(table), t.String(name))))
		if states == nil && t.String(table) != "" {
			t.Failf("pstates: no P-state table called %.40q was given", t.String(table))
		} else if states == nil {
			states = []eco.PState{{Speed: 1, Watts: curve.read(t)}}
		} else if !t.Missing(curve.full) {
			overridden.Add(t.Line())
		}
		size := capacity()
		class, err := eco.NewClass(t.String(name), size, states...)
		if err != nil {
			t.Failf("%w", err)
		}
		if t.Err() != nil {
			break
		}
		identity := fmt.Sprint(class.Name(), size, states)
		classes[identity] = cmp.Or(classes[identity], class)
		for range int(n) {
			numbered[class.Name()]++
			hosts = append(hosts, eco.Host{Name: class.Name() + "-" + strconv.Itoa(numbered[class.Name()]), Class: classes[identity], Sector: t.String(sector)})
		}
	}
	if err := t.Err(); err != nil {
		return nil, err
	}
	if len(hosts) == 0 {
		return nil, errors.New("the fleet has no hosts")
	}
	if len(unusedTables) > 0 {
		names := slices.Sorted(maps.Keys(unusedTables))
		input.Warn(opts.Logger, fmt.Sprintf("no row names these P-state tables, so they have no effect: %.200s", strings.Join(names, ", ")))
	}
	input.Warn(opts.Logger, append(overridden.Warning("rows whose own watts give way to a P-state table"), columns.Unread(t)...)...)
	return hosts, nil
}

// curveColumns are the watts at each tenth of full load.
type curveColumns struct {
	idle, full input.Column
	between    []input.Column
}

func newCurveColumns(t *input.Table) curveColumns {
	c := curveColumns{idle: t.Column("w0|idle_w"), full: t.Column("w100|full_w")}
	for load := 10; load < 100; load += 10 {
		c.between = append(c.between, t.Column("w"+strconv.Itoa(load)))
	}
	return c
}

// read returns all eleven points of a SPECpower curve, or just its ends if the row has none between.
func (c curveColumns) read(t *input.Table) []float64 {
	if t.String(c.idle) == "" || t.String(c.full) == "" {
		t.Failf("no power figures: give w0 and w100, or a P-state table with the class's name")
		return nil
	}
	watts := []float64{t.Float(c.idle)}
	if t.First(c.between) != "" {
		for _, column := range c.between {
			watts = append(watts, t.Float(column))
		}
	}
	return append(watts, t.Float(c.full))
}
