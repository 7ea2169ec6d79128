// Package fleet owns instances: it launches and adopts them, watches that they
// live, tells their agents what to do, counts their cost, terminates them and
// ends strays. Jobs and healed applications are its clients.
//
// A Fleet is a state machine that does no I/O and reads no clock. Its client
// stores the records that have changed, then has a Site perform the calls, and
// hands the replies back. So no intent is acted on before it is durable.
package fleet

import (
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/wire"
)

// Options are a Fleet's settings.
type Options struct {
	Profile
	Book *market.Book
	// Tags select the instances to list. One that has them and that nobody claims is a stray.
	Tags map[string]string
	// Claimed, if set, reports whether a launch that this Fleet does not know belongs to somebody.
	Claimed func(launchID string) bool
	// Orders returns what an instance's agent should do. The Fleet fills in the version.
	Orders func(*Instance) wire.Control
	// Services is for instances that run a service and not tasks. A launch is
	// then safe to repeat, an instance is not gone until its provider shows
	// its end, and its objects are left for the client to read and delete.
	Services bool
}

// A Profile is what decisions need to know of a Site.
type Profile struct {
	Providers []string
	// BucketURL is how instances reach the mailbox.
	BucketURL string
	// Speed is how many times faster than the wall clock the providers' clock runs.
	Speed     float64
	Simulated bool
	// These are wall times: between reads of the bucket, between listings of a provider,
	// between an agent's heartbeats, and without one before its instance is given up.
	Poll, ListingPause, Heartbeat, Silence time.Duration
}

// Wall converts a duration on the providers' clock to the wall clock.
func (p Profile) Wall(d time.Duration) time.Duration { return time.Duration(float64(d) / p.Speed) }

// Market converts a wall duration to the providers' clock.
func (p Profile) Market(d time.Duration) time.Duration { return time.Duration(float64(d) * p.Speed) }

// Time is one moment on both clocks.
type Time struct{ Wall, Market time.Time }

// A Fleet is the instances of one Site. It is not safe for concurrent use.
type Fleet struct {
	opts      Options
	now       Time
	instances []*Instance // oldest first
	byID      map[string]*Instance
	tickets   retry.Tickets
	news      []News
	changed   []*Instance

	reading        retry.Op
	nextRead       time.Time // wall
	bucketFailedAt time.Time // market
	listings       []listing // by provider
	strays         strays
	// pending counts the launches without an answer, and window is how many
	// there may be for spot. A refusal shrinks the window to one, so that a
	// market without capacity is not asked sixteen times at once.
	pending, window int
}

// New returns an empty Fleet.
func New(opts Options) *Fleet {
	return &Fleet{
		opts: opts, byID: map[string]*Instance{}, window: maxPendingLaunches,
		listings: make([]listing, len(opts.Providers)), strays: strays{ended: map[string]time.Time{}},
	}
}

// SetTime must precede the other methods whenever time has passed.
func (f *Fleet) SetTime(now Time) { f.now = now }

// Instances returns those that are not gone, oldest first. The caller must not change the slice.
func (f *Fleet) Instances() []*Instance { return f.instances }

// Find returns the instance of a launch, or nil if it is unknown or gone.
func (f *Fleet) Find(launchID string) *Instance { return f.byID[launchID] }

// Request records the intent to launch an instance.
func (f *Fleet) Request(spec drivers.LaunchSpec, offer drivers.Offer) *Instance {
	in := f.add(Record{Spec: spec, Offer: offer, State: Requested, RequestedAt: f.now.Market})
	f.save(in)
	return in
}

// Adopt takes over an instance from the record that an earlier Fleet left.
func (f *Fleet) Adopt(record Record) *Instance {
	if record.State == Requested {
		record.State = Unconfirmed // the call may have been made
	}
	in := f.add(record)
	// The last orders may have been recorded and never written.
	in.adopted, in.staleOrders, in.inDoubt = true, true, true
	return in
}

