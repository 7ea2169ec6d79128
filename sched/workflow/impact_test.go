package workflow

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestExactImpactFollowsItsDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, p, _ := drawProblem(t)
		plain, err := HEFT{}.Schedule(t.Context(), g, p, nil)
		require.NoError(t, err)
		delays, largest := make([]float64, g.Len()), 0.0
		for i := range delays {
			tasks := slices.Clone(g.tasks)
			tasks[i].Work *= 3
			s, err := HEFT{}.Schedule(t.Context(), mustGraph(t, tasks...), p, nil)
			require.NoError(t, err)
			delays[i] = max(0, (s.Makespan - plain.Makespan).Seconds())
			largest = max(largest, delays[i])
		}
		impacts, err := ResubmissionImpact{Exact: true}.Impacts(t.Context(), g, p)
		require.NoError(t, err)
		for i, delay := range delays {
			require.InDelta(t, delay, impacts[i]*largest, 1e-5)
		}
	})
}

func TestImpactReplicasCostNoTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, p, _ := drawProblem(t)
		scheduler := rapid.SampledFrom([]Scheduler{HEFT{}, Refined{Effort: 2000}}).Draw(t, "scheduler")
		replicas, err := ResubmissionImpact{Exact: rapid.Bool().Draw(t, "exact"), Scheduler: scheduler}.Replicas(t.Context(), g, p)
		require.NoError(t, err)
		plain, err := scheduler.Schedule(t.Context(), g, p, nil)
		require.NoError(t, err)
		replicated, err := scheduler.Schedule(t.Context(), g, p, replicas)
		require.NoError(t, err)
		require.LessOrEqual(t, float64(replicated.Makespan-plain.Makespan), tolerance)
		require.LessOrEqual(t, slices.Max(append(replicas, 1)), min(3, len(p.Processors)))
	})
}

func TestPoliciesOnAFork(t *testing.T) {
	g := mustGraph(t, task("long", 100), task("short", 1), task("exit", 10, "long", "short"))
	for policy, want := range map[ReplicationPolicy][]int{
		ResubmitOnly{}:                           {1, 1, 1},
		ReplicateAll{}:                           {3, 3, 3},
		ReplicateAll{MaxReplicas: 9}:             {4, 4, 4},
		ResubmissionImpact{Exact: true}:          {3, 1, 2},
		ResubmissionImpact{}:                     {3, 1, 2},
		ResubmissionImpact{Scheduler: Refined{}}: {3, 1, 2},
		ResubmissionImpact{MaxReplicas: 1}:       {1, 1, 1},
		ResubmissionImpact{MaxResubmissions: -1}: {3, 3, 3},
	} {
		got, err := policy.Replicas(t.Context(), g, speeds(1, 1, 1, 1))
		require.NoError(t, err)
		assert.Equal(t, want, got, "%#v", policy)
	}
	slow, err := ResubmissionImpact{}.Replicas(t.Context(), g, speeds(3, 1, 1, 1))
	require.NoError(t, err)
	assert.Equal(t, []int{1, 1, 1}, slow, "resubmitting beats a replica at a third of the speed")
}

func TestImpactReplicatesTheLastResubmissions(t *testing.T) {
	r := ResubmissionImpact{MaxReplicas: 4}
	assert.Equal(t, []int{2, 4, 4}, []int{r.Resubmit(2, 1), r.Resubmit(2, 2), r.Resubmit(2, 3)})
}
