package instance

import (
	"cmp"
	"context"
	"time"

	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/internal/wire"
)

// A lostError says why an instance can no longer be used.
type lostError struct {
	why    string
	notice bool // the instance still works
}

func (e lostError) Error() string { return e.why }

// A departure is how far the program has got with leaving an instance. Its times are on this machine's clock.
type departure struct {
	instance string
	// leaveBy is when to stop waiting for a spare. It is zero until there is a notice.
	leaveBy    time.Time
	spareTried time.Time
	// risk is why the machine may fail soon. It stands while there is a spare, so that none is left over.
	risk               string
	spared, spareUnfit bool
	spareAfter         time.Time
}

// look brings what is known of an instance up to date. It changes nothing outside.
func (t *tenant) look(ctx context.Context, s *state) (*fleet.Instance, error) {
	in := t.track(s)
	t.Refresh()
	// A heartbeat or a listing may raise a doubt that the second round settles.
	for range 2 {
		t.perform(ctx, t.Watch())
	}
	if !in.State.Live() {
		return in, nil
	}
	return in, t.BucketErr()
}

// watch returns the agent's status, with a lostError if the instance is gone or going.
func (c *Controller) watch(ctx context.Context, s *state) (wire.Status, error) {
	in, err := c.fleet.look(ctx, s)
	if err != nil {
		return in.Status, err
	}
	if c.leaving.instance != s.Instance {
		c.leaving = departure{instance: s.Instance}
	}
	if in.Risk != "" || !c.leaving.spared {
		c.leaving.risk = in.Risk
	}
	switch {
	case !in.State.Live():
		return in.Status, lostError{why: cmp.Or(in.Why, "instance "+s.Instance+" is being released")}
	case in.State == fleet.Noticed:
		// The other half of the warning is for stopping the program's dependents.
		c.leaving.leaveBy = cmp.Or(c.leaving.leaveBy, time.Now().Add(c.fleet.site.Wall(s.Notice/2)))
		return in.Status, lostError{why: "instance " + s.Instance + " is about to be revoked", notice: true}
	}
	return in.Status, nil
}
