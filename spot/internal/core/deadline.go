package core

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/sched/workflow"
	"github.com/tenure/tenure/spot"
)

// divideDeadline gives each task a deadline of its own. It schedules the tasks
// on as many lanes as there may be instances, and stretches that schedule to the
// job's deadline. A task that keeps its own then never holds up another.
func (j *job) divideDeadline() error {
	for _, t := range j.tasks {
		if t.history != nil {
			t.due, t.laneBefore, t.laneAfter = time.Time{}, nil, nil
		}
	}
	if j.spec.Deadline == 0 {
		return nil
	}
	schedule, err := j.lanes()
	if err != nil {
		return err
	}
	latestEnd := make([]time.Duration, len(j.tasks))
	lanes := map[int]*task{}
	for _, slot := range schedule.Slots {
		t := j.tasks[slot.Task]
		latestEnd[t.index] = schedule.Makespan
		if t.state == TaskSucceeded && t.history == nil {
			continue
		}
		t.touch()
		t.laneBefore, lanes[slot.Processor] = lanes[slot.Processor], t
		if t.laneBefore != nil {
			t.laneBefore.laneAfter = t
		}
	}
	// A task is due when the first that waits for it must start, or else with the job.
	for _, slot := range schedule.Slots {
		t := j.tasks[slot.Task]
		if t.history == nil {
			continue
		}
		for _, before := range append([]*task{t.laneBefore}, t.needs...) {
			if before != nil {
				latestEnd[before.index] = min(latestEnd[before.index], slot.Start)
			}
		}
	}
	stretch := float64(j.spec.Deadline) / float64(schedule.Makespan)
	for _, t := range j.tasks {
		if t.history != nil {
			t.due = j.request.SubmittedAt.Add(time.Duration(stretch * float64(latestEnd[t.index])))
		}
	}
	return nil
}

// lanes schedules the job on as many like processors as there may be instances.
func (j *job) lanes() (workflow.Schedule, error) {
	// The margin comes from the job and not from measurements, so that every controller finds the same lanes.
	margin := cmp.Or(j.spec.Restart, defaultRestart)
	graph, err := j.graph(func(t *task) time.Duration { return t.estimate + margin })
	if err != nil {
		return workflow.Schedule{}, err
	}
	return workflow.HEFT{}.Schedule(context.Background(), graph, j.platform(1), nil)
}

// checkDeadline refuses a deadline that on-demand instances could not meet.
func (j *job) checkDeadline() error {
	schedule, err := j.lanes()
	if err != nil || schedule.Makespan <= j.spec.Deadline {
		return err
	}
	return &Refusal{"deadline", fmt.Errorf("%w: on %d on-demand instances the job takes %v, more than %v",
		spot.ErrDeadline, len(j.platform(1).Processors), schedule.Makespan, j.spec.Deadline)}
}

// platform has a processor for each instance that the job could use with so many copies of each task.
func (j *job) platform(copies int) workflow.Platform {
	return workflow.Platform{Processors: make([]workflow.Processor, min(j.spec.Parallel, copies*len(j.tasks)))}
}

// keepDeadlines starts, checkpoints and moves a job's tasks as its deadline policy says. At most one in each lane is ready.
func (s *scheduler) keepDeadlines(j *job) {
	for _, l := range j.leases {
		for _, a := range l.attempts {
			if t := a.task; t.state == TaskRunning && t.replacement == nil && a == t.current() {
				a.reviewDeadline()
			}
		}
	}
	for _, k := range j.readyClasses() {
		for _, t := range slices.Backward(slices.Clone(k.ready)) {
			if !j.site.book.Surveyed(k.need) {
				j.stalled = j.whyNoPlacement(t.demand(false, 0))
			} else if move := t.decide(nil); move.Mode == spot.Waiting {
				j.stalled = Waiting{For: "spot capacity", Detail: "the deadline leaves time for that"}
			} else if s.place(t, move.Mode == spot.OnDemand) {
				t.reviewAt = j.now()
			}
		}
	}
}

// reviewDeadline asks whether a running task should checkpoint, or change between spot and on-demand.
func (a *attempt) reviewDeadline() {
	t, j := a.task, a.task.job
	if a.ended || a.Stop != "" || !a.lease.State.Live() || j.now().Before(t.reviewAt) && !a.replan || !j.site.book.Surveyed(t.class.need) {
		return
	}
	move := t.decide(a)
	t.reviewAt = j.now().Add(move.Within)
	switch {
	case move.Mode == spot.Waiting:
		a.stop(stopOrder(move.Checkpoint))
	case move.Mode != a.lease.mode():
		t.replaceBy(t.launchBest(move.Mode == spot.OnDemand))
		if move.Mode == spot.OnDemand {
			t.reviewAt = j.now() // should that launch fail, try the next pool at once
		}
	case move.Checkpoint:
		a.CheckpointNow++
		a.amend()
		t.reviewAt = j.now().Add(j.windDown())
	}
}

// decide puts a task, and its attempt if it has one, to the deadline policy.
func (t *task) decide(a *attempt) spot.Move {
	j, s := t.job, t.job.site
	// The policy wants upper bounds, which include the polls that an order and its answer take.
	reaction := s.Market(4 * s.Poll)
	if !s.Simulated {
		reaction += s.ListingPause
	}
	left := t.remainder(0)
	left.Restart += left.Restart/4 + reaction
	left.Checkpoint += left.Checkpoint/4 + reaction
	progress := spot.Progress{Task: left, TimeLeft: t.due.Sub(j.now()), OnDemandPrice: s.book.Cheapest(t.class.need, true)}
	if a != nil {
		progress.Mode, progress.Unsaved = a.lease.mode(), min(max(a.Work-t.savedWork(), 0), left.Work)
		if a.State != AttemptRunning {
			progress.Task.Startup = max(left.Restart-j.now().Sub(a.Created), reaction)
		}
	}
	if progress.Mode != spot.OnSpot {
		if open := t.resumable(s.book.Open(j.now(), t.demand(false, j.restartCost()))); len(open) > 0 {
			progress.SpotAvailable, progress.Spot = true, open[0].Choice.Pool
		}
	}
	if !t.spec().saves() {
		return decideUnsaved(progress)
	}
	return j.spec.DeadlinePolicy.Decide(progress)
}

// decideUnsaved lets a task without checkpoints try spot only while there is time to do it all twice.
func decideUnsaved(p spot.Progress) spot.Move {
	move := spot.Move{Mode: p.Mode, Within: time.Hour}
	if p.Mode == spot.Waiting && p.TimeLeft < 2*(p.Task.Restart+p.Task.Work) {
		move.Mode = spot.OnDemand
	} else if p.Mode == spot.Waiting && p.SpotAvailable {
		move.Mode = spot.OnSpot
	}
	return move
}
