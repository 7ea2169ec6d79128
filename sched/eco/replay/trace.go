package replay

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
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
	// Logger is warned of VMs that reach outside the trace, and of columns that have no effect. Nil discards.
	Logger *slog.Logger
}

// ReadFile calls Read on a file.
func ReadFile(path string, opts ReadOptions) ([]Request, error) {
	opts.Logger = input.FileLogger(opts.Logger, path)
	return input.File(path, func(r io.Reader) ([]Request, error) { return Read(r, opts) })
}

// Read reads a CSV table of VMs, plain, gzip or zstd, of at most 512 MiB and two
// million rows. The Huawei East and Alibaba openb traces are such tables;
// docs/energy.md lists the columns. A VM's ID is its line number, and the
// requests come back in order of arrival.
//
// A VM with a negative arrival began before the trace, and arrives at 0. One
// whose end is missing, -1 or inf is still running, and stays until the trace's last time.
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
	times, phase := newTimeReader(t), t.Column("pod_phase")
	var requests []Request
	var pending input.Tally
	for t.Next() {
		request := Request{VM: eco.VM{ID: strconv.Itoa(t.Line()), Needs: needs(), Customer: customer(len(requests))}}
		request.Arrival, request.Lifetime = times.read()
		if strings.EqualFold(t.String(phase), "Pending") {
			pending.Add(t.Line())
		}
		requests = append(requests, request)
		if len(requests) > maxVMs {
			t.Failf("%w: the limit is %d VMs", input.ErrTooLarge, maxVMs)
		}
	}
	if err := t.Err(); err != nil {
		return nil, err
	}
	if len(requests) == 0 {
		return nil, errors.New("no VMs below the header")
	}
	for i, request := range requests {
		if request.Lifetime == stillRunning {
			requests[i].Lifetime = times.last - request.Arrival + time.Second // so that the last arrival still finds it there
		}
	}
	input.Warn(opts.Logger, slices.Concat(
		times.early.Warning("VMs that began before the trace, taken as arriving at 0"),
		times.running.Warning("VMs without an end, taken as still running at the trace's last time"),
		pending.Warning("Pods that were never scheduled, replayed as requests like the others"),
		columns.Unread(t),
	)...)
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
