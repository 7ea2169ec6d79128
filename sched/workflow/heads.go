package workflow

import (
	"cmp"
	"slices"
	"sort"
)

// A headFinder bounds the start of every copy of each task.
type headFinder struct {
	*model
	packer        *packer
	fastest, work []float64
	heads         []float64
	// depths count the tasks on the longest chain above each.
	depths []int
	// ancestors counts each task's, or is 0 if they were not counted.
	ancestors []int

	// These hold the ancestors of the task in hand: the time and the depth from each down to it.
	position, visitedFor, heights []int
	tails                         []float64
}

func findHeads(m *model, fastest, work []float64, budget int) *headFinder {
	n := m.Len()
	f := &headFinder{
		model: m, packer: newPacker(m.speed, budget), fastest: fastest, work: work,
		heads: make([]float64, n), depths: make([]int, n), ancestors: make([]int, n),
		position: make([]int, n), visitedFor: slices.Repeat([]int{nowhere}, n), heights: make([]int, n), tails: make([]float64, n),
	}
	for i, task := range m.sorted {
		f.position[task] = i
		for _, parent := range m.parents[task] {
			f.depths[task] = max(f.depths[task], f.depths[parent.task]+1)
		}
		f.heads[task] = f.inputsReady(task)
		switch parents := m.parents[task]; {
		case len(parents) == 1:
			f.ancestors[task] = f.ancestors[parents[0].task] + 1
		case len(parents) > 1 && f.packer.budget > 0:
			f.packAncestors(task)
		}
	}
	return f
}

// inputsReady weighs the two ways to get a parent's output: wait for its transfer,
// or run the parent on the task's own processor, one after another. It is best to
// do the second for some number of those whose transfers would end last.
func (f *headFinder) inputsReady(task int) float64 {
	arrival := func(e edge) float64 { return f.heads[e.task] + f.fastest[e.task] + f.transfer(e) }
	parents := slices.SortedFunc(slices.Values(f.parents[task]), func(a, b edge) int { return cmp.Compare(arrival(b), arrival(a)) })
	inTurn := func(n int) (end float64) {
		for _, e := range slices.SortedFunc(slices.Values(parents[:n]), func(a, b edge) int { return cmp.Compare(f.heads[a.task], f.heads[b.task]) }) {
			end = max(end, f.heads[e.task]) + f.fastest[e.task]
		}
		return end
	}
	// With n parents local, the transfers of the others no longer decide.
	n := sort.Search(len(parents), func(n int) bool { return inTurn(n) >= arrival(parents[n]) })
	if n == 0 {
		return 0
	}
	return min(inTurn(n), arrival(parents[n-1]))
}

// packAncestors raises a task's head to the time that the processors need for all that precedes it.
func (f *headFinder) packAncestors(task int) {
	found := f.walkUp(task)
	f.ancestors[task] = len(found)
	if slices.ContainsFunc(f.parents[task], func(e edge) bool { return f.ancestors[e.task]+1 == len(found) }) {
		return // one parent has all the other ancestors above it, and its head says as much
	}
	slices.SortFunc(found, func(a, b int) int { return f.position[b] - f.position[a] })
	jobs := make([]job, len(found))
	for i, ancestor := range found {
		jobs[i] = job{f.heads[ancestor], f.work[ancestor], f.tails[ancestor]}
		for _, parent := range f.parents[ancestor] {
			f.tails[parent.task] = max(f.tails[parent.task], f.tails[ancestor]+f.fastest[ancestor])
			f.heights[parent.task] = max(f.heights[parent.task], f.heights[ancestor]+1)
		}
	}
	f.heads[task] = f.packer.raise(f.heads[task], jobs, thresholds(found, f.depths, f.heads), thresholds(found, f.heights, f.tails))
}

func (f *headFinder) walkUp(task int) []int {
	found := []int{task}
	for next := 0; next < len(found); next++ {
		parents := f.parents[found[next]]
		f.packer.budget -= len(parents)
		for _, parent := range parents {
			if f.visitedFor[parent.task] != task {
				f.visitedFor[parent.task], f.tails[parent.task], f.heights[parent.task] = task, 0, 0
				found = append(found, parent.task)
			}
		}
	}
	return found[1:]
}
