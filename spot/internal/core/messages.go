package core

import (
	"time"

	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/spot/checkpoint"
	"github.com/tenure/tenure/spot/internal/record"
)

// An Input is something that has happened outside the Core.
type Input interface{ apply(*Core) }

// An Effect is I/O that the Core wants done. Each must be answered by its
// Input, with an error if need be. An answer may come late, or twice.
type Effect interface{ site() string }

// SiteOf is the key of the site at which an effect takes place.
func SiteOf(e Effect) string { return e.site() }

// Output is the outcome of a step. Its parts must be carried out in this order.
type Output struct {
	// Writes refers to the Core's records, so it must be committed before the next step.
	Writes record.Batch
	// Fence is set if an effect changes something. The commit must then prove,
	// even without writes, that this controller still holds the state.
	Fence   bool
	Effects []Effect
	Updates []Update
	// Learned has the IDs of the lifetimes that the estimator has been told.
	Learned []string
	// Wake is the wall time of the next step if no input comes. It is zero if there is no job.
	Wake time.Time
}

// An Update is a job's news for its user.
type Update struct {
	ID, Name string
	// Events has the number 0 if it only tells of progress, and is then not stored.
	Events EventBatch
	// Ended is set once the job has left the Core, and Cause if an error ended it.
	Ended bool
	Cause error
}

// Loaded brings a job that the Core does not have.
type Loaded struct {
	Stored
	Spec Spec
	// Profile describes the site at Request.Site.
	Profile fleet.Profile
	// Delivers says whether the output folder is on this machine.
	Delivers bool
	// Missing are delivered tasks whose folder is no longer there.
	Missing []int
}

// Revised brings a changed Request for a job that the Core has. Spec matters only if the job is to run.
type Revised struct {
	Request *Request
	Spec    Spec
}

// Blocked tells of a job that this controller cannot run, and why. Its Stored has at least the header and the leases.
type Blocked struct {
	Stored
	Why string
}

// LimitsSet brings the state's limits.
type LimitsSet struct{ Limits }

// A Ref says what an effect is about.
type Ref struct {
	Site, Job string
	Task      int
	Attempt   string
	Ticket    retry.Ticket
}

func (r Ref) site() string { return r.Site }

// FleetCall is answered by FleetReply.
type FleetCall struct {
	Ref
	Call fleet.Call
}

// FleetReply answers FleetCall.
type FleetReply struct {
	Ref
	Reply fleet.Reply
}

// AskMarkets is answered by MarketsAsked.
type AskMarkets struct {
	Ref
	Question market.Question
}

// MarketsAsked answers AskMarkets.
type MarketsAsked struct {
	Ref
	Survey market.Survey
}

// ListSaved asks for an attempt's manifests. With a CloudID it also asks whether that instance has been revoked.
type ListSaved struct {
	Ref
	Prefix            string
	Provider, CloudID string
}

// SavedListed answers ListSaved.
type SavedListed struct {
	Ref
	Manifests []checkpoint.Info
	Revoked   bool
	Err       error
}

// Prune deletes the checkpoints that no longer count.
type Prune struct {
	Ref
	Options checkpoint.PruneOptions
	// Over are the prefixes of attempts that are over.
	Over []string
	// Last is set if only the task's result is kept.
	Last bool
}

// Pruned answers Prune. Emptied are those of Over in which nothing saved is left.
type Pruned struct {
	Prune
	Emptied []string
	Err     error
}

// Deliver copies a result to the folder Name in Output.
type Deliver struct {
	Ref
	Manifest, Output, Name string
	// Replace says that the folder holds an earlier result of the task, to be set aside.
	Replace bool
}

// Delivered answers Deliver. Err wraps checkpoint.ErrBucket if another try may
// help, and checkpoint.ErrCorrupt if the result is lost.
type Delivered struct {
	Deliver
	Err error
}

// Upload puts back the job's agents if they are missing, and with Files its files.
type Upload struct {
	Ref
	Files bool
}

// Uploaded answers Upload. Err wraps checkpoint.ErrBucket if another try may help.
type Uploaded struct {
	Upload
	Err error
}
