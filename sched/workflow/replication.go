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

func (m *model) mostReplicas(asked int) (int, error) {
	if asked < 0 {
		return 0, invalid("the largest number of replicas is negative")
	}
	return min(cmp.Or(asked, defaultMaxReplicas), len(m.speed)), nil
}
