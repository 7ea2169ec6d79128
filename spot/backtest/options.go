// Package backtest replays Tenure's decisions on a market's history, beside
// simpler rules, to show what they would have cost.
//
// [Run] replays jobs and [Check] tests the promise of safe times. Both walk
// forward: a decision sees only what was known when it was made. The policies
// first-job and returning are the runner's own controller, on a simulated cloud
// that hides the history from it. The others are rules that may read that history.
//
// # Method
//
//   - The first launch takes no restart time, except under a deadline.
//   - A revocation comes at the trace's time, and its notice that long before it, except for a
//     share Options.MissedNotices. A refused launch is free. A move between regions costs
//     Options.Egress, except for the oracle.
//   - The 95% intervals come from a bootstrap over blocks of three days or more. In the JSON,
//     extra_waste_ci is for the difference from the first policy.
//   - Histories with only lifetimes are pooled by provider. The first half is learnt from, and
//     instances live as drawn from the second.
package backtest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/tenure/tenure/spot"
)

// ErrNoHistory is wrapped by the error for histories that are all too short to replay.
var ErrNoHistory = errors.New("not enough history")

// Replay is what Run and Check have in common.
type Replay struct {
	// Bid applies to histories with prices. With the zero Bid no price revokes an instance.
	Bid spot.Bid
	// OnDemandPrice is the on-demand price per hour. If it is 0, the price is
	// OnDemandRatio (default 3) times the median spot price of the warm-up.
	// In a history without prices a spot instance costs 1 an hour.
	OnDemandPrice, OnDemandRatio float64
	// WarmUp is how much of each history is only learnt from. The default is 14
	// days of prices or 7 of availability, but at most half of the history.
	WarmUp time.Duration
	// Every is the time between jobs (default 367 minutes) or test launches (65).
	Every time.Duration
	// NewEstimator makes the estimator for one history. The default is a spot.Model.
	NewEstimator func() (spot.Estimator, error)
}

// Options describe the job that Run replays.
type Options struct {
	Replay
	// Task's Work is required. A Checkpoint of 0 means that work is saved as it
	// is done. Startup is the time before work begins on the first instance,
	// and under a deadline it is Restart.
	Task spot.Task
	// Failover lets a job use any of the markets whose histories overlap, as if they were equally fast.
	Failover bool
	// Deadline, if set, is counted from each job's start, and allows on-demand instances.
	Deadline time.Duration
	// Published is the share of instances that the cloud advertises as interrupted
	// within 30 days. Only first-job and returning hear of it. 0 is no figure.
	Published float64
	// MissedNotices is the share of revocations that come without their notice.
	MissedNotices float64
	// Egress is the cost of moving a checkpoint to another region. The oracle does not pay it.
	Egress float64
	// Starts, if set, are when jobs start, in place of WarmUp and Every.
	Starts []time.Time
	// Checkpoints and Deadlines are your own policies, replayed under these names.
	Checkpoints map[string]spot.CheckpointPolicy
	Deadlines   map[string]spot.DeadlinePolicy
	// Only, if set, names the policies to replay. A name that spot.ParseCheckpointPolicy reads will do.
	Only []string
	// Seed draws lifetimes for histories that have nothing else, and the confidence intervals.
	Seed uint64
}

func (r *Replay) prepare(every time.Duration) error {
	r.Every, r.OnDemandRatio = cmp.Or(r.Every, every), cmp.Or(r.OnDemandRatio, 3)
	if r.Every < time.Minute || r.WarmUp < 0 {
		return fmt.Errorf("%w: launches must be at least a minute apart, and the warm-up not negative", spot.ErrInvalid)
	}
	if !(r.OnDemandPrice >= 0 && r.OnDemandRatio > 0) || math.IsInf(r.OnDemandPrice+r.OnDemandRatio, 0) {
		return fmt.Errorf("%w: the on-demand price must be a positive number", spot.ErrInvalid)
	}
	if r.NewEstimator == nil {
		r.NewEstimator = func() (spot.Estimator, error) { return spot.NewModel(spot.ModelOptions{}) }
	}
	return nil
}

// longest bounds the durations of a job, so that sums of them cannot overflow.
const longest = 365 * day

func (o *Options) prepare() error {
	t := &o.Task
	if t.Work <= 0 {
		return fmt.Errorf("%w: the work must be longer than 0", spot.ErrInvalid)
	}
	for _, d := range []time.Duration{t.Work, t.Checkpoint, t.Restart, t.Startup, t.Notice, t.MaxInterval, o.Deadline} {
		if d < 0 || d > longest {
			return fmt.Errorf("%w: a job's durations must be from 0 to 365 days, not %v", spot.ErrInvalid, d)
		}
	}
	if !(o.Published >= 0 && o.Published <= 1 && o.MissedNotices >= 0 && o.MissedNotices <= 1) {
		return fmt.Errorf("%w: the published rate and the missed notices are shares from 0 to 1", spot.ErrInvalid)
	}
	if !(o.Egress >= 0) || math.IsInf(o.Egress, 0) {
		return fmt.Errorf("%w: the cost of egress must be 0 or more", spot.ErrInvalid)
	}
	if o.Deadline > 0 {
		t.Startup = t.Restart
		if err := spot.CheckDeadline(*t, o.Deadline); err != nil {
			return err
		}
	}
	return o.Replay.prepare(367 * time.Minute)
}
