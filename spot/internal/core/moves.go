package core

import (
	"fmt"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
)

// A task moves by make-before-break: it leaves its instance only once the
// replacement has been launched. A refused launch therefore costs it nothing.

// considerMove asks, just after a checkpoint, whether another pool would finish the task for less.
func (a *attempt) considerMove() {
	t, l, j := a.task, a.lease, a.task.job
	alone := len(l.attempts) == 1 && len(t.open) == 1 && l.slots <= 1
	free := a.Stop == "" && t.replacement == nil && t.due.IsZero() && t.state == TaskRunning
	if !alone || !free || a.Checkpoints == 0 || l.Spec.OnDemand || !j.site.fleet.CanLaunch(false) {
		return
	}
	if better, ok := j.site.book.Better(j.now(), t.demand(false, j.restartCost()), &l.Spec, &l.Offer, l.LaunchedAt); ok && t.fitOf(better.Offer.Market) == cpuFits {
		t.replaceBy(t.launchAt(better))
	}
}

// overlaps reports whether an instance is a replacement for one that is still at work. The two count as one against a limit.
func (l *lease) overlaps() bool {
	return l.replaces != nil && l.replaces.current() != nil && l.replaces.current().lease.End == ""
}

func (t *task) replaceBy(l *lease) {
	if l != nil {
		t.replacement, l.replaces = l, t
	}
}

// move stops a task's attempt once its replacement exists, and then starts it there.
func (l *lease) move() {
	t := l.replaces
	a := t.current()
	switch {
	case a == nil:
		t.replacement, l.replaces = nil, nil
		l.assign(t, AttemptStarting)
	case l.State.Live() && a.Stop == "":
		a.stop(stopOrder(a.Work-t.savedWork() > t.job.checkpointCost())) // less work is quicker done again than saved
		a.emit(EventMoving, a.Work, fmt.Sprintf("to %v, %v", l.Spec.Market, l.mode()))
	}
}

func stopOrder(checkpoint bool) wire.Stop {
	if checkpoint {
		return wire.StopAfterCheckpoint
	}
	return wire.StopNow
}

func (l *lease) mode() spot.Mode {
	if l.Spec.OnDemand {
		return spot.OnDemand
	}
	return spot.OnSpot
}
