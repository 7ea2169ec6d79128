package workflow

import (
	"context"
	"math"
	"slices"
)

const (
	// leastImpact keeps rounding up from replicating every task.
	leastImpact = 0.05
	// Trying a replica takes one pass of HEFT, so the trials are bounded: in
	// number, in task placements, and by a run of refusals.
	maxTrials          = 64
	maxTrialPlacements = 500_000
	maxRefusals        = 8
)

// ResubmissionImpact replicates the tasks whose resubmission would delay the
// workflow most. It needs no model of failures. It buys time with waste:
// beyond what ReplicateLast does, it runs copies that are mostly not needed.
//
// A task whose impact is at least 0.05 may have 1 + ceil(impact × (MaxReplicas - 1))
// copies. They are granted by falling impact, and only if they leave the
// schedule as short and would end sooner than a resubmission.
//
// At most 64 are granted in all, and fewer above 7,800 tasks.
type ResubmissionImpact struct {
	// MaxReplicas (repmax) is the most copies that a task gets. Zero means 3.
	MaxReplicas int
	// MaxResubmissions (resmax) is how often a task may be resubmitted. Zero means 3; negative, never.
	MaxResubmissions int
	// Exact measures each task's impact with a HEFT run of its own, in place of an estimate from two runs in all.
	Exact bool
	// Scheduler makes the schedule that replicas must not lengthen. Give the one that will place them. Nil means HEFT.
	Scheduler Scheduler
}

func (r ResubmissionImpact) resubmissions() int { return resubmissionLimit(r.MaxResubmissions) }

// Impacts returns, for each task, how much longer HEFT's schedule gets when
// the task takes MaxResubmissions times as long (at least twice), as a share of
// the largest such delay. All are 0 if no task delays the workflow.
func (r ResubmissionImpact) Impacts(ctx context.Context, g *Graph, p Platform) ([]float64, error) {
	m, err := newModel(g, p)
	if err != nil {
		return nil, err
	}
	measure := estimatedDelays
	if r.Exact {
		measure = exactDelays
	}
	impacts := measure(ctx, m, float64(max(r.resubmissions(), 2)))
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	largest := tolerance
	for _, delay := range impacts {
		largest = max(largest, delay)
	}
	for task, delay := range impacts {
		impacts[task] = delay / largest
		if delay <= tolerance {
			impacts[task] = 0
		}
	}
	return impacts, nil
}

func exactDelays(ctx context.Context, m *model, stretch float64) []float64 {
	changed := *m
	changed.stretch = stretch
	l := newLister(&changed, nil)
	plain := l.placeByRank()
	delays := make([]float64, m.Len())
	for task := 0; task < m.Len() && ctx.Err() == nil; task++ {
		changed.stretched = task
		delays[task] = l.placeByRank() - plain
	}
	return delays
}

// estimatedDelays takes the larger of two effects of a longer task: the load
// that it adds to the platform, and the overrun of the longest path through it.
// One side of that path is timed by a real schedule (forward for what precedes
// the task, backward for what follows), which accounts for busy processors; the
// other is unhindered, because HEFT would now give it priority.
func estimatedDelays(_ context.Context, m *model, stretch float64) []float64 {
	forward, backward := newLister(m, nil), newLister(m.reversed(), nil)
	makespan := forward.placeByRank()
	backward.placeByRank()
	before, after := forward.shortestWaits(), backward.shortestWaits()
	capacity := m.totalSpeed()
	utilisation := min(1, m.totalWork()/capacity/max(makespan, 1))

	delays := make([]float64, m.Len())
	for task, placed := range forward.first {
		stretched := stretch * m.fastestTime(task)
		path := stretched + max(forward.parentsEnd(task)+after[task], before[task]+backward.parentsEnd(task))
		ownDelay := (stretch-2)*m.fastestTime(task) + placed.end - placed.start
		load := (stretch - 1) * m.leastWork(task) / capacity * utilisation
		delays[task] = max(min(path-makespan, ownDelay), load)
	}
	return delays
}

func (l *lister) parentsEnd(task int) float64 {
	last := 0.0
	for _, parent := range l.parents[task] {
		last = max(last, l.first[parent.task].end)
	}
	return last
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
	if r.resubmissions() == 0 {
		return slices.Repeat([]int{most}, g.Len()), nil // every first submission is a last chance
	}
	impacts, err := r.Impacts(ctx, g, p)
	if err != nil {
		return nil, err
	}
	l := newLister(m, slices.Repeat([]int{1}, g.Len()))
	order := m.byFalling(m.upwardRanks())
	if r.Scheduler != nil && r.Scheduler != (HEFT{}) {
		plain, err := m.askScheduler(ctx, r.Scheduler, nil)
		if err != nil {
			return nil, err
		}
		// Pinned tasks cannot make room for a replica, so pin them only to keep a gain over HEFT.
		if float64(plain.Makespan) < l.place(order)-tolerance {
			order, l.pins = m.arrangement(m.firstCopies(plain.Slots))
		}
	}
	l.grantReplicas(ctx, order, impacts, most)
	return l.replicas, ctx.Err()
}

// grantReplicas hands out second copies before any third.
func (l *lister) grantReplicas(ctx context.Context, order []int, impacts []float64, most int) {
	replicas, limit := l.replicas, l.place(order)+tolerance
	candidates, trials := l.byFalling(impacts), min(maxTrials, maxTrialPlacements/max(l.Len(), 1))
	for copies := 2; copies <= most; copies++ {
		refusals := 0
		for _, task := range candidates {
			deserved := 1 + int(math.Ceil(impacts[task]*float64(most-1)))
			if impacts[task] < leastImpact || deserved < copies || trials == 0 || refusals == maxRefusals || ctx.Err() != nil {
				break
			}
			if replicas[task] < copies-1 || l.usableBy(task) < copies {
				continue
			}
			trials--
			replicas[task]++
			if l.place(order) <= limit && l.slowReplicas() == 0 {
				refusals = 0
			} else {
				replicas[task]--
				refusals++
			}
		}
	}
}

// slowReplicas counts those that end later than a resubmission would, a failure
// costing half a run on average. They do harm, since a task is resubmitted only when all its copies have failed.
func (l *lister) slowReplicas() (n int) {
	for _, p := range l.placed {
		if first := l.first[p.task]; p != first && p.end > first.end+(first.end-first.start)/2-tolerance {
			n++
		}
	}
	return n
}

// Resubmit gives what was planned, or what ReplicateLast gives if that is more.
func (r ResubmissionImpact) Resubmit(planned, n int) int {
	return ReplicateLast{r.MaxReplicas, r.MaxResubmissions}.Resubmit(planned, n)
}
