package fleet

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/wire"
)

// bootTimeout is the wall time allowed from a launch to the first heartbeat.
const bootTimeout = 15 * time.Minute

type readHeartbeats struct {
	ticket        retry.Ticket
	ids, prefixes []string
}

type heartbeats struct {
	readHeartbeats
	statuses []wire.Status
	// written are on the providers' clock.
	written []time.Time
	errs    []error
}

// Refresh makes the next Watch read the heartbeats, however lately that was done.
func (f *Fleet) Refresh() { f.nextRead = time.Time{} }

func (f *Fleet) readHeartbeats() []Call {
	if f.reading.Busy() || f.now.Wall.Before(f.nextRead) {
		return nil
	}
	f.nextRead = f.now.Wall.Add(f.opts.Poll)
	var c readHeartbeats
	for _, in := range f.instances {
		if in.State.Live() {
			c.ids, c.prefixes = append(c.ids, in.Spec.ID), append(c.prefixes, in.Spec.Boot.Prefix)
		}
	}
	if len(c.ids) == 0 {
		return nil
	}
	c.ticket = f.reading.Begin(&f.tickets)
	return []Call{c}
}

func (c readHeartbeats) perform(ctx context.Context, s *Site) Reply {
	ctx, cancel := context.WithTimeout(ctx, max(s.Silence, time.Second))
	defer cancel()
	r := heartbeats{c, make([]wire.Status, len(c.ids)), make([]time.Time, len(c.ids)), make([]error, len(c.ids))}
	readers := min(max(s.Readers, 1), len(c.ids))
	var reads errgroup.Group
	for first := range readers {
		reads.Go(func() error {
			for i := first; i < len(c.ids); i += readers {
				r.statuses[i], r.written[i], r.errs[i] = s.Mailbox.ReadStatus(ctx, c.prefixes[i])
				r.written[i] = s.marketTime(r.written[i])
			}
			return nil
		})
	}
	_ = reads.Wait() // each error is kept with its instance
	return r
}

func (r heartbeats) apply(f *Fleet) {
	if !f.reading.End(r.ticket, nil, f.now.Wall, 0) {
		return
	}
	f.reading.Err = cmp.Or(r.errs...)
	if f.reading.Err != nil {
		f.bucketFailedAt = f.now.Market
		f.tell(News{Kind: CallFailed, Detail: "reading heartbeats", Err: f.reading.Err})
	}
	for i, id := range r.ids {
		in := f.byID[id]
		if in == nil || !in.State.Live() {
			continue
		}
		// Silence says nothing of the instance while the bucket fails, or nobody listens.
		unheeded := f.now.Wall.Sub(in.readAt) > max(f.opts.Silence/2, 3*f.opts.Poll)
		if unheeded || r.errs[i] != nil && !errors.Is(r.errs[i], link.ErrDamaged) {
			in.heardAt = in.heardAt.Add(f.now.Wall.Sub(in.readAt))
		}
		in.readAt = f.now.Wall
		status := r.statuses[i]
		if r.errs[i] == nil && status.Beat != 0 && (status.Beat != in.Status.Beat || status.Notice != in.Status.Notice) {
			f.heard(in, status, r.written[i])
		}
		in.inDoubt = in.inDoubt || in.Status.Exited || f.silent(in)
		f.checkOrders(in)
	}
}

// BucketErr is the error, if any, of the latest reading of heartbeats.
func (f *Fleet) BucketErr() error {
	if len(f.instances) == 0 {
		return nil
	}
	return f.reading.Err
}

// BucketFailedSince reports whether a reading of heartbeats has failed since that market time.
func (f *Fleet) BucketFailedSince(t time.Time) bool { return f.bucketFailedAt.After(t) }

func (f *Fleet) heard(in *Instance, status wire.Status, written time.Time) {
	// The first heartbeat read after an adoption may be an old one.
	in.verified = in.verified || in.Status.Beat > 0 && !status.Exited
	if written.After(in.AliveAt) {
		in.AliveAt = written
	}
	in.Status, in.heardAt = status, f.now.Wall
	if in.State == Booting {
		f.enter(in, Running)
		f.opts.Book.Booted(&in.Spec)
		f.tell(News{Kind: InstanceBooted, Instance: in})
	}
	if status.Notice && in.State == Running {
		in.NoticeAt = f.now.Market
		f.enter(in, Noticed)
		f.tell(News{Kind: InstanceNoticed, Instance: in})
	}
	f.tell(News{Kind: InstanceHeard, Instance: in})
}

// silent reports whether an instance has gone without a heartbeat for too long, through no fault of the bucket.
func (f *Fleet) silent(in *Instance) bool {
	limit := f.opts.Silence
	if in.State == Booting {
		limit = max(limit, bootTimeout)
	}
	return in.readAt.Sub(in.heardAt) > limit && in.instructing.Failures == 0 && !in.readAt.Before(in.excusedUntil)
}