func (f *Fleet) add(record Record) *Instance {
	in := &Instance{Record: record, heardAt: f.now.Wall, readAt: f.now.Wall}
	if in.State.Launching() {
		f.pending++
	}
	if in.State != Gone {
		f.instances, f.byID[in.Spec.ID] = append(f.instances, in), in
	}
	return in
}

// Forget drops an instance that somebody else has ended or taken over.
func (f *Fleet) Forget(in *Instance) {
	if in.State.Launching() {
		f.pending--
	}
	f.remove(in)
}

func (f *Fleet) remove(in *Instance) {
	// Callers may be ranging over the old slice.
	f.instances = slices.DeleteFunc(slices.Clone(f.instances), func(other *Instance) bool { return other == in })
	delete(f.byID, in.Spec.ID)
}

// Instruct has an instance's orders written again, because they have changed.
func (f *Fleet) Instruct(in *Instance) { in.staleOrders = true }

// Release has an instance terminated. While a launch's outcome is unknown it
// does nothing, so the client repeats it until the instance is gone.
func (f *Fleet) Release(in *Instance) {
	switch in.State {
	case Requested:
		if !in.launching.Busy() {
			f.enter(in, Gone)
		}
	case Booting, Running, Noticed, Lost:
		f.enter(in, Terminating)
	}
}

func (f *Fleet) enter(in *Instance, state State) {
	if in.State.Launching() && !state.Launching() {
		f.pending--
	}
	in.State = state
	f.save(in)
	if state == Gone {
		f.remove(in)
		f.tell(News{Kind: InstanceGone, Instance: in})
	}
}

func (f *Fleet) save(in *Instance) {
	if !in.unsaved {
		in.unsaved, f.changed = true, append(f.changed, in)
	}
}

// Changed returns, once, the instances whose records must be stored before any call is performed.
func (f *Fleet) Changed() []*Instance {
	changed := f.changed
	f.changed = nil
	for _, in := range changed {
		in.unsaved = false
	}
	return changed
}

// Watch returns the calls that are due and that only read.
func (f *Fleet) Watch() []Call {
	return slices.Concat(f.readHeartbeats(), f.list(), f.lookUp())
}

// Act returns the calls that are due and that change something.
func (f *Fleet) Act() (calls []Call) {
	for _, in := range f.instances {
		calls = append(calls, f.ActOn(in)...)
	}
	return append(calls, f.endStrays()...)
}

// ActOn is Act for one instance.
func (f *Fleet) ActOn(in *Instance) []Call {
	switch now := f.now.Wall; {
	case in.State.Launching() && in.launching.Due(now):
		return []Call{f.launch(in)}
	case in.State.Live() && in.staleOrders && in.instructing.Due(now):
		return []Call{instruct{in.instructing.Begin(&f.tickets), in.Spec.ID, in.Spec.Boot.Prefix, f.nextOrders(in)}}
	case in.State == Terminating && in.terminating.Due(now) && !in.instructing.Busy(): // orders in flight would outlive the clean-up
		return []Call{f.terminate(in)}
	}
	return nil
}

// Handle takes in the reply to a call.
func (f *Fleet) Handle(reply Reply) { reply.apply(f) }

// Wake is the wall time by which Watch and Act should be called again.
func (f *Fleet) Wake() time.Time {
	if !f.reading.Busy() && f.nextRead.After(f.now.Wall) {
		return f.nextRead
	}
	return f.now.Wall.Add(f.opts.Poll)
}

// end closes an Op, reports its failure, and returns false for a reply that is not awaited.
func (f *Fleet) end(op *retry.Op, ticket retry.Ticket, err error, in *Instance, doing string) bool {
	if !op.End(ticket, err, f.now.Wall, f.opts.Poll) {
		return false
	}
	if err != nil {
		f.tell(News{Kind: CallFailed, Instance: in, Detail: doing, Err: err})
	}
	return true
}
