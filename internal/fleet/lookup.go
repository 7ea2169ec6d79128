package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/retry"
)

const maxLookups = 8

// ErrNeverReported is the Err of LaunchFailed for an instance that did not boot.
var ErrNeverReported = errors.New("the agent never reported; check the image, and the instance's access to the bucket")

// A lookup asks the provider about one instance that may have ended.
type lookup struct {
	ticket                        retry.Ticket
	id, provider, cloudID, prefix string
	booting                       bool
}

type lookupReply struct {
	lookup
	found drivers.Instance
	err   error
	// lastBeat is when the agent last wrote, if the instance seems to have ended.
	// beatErr is set if that is all there is to date the end by, and could not be read.
	lastBeat time.Time
	beatErr  error
	bootLog  string
}

func (f *Fleet) lookUp() (calls []Call) {
	free := maxLookups
	for _, in := range f.instances {
		if in.lookingUp.Busy() {
			free--
		}
	}
	for _, in := range f.instances {
		if in.State.Live() && in.inDoubt && free > 0 && in.lookingUp.Due(f.now.Wall) {
			free--
			calls = append(calls, lookup{in.lookingUp.Begin(&f.tickets), in.Spec.ID, in.Spec.Market.Provider, in.CloudID, in.Spec.Boot.Prefix, in.State == Booting})
		}
	}
	return calls
}

func (c lookup) perform(ctx context.Context, s *Site) Reply { return c.ask(ctx, s) }

func (c lookup) ask(ctx context.Context, s *Site) lookupReply {
	r := lookupReply{lookup: c}
	r.found, r.err = s.Provider(c.provider).Get(ctx, c.cloudID)
	if errors.Is(r.err, drivers.ErrNotFound) || r.err == nil && r.found.State == drivers.StateEnded {
		_, writtenAt, err := s.Mailbox.ReadStatus(ctx, c.prefix)
		r.lastBeat = s.marketTime(writtenAt)
		if r.found.EndedAt.IsZero() && !errors.Is(err, link.ErrDamaged) {
			r.beatErr = err
		}
	}
	if keeper, ok := s.Mailbox.(bootLogKeeper); ok && c.booting {
		r.bootLog = keeper.BootLogEnd(ctx, c.prefix)
	}
	return r
}

func (r lookupReply) apply(f *Fleet) {
	in, notFound := f.byID[r.id], errors.Is(r.err, drivers.ErrNotFound)
	failure := r.err
	if notFound {
		failure = nil
	}
	if in == nil {
		return
	}
	undatable := r.beatErr != nil && !in.verified && in.Status.Beat == 0
	if undatable {
		failure = r.beatErr
	}
	if !f.end(&in.lookingUp, r.ticket, failure, in, "asking after an instance") || undatable {
		return
	}
	in.lookingUp.Delay(f.now.Wall.Add(f.opts.ListingPause))
	if !in.State.Live() {
		return
	}
	if r.bootLog != "" {
		in.Failure = errors.New("its boot log ends: " + r.bootLog)
	}
	if !r.lastBeat.IsZero() && in.State == Booting {
		f.enter(in, Running) // it booted and ended between two readings
	}
	switch {
	case notFound && f.vanished(in):
		f.lose(in, drivers.EndUnknown, f.likelyEnd(in, r.lastBeat), "the provider no longer knows instance "+in.CloudID)
	case r.err == nil && r.found.State == drivers.StateEnded:
		f.ended(in, r.found, r.lastBeat)
	case in.Status.Exited:
		f.lose(in, drivers.EndTerminated, time.Time{}, "the agent of instance "+in.CloudID+" has left")
	case f.silent(in):
		f.lose(in, drivers.EndFailed, time.Time{}, fmt.Sprintf("instance %s has been silent for %v", in.CloudID, f.opts.Silence))
	case r.err == nil:
		in.listed, in.inDoubt = true, false
		f.seenAlive(in, r.found)
	}
}

// vanished reports whether "not found" can be believed. A new instance may not
// be visible yet, and one whose heartbeats go on exists whatever the provider says.
func (f *Fleet) vanished(in *Instance) bool {
	quiet := in.readAt.Sub(in.heardAt) > f.opts.Heartbeat+2*f.opts.Poll
	return in.Status.Exited || f.silent(in) || in.State == Noticed || quiet && f.oldEnoughToBeKnown(in)
}

func (f *Fleet) oldEnoughToBeKnown(in *Instance) bool {
	return in.listed || f.opts.Wall(f.now.Market.Sub(in.LaunchedAt)) > f.opts.Silence
}

func (f *Fleet) seenAlive(in *Instance, found drivers.Instance) {
	in.verified, in.AliveAt = true, f.now.Market
	if len(found.Addresses) > 0 {
		in.Address = found.Addresses[0]
	}
}

// ended records an end that the provider reports.
func (f *Fleet) ended(in *Instance, found drivers.Instance, lastBeat time.Time) {
	at := found.EndedAt
	if at.IsZero() {
		at = f.likelyEnd(in, lastBeat)
	}
	if found.Failure != nil {
		// The agent takes any SIGTERM for a notice, and the provider knows better.
		in.Failure, in.NoticeAt = found.Failure, time.Time{}
	}
	if errors.Is(found.Failure, drivers.ErrNoCapacity) {
		at = in.LaunchedAt // it never had a machine to pay for
	}
	f.lose(in, found.End, at, fmt.Sprintf("instance %s has ended (%s)", in.CloudID, found.End))
}

// lose gives an instance up. With a zero time it may still run, and costs until it is terminated.
func (f *Fleet) lose(in *Instance, reason drivers.EndReason, at time.Time, why string) {
	if !in.NoticeAt.IsZero() && !in.Spec.OnDemand {
		reason = drivers.EndRevoked
	}
	in.End, in.Why = cmp.Or(reason, drivers.EndUnknown), why
	if !at.IsZero() {
		f.closeAccount(in, in.End, at)
	}
	neverBooted := in.State == Booting && in.End != drivers.EndRevoked && !in.adopted
	f.enter(in, Lost)
	f.tell(News{Kind: InstanceLost, Instance: in})
	switch {
	case neverBooted && refusal(in.Failure):
		f.opts.Book.Refused(f.now.Market, &in.Spec, in.Failure)
		f.tell(News{Kind: LaunchRefused, Instance: in, Err: in.Failure})
	case neverBooted:
		cause := ErrNeverReported
		if in.Failure != nil {
			cause = fmt.Errorf("%w: %w", cause, in.Failure)
		}
		f.opts.Book.Failed(f.now.Market, &in.Spec)
		f.tell(News{Kind: LaunchFailed, Instance: in, Err: cause})
	}
}
