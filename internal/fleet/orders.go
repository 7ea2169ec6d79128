package fleet

import (
	"cmp"
	"context"
	"slices"

	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/wire"
)

// pollsToObey is how long an agent may take to read its orders before they count as lost.
const pollsToObey = 20

type instruct struct {
	ticket     retry.Ticket
	id, prefix string
	orders     wire.Control
}

type instructReply struct {
	ticket retry.Ticket
	id     string
	err    error
}

func (f *Fleet) nextOrders(in *Instance) wire.Control {
	in.ControlVersion++
	in.staleOrders = false
	f.save(in)
	orders := f.opts.Orders(in)
	orders.Version, orders.Speed = in.ControlVersion, cmp.Or(orders.Speed, f.opts.Speed)
	orders.Poll, orders.Heartbeat = f.opts.Poll, f.opts.Heartbeat
	return orders
}

func (c instruct) perform(ctx context.Context, s *Site) Reply {
	return instructReply{c.ticket, c.id, s.Mailbox.WriteControl(ctx, c.prefix, c.orders)}
}

func (r instructReply) apply(f *Fleet) {
	in := f.byID[r.id]
	if in == nil {
		return
	}
	outage := in.instructing.Failures > 0
	if !f.end(&in.instructing, r.ticket, r.err, in, "instructing an instance") {
		return
	}
	in.instructedAt = f.now.Wall
	in.staleOrders = in.staleOrders || r.err != nil
	if outage { // a bucket that took no orders took no heartbeats either
		in.excusedUntil = f.now.Wall.Add(f.opts.Silence / 5)
	}
}

// Instructed reports whether an instance's latest orders are in the bucket.
func (in *Instance) Instructed() bool { return !in.staleOrders && !in.instructing.Busy() }

// checkOrders writes an instance's orders again if there is a sign that they
// were lost, or replaced by a deposed controller's. For a silent instance that
// also tests whether the bucket is at fault.
func (f *Fleet) checkOrders(in *Instance) {
	sinceWritten := f.now.Wall.Sub(in.instructedAt)
	if sinceWritten < min(pollsToObey*f.opts.Poll, f.opts.Silence/4) || in.instructing.Busy() {
		return
	}
	stuck := func(a wire.AttemptStatus) bool { return a.Phase == wire.PhaseStarting && a.Warning != "" }
	behind := in.Status.Beat > 0 && in.Status.ControlVersion < in.ControlVersion
	if behind || f.now.Wall.Sub(in.heardAt) > f.opts.Silence/2 || slices.ContainsFunc(in.Status.Attempts, stuck) {
		in.staleOrders = true
	}
}
