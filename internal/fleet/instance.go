package fleet

import (
	"cmp"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
)

// State is where an instance is in its life. docs/architecture.md has the diagram.
type State string

// The states of an instance, in the order in which it can pass through them.
const (
	Requested   State = "requested"   // the intent is recorded
	Unconfirmed State = "unconfirmed" // the launch may have happened
	Booting     State = "booting"     // its agent has not reported
	Running     State = "running"
	Noticed     State = "noticed"     // its revocation is announced
	Lost        State = "lost"        // it has ended or been given up, and is not yet released
	Terminating State = "terminating" // which also frees what an ended instance still holds
	Gone        State = "gone"
)

// Launching reports whether the provider has yet to answer the launch.
func (s State) Launching() bool { return s == Requested || s == Unconfirmed }

// Live reports whether the instance is launched and may be working.
func (s State) Live() bool { return s == Booting || s == Running || s == Noticed }

// A Record is what must be stored of an instance. Its times are on the providers' clock.
type Record struct {
	Spec           drivers.LaunchSpec `json:"spec"`
	Offer          drivers.Offer      `json:"offer"`
	State          State              `json:"state"`
	CloudID        string             `json:"cloud_id,omitempty"`
	ControlVersion int64              `json:"control_version"`

	RequestedAt time.Time `json:"requested_at"`
	LaunchedAt  time.Time `json:"launched_at,omitzero"`
	// AliveAt is when it was last known to run.
	AliveAt  time.Time `json:"alive_at,omitzero"`
	NoticeAt time.Time `json:"notice_at,omitzero"`
	// End is set once it is of no more use. EndedAt is set once it costs no more.
	End     drivers.EndReason `json:"end,omitempty"`
	EndedAt time.Time         `json:"ended_at,omitzero"`
	Cost    float64           `json:"cost"`
	// OtherCost is at the offer's other prices, for the time and for the bytes that the agent has Transferred.
	OtherCost   float64 `json:"other_cost,omitempty"`
	Transferred int64   `json:"transferred,omitempty"`
}

// An Instance is a Record and what has been observed since. Clients only read it.
type Instance struct {
	Record
	// Status is the agent's latest heartbeat.
	Status wire.Status
	// Address is the first that the provider gives.
	Address string
	// Risk says why the machine may fail soon, if it may.
	Risk string
	// Why says how it was lost.
	Why string

	// Failure is what the provider or the boot log says went wrong, if anything.
	Failure error

	adopted     bool
	verified    bool // it has been seen alive since it was requested or adopted
	listed      bool // by Get or List, so ErrNotFound no longer means "not yet"
	inDoubt     bool // it may have ended; a look-up will tell
	staleOrders bool
	unsaved     bool
	terminated  bool
	undatedEnds int // terminations that succeeded while no look-up did
	// These are wall times: of the last new heartbeat, the last read, and the last orders written.
	heardAt, readAt, instructedAt time.Time
	// excusedUntil is the wall time that a silent agent has to report after an outage of the bucket.
	excusedUntil time.Time

	launching, instructing, lookingUp, terminating retry.Op
}

// Usable reports whether an instance is fit to be given more work.
func (in *Instance) Usable() bool {
	switch in.State {
	case Requested, Unconfirmed:
		return true
	case Booting, Running:
		return !in.inDoubt && in.Risk == ""
	}
	return false
}

// Trouble is the error that holds the instance up, or that ended its launch, if there is one.
func (in *Instance) Trouble() error {
	switch {
	case in.State == Terminating:
		return in.terminating.Err
	case in.CloudID == "":
		return in.launching.Err
	}
	return in.instructing.Err
}

// Price is what an instance costs per hour now.
func (f *Fleet) Price(in *Instance) float64 {
	if !in.EndedAt.IsZero() || in.State == Gone {
		return 0
	}
	return f.opts.Book.Price(&in.Spec, &in.Offer, f.now.Market)
}

// Account brings an instance's cost up to date. One that may have ended while
// nobody watched is not charged further until that is known.
func (f *Fleet) Account(in *Instance) {
	if in.verified && in.EndedAt.IsZero() && !in.LaunchedAt.IsZero() {
		f.charge(in, f.now.Market)
	}
}

func (f *Fleet) charge(in *Instance, until time.Time) {
	in.Cost = f.opts.Book.Cost(&in.Spec, &in.Offer, in.LaunchedAt, until)
	in.Transferred = max(in.Transferred, in.Status.Transferred) // an adopted instance has no status yet
	in.OtherCost = in.Offer.OtherPrice*max(until.Sub(in.LaunchedAt), 0).Hours() + in.Offer.TransferPrice*float64(in.Transferred)/(1<<30)
}

// closeAccount fixes an instance's cost, and keeps its lifetime as evidence.
func (f *Fleet) closeAccount(in *Instance, reason drivers.EndReason, at time.Time) {
	if !in.NoticeAt.IsZero() && !in.Spec.OnDemand {
		reason = drivers.EndRevoked // its tasks had only left ahead of the end
	}
	in.End, in.EndedAt = cmp.Or(in.End, reason, drivers.EndUnknown), at
	f.save(in)
	if in.LaunchedAt.IsZero() {
		return
	}
	f.charge(in, at)
	if in.Spec.OnDemand {
		return
	}
	// Some clouds leave no trace of an evicted instance, so an unexplained end counts against the market.
	lifetime := spot.Lifetime{
		Start: in.LaunchedAt, Duration: max(at.Sub(in.LaunchedAt), 0),
		Revoked: in.End == drivers.EndRevoked || in.End == drivers.EndUnknown,
	}
	f.opts.Book.Retain(in.Spec.Market, lifetime)
	f.tell(News{Kind: LifetimeKnown, Instance: in, Lifetime: lifetime})
	if in.End == drivers.EndRevoked {
		f.opts.Book.Revoked(f.now.Market, in.Spec.Market)
		f.tell(News{Kind: InstanceRevoked, Instance: in})
	}
}

// likelyEnd dates an end for which the provider gives no time: soon after the last sign of life.
func (f *Fleet) likelyEnd(in *Instance, lastBeat time.Time) time.Time {
	last := cmp.Or(in.LaunchedAt, in.RequestedAt)
	for _, sign := range []time.Time{in.AliveAt, lastBeat} {
		if sign.After(last) {
			last = sign
		}
	}
	if end := last.Add(f.opts.Market(f.opts.ListingPause)); end.Before(f.now.Market) {
		return end
	}
	return f.now.Market
}
