package fleet

import (
	"context"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/retry"
)

// A listing is the watch on one provider. Listing costs a few requests however many instances there are.
type listing struct {
	retry.Op
	begunAt time.Time // wall
	// begun and answered are the sweeps that the latest call, and the latest reply, cover.
	begun, answered Sweep
}

type list struct {
	ticket   retry.Ticket
	provider int
	name     string
	tags     map[string]string
	// expected were live before the call. A later one could be missing from the reply.
	expected []string
}

type listReply struct {
	list
	listed []drivers.Instance
	risks  map[string]string
	err    error
}

func (f *Fleet) list() (calls []Call) {
	for i, name := range f.opts.Providers {
		l, pause := &f.listings[i], f.opts.ListingPause
		if l.answered < f.strays.sweep {
			pause = min(pause, time.Second)
		}
		if !l.Due(f.now.Wall) || f.now.Wall.Sub(l.begunAt) < pause {
			continue
		}
		l.begunAt, l.begun = f.now.Wall, f.strays.sweep
		c := list{ticket: l.Begin(&f.tickets), provider: i, name: name, tags: f.opts.Tags}
		for _, in := range f.instances {
			if in.State.Live() && in.Spec.Market.Provider == name {
				c.expected = append(c.expected, in.Spec.ID)
			}
		}
		calls = append(calls, c)
	}
	return calls
}

func (c list) perform(ctx context.Context, s *Site) Reply {
	r := listReply{list: c}
	r.listed, r.err = s.Provider(c.name).List(ctx, c.tags)
	if s.Risk != nil {
		r.risks = map[string]string{}
		for _, in := range r.listed {
			if in.State == drivers.StateRunning {
				r.risks[in.ID] = s.Risk(ctx, in)
			}
		}
	}
	return r
}

func (r listReply) apply(f *Fleet) {
	l := &f.listings[r.provider]
	if !f.end(&l.Op, r.ticket, r.err, nil, "listing "+r.name) {
		return
	}
	byID := make(map[string]*drivers.Instance, len(r.listed))
	for i := range r.listed {
		byID[r.listed[i].ID] = &r.listed[i]
	}
	for _, id := range r.expected {
		// A listing that has failed, as in one region of several, tells only of those that it has.
		if in := f.byID[id]; in != nil && in.State.Live() && (r.err == nil || byID[in.CloudID] != nil) {
			f.listed(in, byID[in.CloudID], r.risks[in.CloudID])
		}
	}
	if r.err == nil {
		l.answered = l.begun
		f.findStrays(r.name, r.listed)
	}
}

func (f *Fleet) listed(in *Instance, found *drivers.Instance, risk string) {
	switch {
	case found == nil:
		// Listings lag behind launches, so the absence of a new instance says little.
		in.inDoubt = in.inDoubt || in.listed || f.now.Wall.Sub(in.heardAt) > 2*f.opts.ListingPause
	case found.State != drivers.StateEnded:
		in.listed, in.inDoubt = true, in.Status.Exited || f.silent(in)
		f.seenAlive(in, *found)
		if risk != "" && in.Risk == "" {
			f.tell(News{Kind: InstanceAtRisk, Instance: in, Detail: risk})
		}
		in.Risk = risk
	case found.End == drivers.EndUnknown || found.EndedAt.IsZero() && !in.verified || in.State == Booting && found.End != drivers.EndRevoked:
		in.listed, in.inDoubt = true, true // a look-up tells more
	default:
		f.ended(in, *found, time.Time{})
	}
}
