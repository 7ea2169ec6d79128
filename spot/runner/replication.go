package runner

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tenure/tenure/sched/workflow"
)

// replicationPolicies makes each policy that a job can name, given the most copies of a task.
var replicationPolicies = map[string]func(copies, failures int) workflow.ReplicationPolicy{
	"resubmit-only": func(_, _ int) workflow.ReplicationPolicy { return workflow.ResubmitOnly{} },
	"replicate-all": func(copies, _ int) workflow.ReplicationPolicy { return workflow.ReplicateAll{MaxReplicas: copies} },
	"impact": func(copies, failures int) workflow.ReplicationPolicy {
		return workflow.ResubmissionImpact{MaxReplicas: copies, MaxResubmissions: failures}
	},
}

func (r Replication) policy() string {
	if r == (Replication{}) {
		return "resubmit-only"
	}
	return cmp.Or(r.Policy, "impact")
}

func (r Replication) maxCopies() int { return cmp.Or(r.Max, 3) }

// Workflow returns the job's tasks as a graph for package workflow to plan or simulate.
func (j Job) Workflow() (*workflow.Graph, error) {
	var tasks []workflow.Task
	for _, t := range j.tasks() {
		tasks = append(tasks, workflow.Task{ID: t.Name, Work: t.Work, Needs: t.Needs})
	}
	return workflow.New(tasks)
}

func (l *ledger) graph(work func(*task) time.Duration) (*workflow.Graph, error) {
	tasks := make([]workflow.Task, len(l.tasks))
	for i, t := range l.tasks {
		tasks[i] = workflow.Task{ID: t.Name, Work: work(t), Needs: t.spec.Needs}
	}
	return workflow.New(tasks)
}

// A submission is the copies of a task that race each other. A lost copy is not
// replaced; when all are lost, the next submission begins.
type submission struct {
	number int // 0 for the first
	first  int // the index of its first attempt
}

// replication decides how many copies of each task run.
type replication struct {
	p      *corePlanner
	policy workflow.ReplicationPolicy // nil if no task is ever copied
	// extra is the copies added to every task that matters, one for each time that the job was found behind.
	extra      int
	reviewedAt time.Time
}

// replan gives each task its copies, going by the work that remains.
func (r *replication) replan(ctx context.Context) error {
	if r.policy == nil {
		return nil
	}
	graph, err := r.p.graph(r.remaining)
	if err != nil {
		return err
	}
	most := r.p.job.Replication.maxCopies()
	copies, err := r.policy.Replicas(ctx, graph, r.p.platform(most))
	if err != nil {
		return err
	} else if len(copies) != len(r.p.tasks) {
		return fmt.Errorf("the replication policy gave %d counts for %d tasks", len(copies), len(r.p.tasks))
	}
	for i, t := range r.p.tasks {
		t.copies = max(t.copies, copies[i], min(copies[i]+r.extra, most))
	}
	return nil
}

func (r *replication) remaining(t *task) time.Duration {
	if !t.unfinished() {
		return 0
	} else if a := t.current(); a != nil {
		return t.workLeft(a.Work)
	}
	return t.workLeft(t.saved()) + r.p.restartCost()
}

// beginning is told of each attempt just before it is assigned.
func (r *replication) beginning(t *task) {
	if t.State == TaskWaiting && len(t.attempts) > t.submission.first {
		t.submission = submission{number: t.submission.number + 1, first: len(t.attempts)}
	}
}

// addCopies spends on replicas the instances that first copies have left over.
func (r *replication) addCopies(ctx context.Context) {
	if r.policy == nil {
		return
	}
	r.p.warn("replanning replicas", r.watchSoftDeadline(ctx))
	for _, t := range r.p.order {
		if t.State != TaskRunning || t.heir != nil {
			continue
		}
		want := t.copies
		if t.submission.number > 0 {
			want = r.policy.Resubmit(want, t.submission.number)
		}
		for len(t.attempts)-t.submission.first < want {
			if !r.p.place(t, r.p.job.OnDemand) {
				break
			}
		}
	}
}

// watchSoftDeadline replicates more of what remains when the job would end late.
func (r *replication) watchSoftDeadline(ctx context.Context) error {
	p, settings := r.p, r.p.job.Replication
	if settings.SoftDeadline == 0 || r.extra >= settings.maxCopies()-1 || p.now.Sub(r.reviewedAt) < settings.SoftDeadline/20 {
		return nil
	}
	r.reviewedAt = p.now
	schedule, err := p.listSchedule(ctx, r.remaining)
	late := p.now.Add(schedule.Makespan).Sub(p.record.SubmittedAt.Add(settings.SoftDeadline))
	if err != nil || late <= 0 {
		return err
	}
	r.extra++
	p.advise("%v behind the soft deadline; replicating more", late.Round(time.Second))
	return r.replan(ctx)
}
