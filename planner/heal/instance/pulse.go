package instance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/wire"
)

// pollsPerGet spares the provider's API: the bucket is read that much more often.
const pollsPerGet = 5

// A lostError says why an instance can no longer be used.
type lostError struct {
	why    string
	notice bool // the instance still works
}

func (e lostError) Error() string { return e.why }

// A pulse is what has been seen of one instance, on this machine's clock.
type pulse struct {
	instance string
	beat     int64
	heard    time.Time // when beat last grew
	read     time.Time // when the bucket last answered
	asked    time.Time // when the provider was last asked
	host     string
	end      error
	// leaveBy is when to stop waiting for a spare. It is zero until there is a notice.
	leaveBy    time.Time
	spareTried time.Time
	// risk is why the machine may fail soon. It stands while there is a spare, so that none is left over.
	risk               string
	spared, spareUnfit bool
	spareAfter         time.Time
}

// sound returns the agent's status, with a lostError if the instance is gone or going.
func (c *Controller) sound(ctx context.Context, s *state) (wire.Status, error) {
	status, err := link.ReadStatus(ctx, c.site.Bucket, s.Launch.Boot.Prefix)
	if err != nil {
		return status, err
	}
	p, now := &c.pulse, time.Now()
	if p.instance != s.Instance {
		*p = pulse{instance: s.Instance}
	}
	// While the bucket was out of reach, the agent may not have been able to write either.
	if status.Beat != p.beat || now.Sub(p.read) > c.opts.Silence/2 {
		p.beat, p.heard = status.Beat, now
	}
	p.read = now
	silent := now.Sub(p.heard) > c.opts.Silence
	if p.end == nil && now.Sub(p.asked) >= pollsPerGet*c.opts.Poll {
		p.asked = now
		// A provider that does not answer changes nothing: the heartbeat decides.
		switch instance, err := c.site.Provider.Get(ctx, s.Instance); {
		case errors.Is(err, drivers.ErrNotFound) && (silent || s.Ready && now.Sub(p.heard) > 2*s.Control.Heartbeat):
			p.end = lostError{why: "the provider no longer knows instance " + s.Instance}
		case err != nil:
		case instance.State == drivers.StateEnded:
			p.end = lostError{why: fmt.Sprintf("instance %s has ended (%s)", s.Instance, instance.End)}
		default:
			if len(instance.Addresses) > 0 {
				p.host = instance.Addresses[0]
			}
			if risk := c.riskOf(ctx, instance); risk != "" || !p.spared {
				p.risk = risk
			}
		}
	}
	switch {
	case p.end != nil:
		err = p.end
	case status.Exited:
		err = lostError{why: "the agent of instance " + s.Instance + " has left"}
	case silent && status.Beat > 0:
		err = lostError{why: fmt.Sprintf("instance %s has been silent for %s", s.Instance, c.opts.Silence)}
	case status.Notice:
		err = lostError{why: "instance " + s.Instance + " is about to be revoked", notice: true}
		p.leaveBy = cmp.Or(p.leaveBy, now.Add(c.patience(s)))
	}
	if err != nil {
		c.shunned = s.Launch.Market
	}
	return status, err
}
