package workflow

import (
	"maps"
	"math"
	"slices"
	"time"
)

func (m *model) fastestTime(task int) float64 {
	fastest := never
	for processor := range m.speed {
		if m.allows(task, processor) {
			fastest = min(fastest, m.runTime(task, processor))
		}
	}
	return fastest
}

// boundBudget limits each of the bound's four stages, in looks at one task. When it
// is spent, as it is on large graphs, the bound is looser but still true.
const boundBudget = 20_000_000

// LowerBound returns a time that no schedule can beat, with or without replicas.
// It finds for each task a head, before which its ancestors and their outputs
// cannot be ready, and a tail, which its descendants need after it. Tasks must
// then fit between their heads and tails, whole, on the processors. The 24
// with the least slack are scheduled exactly.
func LowerBound(g *Graph, p Platform) (time.Duration, error) {
	m, err := newModel(g, p)
	if err != nil {
		return 0, err
	}
	return toDuration(m.lowerBound(boundBudget))
}

// simpleBound is the longer of the critical path at the highest speed without transfers, and all the work spread evenly.
func (m *model) simpleBound() float64 {
	bound := math.Floor(m.totalWork() / m.totalSpeed())
	for task, wait := range m.shortestWaits() {
		bound = max(bound, wait+m.fastestTime(task))
	}
	return bound
}

func (m *model) lowerBound(budget int) float64 {
	fastest, work := make([]float64, m.Len()), make([]float64, m.Len())
	for task := range work {
		fastest[task], work[task] = m.fastestTime(task), m.leastWork(task)
	}
	// Tails leave transfers out, since a replica of the parent on each processor would save them all.
	mirror := m.reversed()
	mirror.perByte = 0
	forward, backward := findHeads(m, fastest, work, budget), findHeads(mirror, fastest, work, budget)

	bound, jobs := m.simpleBound(), make([]job, m.Len())
	for task := range jobs {
		jobs[task] = job{forward.heads[task], work[task], backward.heads[task]}
		bound = max(bound, jobs[task].head+fastest[task]+jobs[task].tail)
	}
	headLimits := thresholds(m.sorted, forward.depths, forward.heads)
	tailLimits := thresholds(m.sorted, backward.depths, backward.heads)
	p := newPacker(m.speed, budget)
	bound = p.raise(bound, slices.Clone(jobs), headLimits, tailLimits)
	return math.Floor(m.raiseByCore(bound, newLister(m, nil).placeByRank(), jobs, p.speeds, budget))
}

// thresholds returns the least value among the tasks of each depth, thinned and
// in order. Tasks of one depth tend to be alike, and to compete for processors.
func thresholds(tasks, depths []int, values []float64) []float64 {
	least := map[int]float64{}
	for _, task := range tasks {
		if seen, ok := least[depths[task]]; !ok || values[task] < seen {
			least[depths[task]] = values[task]
		}
	}
	all := slices.Compact(slices.Sorted(maps.Values(least)))
	kept := make([]float64, min(len(all), maxThresholds))
	for i := range kept {
		kept[i] = all[i*len(all)/len(kept)]
	}
	return kept
}

// shortestWaits gives each task's earliest start if processors were plenty and transfers free.
func (m *model) shortestWaits() []float64 {
	waits := make([]float64, m.Len())
	for _, task := range m.sorted {
		end := waits[task] + m.fastestTime(task)
		for _, child := range m.children[task] {
			waits[child.task] = max(waits[child.task], end)
		}
	}
	return waits
}

func (m *model) totalSpeed() (total float64) {
	for _, speed := range m.speed {
		total += speed
	}
	return total
}

func (m *model) totalWork() (total float64) {
	for task := range m.tasks {
		total += m.leastWork(task)
	}
	return total
}

// leastWork is the least share of the platform's capacity, as time at speed 1, that a task can take.
func (m *model) leastWork(task int) float64 {
	least := never
	for processor, speed := range m.speed {
		if m.allows(task, processor) {
			least = min(least, m.runTime(task, processor)*speed)
		}
	}
	return least
}
