package workflow

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	defaultEffort    = 1_000_000
	maxPassesPerTask = 200 // small graphs run out of new orders long before the effort is spent
)

// Refined is the default scheduler. It starts from HEFT's schedule and searches
// for a shorter one, so its makespan is never longer, nor is the time that it
// expects to lose on risky processors. The same input gives the same schedule.
//
// It disturbs the order and schedules backward and forward, then moves and swaps critical tasks.
type Refined struct {
	// Effort bounds the search, in placements of one task. Zero means a
	// million. With replicas there may be a second search.
	Effort int
	Seed   uint64
}

// Schedule implements Scheduler.
func (r Refined) Schedule(ctx context.Context, g *Graph, p Platform, replicas []int) (Schedule, error) {
	m, err := newModel(g, p)
	if err != nil {
		return Schedule{}, err
	}
	if err := cmp.Or(m.checkReplicas(replicas), ctx.Err()); err != nil {
		return Schedule{}, err
	}
	if r.Effort < 0 {
		return Schedule{}, invalid("the effort is negative")
	}
	effort := cmp.Or(r.Effort, defaultEffort)
	s := newSearch(m, nil, r.Seed)
	s.run(ctx, effort, m.goal(effort))
	if slices.ContainsFunc(replicas, func(n int) bool { return n > 1 }) {
		// Replicas that fit into the best plain schedule need no further search.
		plain := s
		s = newSearch(m, replicas, r.Seed)
		s.tryOrder(m.arrangement(plain.bestFirst))
		s.run(ctx, effort, plain.shortest)
	}
	if err := ctx.Err(); err != nil {
		return Schedule{}, err
	}
	return newSchedule(s.best)
}

// goal is a makespan at which a search may stop. The tight bound is not worth its cost to a search of few passes.
func (m *model) goal(effort int) float64 {
	const fewPasses = 100
	if effort < fewPasses*m.Len() {
		return m.simpleBound()
	}
	return m.lowerBound(effort)
}

func (s *search) run(ctx context.Context, effort int, goal float64) {
	passes := min(effort/max(len(s.best), 1), maxPassesPerTask*s.forward.Len())
	for s.passes < passes && s.shortest > goal+tolerance && ctx.Err() == nil {
		if s.passes < passes/2 {
			s.reorder()
		} else {
			s.reassign()
		}
	}
}

// A search looks for short schedules by two kinds of step: a new order of the
// tasks, and a new processor for a task on the critical chain.
type search struct {
	forward, backward *lister
	rng               *rand.Rand
	passes            int
	ranks, priority   []float64
	pins              []int
	// HEFT's schedule sets these, so that the search does not buy speed with safety.
	lossLimit float64
	slowLimit int

	best      []placement
	shortest  float64
	bestFirst []placement
}

func newSearch(m *model, replicas []int, seed uint64) *search {
	s := &search{
		forward: newLister(m, replicas), backward: newLister(m.reversed(), replicas),
		rng: rand.New(rand.NewPCG(seed, 0)), ranks: m.upwardRanks(),
		priority: make([]float64, m.Len()), pins: make([]int, m.Len()),
		lossLimit: never, slowLimit: math.MaxInt, shortest: never,
	}
	s.try(s.ranks, nil)
	s.lossLimit, s.slowLimit = s.forward.totalLoss(), s.forward.slowReplicas()
	return s
}

// reversed turns every edge around. A schedule of the result, read from its end, is a schedule of m.
func (m *model) reversed() *model {
	g, mirror := *m.Graph, *m
	g.parents, g.children, g.sorted = g.children, g.parents, slices.Clone(g.sorted)
	slices.Reverse(g.sorted)
	mirror.Graph = &g
	return &mirror
}

func (l *lister) totalLoss() float64 {
	loss := 0.0
	if l.risky {
		for _, p := range l.placed {
			loss += l.expectedLoss(p.processor, p.end-p.start)
		}
	}
	return loss
}

func (s *search) try(priority []float64, pins []int) { s.tryOrder(s.forward.byFalling(priority), pins) }

