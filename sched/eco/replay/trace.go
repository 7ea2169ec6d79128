package replay

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/sched/eco"
	"github.com/tenure/tenure/sched/eco/internal/columns"
)

const (
	maxBytes = 512 << 20
	maxVMs   = 2_000_000
	// maxSeconds admits Unix times until 2096 and keeps an arrival plus a lifetime within a Duration.
	maxSeconds = 4e9

	cpuColumn      = "cpu|cpus|vcpu|vcpus|cores"
	arrivalColumn  = "at|arrival|start|start_time|creation_time"
	lifetimeColumn = "lt|lifetime|duration"
	endColumn      = "end|end_time|deletion_time"
)

// A Request is a VM with its future, which only the replay sees.
type Request struct {
	VM eco.VM
	// Arrival counts from any moment that is the same for all requests.
	Arrival, Lifetime time.Duration
}

// ReadOptions tune Read.
type ReadOptions struct {
	// Customers are the classes that a customer or qos column names. The VMs of
	// a trace without one are dealt to them in turn. With none, the column is ignored.
	Customers []*eco.Customer
}

// ReadFile calls Read on a file.
func ReadFile(path string, opts ReadOptions) ([]Request, error) {
	return input.File(path, func(r io.Reader) ([]Request, error) { return Read(r, opts) })
}

// Read reads a CSV table of VMs, plain, gzip or zstd, of at most 512 MiB and two
// million rows. The Huawei East and Alibaba openb traces are such tables;
// docs/energy.md lists the columns. A VM's ID is its line number, and the
// requests come back in order of arrival.
func Read(r io.Reader, opts ReadOptions) ([]Request, error) {
	text, err := input.Text(r, maxBytes)
	if err != nil {
		return nil, err
	}
	t, err := input.NewTable(text, cpuColumn+"|"+columns.MilliCPU, columns.Memory, arrivalColumn, lifetimeColumn+"|"+endColumn)
	if err != nil {
		return nil, err
	}
	needs, customer := columns.Resources(t, cpuColumn), customerReader(t, opts.Customers)
	arrival, lifetime, end := t.Column(arrivalColumn), t.Column(lifetimeColumn), t.Column(endColumn)
	clock := clockReader{table: t}
	var requests []Request
	for t.Next() {
		request := Request{VM: eco.VM{ID: strconv.Itoa(t.Line()), Needs: needs(), Customer: customer(len(requests))}, Arrival: clock.read(arrival)}
		if lifetime.Exists() {
			request.Lifetime = seconds(t, t.Large(lifetime))
		} else if request.Lifetime = clock.read(end) - request.Arrival; request.Lifetime < 0 {
			t.Failf("the VM ends before it starts")
		}
		if requests = append(requests, request); len(requests) > maxVMs {
			t.Failf("%w: the limit is %d VMs", input.ErrTooLarge, maxVMs)
		}
	}
	if err := t.Err(); err != nil {
		return nil, err
	}
	if len(requests) == 0 {
		return nil, errors.New("no VMs below the header")
	}
	return byArrival(requests), nil
}

func byArrival(requests []Request) []Request {
	compare := func(a, b Request) int { return cmp.Compare(a.Arrival, b.Arrival) }
	if !slices.IsSortedFunc(requests, compare) {
		requests = slices.Clone(requests)
		slices.SortStableFunc(requests, compare)
	}
	return requests
}

func seconds(t *input.Table, s float64) time.Duration {
	if s < 0 || s > maxSeconds {
		t.Failf("%g is not a number of seconds from 0 to %g, or a date from 1970 to 2096", s, maxSeconds)
		return 0
	}
	return time.Duration(s * float64(time.Second))
}

// A clockReader reads times as seconds or as dates, whichever the first one is.
type clockReader struct {
	table          *input.Table
	decided, dates bool
}

func (c *clockReader) read(column input.Column) time.Duration {
	if !c.decided {
		_, notNumber := strconv.ParseFloat(c.table.String(column), 64)
		c.decided, c.dates = true, notNumber != nil && strings.ContainsAny(c.table.String(column), "-/: ")
	}
	if c.dates {
		return seconds(c.table, float64(c.table.Time(column).UnixMilli())/1000).Round(time.Millisecond)
	}
	return seconds(c.table, c.table.Large(column))
}

func customerReader(t *input.Table, customers []*eco.Customer) func(row int) *eco.Customer {
	column := t.Column("customer|qos")
	if len(customers) == 0 {
		return func(int) *eco.Customer { return nil }
	}
	if !column.Exists() {
		return func(row int) *eco.Customer { return customers[row%len(customers)] }
	}
	byName := map[string]*eco.Customer{}
	for _, c := range customers {
		byName[strings.ToLower(c.Name())] = c
	}
	return func(int) *eco.Customer {
		c := byName[strings.ToLower(t.String(column))]
		if c == nil {
			t.Failf("the customer %.40q is not among those given", t.String(column))
		}
		return c
	}
}
