package runner

import (
	"context"
	"fmt"
	"time"

	"github.com/tenure/tenure/sched/workflow"
	"github.com/tenure/tenure/spot"
)

// divideDeadline gives each task a deadline of its own. It schedules the tasks
// on as many lanes as there may be instances, and stretches that schedule to the
// job's deadline. A task that keeps its own then never holds up another.
func (p *corePlanner) divideDeadline(ctx context.Context) error {
	if p.job.Deadline == 0 {
		return nil
	}
	// The margin comes from the job and not from measurements, so that every controller finds the same lanes.
	margin := p.job.Checkpoint.restart()
	schedule, err := p.listSchedule(ctx, func(t *task) time.Duration { return t.Estimate + margin })
	if err != nil {
		return err
	}
	if p.fresh && schedule.Makespan > p.job.Deadline {
		return fmt.Errorf("%w: deadline: %w: on %d on-demand instances the job takes %v, more than %v",
			ErrInvalid, spot.ErrDeadline, min(p.job.Limits.parallel(), len(p.tasks)), schedule.Makespan, p.job.Deadline)
	}
	stretch := float64(p.job.Deadline) / float64(schedule.Makespan)
	latestEnd := map[*task]time.Duration{}
	lanes := map[int]*task{}
	for _, slot := range schedule.Slots {
		t := p.tasks[slot.Task]
		t.laneBefore, lanes[slot.Processor] = lanes[slot.Processor], t
		latestEnd[t] = schedule.Makespan
	}
	// A task is due when the first that waits for it must start, or else with the job.
	for _, slot := range schedule.Slots {
		t := p.tasks[slot.Task]
		for _, before := range append([]*task{t.laneBefore}, t.needs...) {
			latestEnd[before] = min(latestEnd[before], slot.Start)
		}
	}
	for _, t := range p.tasks {
		t.due = p.record.SubmittedAt.Add(time.Duration(stretch * float64(latestEnd[t])))
	}
	return nil
}

// listSchedule runs HEFT on as many like processors as there may be instances.
func (p *corePlanner) listSchedule(ctx context.Context, work func(*task) time.Duration) (workflow.Schedule, error) {
	graph, err := p.graph(work)
	if err != nil {
		return workflow.Schedule{}, err
	}
	return workflow.HEFT{}.Schedule(ctx, graph, p.platform(1), nil)
}

// platform has a processor for each instance that the job could use with so many copies of each task.
func (p *corePlanner) platform(copies int) workflow.Platform {
	return workflow.Platform{Processors: make([]workflow.Processor, min(p.job.Limits.parallel(), copies*len(p.tasks)))}
}

func (p *corePlanner) startByDeadline(t *task) {
	if move := p.decide(t, nil); move.Mode != spot.Waiting && p.place(t, move.Mode == spot.OnDemand) {
		t.reviewAt = p.now
	}
}

// reviewDeadline asks whether a running task should checkpoint, or change between spot and on-demand.
func (p *corePlanner) reviewDeadline(t *task) {
	a := t.current()
	if a.ended || a.Stop != "" || a.instance.Phase != phaseLive || p.now.Before(t.reviewAt) && !a.replan {
		return
	}
	move := p.decide(t, a)
	t.reviewAt = p.now.Add(move.Within)
	switch {
	case move.Mode == spot.Waiting:
		p.stop(a, stopOrder(move.Checkpoint))
	case move.Mode != a.instance.mode():
		t.adoptHeir(p.launchBest(t, move.Mode == spot.OnDemand))
		if move.Mode == spot.OnDemand {
			t.reviewAt = p.now // should that launch fail, try the next pool at once
		}
	case move.Checkpoint:
		a.CheckpointNow++
		p.amend(a)
		t.reviewAt = p.now.Add(p.windDown())
	}
}

// decide puts a task, and its attempt if it has one, to the deadline policy.
func (p *corePlanner) decide(t *task, a *attempt) spot.Move {
	// The policy wants upper bounds, which include the polls that an order and its answer take.
	reaction := p.site.market(4 * p.site.poll)
	if !p.site.simulated {
		reaction += pollsPerListing * p.site.poll
	}
	left := p.spotTask(t, 0)
	left.Restart += left.Restart/4 + reaction
	left.Checkpoint += left.Checkpoint/4 + reaction
	progress := spot.Progress{Task: left, TimeLeft: t.due.Sub(p.now)}
	if a != nil {
		progress.Mode, progress.Unsaved = a.instance.mode(), min(max(a.Work-t.saved(), 0), left.Work)
		if !a.Started {
			progress.Task.Startup = max(left.Restart-p.now.Sub(a.Created), reaction)
		}
	}
	if progress.Mode != spot.OnSpot {
		if open := p.openPlacements(t, false); len(open) > 0 {
			progress.SpotAvailable, progress.Spot = true, open[0].choice.Pool
		}
	}
	if onDemand := p.pools.onDemand(p.need(t)); len(onDemand) > 0 {
		progress.OnDemandPrice = onDemand[0].price()
	}
	if t.spec.CheckpointMode == ModeNone {
		return decideUnsaved(progress)
	}
	if p.opts.DeadlinePolicy != nil {
		return p.opts.DeadlinePolicy.Decide(progress)
	}
	return spot.KeepSlack{}.Decide(progress)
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
