package runner

import (
	"cmp"

	"github.com/tenure/tenure/sched/workflow"
)

// replicationPolicies makes each policy that a job can name, given the most copies of a task.
var replicationPolicies = map[string]func(copies, failures int) workflow.ReplicationPolicy{
	"resubmit-only": func(_, _ int) workflow.ReplicationPolicy { return workflow.ResubmitOnly{} },
	"replicate-all": func(copies, _ int) workflow.ReplicationPolicy { return workflow.ReplicateAll{MaxReplicas: copies} },
	"replicate-last": func(copies, failures int) workflow.ReplicationPolicy {
		return workflow.ReplicateLast{MaxReplicas: copies, MaxResubmissions: failures}
	},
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
// It looks at no file, so an Each counts as one item.
func (j Job) Workflow() (*workflow.Graph, error) {
	members, err := j.members(nil)
	if err != nil {
		return nil, err
	}
	var tasks []workflow.Task
	for _, t := range members {
		tasks = append(tasks, workflow.Task{ID: t.Name, Work: t.Work, Needs: t.Needs})
	}
	return workflow.New(tasks)
}
