package core

import (
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
)

// A task moves by make-before-break: it leaves its instance only once the
// replacement has been launched. A refused launch therefore costs it nothing.

// considerMove asks whether another pool, or on-demand, would finish a task without a deadline for less.
func (a *attempt) considerMove() {
	t, l, j := a.task, a.lease, a.task.job
	free := a.Stop == "" && t.replacement == nil && j.spec.Deadline == 0 && !j.spec.OnDemand && a.State != AttemptQueued
	if !free || !a.alone() || !l.State.Live() || !a.replan && !t.reviewDue() || t.workLeft(a.Work) < j.restartCost() || !j.site.fleet.CanLaunch(false) {
		return
	}
	v := t.decide(a)
	if !l.Spec.OnDemand && len(j.site.book.Offers(t.class.need)) == 1 {
		v.Within = time.Hour // with no other market, little but news changes the verdict
	}
	t.reviewIn(v.Within)
	t.sendProbe(v)
	switch {
	case v.launch != nil:
		t.replaceBy(t.launchAt(*v.launch))
		t.reviewIn(0) // should that launch fail, try the next pool at once
	case v.Dear != nil:
		t.replaceBy(t.launchInsteadOf(v.Dear))
	}
}

// alone reports whether an attempt is its task's only one, and has its instance to itself.
func (a *attempt) alone() bool {
	return len(a.lease.attempts) == 1 && len(a.task.open) == 1 && a.lease.slots <= 1
}

// overlaps reports whether an instance is a probe, or a replacement for one that is still at work. Neither counts against a limit.
func (l *lease) overlaps() bool {
	return l.probe || l.replaces != nil && l.replaces.current() != nil && l.replaces.current().lease.End == ""
}

func (t *task) replaceBy(l *lease) {
	if l != nil {
		t.replacement, l.replaces = l, t
	}
}

// move stops a task's attempts once its replacement exists, and then starts it there.
// The tasks that share an instance with it leave too.
func (l *lease) move() {
	t := l.replaces
	if t.current() == nil {
		t.replacement, l.replaces = nil, nil
		l.assign(t, AttemptStarting)
		return
	}
	if !l.State.Live() {
		return
	}
	for _, own := range t.open {
		if own.Stop != "" {
			continue
		}
		leaving := []*attempt{own}
		if own.lease.slots > 1 {
			leaving, own.lease.retired = own.lease.attempts, true
		}
		for _, a := range leaving {
			a.stop(stopOrder(a.Work-a.task.savedWork() > t.job.checkpointCost())) // less work is quicker done again than saved
			a.emit(EventMoving, a.Work, fmt.Sprintf("to %v, %v", l.Spec.Market, l.mode()))
		}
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
