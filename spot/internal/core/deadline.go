package core

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/wire"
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

// lanes schedules the job on as many like processors as there are lanes.
func (j *job) lanes() (workflow.Schedule, error) {
	// The margin comes from the job and not from measurements, so that every controller finds the same lanes.
	margin := cmp.Or(j.spec.Restart, defaultRestart)
	graph, err := j.graph(func(t *task) time.Duration { return t.estimate + margin })
	if err != nil {
		return workflow.Schedule{}, err
	}
	return workflow.HEFT{}.Schedule(context.Background(), graph, workflow.Platform{Processors: make([]workflow.Processor, j.laneCount())}, nil)
}

// laneCount is how many tasks can run at once. Only like tasks can count on sharing an instance.
func (j *job) laneCount() int {
	lanes := j.spec.Parallel
	if len(j.classes) == 1 {
		lanes *= max(j.spec.Share, 1)
	}
	return min(lanes, len(j.tasks))
}

// checkDeadline refuses a deadline that on-demand instances could not meet.
func (j *job) checkDeadline() error {
	schedule, err := j.lanes()
	if err != nil || schedule.Makespan <= j.spec.Deadline {
		return err
	}
	return &Refusal{"deadline", fmt.Errorf("%w: on %d on-demand instances the job takes %v, more than %v",
		spot.ErrDeadline, min(j.spec.Parallel, len(j.tasks)), schedule.Makespan, j.spec.Deadline)}
}

// platform has a processor for each instance that the job could use with so many copies of each task.
func (j *job) platform(copies int) workflow.Platform {
	return workflow.Platform{Processors: make([]workflow.Processor, min(j.spec.Parallel, copies*len(j.tasks)))}
}

// keepDeadlines starts, checkpoints and moves a job's tasks as its deadline policy says. At most one in each lane is ready.
func (s *scheduler) keepDeadlines(j *job) {
	for _, l := range j.leases {
		for _, a := range l.attempts {
			if t := a.task; t.state == TaskRunning && a == t.foremost() && !l.beingReplaced() {
				a.reviewDeadline()
			}
		}
	}
	for _, k := range j.readyClasses() {
		for _, t := range slices.Backward(slices.Clone(k.ready)) {
			if j.site.book.Surveyed(k.need) {
				s.startOrWait(t)
			} else {
				j.stalled = j.whyNoPlacement(t.demand(false, 0))
			}
		}
	}
}

// foremost returns the attempt that has done the most.
func (t *task) foremost() *attempt {
	return slices.MaxFunc(t.open, func(a, b *attempt) int { return cmp.Compare(a.Work, b.Work) })
}

func (l *lease) beingReplaced() bool {
	return slices.ContainsFunc(l.attempts, func(a *attempt) bool { return a.task.replacement != nil })
}

func (s *scheduler) startOrWait(t *task) {
	j := t.job
	// A slot on an instance that others are using is paid for.
	if t.join(func(l *lease) bool { return len(l.attempts) > 0 && l.Spec.OnDemand }) {
		return
	}
	if t.waits && !t.reviewDue() {
		j.stalled = waitingWithSlack
		return
	}
	v := t.decide(nil)
	t.sendProbe(v)
	t.waits = false
	switch {
	case v.Mode != spot.OnDemand && t.join(func(l *lease) bool { return len(l.attempts) > 0 }):
	case v.Mode == spot.Waiting:
		j.stalled, t.waits = waitingWithSlack, true
		if opens := j.site.book.NextOpening(j.now()); !opens.IsZero() {
			v.Within = min(v.Within, opens.Sub(j.now()))
		}
		t.reviewIn(v.Within)
	case slices.ContainsFunc(j.leases, func(l *lease) bool { return l.replaces != nil && l.slots > 1 && l.State.Live() }):
		// It follows the task that it shared an instance with.
	case s.placeAs(t, v):
		t.reviewIn(0)
	default:
		t.join(func(l *lease) bool { return len(l.attempts) > 0 }) // whose tasks then move together
	}
}

