package workflow

import (
	"cmp"
	"context"
	"math"
	"slices"
)

// ResubmissionImpact replicates the tasks whose resubmission would delay the
// workflow most. It needs no model of failures, and is the default policy.
type ResubmissionImpact struct {
	// MaxReplicas (repmax) is the most copies that a task gets. Zero means 3.
	MaxReplicas int
	// MaxResubmissions (resmax) is how often a task may be resubmitted. Zero means 3.
	MaxResubmissions int
}

// Replicas implements ReplicationPolicy.
func (r ResubmissionImpact) Replicas(ctx context.Context, g *Graph, p Platform) ([]int, error) {
	m, err := newModel(g, p)
	if err != nil {
		return nil, err
	}
	most, err := m.mostReplicas(r.MaxReplicas)
	if err != nil {
		return nil, err
	}
	l := newLister(m, nil)
	plain := l.place(m.byFalling(m.upwardRanks()))
	delays := make([]float64, g.Len())
	m.stretch = float64(cmp.Or(r.MaxResubmissions, defaultMaxResubmissions))
	for task := range delays {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		m.stretched = task
		delays[task] = max(0, l.place(m.byFalling(m.upwardRanks()))-plain)
	}
	replicas := make([]int, g.Len())
	for task, delay := range delays {
		replicas[task] = 1 + int(math.Round(delay/max(1, slices.Max(delays))*float64(most-1)))
	}
	return replicas, nil
}

// Resubmit adds one copy with each resubmission, up to MaxReplicas.
func (r ResubmissionImpact) Resubmit(planned, n int) int {
	return min(planned+n, cmp.Or(r.MaxReplicas, defaultMaxReplicas))
}
