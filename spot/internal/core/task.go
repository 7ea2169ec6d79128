package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/retry"
)

// A task is small, since a state may have a million. It gets a history when
// something first happens to it, and one of a bag drops that when it is done.
type task struct {
	*history
	job      *job
	class    *class
	index    int
	rank     int // in the order of starting
	state    TaskState
	estimate time.Duration
	counted  progress // its part of the job's tally
}

type history struct {
	TaskRecord
	open []*attempt // those that are not over

	needs, dependents []*task
	// blockers counts the tasks that must finish first, and failedNeed is one that never will.
	blockers   int
	failedNeed *task

	retryAt time.Time // wall
	// successesThen is how many tasks had succeeded on the instance FailedOn when this one failed there.
	successesThen int

	// undisturbedUntil is the work before which a group gets no scheduled checkpoint.
	undisturbedUntil time.Duration

	copies     int // planned
	submission submission
	// With a deadline, a task must finish by due, and waits for the one before it in its lane.
	due                   time.Time
	laneBefore, laneAfter *task
	review                review
	// waits is set while a task with a deadline waits for its review: for capacity, or for a checkpoint that was ordered.
	waits bool
	// replacement is an instance launched to take the task over.
	replacement *lease

	delivering, pruning retry.Op
	toDeliver, toPrune  bool // it is in that queue
}

func (t *task) spec() *TaskSpec { return t.job.spec.Task(t.index) }

func (t *task) touch() {
	if t.history == nil {
		t.history = &history{TaskRecord: TaskRecord{Index: t.index, Name: t.job.spec.TaskName(t.index)}}
	}
}

func (t *task) restore(stored *TaskRecord) {
	t.history, t.state, t.estimate = &history{TaskRecord: *stored}, stored.State, stored.Estimate
	t.submission.first = len(t.Attempts)
	for _, a := range t.Attempts {
		t.job.earned.checkpoints += a.Checkpoints
	}
	if t.state == TaskSucceeded {
		t.job.earned.onDemandCost += t.OnDemandCost
	}
	if t.Undeliverable != "" {
		t.job.undeliverable = t
	}
}

func (t *task) save() {
	t.State, t.Estimate = t.state, t.estimate
	Tasks.Put(&t.job.core.out.Writes, t.job.id, OrderedID(t.index), &t.TaskRecord)
}

// shed drops the history of a bag's task that is done with.
func (t *task) shed() {
	busy := len(t.open) > 0 || t.toDeliver || t.toPrune || t.delivering.Busy() || t.pruning.Busy()
	if t.index < t.job.spec.Bag && t.state == TaskSucceeded && !busy && t.due.IsZero() && t.Undeliverable == "" && t.replacement == nil {
		t.history = nil
	}
}

func (t *task) countBlockers() {
	if t.history == nil {
		return
	}
	t.blockers, t.failedNeed = 0, nil
	if t.laneBefore != nil && !t.laneBefore.state.Finished() {
		t.blockers++
	}
	for _, need := range t.needs {
		if need.state != TaskSucceeded {
			t.blockers++
		}
		if need.state == TaskFailed || need.state == TaskSkipped {
			t.failedNeed = need
		}
	}
}

// refresh puts an unfinished task in the state that its attempts and needs call for.
func (t *task) refresh() {
	switch {
	case t.state.Finished():
	case t.history == nil:
		t.enter(TaskReady)
	case slices.ContainsFunc(t.open, func(a *attempt) bool { return a.State != AttemptQueued }):
		t.enter(TaskRunning)
	case len(t.open) > 0:
		t.enter(TaskQueued)
	case t.failedNeed != nil:
		t.Error = fmt.Sprintf("needs %s, which did not succeed", t.failedNeed.Name)
		t.enter(TaskSkipped)
	case t.blockers > 0:
		t.enter(TaskBlocked)
	case t.job.wall().Before(t.retryAt):
		t.enter(TaskDelayed)
	default:
		t.enter(TaskReady)
	}
}

// enter changes a task's state, and keeps the queues, the tally and the tasks that wait for it in step.
func (t *task) enter(state TaskState) {
	was, j := t.state, t.job
	if state == was {
		return
	}
	switch was {
	case TaskReady:
		t.class.remove(t)
	case TaskDelayed:
		j.undelay(t)
	}
	t.state = state
	switch state {
	case TaskReady:
		t.class.add(t)
	case TaskDelayed:
		j.delay(t)
	}
	j.tally.count(was, -1)
	j.tally.count(state, 1)
	t.recount()
	if t.history == nil {
		return
	}
	if t.State != state {
		t.save()
	}
	if was.Finished() != state.Finished() {
		t.passOn(was)
	}
}

// passOn tells the tasks that wait for t that it has finished, or is unfinished again.
func (t *task) passOn(was TaskState) {
	change := -1
	if was.Finished() {
		change = 1
	}
	t.class.unfinished += change
	for _, dependent := range t.dependents {
		if t.state == TaskSucceeded || was == TaskSucceeded {
			dependent.blockers += change
		} else {
			dependent.failedNeed = t
		}
		dependent.refresh()
	}
	if t.laneAfter != nil {
		t.laneAfter.blockers += change
		t.laneAfter.refresh()
	}
}

// savedWork is the work that would survive the loss of every instance.
func (t *task) savedWork() time.Duration {
	if t.history == nil {
		return 0
	}
	return t.SavedWork()
}

// workLeft is what remains after done. A task that has outrun its estimate is
// assumed to be four fifths through, so that it goes on being checkpointed.
func (t *task) workLeft(done time.Duration) time.Duration {
	if done < t.estimate {
		return t.estimate - done
	}
	return done / 4
}

// current returns the newest attempt that is not over, or nil.
func (t *task) current() *attempt {
	if t.history == nil || len(t.open) == 0 {
		return nil
	}
	return t.open[len(t.open)-1]
}