var waitingWithSlack = Waiting{For: "spot capacity", Detail: "the deadline leaves time for that"}

// join starts a task on an instance of its job that has room and suits, if there is one.
func (t *task) join(suits func(*lease) bool) bool {
	for _, l := range t.job.leases {
		if l.hasRoom() && suits(l) && l.fits(t.class, l.Spec.OnDemand) && !t.shuns(l) && !l.beingReplaced() {
			l.assign(t, AttemptStarting)
			t.waits = false
			t.reviewIn(0)
			return true
		}
	}
	return false
}

func (s *scheduler) placeAs(t *task, v verdict) bool {
	j := t.job
	j.choosing.pending = &v
	defer func() { j.choosing.pending = nil }()
	placed := s.place(t, v.Mode == spot.OnDemand)
	if placed && v.Dear != nil {
		j.advise("%s; going on demand", t.whyDear(v.Dear))
	}
	return placed
}

// reviewDeadline asks whether a running task should checkpoint, move, or change between spot and on-demand.
func (a *attempt) reviewDeadline() {
	t, l, j := a.task, a.lease, a.task.job
	if a.ended || a.Stop != "" || !l.State.Live() || !j.site.book.Surveyed(t.class.need) {
		return
	}
	if saving := t.waits && j.now().Before(t.review.at); !a.replan && (saving || !t.reviewDue()) {
		return
	}
	v := t.decide(a)
	t.waits = false
	t.reviewIn(v.Within)
	t.sendProbe(v)
	switch {
	case v.Mode == spot.Waiting:
		for _, own := range t.open {
			own.stop(stopOrder(v.Checkpoint && own == a))
		}
	case v.launch != nil:
		if j.site.fleet.CanLaunch(false) && a.othersWouldFollow() {
			t.replaceBy(t.launchAt(*v.launch))
			t.reviewIn(0) // should that launch fail, try the next pool at once
		}
	case v.Mode != l.mode():
		t.replaceBy(t.launchBest(true))
		t.reviewIn(0)
		if v.Dear != nil && t.replacement != nil {
			j.advise("%s; going on demand", t.whyDear(v.Dear))
		}
	case v.Checkpoint:
		a.CheckpointNow++
		a.savedWhenOrdered = t.savedWork()
		a.amend()
		t.waits = true
		t.reviewIn(j.windDown())
	}
}

// savesOnOrder reports whether a deadline can count on a checkpoint to keep the work done since the last.
// It cannot once an ordered one has kept nothing new. A snapshot keeps only what the program has
// saved by itself, which is worth a try on spot, but no ground for leaving an on-demand instance.
func (a *attempt) savesOnOrder() bool {
	inVain := a.CheckpointNow > 0 && a.savedWhenOrdered == a.task.savedWork()
	return !inVain && (!a.lease.Spec.OnDemand || a.task.spec().Orders.Checkpoint.Mode != wire.ModeSnapshot)
}

// othersWouldFollow reports whether every task on the attempt's instance can afford to leave it for spot.
func (a *attempt) othersWouldFollow() bool {
	return !slices.ContainsFunc(a.lease.attempts, func(other *attempt) bool { return other != a && other.task.decide(other).launch == nil })
}

// bound is what remains of a task, with the upper bounds that a deadline policy wants. They include the polls that an order and its answer take.
func (t *task) bound(a *attempt) spot.Task {
	j, s := t.job, t.job.site
	reaction := s.Market(4 * s.Poll)
	if !s.Simulated {
		reaction += s.ListingPause
	}
	left := t.remainder(0)
	left.Restart += left.Restart/4 + reaction
	left.Checkpoint += left.Checkpoint/4 + reaction
	if a != nil {
		left.Startup = max(t.savedWork()-a.Work, 0) // a copy can lag behind the task's checkpoint
		if a.State != AttemptRunning {
			left.Startup += max(left.Restart-j.now().Sub(a.Created), reaction)
		}
	}
	return left
}
