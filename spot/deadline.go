package spot

import (
	"errors"
	"fmt"
	"time"
)

// A Mode is what a task with a deadline runs on.
type Mode int

// The modes.
const (
	Waiting Mode = iota // no instance
	OnSpot
	OnDemand
)

// String returns "waiting", "spot" or "on-demand".
func (m Mode) String() string {
	switch m {
	case OnSpot:
		return "spot"
	case OnDemand:
		return "on-demand"
	}
	return "waiting"
}

// ErrDeadline is wrapped by the error for a deadline that on-demand instances could not meet.
var ErrDeadline = errors.New("the deadline cannot be met")

// CheckDeadline returns an error unless a task that starts now on an on-demand instance ends within timeLeft.
func CheckDeadline(t Task, timeLeft time.Duration) error {
	if need := t.Restart + t.Work; need > timeLeft {
		return fmt.Errorf("%w: starting up and working take %v, and it is %v away", ErrDeadline, need, timeLeft)
	}
	return nil
}

// Progress is where a task with a deadline stands.
type Progress struct {
	// Task's Restart must be an upper bound on a changeover: the time from the
	// loss of one instance until work resumes on the next. So must its Checkpoint.
	Task Task
	// Unsaved is the part of Task.Work that is done, but in no checkpoint yet.
	Unsaved  time.Duration
	TimeLeft time.Duration
	// Mode is Waiting at first and after a revocation.
	Mode Mode
	// SpotAvailable is false if a spot launch is known to fail now.
	SpotAvailable bool
	// Spot is the best spot pool, with the forecast for a launch now. It may be
	// left empty while Mode is OnSpot or SpotAvailable is false.
	Spot          Pool
	OnDemandPrice float64
}

// A Move is what a task with a deadline should do next.
type Move struct {
	Mode Mode
	// Checkpoint asks for a checkpoint now, before any change of mode.
	Checkpoint bool
	// Within is the latest time, from now, at which to ask again. It is above 0.
	Within time.Duration
}

// A DeadlinePolicy mixes spot and on-demand instances. It is asked again after
// a revocation, a refused launch or a checkpoint, when spot capacity comes or
// goes, and when the last Move's Within has passed; but not during a checkpoint.
// On-demand instances take only the checkpoints that it asks for.
type DeadlinePolicy interface {
	Decide(Progress) Move
}

// KeepSlack is the default DeadlinePolicy. It never lets a task get to where a
// revocation would leave too little time to finish on demand from the last
// checkpoint. It spends the slack on waiting for spot capacity, but keeps some
// back, to return from on-demand whenever a spot instance is likely to pay.
//
//   - On spot, it checkpoints before the slack runs out, or goes on demand if too little work would
//     be saved.
//   - Waiting, it takes spot if there is any, and otherwise waits until only a reserve is left, of
//     at most 40% of the work.
//   - On demand, it returns to spot when the forecast says that this saves more than the
//     changeovers and the slack it uses, which counts for more when it is short.
type KeepSlack struct{}

// Decide implements DeadlinePolicy.
func (KeepSlack) Decide(p Progress) Move {
	t := p.Task
	// slack is the time to spare if the instance were lost now.
	slack := p.TimeLeft - t.Work - t.Restart
	// stretch is the least work on spot that is worth a checkpoint.
	stretch := max(3*t.Checkpoint, time.Minute)
	entry := t.Restart + stretch + t.Checkpoint
	switch p.Mode {
	case OnSpot:
		switch {
		case t.Startup+t.Work-p.Unsaved <= slack:
			return Move{Mode: OnSpot, Within: max(slack, time.Second)}
		case slack > t.Checkpoint:
			return Move{Mode: OnSpot, Within: slack - t.Checkpoint}
		case p.Unsaved >= stretch:
			return Move{Mode: OnSpot, Checkpoint: true, Within: max(t.Checkpoint, time.Second)}
		}
		return Move{Mode: OnDemand, Checkpoint: p.Unsaved > t.Checkpoint, Within: time.Hour}
	case OnDemand:
		if p.SpotAvailable && t.Startup == 0 && slack+p.Unsaved-t.Checkpoint >= entry && p.spotPays() {
			return Move{Mode: OnSpot, Checkpoint: p.Unsaved > 0, Within: t.Restart + stretch}
		}
		return Move{Mode: OnDemand, Within: max(t.Restart, 5*time.Minute)}
	}
	if p.SpotAvailable && slack >= entry {
		return Move{Mode: OnSpot, Within: slack - t.Checkpoint}
	}
	if reserve := entry + p.reserve(); slack > reserve {
		return Move{Mode: Waiting, Within: slack - reserve}
	}
	return Move{Mode: OnDemand, Within: max(t.Restart, 5*time.Minute)}
}

// reserve is the slack that doing the rest of the work on spot may well use up.
// A market that has run dry tends to come back fitfully, whatever its usual lifetime.
func (p Progress) reserve() time.Duration {
	const fitfulLifetime, largestShare = 2 * time.Hour, 0.4
	return time.Duration(float64(p.Task.Work) * min(largestShare, redoRate(p.Task, fitfulLifetime)-1))
}

// slackWorth is the hours of work on spot that an hour of slack could buy later: one by waiting
// for capacity or, where slack is short, a share of the work that each hour of it must carry.
func (p Progress) slackWorth() float64 {
	const share = 0.4
	work := p.Task.Work - p.Unsaved
	slack := max(p.TimeLeft-work-p.Task.Restart, time.Minute)
	return max(1, share*float64(work)/float64(slack))
}

// spotPays reports whether leaving an on-demand instance is expected to save more than the slack that it uses is worth.
func (p Progress) spotPays() bool {
	t := p.Task
	t.Work, t.Startup, t.Notice, t.MissedNotices = t.Work-p.Unsaved, t.Restart, p.Spot.Notice, p.Spot.MissedNotices
	s := newOutlook(p.Spot.Forecast).pace(t)
	changeovers := t.Checkpoint.Minutes() + (1-s.finished)*t.Restart.Minutes()
	saving := (s.kept-changeovers)*p.OnDemandPrice - s.lived*p.Spot.Price
	return saving > p.slackWorth()*(s.lived-s.kept+changeovers)*max(0, p.OnDemandPrice-p.Spot.Price)
}
