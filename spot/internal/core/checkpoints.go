package core

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
)

const (
	defaultCheckpointCost = time.Minute
	defaultRestart        = 3 * time.Minute
	// maxMarks bounds the size of an instance's orders. Marks beyond the next matter only while the controller is away.
	maxMarks = 64
)

func (j *job) checkpointCost() time.Duration {
	return cmp.Or(j.record.CheckpointCost, j.spec.CheckpointCost, defaultCheckpointCost)
}

// learnFromUnsavedNotice raises a guessed checkpoint cost that a notice has proved too low.
// Otherwise the plan would go on relying on notices, and might never measure a checkpoint.
func (a *attempt) learnFromUnsavedNotice() {
	j, l := a.task.job, a.lease
	if j.record.CheckpointCost > 0 || a.Checkpoints > 0 || a.Follows() || !a.task.spec().saves() {
		return
	}
	if l.End != drivers.EndRevoked || l.NoticeAt.IsZero() || a.Started.IsZero() {
		return
	}
	ran, notice := l.NoticeAt.Sub(a.Started), l.EndedAt.Sub(l.NoticeAt)
	if min(ran, notice) <= j.checkpointCost() {
		return
	}
	j.record.CheckpointCost = 2 * notice
	a.emit(EventWarning, a.Work, fmt.Sprintf("no checkpoint was finished within a notice of %v, so more are scheduled; checkpoint.cost says how long one takes", notice.Round(time.Second)))
}

func (j *job) restartCost() time.Duration {
	return cmp.Or(max(j.record.RestartCost, j.spec.Restart), defaultRestart)
}

// remainder describes what is left of a task after its newest checkpoint.
func (t *task) remainder(startup time.Duration) spot.Task {
	j := t.job
	left := spot.Task{
		Work: t.workLeft(t.savedWork()), Checkpoint: j.checkpointCost(), Restart: j.restartCost(),
		Startup: startup, MaxInterval: j.spec.MaxInterval,
	}
	if !t.spec().saves() {
		left.Checkpoint, left.MaxInterval = left.Work, 0 // too dear ever to be chosen
	}
	return left
}

// planCheckpoints schedules an attempt's checkpoints, at its start and after each one.
func (a *attempt) planCheckpoints() {
	t, l, j := a.task, a.lease, a.task.job
	a.replan = false
	if !t.spec().saves() {
		return
	}
	a.Schedule = wire.Schedule{Every: j.spec.MaxInterval}
	switch {
	case l.Spec.OnDemand:
		if !j.spec.OnDemand && j.spec.Deadline == 0 && t.savedWork() == 0 {
			// It goes back to spot only once it has shown that it can be saved.
			trial := max(3*j.restartCost(), 10*j.checkpointCost())
			if trial < min(t.workLeft(0)/2, cmp.Or(j.spec.MaxInterval, t.workLeft(0))) {
				a.Schedule.At = []time.Duration{trial}
			}
		}
	case l.State.Launching() && j.site.book.Refusing(&l.Spec):
		// Most such launches are refused again, so the plan waits for the answer.
		a.Schedule.Every, a.replan = min(cmp.Or(j.spec.MaxInterval, time.Hour), time.Hour), true
	default:
		from, left := t.savedWork(), t.remainder(0)
		if a.savedWork > 0 {
			from, left.Work = a.savedWork, t.workLeft(a.savedWork)
		}
		if a.State != AttemptRunning && (l.State.Launching() || l.State == fleet.Booting) {
			left.Startup = left.Restart
		}
		a.Schedule = j.marks(from, left, j.site.book.Forecast(j.now(), l.Offer, t.demand(false, 0), l.LaunchedAt))
	}
	a.amend()
}

func (j *job) marks(from time.Duration, left spot.Task, pool spot.Pool) wire.Schedule {
	left.Notice, left.MissedNotices = pool.Notice, pool.MissedNotices
	marks := j.spec.CheckpointPolicy.Schedule(left, pool.Forecast)
	var last time.Duration
	var schedule wire.Schedule
	for _, mark := range marks[:min(len(marks), maxMarks)] {
		schedule.At, last = append(schedule.At, from+mark), mark
	}
	if len(marks) > maxMarks {
		schedule.Every = marks[maxMarks] - last
		return schedule
	}
	// Every takes over once the marks are used up, so it must not fall before the estimate.
	tail := left.Work - last
	schedule.Every = tail + max(tail/8, left.Checkpoint)
	if left.MaxInterval > 0 {
		schedule.Every = min(schedule.Every, left.MaxInterval)
	}
	return schedule
}
