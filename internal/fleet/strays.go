package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/retry"
)

// sweepFailures is the number of failed calls after which a sweep is no longer waited for.
const sweepFailures = 3

// A Sweep is a request to look for strays: instances that carry the fleet's
// tags and have no record, as after a launch that was given up as unanswered.
type Sweep int

type strays struct {
	retry.Op
	sweep Sweep
	found []stray
	// ended has the wall time of each recent termination, which a listing may not show yet.
	ended map[string]time.Time
}

type stray struct{ provider, cloudID, launchID string }

// Sweep has every provider listed soon.
func (f *Fleet) Sweep() Sweep {
	f.strays.sweep++
	return f.strays.sweep
}

// Swept reports whether a sweep has ended every stray, as far as the providers answer.
func (f *Fleet) Swept(sweep Sweep) bool {
	for _, l := range f.listings {
		if l.answered < sweep && l.Failures < sweepFailures {
			return false
		}
	}
	return len(f.strays.found) == 0 && !f.strays.Busy() || f.strays.Failures >= sweepFailures
}

// Tagged reports whether an instance carries all the tags. A provider that
// ignores a listing's filter must not cost someone else an instance.
func Tagged(in drivers.Instance, tags map[string]string) bool {
	for key, value := range tags {
		if in.Tags[key] != value {
			return false
		}
	}
	return true
}

func billed(in drivers.Instance) bool { return in.State != drivers.StateEnded || in.Leftover }

func (f *Fleet) claimed(s stray) bool {
	if in := f.byID[s.launchID]; in != nil {
		// A repeated launch starts a second instance if the first was not yet visible.
		return in.CloudID == s.cloudID || in.State.Launching()
	}
	return f.opts.Claimed != nil && f.opts.Claimed(s.launchID)
}

func (f *Fleet) findStrays(provider string, listed []drivers.Instance) {
	maps.DeleteFunc(f.strays.ended, func(_ string, at time.Time) bool { return f.now.Wall.Sub(at) > 4*f.opts.ListingPause })
	f.strays.found = slices.DeleteFunc(f.strays.found, func(s stray) bool { return s.provider == provider })
	for _, in := range listed {
		s := stray{provider, in.ID, in.LaunchID}
		if _, ending := f.strays.ended[in.ID]; !ending && billed(in) && !f.claimed(s) && Tagged(in, f.opts.Tags) {
			f.strays.found = append(f.strays.found, s)
		}
	}
}

type endStrays struct {
	ticket retry.Ticket
	strays []stray
}

type endStraysReply struct {
	ticket retry.Ticket
	ended  []string
	err    error
}

func (f *Fleet) endStrays() []Call {
	f.strays.found = slices.DeleteFunc(f.strays.found, f.claimed)
	if len(f.strays.found) == 0 || !f.strays.Due(f.now.Wall) {
		return nil
	}
	c := endStrays{f.strays.Begin(&f.tickets), f.strays.found}
	f.strays.found = nil // those that fail to end are in the next listing
	return []Call{c}
}

func (c endStrays) perform(ctx context.Context, s *Site) Reply {
	r := endStraysReply{ticket: c.ticket}
	for _, in := range c.strays {
		err := s.Provider(in.provider).Terminate(ctx, in.cloudID)
		if err == nil {
			r.ended = append(r.ended, in.cloudID)
		} else if !errors.Is(err, drivers.ErrNotFound) {
			r.err = errors.Join(r.err, err)
		}
	}
	return r
}

func (r endStraysReply) apply(f *Fleet) {
	if !f.end(&f.strays.Op, r.ticket, r.err, nil, "terminating a stray instance") {
		return
	}
	for _, id := range r.ended {
		f.strays.ended[id] = f.now.Wall
	}
	if r.err != nil {
		for i := range f.listings {
			f.listings[i].answered = 0 // so that a sweep waits for another try
		}
	}
}
