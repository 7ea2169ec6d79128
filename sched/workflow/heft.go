package workflow

import (
	"cmp"
	"context"
	"slices"
)

// HEFT is the insertion-based Heterogeneous Earliest Finish Time scheduler.
// It takes tasks by falling upward rank and puts each copy where it finishes first.
type HEFT struct{}

// Schedule implements Scheduler.
func (HEFT) Schedule(ctx context.Context, g *Graph, p Platform, replicas []int) (Schedule, error) {
	m, err := newModel(g, p)
	if err != nil {
		return Schedule{}, err
	}
	if err := cmp.Or(m.checkReplicas(replicas), ctx.Err()); err != nil {
		return Schedule{}, err
	}
	l := newLister(m, replicas)
	l.placeByRank()
	return newSchedule(l.placed)
}

// upwardRanks gives each task the longest path from it to an exit, with mean
// run times and full transfers. They are scaled by the number of processors,
// because dividing would break exact ties by rounding.
func (m *model) upwardRanks() []float64 {
	rank := make([]float64, m.Len())
	scale := float64(len(m.speed))
	for _, task := range slices.Backward(m.sorted) {
		for _, child := range m.children[task] {
			rank[task] = max(rank[task], scale*m.transfer(child)+rank[child.task])
		}
		total := 0.0
		for processor := range m.speed {
			if m.allows(task, processor) {
				total += m.runTime(task, processor)
			}
		}
		rank[task] += total * (scale / (scale - float64(len(m.barsOf(task)))))
	}
	return rank
}

// byFalling orders the tasks by priority. Parents come first if it never rises along an edge.
func (m *model) byFalling(priority []float64) []int {
	type entry struct {
		priority float64
		position int
	}
	entries := make([]entry, m.Len())
	for position, task := range m.sorted {
		entries[position] = entry{priority[task], position}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		switch {
		case a.priority > b.priority:
			return -1
		case a.priority < b.priority:
			return 1
		}
		return a.position - b.position
	})
	order := make([]int, len(entries))
	for i, e := range entries {
		order[i] = m.sorted[e.position]
	}
	return order
}

// A lister turns an order of tasks into a schedule. It keeps its memory from one order to the next.
type lister struct {
	*model
	replicas []int
	pins     []int // if set, the processor of each task's first copy, or nowhere for a free choice
	lines    []timeline
	ready    []float64   // for the task in hand, by processor
	first    []placement // by task, the copy that ends first; successors read from it
	placed   []placement
	makespan float64
}

func newLister(m *model, replicas []int) *lister {
	return &lister{
		model: m, replicas: replicas,
		lines: make([]timeline, len(m.speed)), ready: make([]float64, len(m.speed)),
		first: make([]placement, m.Len()), placed: make([]placement, 0, m.Len()),
	}
}

func (l *lister) placeByRank() float64 { return l.place(l.byFalling(l.upwardRanks())) }

// place schedules the tasks in an order that has parents first, and returns the makespan.
func (l *lister) place(order []int) float64 {
	l.placed, l.makespan = l.placed[:0], 0
	for processor := range l.lines {
		freeAt := 0.0
		if l.freeAt != nil {
			freeAt = l.freeAt[processor]
		}
		l.lines[processor].reset(freeAt)
	}
	for _, task := range order {
		if l.isStranded(task) {
			continue
		}
		if l.isSettled(task) {
			l.first[task] = l.settled[task]
		} else {
			l.placeCopies(task)
		}
		l.makespan = max(l.makespan, l.first[task].end)
	}
	return l.makespan
}

func (l *lister) placeCopies(task int) {
	l.findReadyTimes(task)
	for _, processor := range l.barsOf(task) {
		l.ready[processor] = never
	}
	for n := range l.copies(l.replicas, task) {
		from, to := 0, len(l.lines)
		if n == 0 && l.pins != nil && l.pins[task] != nowhere && l.allows(task, l.pins[task]) {
			from, to = l.pins[task], l.pins[task]+1
		}
		best, at := l.bestPlacement(task, from, to)
		l.lines[best.processor].reserve(at, best.start, best.end)
		l.ready[best.processor] = never // no second copy here
		l.placed = append(l.placed, best)
		if n == 0 || best.end < l.first[task].end {
			l.first[task] = best
		}
	}
}

// findReadyTimes takes one pass over the parents: every processor waits for
// the last transfer, except the one that sends it.
func (l *lister) findReadyTimes(task int) {
	last, sender := 0.0, nowhere
	for _, parent := range l.parents[task] {
		from := &l.first[parent.task]
		if arrival := from.end + l.transfer(parent); arrival > last {
			last, sender = arrival, from.processor
		}
	}
	for processor := range l.ready {
		l.ready[processor] = last
	}
	if sender != nowhere {
		l.ready[sender] = l.inputsAt(l.first, task, sender)
	}
}

// inputsAt is when a task's inputs have all reached a processor from the given copies of its parents.
func (m *model) inputsAt(sources []placement, task, processor int) float64 {
	last := 0.0
	for _, parent := range m.parents[task] {
		from := &sources[parent.task]
		arrival := from.end
		if from.processor != processor {
			arrival += m.transfer(parent)
		}
		if arrival > last {
			last = arrival
		}
	}
	return last
}

// bestPlacement chooses among the processors from one number up to another.
func (l *lister) bestPlacement(task, from, to int) (best placement, bestGap int32) {
	lowest := never
	for processor := from; processor < to; processor++ {
		ready, length := l.ready[processor], l.runTime(task, processor)
		cost := length
		if l.risky {
			cost += l.expectedLoss(processor, length)
		}
		if ready+cost >= lowest {
			continue
		}
		if start, at := l.lines[processor].earliest(ready, length); start+cost < lowest {
			lowest, best, bestGap = start+cost, placement{task, processor, start, start + length}, at
		}
	}
	return best, bestGap
}
