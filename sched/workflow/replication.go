package workflow

import (
	"cmp"
	"context"
	"slices"
)

// The defaults of repmax and resmax.
const (
	defaultMaxReplicas      = 3
	defaultMaxResubmissions = 3
)

// A ReplicationPolicy decides how many copies of each task run at once. Counts
// include the task itself, so 1 means no replication. The first copy to finish
// wins; when all have failed, the task is resubmitted.
type ReplicationPolicy interface {
	// Replicas returns the number of copies in each task's first submission.
	Replicas(ctx context.Context, g *Graph, p Platform) ([]int, error)
	// Resubmit returns the number of copies for the nth resubmission, from 1,
	// of a task to which Replicas gave planned copies.
	Resubmit(planned, n int) int
}

// ResubmitOnly never replicates.
type ResubmitOnly struct{}

// Replicas implements ReplicationPolicy.
func (ResubmitOnly) Replicas(ctx context.Context, g *Graph, p Platform) ([]int, error) {
	return ReplicateAll{MaxReplicas: 1}.Replicas(ctx, g, p)
}

// Resubmit implements ReplicationPolicy.
func (ResubmitOnly) Resubmit(_, _ int) int { return 1 }

// ReplicateAll gives every submission of every task the same number of copies.
type ReplicateAll struct {
	// MaxReplicas is that number (repmax), if there are enough processors. Zero means 3.
	MaxReplicas int
}

// Replicas implements ReplicationPolicy.
func (r ReplicateAll) Replicas(_ context.Context, g *Graph, p Platform) ([]int, error) {
	m, err := newModel(g, p)
	if err != nil {
		return nil, err
	}
	most, err := m.mostReplicas(r.MaxReplicas)
	if err != nil {
		return nil, err
	}
	return slices.Repeat([]int{most}, g.Len()), nil
}

// Resubmit implements ReplicationPolicy.
func (ReplicateAll) Resubmit(planned, _ int) int { return planned }

// ReplicateLast replicates only a task's last two resubmissions. Few tasks get
// that far, so it wastes little more than ResubmitOnly, yet it keeps large
// workflows from failing. Within the same limits, no policy gives a task as
// many tries for less waste.
type ReplicateLast struct {
	// MaxReplicas (repmax) is the number of copies in those resubmissions. Zero means 3.
	MaxReplicas int
	// MaxResubmissions (resmax) is how often a task may be resubmitted. Zero means 3;
	// negative, never, and then the only submission is replicated.
	MaxResubmissions int
}

// Replicas implements ReplicationPolicy.
func (r ReplicateLast) Replicas(ctx context.Context, g *Graph, p Platform) ([]int, error) {
	first := ReplicateAll{MaxReplicas: r.MaxReplicas}
	if r.MaxReplicas >= 0 && resubmissionLimit(r.MaxResubmissions) > 0 {
		first.MaxReplicas = 1
	}
	return first.Replicas(ctx, g, p)
}

// Resubmit implements ReplicationPolicy.
func (r ReplicateLast) Resubmit(planned, n int) int {
	if n >= resubmissionLimit(r.MaxResubmissions)-1 {
		return max(planned, cmp.Or(r.MaxReplicas, defaultMaxReplicas))
	}
	return planned
}

// resubmissionLimit reads a MaxResubmissions option.
func resubmissionLimit(option int) int { return max(cmp.Or(option, defaultMaxResubmissions), 0) }

func (m *model) mostReplicas(asked int) (int, error) {
	if asked < 0 {
		return 0, invalid("the largest number of replicas is negative")
	}
	return min(cmp.Or(asked, defaultMaxReplicas), len(m.speed)), nil
}
