package planner

import (
	"container/heap"
	"context"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/lts"
)

// greedyWeight inflates the estimate while any plan at all is wanted.
const greedyWeight = 4

// improve searches for a plan cheaper than best, which may be nil. It returns the
// cheapest known and a lower bound, which equals its cost if the search was completed.
func improve(ctx context.Context, p *problem, best *route, budget int) (*route, int64, error) {
	s := &search{problem: p, best: best, bound: p.bound, limit: budget / max(len(p.tasks), 1)}
	if best == nil {
		if err := s.run(ctx, greedyWeight); err != nil {
			return nil, 0, err
		}
	}
	switch {
	case s.best == nil && s.bound == unreachable:
		return nil, 0, fmt.Errorf("%w: each node could reach its target alone, but no order of operations suits them all", ErrUnreachable)
	case s.best == nil:
		return nil, 0, fmt.Errorf("%w: no plan among %d configurations", ErrBudget, len(s.visited))
	case s.best.cost > s.bound:
		if err := s.run(ctx, 1); err != nil {
			return nil, 0, err
		}
	}
	return s.best, s.bound, nil
}

// search is A* over settled configurations. Its estimate is the sum of the nodes'
// cheapest walks, given the visits that the path so far has not made. That depends on
// the path, but never overestimates, so it is enough to reopen what is reached more cheaply.
type search struct {
	*problem
	best  *route
	bound int64
	limit int

	weight  int64
	visited []vertex
	latest  map[string]int32 // the cheapest vertex of each configuration
	open    frontier
}

// vertex is a configuration and the way to it.
type vertex struct {
	// data holds each node's state, and then each node's pending visits.
	data           string
	cost, estimate int64
	parent, node   int32
	op             uint8
}

func (s *search) ceiling() int64 {
	if s.best == nil {
		return unreachable
	}
	return s.best.cost
}

// run updates best and bound. With a weight of 1, the first plan found is the cheapest.
func (s *search) run(ctx context.Context, weight int64) error {
	s.weight, s.visited, s.latest, s.open = weight, nil, map[string]int32{}, nil
	size := len(s.tasks)
	data := slices.Clone(s.start)
	for n := range s.tasks {
		data = append(data, uint8(s.tasks[n].allVisits()))
	}
	s.add(data, vertex{estimate: s.problem.bound, parent: none})
	for len(s.open) > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		top := heap.Pop(&s.open).(entry)
		v := s.visited[top.vertex]
		if s.latest[v.data[:size]] != top.vertex {
			continue
		}
		if weight == 1 {
			s.bound = max(s.bound, top.priority)
		}
		copy(data, v.data)
		if s.reached(data[:size]) {
			s.best = s.routeTo(top.vertex)
			return nil
		}
		if !s.expand(top.vertex, data) {
			return nil
		}
	}
	s.bound = s.ceiling()
	return nil
}

// expand adds the successors of a vertex, whose data it may overwrite. It reports false once the budget is spent.
func (s *search) expand(parent int32, data lts.State) bool {
	v := s.visited[parent]
	st, visits := data[:len(s.tasks)], data[len(s.tasks):]
	var changes []lts.Change
	for n := range s.tasks {
		for i := range s.tasks[n].ops.Members() {
			op := &s.sys.Nodes[n].Ops[i]
			if op.From != st[n] || op.To == op.From || s.sys.Missing(st, n, i) != nil {
				continue
			}
			if !s.disruptive {
				if changes = s.sys.Effects(changes[:0], st, n, op.To); s.harmful(st, changes) {
					continue
				}
			}
			if len(s.visited) >= s.limit {
				return false
			}
			changes, _ = s.sys.Fire(changes[:0], st, n, i)
			next := vertex{cost: v.cost + op.Cost, estimate: v.estimate, parent: parent, node: int32(n), op: i}
			for _, c := range changes {
				w, before := s.walks[c.Node], pending(visits[c.Node])
				after := w.arrive(before, c.To)
				visits[c.Node] = uint8(after)
				if next.estimate < unreachable {
					if left := w.remaining(c.To, after); left == unreachable {
						next.estimate = unreachable
					} else {
						next.estimate += left - w.remaining(c.From, before)
					}
				}
			}
			s.add(data, next)
			for _, c := range changes {
				st[c.Node], visits[c.Node] = v.data[c.Node], v.data[len(st)+c.Node]
			}
		}
	}
	return true
}

func (s *search) add(data lts.State, v vertex) {
	if v.cost+v.estimate >= s.ceiling() {
		return
	}
	size := len(s.tasks)
	if known, ok := s.latest[string(data[:size])]; ok && (s.visited[known].cost <= v.cost || s.weight > 1) {
		return
	}
	v.data = string(data)
	index := int32(len(s.visited))
	s.visited = append(s.visited, v)
	s.latest[v.data[:size]] = index
	heap.Push(&s.open, entry{v.cost + s.weight*v.estimate, v.estimate, index})
}

func (s *search) routeTo(index int32) *route {
	r := &route{cost: s.visited[index].cost}
	for v := s.visited[index]; v.parent != none; v = s.visited[v.parent] {
		r.steps = append(r.steps, step{int(v.node), v.op})
	}
	slices.Reverse(r.steps)
	return r
}

type entry struct {
	priority, estimate int64
	vertex             int32
}

// frontier is a heap. Among equals it prefers the entry nearest the target.
type frontier []entry

func (f frontier) Len() int      { return len(f) }
func (f frontier) Swap(i, j int) { f[i], f[j] = f[j], f[i] }
func (f *frontier) Push(e any)   { *f = append(*f, e.(entry)) }

func (f frontier) Less(i, j int) bool {
	if f[i].priority != f[j].priority {
		return f[i].priority < f[j].priority
	}
	return f[i].estimate < f[j].estimate
}

func (f *frontier) Pop() any {
	last := (*f)[len(*f)-1]
	*f = (*f)[:len(*f)-1]
	return last
}
