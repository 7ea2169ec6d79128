package core

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/sched/workflow"
)

// reviewsPerDeadline is how often a job is held against its soft deadline.
const reviewsPerDeadline = 20

// A submission is the copies of a task that race each other. A lost copy is not
// replaced; when all are lost, the next submission begins.
type submission struct {
	number int // 0 for the first
	first  int // the index of its first attempt
}

// replication is a job's policy, made more generous by a copy each time that the job is found behind.
type replication struct {
	workflow.ReplicationPolicy
	extra, most int
	monitor     *workflow.Monitor // nil without a soft deadline
	reviewedAt  time.Time
}

func (r *replication) Replicas(ctx context.Context, g *workflow.Graph, p workflow.Platform) ([]int, error) {
	planned, err := r.ReplicationPolicy.Replicas(ctx, g, p)
	if err == nil && len(planned) != g.Len() {
		return nil, fmt.Errorf("the replication policy gave %d counts for %d tasks", len(planned), g.Len())
	}
	copies := make([]int, len(planned))
	for i, n := range planned {
		copies[i] = max(n, min(n+r.extra, r.most))
	}
	return copies, err
}

// planCopies gives each task its copies, going by the work that remains.
func (j *job) planCopies() error {
	r := &j.replication
	*r = replication{ReplicationPolicy: j.spec.Replication, extra: r.extra, most: j.spec.MaxCopies, reviewedAt: j.now()}
	if r.ReplicationPolicy == nil {
		return nil
	}
	graph, err := j.graph((*task).remainingTime)
	if err != nil {
		return err
	}
	copies, err := r.Replicas(context.Background(), graph, j.platform(r.most))
	if err != nil {
		return err
	}
	j.raiseCopies(copies)
	if j.spec.SoftDeadline > 0 {
		opts := workflow.MonitorOptions{Deadline: j.spec.SoftDeadline, Policy: r, Scheduler: workflow.HEFT{}}
		r.monitor, err = workflow.NewMonitor(context.Background(), graph, j.platform(r.most), opts)
	}
	return err
}

func (j *job) raiseCopies(copies []int) {
	for i, t := range j.tasks {
		if !t.state.Finished() && copies[i] > 1 {
			t.touch()
			t.copies = max(t.copies, copies[i])
		}
	}
}

func (t *task) remainingTime() time.Duration {
	if t.state.Finished() {
		return 0
	} else if a := t.current(); a != nil && a.State == AttemptRunning {
		return t.workLeft(a.Work)
	}
	return t.workLeft(t.savedWork()) + t.job.restartCost()
}

// beginSubmission is told of each attempt just before it is assigned.
func (t *task) beginSubmission() {
	if len(t.open) == 0 && len(t.Attempts) > t.submission.first {
		t.submission = submission{number: t.submission.number + 1, first: len(t.Attempts)}
	}
}

// addCopies spends on replicas the instances that first copies have left over.
func (s *scheduler) addCopies(j *job) {
	if j.spec.Replication == nil {
		return
	}
	j.warn("replanning replicas", j.watchSoftDeadline())
	if slices.ContainsFunc(s.starved, func(other *job) bool { return other.stalled.For == waitingForTurn }) {
		return
	}
	var running []*task
	for _, l := range j.leases {
		for _, a := range l.attempts {
			if t := a.task; t.state == TaskRunning && t.replacement == nil && a == t.current() {
				running = append(running, t)
			}
		}
	}
	slices.SortFunc(running, func(a, b *task) int { return cmp.Compare(a.rank, b.rank) })
	for _, t := range running {
		want := max(t.copies, 1)
		if t.submission.number > 0 {
			want = j.spec.Replication.Resubmit(want, t.submission.number)
		}
		for len(t.Attempts)-t.submission.first < want && t.blockers == 0 && j.active() && t.mayCopy() {
			if !s.place(t, j.spec.OnDemand) {
				break
			}
		}
	}
}

// mayCopy is false for a task that has left spot. Under a deadline, copies also leave an instance for each lane.
func (t *task) mayCopy() bool {
	j := t.job
	if slices.ContainsFunc(t.open, func(a *attempt) bool { return a.lease.Spec.OnDemand != j.spec.OnDemand || a.Stop != "" }) {
		return false
	}
	if j.spec.Deadline == 0 {
		return true
	}
	spare := j.spec.Parallel - j.laneCount()
	for _, l := range j.leases {
		for _, a := range l.attempts {
			if a != a.task.open[0] {
				spare--
			}
		}
	}
	return spare > 0
}

// watchSoftDeadline has the monitor plan what remains again, with more copies, when a task is behind.
func (j *job) watchSoftDeadline() error {
	r := &j.replication
	if r.monitor == nil || r.extra >= r.most-1 || j.now().Sub(r.reviewedAt) < j.spec.SoftDeadline/reviewsPerDeadline {
		return nil
	}
	r.reviewedAt = j.now()
	progress, behind := j.progressAgainst(r.monitor)
	if !behind {
		return nil
	}
	r.extra++
	j.advise("behind the soft deadline; replicating more")
	schedule, err := r.monitor.Reschedule(context.Background(), progress)
	copies := make([]int, len(j.tasks))
	for _, slot := range schedule.Slots {
		copies[slot.Task]++
	}
	j.raiseCopies(copies)
	return err
}

func (j *job) progressAgainst(monitor *workflow.Monitor) (progress workflow.Progress, behind bool) {
	progress.Now = max(j.now().Sub(j.request.SubmittedAt), 0)
	processors := len(j.platform(j.replication.most).Processors)
	for i, t := range j.tasks {
		slot := workflow.Slot{Task: i, Start: progress.Now, End: progress.Now + t.remainingTime()}
		switch {
		case t.state.Finished():
			progress.Done = append(progress.Done, slot)
		case t.state == TaskRunning && t.current().State == AttemptRunning:
			slot.Processor = len(progress.Running) % processors
			progress.Running = append(progress.Running, slot)
		}
		behind = behind || !t.state.Finished() && monitor.Behind(i, slot.End)
	}
	return progress, behind
}
