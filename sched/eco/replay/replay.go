// Package replay measures an eco.Placer on a trace of VMs, beside the usual
// baselines and a lower bound on energy.
//
// The replay keeps its own books from the placer's answers and fails if they
// ever overbook a host. A placer sees each VM as it arrives and never its
// lifetime. Everything is measured from the first arrival to the last.
package replay

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/sched/eco"
)

const (
	// maintainEvery is how often an eco.Maintainer is called.
	maintainEvery = 10 * time.Minute
	// maxSpan bounds the rounds of maintenance that one stray date could ask for.
	maxSpan = 10 * 365 * 24 * time.Hour
)

// Options set the costs of a replay. With the zero value nothing migrates, and
// booting and being off are free.
type Options struct {
	// MigrationsPerDay is the budget. It accrues evenly, and at most a week's is saved up.
	MigrationsPerDay float64
	// MigrationWhPerGiB is the energy of moving a VM, by its memory.
	MigrationWhPerGiB float64
	// BootTime is how long VMs wait for a host that is starting. They hold their
	// resources and draw power meanwhile, and leave that much later.
	BootTime time.Duration
	// BootWh is the extra energy of starting a host and later stopping it.
	BootWh float64
	// OffWatts is what a host draws when off.
	OffWatts float64
	// KWhPrice and HostHourPrice, the wear and upkeep of a running host, make up the cost.
	KWhPrice, HostHourPrice float64
}

// Run replays requests on a placer that was made for hosts and is still empty.
func Run(ctx context.Context, placer eco.Placer, hosts []eco.Host, requests []Request, opts Options) (Result, error) {
	requests = byArrival(requests)
	if err := check(hosts, requests); err != nil {
		return Result{}, err
	}
	if !(slices.Min([]float64{opts.MigrationsPerDay, opts.MigrationWhPerGiB, opts.BootTime.Seconds(), opts.BootWh, opts.OffWatts, opts.KWhPrice, opts.HostHourPrice}) >= 0) {
		return Result{}, fmt.Errorf("%w: negative option", eco.ErrInvalid)
	}
	start, end := requests[0].Arrival, requests[len(requests)-1].Arrival
	r := run{placer: placer, ledger: newLedger(hosts, start, end, opts), nextRound: start + maintainEvery}
	for _, request := range requests {
		if err := r.advance(ctx, request.Arrival); err != nil {
			return Result{}, err
		}
		if err := r.arrive(request); err != nil {
			return Result{}, fmt.Errorf("placing VM %q: %w", request.VM.ID, err)
		}
	}
	return r.ledger.finish(), nil
}

// check takes requests in order of arrival.
func check(hosts []eco.Host, requests []Request) error {
	switch {
	case len(hosts) == 0 || slices.ContainsFunc(hosts, func(h eco.Host) bool { return h.Class == nil }):
		return fmt.Errorf("%w: a replay needs hosts, each with a class", eco.ErrInvalid)
	case len(requests) == 0 || requests[0].Arrival == requests[len(requests)-1].Arrival:
		return fmt.Errorf("%w: a replay runs from the first arrival to the last, so it needs VMs that arrive at different times", eco.ErrInvalid)
	case requests[0].Arrival < 0 || slices.ContainsFunc(requests, func(r Request) bool { return r.Lifetime < 0 || r.Arrival+r.Lifetime < 0 }):
		return fmt.Errorf("%w: a VM has a negative arrival or lifetime", eco.ErrInvalid)
	case requests[len(requests)-1].Arrival-requests[0].Arrival > maxSpan:
		return fmt.Errorf("%w: the arrivals span more than ten years; are the times in seconds?", eco.ErrInvalid)
	}
	return nil
}

type run struct {
	placer     eco.Placer
	ledger     *ledger
	departures departures
	nextRound  time.Duration
	allowance  float64
}

func (r *run) now() time.Time { return time.Unix(0, 0).Add(r.ledger.now) }

// advance plays the departures and rounds of maintenance up to and including until.
func (r *run) advance(ctx context.Context, until time.Duration) error {
	for {
		err := ctx.Err()
		switch {
		case err != nil:
		case len(r.departures) > 0 && r.departures[0].at <= min(until, r.nextRound):
			err = r.depart(heap.Pop(&r.departures).(departure))
		case r.nextRound <= until:
			err = r.maintain()
		default:
			r.ledger.advance(until)
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (r *run) arrive(request Request) error {
	placement, err := r.placer.Place(r.now(), request.VM)
	if rejected, ok := errors.AsType[*eco.RejectedError](err); ok {
		r.ledger.reject(request, rejected.Reason)
		return nil
	} else if err != nil {
		return err
	}
	leaves, err := r.ledger.place(request, placement)
	heap.Push(&r.departures, departure{leaves, request.VM.ID})
	return err
}

func (r *run) depart(d departure) error {
	r.ledger.advance(d.at)
	actions, err := r.placer.Release(r.now(), d.id)
	if err == nil {
		err = r.ledger.release(d.id, actions)
	}
	if err != nil {
		return fmt.Errorf("releasing VM %q: %w", d.id, err)
	}
	return nil
}

func (r *run) maintain() error {
	r.ledger.advance(r.nextRound)
	r.nextRound += maintainEvery
	maintainer, ok := r.placer.(eco.Maintainer)
	if !ok {
		return nil
	}
	perDay := min(r.ledger.opts.MigrationsPerDay, 1e9)
	r.allowance = min(r.allowance+perDay*maintainEvery.Hours()/24, max(7*perDay, 1))
	before := r.ledger.result.Migrations
	if err := r.ledger.apply(maintainer.Maintain(r.now(), int(r.allowance))); err != nil {
		return fmt.Errorf("maintaining: %w", err)
	}
	r.allowance -= float64(r.ledger.result.Migrations - before)
	if r.allowance < 0 {
		return errors.New("maintaining: more migrations than the budget allows")
	}
	return nil
}

type departure struct {
	at time.Duration
	id string
}

// departures is a heap with the earliest first.
type departures []departure

func (d departures) Len() int           { return len(d) }
func (d departures) Less(i, j int) bool { return d[i].at < d[j].at }
func (d departures) Swap(i, j int)      { d[i], d[j] = d[j], d[i] }
func (d *departures) Push(x any)        { *d = append(*d, x.(departure)) }
func (d *departures) Pop() any {
	last := (*d)[len(*d)-1]
	*d = (*d)[:len(*d)-1]
	return last
}
