package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/wire"
)

const (
	maxPendingLaunches = 16
	// These bound the attempts to learn a launch's outcome: while that stays
	// unknown, and while the repeats fail outright. What it started is then a stray.
	maxLaunchRepeats, maxRefusedRepeats = 20, 4
)

var errRanUnlisted = errors.New("the instance has run but is not listed")

// CanLaunch reports whether few enough launches await an answer.
func (f *Fleet) CanLaunch(onDemand bool) bool {
	return f.pending < f.window || onDemand && f.pending < maxPendingLaunches
}

type launch struct {
	ticket retry.Ticket
	spec   drivers.LaunchSpec
	orders wire.Control
	// unconfirmed has the instance of an earlier call looked for first.
	unconfirmed bool
}

type launchReply struct {
	ticket   retry.Ticket
	id       string
	instance drivers.Instance
	// asked is false if err came before the provider was asked to launch.
	asked    bool
	err      error
	lastBeat time.Time
}

func (f *Fleet) launch(in *Instance) Call {
	return launch{in.launching.Begin(&f.tickets), in.Spec, f.nextOrders(in), in.State == Unconfirmed && !f.opts.Services}
}

func (c launch) perform(ctx context.Context, s *Site) Reply {
	r := launchReply{ticket: c.ticket, id: c.spec.ID}
	provider := s.Provider(c.spec.Market.Provider)
	r.err = s.Mailbox.WriteControl(ctx, c.spec.Boot.Prefix, c.orders)
	if r.err == nil && c.unconfirmed {
		r.instance, r.lastBeat, r.err = c.find(ctx, s, provider)
	}
	if r.err != nil || r.instance.ID != "" {
		return r
	}
	r.asked = true
	r.instance, r.err = provider.Launch(ctx, c.spec)
	switch {
	case r.err == nil:
	case ctx.Err() != nil:
		r.err = errors.Join(drivers.ErrOutcomeUnknown, r.err)
	case refusal(r.err):
		_ = s.Mailbox.Clear(ctx, c.spec.Boot.Prefix) // at worst a small object stays until gc
	}
	return r
}

// find looks for the instance of an unconfirmed launch. It returns a zero
// Instance if the launch is safe to repeat. That is not so once the instance has
// run, since it may have vanished, and a second would write over its checkpoints.
func (c launch) find(ctx context.Context, s *Site, provider drivers.Provider) (drivers.Instance, time.Time, error) {
	status, writtenAt, err := s.Mailbox.ReadStatus(ctx, c.spec.Boot.Prefix)
	if err != nil || status.Beat == 0 {
		return drivers.Instance{}, time.Time{}, err
	}
	listed, err := provider.List(ctx, c.spec.Tags)
	if i := slices.IndexFunc(listed, func(in drivers.Instance) bool { return in.LaunchID == c.spec.ID }); i >= 0 {
		return listed[i], time.Time{}, nil
	}
	return drivers.Instance{}, s.marketTime(writtenAt), cmp.Or(err, errRanUnlisted)
}

func refusal(err error) bool {
	return errors.Is(err, drivers.ErrNoCapacity) || errors.Is(err, drivers.ErrPriceTooLow) || errors.Is(err, drivers.ErrQuota)
}

func (r launchReply) apply(f *Fleet) {
	in := f.byID[r.id]
	if in == nil || !in.launching.End(r.ticket, r.err, f.now.Wall, f.opts.Poll) {
		return
	}
	again := News{Kind: CallFailed, Instance: in, Detail: "launching", Err: r.err}
	switch {
	case r.err == nil:
		f.launched(in, r.instance)
	// A cloud's listing may only be late; a simulator's never is.
	case errors.Is(r.err, errRanUnlisted) && (f.opts.Simulated || f.now.Wall.Sub(in.heardAt) > f.opts.Silence):
		in.LaunchedAt = in.RequestedAt
		f.lose(in, drivers.EndUnknown, f.likelyEnd(in, r.lastBeat), "its launch was never confirmed, and it has ended")
	case !r.asked, errors.Is(r.err, drivers.ErrThrottled):
		f.tell(again)
	case refusal(r.err):
		f.window = 1
		if f.opts.Book.Refused(f.now.Market, &in.Spec, r.err) {
			f.tell(News{Kind: LaunchRefused, Instance: in, Err: r.err})
		}
		f.enter(in, Gone)
	case errors.Is(r.err, drivers.ErrNotFound) && in.State == Unconfirmed:
		f.lose(in, drivers.EndUnknown, f.now.Market, "an earlier call launched it, and it is long gone")
	case errors.Is(r.err, drivers.ErrOutcomeUnknown) && in.launching.Failures < maxLaunchRepeats,
		in.State == Unconfirmed && !errors.Is(r.err, drivers.ErrInvalid) && in.launching.Failures < maxRefusedRepeats:
		f.enter(in, Unconfirmed)
		f.tell(again)
	default:
		f.abandon(in, r.err)
	}
}

func (f *Fleet) launched(in *Instance, found drivers.Instance) {
	in.CloudID, in.LaunchedAt = found.ID, cmp.Or(found.LaunchedAt, f.now.Market)
	in.heardAt, in.readAt, in.instructedAt = f.now.Wall, f.now.Wall, f.now.Wall
	in.inDoubt = found.State == drivers.StateEnded
	if !in.inDoubt {
		f.seenAlive(in, found)
	}
	f.enter(in, Booting)
	f.window = min(2*f.window, maxPendingLaunches)
	f.opts.Book.Launched(&in.Spec)
	f.tell(News{Kind: InstanceLaunched, Instance: in})
}

// abandon gives a launch up after an error that no market explains.
func (f *Fleet) abandon(in *Instance, err error) {
	f.window = 1
	f.opts.Book.Failed(f.now.Market, &in.Spec)
	f.tell(News{Kind: LaunchFailed, Instance: in, Err: err})
	if in.State == Unconfirmed || errors.Is(err, drivers.ErrOutcomeUnknown) {
		f.lose(in, drivers.EndUnknown, f.now.Market, fmt.Sprint("its launch was never confirmed: ", err))
	} else {
		f.enter(in, Gone)
	}
}
