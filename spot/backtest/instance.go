package backtest

import (
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
	"github.com/tenure/tenure/spot/internal/timeline"
)

// saves are the manifests in the bucket.
type saves struct {
	work   map[string]time.Duration   // by key
	newest map[string]checkpoint.Info // by attempt's prefix
	// finishedAt is when the result was saved, or 0.
	finishedAt instant
}

// An instance is a machine and its agent, which runs at most one attempt at a time.
type instance struct {
	drivers.Instance
	cloud                   *cloud
	market                  *market
	prefix                  string
	launched, notice, death instant
	clock                   instant // how far it has run

	control wire.Control
	unread  *wire.Control
	readAt  instant
	noticed bool
	run     *run
}

// A run is an attempt.
type run struct {
	wire.AttemptStatus
	orders wire.Attempt
	// pausedUntil is the end of its start-up, or of a checkpoint.
	pausedUntil instant
	saving      bool
	// answered is the last Attempt.CheckpointNow that it has acted on, and warned whether it has acted on the notice.
	answered int
	warned   bool
}

func (in *instance) obey(control wire.Control) {
	in.control, in.unread = control, nil
	if len(control.Attempts) == 0 {
		in.run = nil
		return
	}
	c, orders := in.cloud, control.Attempts[len(control.Attempts)-1]
	if in.run == nil || in.run.ID != orders.ID {
		r := &run{AttemptStatus: wire.AttemptStatus{ID: orders.ID, Phase: wire.PhaseStarting}, answered: orders.CheckpointNow}
		r.pausedUntil = in.clock + c.start(in.market, len(orders.Restore) > 0)
		if len(orders.Restore) > 0 {
			r.Restored, r.Work = orders.Restore[0], c.saves.work[orders.Restore[0]]
		}
		r.CheckpointWork, in.run = r.Work, r
	}
	in.run.orders = orders
}

func (in *instance) onlyReschedules(control wire.Control) bool {
	if in.run == nil || len(control.Attempts) != 1 {
		return false
	}
	was, now := in.run.orders, control.Attempts[0]
	return was.ID == now.ID && was.Stop == now.Stop && was.CheckpointNow == now.CheckpointNow
}

func (in *instance) working() bool {
	return in.run != nil && in.run.Phase == wire.PhaseRunning && !in.run.saving
}

// mark is the work at which the run next checkpoints or ends.
func (in *instance) mark() time.Duration {
	r, whole := in.run, in.cloud.opts.Task.Work
	for _, mark := range r.orders.Schedule.At {
		if mark > r.CheckpointWork {
			return min(mark, whole)
		}
	}
	if r.orders.Schedule.Every > 0 {
		return min(r.CheckpointWork+r.orders.Schedule.Every, whole)
	}
	return whole
}

func (in *instance) nextEvent() instant {
	if in.State == drivers.StateEnded {
		return timeline.Never
	}
	next := in.death
	if !in.noticed {
		next = min(next, in.notice)
	}
	if in.unread != nil {
		next = min(next, in.readAt)
	}
	switch r := in.run; {
	case in.working():
		next = min(next, in.clock+max(in.mark()-r.Work, 0))
	case r != nil && !r.Phase.Over():
		next = min(next, r.pausedUntil)
	}
	return next
}

func (in *instance) advance(to instant) {
	for in.State != drivers.StateEnded {
		next := in.nextEvent()
		if in.working() {
			in.run.Work += min(next, to) - in.clock
		}
		in.clock = min(next, to)
		if in.working() && in.cloud.opts.Task.Checkpoint == 0 && in.run.Work > in.run.CheckpointWork {
			in.save(false)
		}
		if next > to {
			return
		}
		in.act()
	}
}

// act does what is due at the instance's clock.
func (in *instance) act() {
	in.noticed = in.clock >= in.notice
	if in.unread != nil && in.clock >= in.readAt {
		in.obey(*in.unread)
	}
	if in.run != nil && !in.run.Phase.Over() {
		in.tend(in.run)
	}
	if in.clock >= in.death {
		in.cloud.revocations++
		in.end(drivers.EndRevoked, in.death)
	}
}

func (in *instance) tend(r *run) {
	c := in.cloud
	if in.clock >= r.pausedUntil {
		if r.saving {
			c.checkpoints++
			in.save(false)
		}
		r.Phase, r.saving = wire.PhaseRunning, false
	}
	unsaved := r.Work > r.CheckpointWork
	switch {
	case in.working() && r.Work >= c.opts.Task.Work:
		in.save(true)
		r.Phase, c.saves.finishedAt = wire.PhaseSucceeded, in.clock
	case r.orders.Stop == wire.StopNow || r.orders.Stop != "" && !unsaved:
		r.Phase = wire.PhaseStopped
		c.migrations++
	case !in.working():
	case unsaved && (r.orders.Stop != "" || r.orders.CheckpointNow > r.answered || in.noticed && !r.warned || r.Work >= in.mark()):
		r.saving, r.pausedUntil = true, in.clock+c.opts.Task.Checkpoint
		fallthrough
	default:
		r.answered, r.warned = r.orders.CheckpointNow, in.noticed
	}
}

func (in *instance) save(result bool) {
	r, saves := in.run, &in.cloud.saves
	info := checkpoint.Info{Key: checkpoint.ManifestKey(r.orders.Prefix, r.Checkpoints+1), Sequence: r.Checkpoints + 1, Work: r.Work, Result: result}
	saves.work[info.Key], saves.newest[r.orders.Prefix] = info.Work, info
	if !result {
		r.Checkpoints, r.CheckpointWork, r.CheckpointCost, r.CheckpointSize = info.Sequence, r.Work, in.cloud.opts.Task.Checkpoint, 1<<30
	}
}

func (in *instance) end(reason drivers.EndReason, at instant) {
	in.State, in.End, in.EndedAt = drivers.StateEnded, reason, timeline.Time(at)
	if in.OnDemand {
		in.cloud.charge(nil, in.launched, at)
	} else {
		in.cloud.charge(in.market, in.launched, at)
	}
}

func (in *instance) heartbeat() wire.Status {
	status := wire.Status{Beat: int64(in.clock-in.launched) + 1, ControlVersion: in.control.Version, Notice: in.noticed, Queues: true}
	if in.run != nil {
		status.Attempts = []wire.AttemptStatus{in.run.AttemptStatus}
	}
	return status
}