// tryOrder makes one schedule and keeps it if it is no longer than the best; taking equals lets the search cross plateaus.
func (s *search) tryOrder(order, pins []int) {
	l := s.forward
	l.pins = pins
	s.passes++
	if l.place(order) <= s.shortest && l.totalLoss() <= s.lossLimit && l.slowReplicas() <= s.slowLimit {
		s.shortest, s.best, s.bestFirst = l.makespan, append(s.best[:0], l.placed...), append(s.bestFirst[:0], l.first...)
	}
}

// reorder disturbs an order, then schedules backward from the end and forward
// again. Each direction closes gaps that the other left.
func (s *search) reorder() {
	l := s.forward
	noise := math.Pow(10, -2*s.rng.Float64())
	fromRanks := s.rng.IntN(2) == 0
	for task, first := range s.bestFirst {
		shift := noise * s.rng.NormFloat64() * (first.end - first.start)
		if fromRanks {
			s.priority[task] = s.ranks[task] + shift*float64(len(l.speed))
		} else {
			s.priority[task] = shift - first.start
		}
	}
	l.raiseParents(s.priority)
	s.try(s.priority, nil)

	for task, first := range l.first {
		s.priority[task] = first.end
	}
	s.backward.place(s.backward.byFalling(s.priority))
	s.passes++
	for task, first := range s.backward.first {
		s.priority[task], s.pins[task] = first.end, first.processor
	}
	s.try(s.priority, s.pins)
	s.try(s.priority, nil)
}

// raiseParents makes a priority fit for byFalling.
func (m *model) raiseParents(priority []float64) {
	for _, task := range slices.Backward(m.sorted) {
		for _, child := range m.children[task] {
			priority[task] = max(priority[task], priority[child.task])
		}
	}
}

// reassign keeps the best schedule but moves one critical task to another
// processor, mostly in exchange for a shorter task.
func (s *search) reassign() {
	l := s.forward
	for task, first := range s.bestFirst {
		s.priority[task], s.pins[task] = -first.start, first.processor
	}
	moved := s.criticalTask()
	from := s.pins[moved]
	if other, found := s.shorterElsewhere(moved); found && s.rng.IntN(4) > 0 {
		s.pins[moved], s.pins[other] = s.pins[other], from
		s.priority[moved], s.priority[other] = s.priority[other], s.priority[moved]
	} else {
		s.pins[moved] = s.rng.IntN(len(l.speed))
	}
	if s.rng.IntN(2) == 0 {
		// Whatever starts later may follow the move.
		for task, first := range s.bestFirst {
			if first.start >= s.bestFirst[moved].end {
				s.pins[task] = nowhere
			}
		}
	}
	l.raiseParents(s.priority)
	s.try(s.priority, s.pins)
}

// criticalTask draws, by run time, from a chain of tasks each of which holds up the next, up to the makespan.
func (s *search) criticalTask() int {
	l := s.forward
	endingAt := make(map[placement]int, len(s.best))
	task := 0
	for _, p := range s.best {
		if p.end > p.start {
			endingAt[placement{processor: p.processor, end: p.end}] = p.task
		}
		if s.bestFirst[p.task].end == s.shortest {
			task = p.task
		}
	}
	instant := s.rng.Float64() * s.shortest
	for range l.Len() {
		at := s.bestFirst[task]
		if at.start <= instant {
			break
		}
		if before, found := endingAt[placement{processor: at.processor, end: at.start}]; found {
			task = before
			continue
		}
		latest := -1.0
		for _, parent := range l.parents[at.task] {
			if arrival := s.bestFirst[parent.task].end + l.transfer(parent); arrival > latest {
				latest, task = arrival, parent.task
			}
		}
	}
	return task
}

// shorterElsewhere samples a few tasks on other processors for one that is a little shorter than the given one.
func (s *search) shorterElsewhere(task int) (other int, found bool) {
	l, processor := s.forward, s.pins[task]
	own, longest := l.runTime(task, processor), -1.0
	for range 1 << s.rng.IntN(7) {
		candidate := s.rng.IntN(l.Len())
		if length := l.runTime(candidate, processor); s.pins[candidate] != processor && length < own && length > longest {
			other, found, longest = candidate, true, length
		}
	}
	return other, found
}
