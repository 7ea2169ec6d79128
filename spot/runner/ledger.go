package runner

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tenure/tenure/spot/runner/internal/store"
)

// A ledger is one job's records, linked up in memory. Changes collect in batch
// until the controller commits them. Fields beside the embedded records are
// not stored: a new controller must manage without them.
type ledger struct {
	record    *jobRecord
	tasks     []*task
	instances []*instance // every one that the job has had
	active    []*instance // those not yet gone
	batch     store.Batch
}

type task struct {
	*taskRecord
	spec       Task
	needs      []*task
	attempts   []*attempt
	copies     int // planned
	submission submission
	// With a deadline, a task must finish by due, and waits for the one before it in its lane.
	due        time.Time
	laneBefore *task
	// heir is an instance launched to take the task over.
	heir      *instance
	reviewAt  time.Time // when to ask again whether it is in the right place
	needPrune bool
	pruning   chore
	delivery  chore

	deliveryFailingSince time.Time // wall
}

type attempt struct {
	*attemptRecord
	task     *task
	instance *instance
	// ended is set once the attempt will do nothing more that counts; failure says why, if it failed.
	ended        bool
	failure      string
	restored     string
	warning      string
	settling     chore
	replan       bool
	timesRestart bool
	pruned       bool
	degree       int // of its instance, once that was full
	cpu          time.Duration
	savedWork    time.Duration // in its own newest checkpoint
}

type instance struct {
	*instanceRecord
	attempts []*attempt // those not Over
	// ambiguous is set once a launch of this spec may have happened unseen.
	ambiguous bool
	seen      bool // by Get or List, so that ErrNotFound no longer means "not yet"
	suspect   bool // of having ended; Get will tell
	silent    bool // for longer than Options.Silence
	exited    bool // its agent has
	adopted   bool
	beat      int64
	heardAt   time.Time // wall
	risky     bool
	stale     bool // its Control in the bucket
	heirOf    *task
	trial     trial

	launching, instructing, confirming, terminating chore
}

func loadLedger(ctx context.Context, s *store.Store, job *jobRecord) (*ledger, error) {
	// A controller may commit between these reads. In this order each attempt
	// finds its instance, unless their launch was refused meanwhile.
	attempts, err := attemptTable.All(ctx, s, job.ID)
	if err != nil {
		return nil, err
	}
	instances, err := instanceTable.All(ctx, s, job.ID)
	if err != nil {
		return nil, err
	}
	tasks, err := taskTable.All(ctx, s, job.ID)
	if err != nil {
		return nil, err
	}
	l := &ledger{record: job}
	slices.SortFunc(tasks, func(a, b *taskRecord) int { return a.Index - b.Index })
	for _, record := range tasks {
		l.tasks = append(l.tasks, &task{taskRecord: record})
	}
	slices.SortStableFunc(instances, func(a, b *instanceRecord) int { return a.RequestedAt.Compare(b.RequestedAt) })
	byID := map[string]*instance{}
	for _, record := range instances {
		byID[record.Spec.ID] = l.addInstance(record)
	}
	slices.SortFunc(attempts, func(a, b *attemptRecord) int { return a.Number - b.Number })
	for _, record := range attempts {
		if record.Task < 0 || record.Task >= len(l.tasks) {
			return nil, fmt.Errorf("state: attempt %s has no task", record.ID)
		}
		if in := byID[record.Instance]; in != nil {
			l.addAttempt(record, in)
		}
	}
	return l, nil
}

func (l *ledger) addInstance(record *instanceRecord) *instance {
	in := &instance{instanceRecord: record, heardAt: time.Now()}
	l.instances = append(l.instances, in)
	if in.Phase != phaseGone {
		l.active = append(l.active, in)
	}
	return in
}

func (l *ledger) addAttempt(record *attemptRecord, in *instance) *attempt {
	a := &attempt{attemptRecord: record, task: l.tasks[record.Task], instance: in}
	a.task.attempts = append(a.task.attempts, a)
	if !a.Over {
		if in.Phase == phaseGone && len(in.attempts) == 0 {
			l.active = append(l.active, in) // until its attempts are settled
		}
		in.attempts = append(in.attempts, a)
	}
	return a
}

// forget erases an instance that was never launched, and its attempts.
func (l *ledger) forget(in *instance) {
	for _, a := range in.attempts {
		a.task.attempts = without(a.task.attempts, a)
		a.task.submission.first = min(a.task.submission.first, len(a.task.attempts))
		attemptTable.Delete(&l.batch, l.record.ID, a.ID)
		l.updateState(a.task)
	}
	in.Phase, in.attempts = phaseGone, nil
	l.instances = without(l.instances, in)
	instanceTable.Delete(&l.batch, l.record.ID, in.Spec.ID)
}

// without leaves list as it is, since a caller may be ranging over it.
func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(other T) bool { return other == item })
}

// updateState keeps an unfinished task's state in step with its attempts.
func (l *ledger) updateState(t *task) {
	if t.unfinished() {
		t.State = TaskWaiting
		if t.openAttempts() > 0 {
			t.State = TaskRunning
		}
	}
	l.saveTask(t)
}

func (t *task) unfinished() bool { return t.State == TaskWaiting || t.State == TaskRunning }

func (t *task) openAttempts() (n int) {
	for _, a := range t.attempts {
		if !a.Over {
			n++
		}
	}
	return n
}

// workLeft is what remains after done. A task that has outrun its estimate is
// assumed to be four fifths through, so that it goes on being checkpointed.
func (t *task) workLeft(done time.Duration) time.Duration {
	if done < t.Estimate {
		return t.Estimate - done
	}
	return done / 4
}

func (l *ledger) saveJob() { jobTable.Put(&l.batch, stateScope, l.record.ID, l.record) }

func (l *ledger) saveTask(t *task) {
	taskTable.Put(&l.batch, l.record.ID, strconv.Itoa(t.Index), t.taskRecord)
}

func (l *ledger) saveAttempt(a *attempt) {
	attemptTable.Put(&l.batch, l.record.ID, a.ID, a.attemptRecord)
}

func (l *ledger) saveInstance(in *instance) {
	instanceTable.Put(&l.batch, l.record.ID, in.Spec.ID, in.instanceRecord)
}
