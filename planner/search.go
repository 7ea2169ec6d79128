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

// search spends the rest of the budget on closing the gap between best and bound. It fails if there is still no plan.
func (o *outcome) search(ctx context.Context, p *problem) error {
	s := &astar{problem: p, found: o}
	if o.best == nil && !o.proven() {
		if err := s.run(ctx, greedyWeight); err != nil {
			return err
		}
	}
	switch {
	case o.best == nil && o.proven():
		return fmt.Errorf("%w: each node could reach its target alone, but no order of operations suits them all", ErrUnreachable)
	case o.best == nil:
		return fmt.Errorf("%w before any plan was found", ErrBudget)
	case !o.proven():
		return s.run(ctx, 1)
	}
	return nil
}

// astar is A* over settled configurations. Its estimate is the sum of the nodes'
// cheapest walks, given the visits that the path so far has not made. That depends on
// the path, but never overestimates, so it is enough to reopen what is reached more cheaply.
type astar struct {
	*problem
	found *outcome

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

// run updates best and bound. With a weight of 1, the first plan found is the cheapest.
func (s *astar) run(ctx context.Context, weight int64) error {
	s.weight, s.visited, s.latest, s.open = weight, nil, map[string]int32{}, nil
	size := len(s.tasks)
	data := slices.Clone(s.start)
	for n := range s.tasks {
		data = append(data, uint8(s.tasks[n].allVisits()))
	}
	s.add(data, vertex{estimate: s.bound, parent: none})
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
			s.found.bound = max(s.found.bound, top.priority)
		}
		copy(data, v.data)
		if s.reached(data[:size]) {
			s.found.best = s.routeTo(top.vertex)
			return nil
		}
		if !s.expand(top.vertex, data) {
			return nil
		}
	}
	s.found.bound = s.found.best.total()
	return nil
}

// expand adds the successors of a vertex, whose data it may overwrite. It reports false once the budget is spent.
func (s *astar) expand(parent int32, data lts.State) bool {
	v := s.visited[parent]
	st, visits := data[:len(s.tasks)], data[len(s.tasks):]
	var changes []lts.Change
	for n := range s.tasks {
		for i := range (s.tasks[n].ops & s.sys.Nodes[n].Exits[st[n]].Ops).Members() {
			op := &s.sys.Nodes[n].Ops[i]
			if op.To == op.From || !s.sys.Supplied(st, n, i) || s.sys.Excluded(st, n, i) != nil {
				continue
			}
			if !s.disruptive {
				changes = s.sys.Effects(changes[:0], st, n, op.To)
				if s.harmful(st, changes) {
					continue
				}
			}
			if s.found.budget <= 0 {
				return false
			}
			var settled bool
			changes, settled = s.sys.Fire(changes[:0], st, n, i)
			if settled {
				s.found.budget-- // it went over every node
			}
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

func (s *astar) add(data lts.State, v vertex) {
	if v.cost+v.estimate >= s.found.best.total() {
		return
	}
	size := len(s.tasks)
	if known, ok := s.latest[string(data[:size])]; ok && (s.visited[known].cost <= v.cost || s.weight > 1) {
		return
	}
	s.found.budget--
	v.data = string(data)
	index := int32(len(s.visited))
	s.visited = append(s.visited, v)
	s.latest[v.data[:size]] = index
	heap.Push(&s.open, entry{v.cost + s.weight*v.estimate, v.estimate, index})
}

func (s *astar) routeTo(index int32) *route {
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
