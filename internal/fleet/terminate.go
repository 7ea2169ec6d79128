package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tenure/tenure/drivers"
)

// maxFailedChecks bounds how long a termination waits for a look-up.
const maxFailedChecks = 2

type terminate struct {
	lookup
	// check asks first whether the instance has ended while nobody watched, so that it is not charged until now.
	// With insist, a failure to find out fails the call.
	check, insist bool
	// recheck makes the call fail if the instance was terminated and could not be looked up, before or after.
	recheck bool
	// mayLag is set if the cloud may not know the instance yet, and still go on to run it.
	mayLag bool
	// await makes the call fail until the provider shows the end.
	await bool
	// clearLater leaves the instance's objects in the bucket to a second call.
	clearLater bool
	// keepObjects leaves them for good.
	keepObjects bool
}

type terminateReply struct {
	terminate
	before lookupReply
	after  drivers.Instance
	// unknown is set if the provider no longer knew the instance.
	unknown bool
	// undated is set if the call has failed only for want of the time of the end.
	undated bool
	err     error
}

func (f *Fleet) terminate(in *Instance) Call {
	open := in.EndedAt.IsZero()
	unwatched := !in.verified || in.terminating.Failures > 0 || f.opts.Wall(f.now.Market.Sub(in.AliveAt)) > 2*f.opts.ListingPause
	cloudID := in.CloudID
	if in.terminated {
		cloudID = "" // only its objects are left
	}
	return terminate{
		lookup:  lookup{in.terminating.Begin(&f.tickets), in.Spec.ID, in.Spec.Market.Provider, cloudID, in.Spec.Boot.Prefix, false},
		check:   open && unwatched,
		insist:  in.terminating.Failures < maxFailedChecks,
		recheck: in.undatedEnds < maxFailedChecks,
		mayLag:  open && !f.oldEnoughToBeKnown(in),
		// A simulator's clock runs on during the call, so only it can say when the instance ended.
		await: open && (f.opts.Services || f.opts.Simulated),
		// The last heartbeat may be all that dates an unwatched end, so it stays until the cost is committed.
		clearLater:  open && unwatched && !f.opts.Services,
		keepObjects: f.opts.Services,
	}
}

func (c terminate) perform(ctx context.Context, s *Site) Reply {
	r := terminateReply{terminate: c}
	if c.cloudID != "" {
		r.end(ctx, s)
	}
	if r.err == nil && !c.clearLater && !c.keepObjects {
		_ = s.Mailbox.Clear(ctx, c.prefix) // at worst two small objects stay until gc
	}
	return r
}

func (r *terminateReply) end(ctx context.Context, s *Site) {
	if r.check {
		r.before = r.ask(ctx, s)
		err := cmp.Or(r.before.beatErr, r.before.err)
		if err != nil && !errors.Is(err, drivers.ErrNotFound) && r.insist {
			r.before, r.err = lookupReply{}, err
			return
		}
	}
	provider := s.Provider(r.provider)
	r.err = provider.Terminate(ctx, r.cloudID)
	if errors.Is(r.err, drivers.ErrNotFound) && !r.mayLag {
		r.unknown, r.err = true, nil
		return
	}
	if r.err == nil && r.before.err != nil {
		// Terminating an instance that has ended succeeds too, so the failed check is made up for.
		late := r.ask(ctx, s)
		if late.found.End == drivers.EndRevoked {
			r.before = late
		} else if late.err != nil && !errors.Is(late.err, drivers.ErrNotFound) && r.recheck {
			r.undated, r.err = true, late.err
		}
	}
	if r.err != nil || !r.await {
		return
	}
	r.after, r.err = provider.Get(ctx, r.cloudID)
	if errors.Is(r.err, drivers.ErrNotFound) {
		r.err = nil
	} else if r.err == nil && r.after.State != drivers.StateEnded {
		r.err = fmt.Errorf("instance %s has not ended", r.cloudID)
	}
}

func (r terminateReply) apply(f *Fleet) {
	in := f.byID[r.id]
	if in == nil || !f.end(&in.terminating, r.ticket, r.err, in, "terminating an instance") {
		return
	}
	if r.undated {
		in.undatedEnds++
	}
	before := r.before.found
	switch {
	case !in.EndedAt.IsZero():
	case before.State == drivers.StateEnded:
		f.closeAccount(in, before.End, cmp.Or(before.EndedAt, f.likelyEnd(in, r.before.lastBeat)))
	case r.unknown && before.ID == "":
		f.closeAccount(in, drivers.EndUnknown, f.likelyEnd(in, r.before.lastBeat))
	case r.err == nil:
		f.closeAccount(in, cmp.Or(r.after.End, drivers.EndTerminated), cmp.Or(r.after.EndedAt, f.now.Market))
	case before.ID != "":
		in.listed = true
		f.seenAlive(in, before)
	}
	if r.err != nil {
		return
	}
	if in.CloudID != "" {
		f.strays.ended[in.CloudID] = f.now.Wall
	}
	in.terminated = true
	if !r.clearLater {
		f.enter(in, Gone)
	}
}
