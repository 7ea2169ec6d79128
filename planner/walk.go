package planner

import (
	"math"

	"github.com/tenure/tenure/internal/lts"
)

// A walk is one node's path through its own protocol, with the other nodes out of sight.

const (
	unreachable = math.MaxInt64 / 4
	// maxVisits bounds a walk table, which doubles with each visit. Dropping a visit only weakens the bound.
	maxVisits = 5
)

// moves is what one node can do, or have done to it at no cost.
type moves struct {
	machine *lts.Machine
	ops     lts.Set
	// resetFrom and faultFrom hold the states that a host's reset, or a fault, can take it out of.
	resetFrom, faultFrom lts.Set
}

// chosen returns the states to which the node's own operations lead from state.
func (m *moves) chosen(state uint8) lts.Set {
	exits := m.machine.Exits[state]
	if exits.Ops&^m.ops == 0 {
		return exits.To
	}
	var to lts.Set
	for op := range (exits.Ops & m.ops).Members() {
		to |= lts.Only(m.machine.Ops[op].To)
	}
	return to
}

// imposed returns the states to which others can move the node from state.
func (m *moves) imposed(state uint8) lts.Set {
	var to lts.Set
	if m.resetFrom.Has(state) {
		to = lts.Only(m.machine.Initial)
	}
	if m.faultFrom.Has(state) {
		to |= lts.Only(m.machine.Crashed)
		for _, handler := range m.machine.Handlers[state] {
			to |= lts.Only(handler)
		}
	}
	return to
}

// reach returns the states reachable from any of from without leaving within.
func (m *moves) reach(from, within lts.Set) lts.Set {
	reached := from
	for fresh := from; fresh != 0; {
		var next lts.Set
		for state := range fresh.Members() {
			next |= m.chosen(state) | m.imposed(state)
		}
		fresh = next & within &^ reached
		reached |= fresh
	}
	return reached
}

// task is a node's share of a plan: pass through each set of visits, in any order, and end in goal.
type task struct {
	moves
	goal   lts.Set
	visits [maxVisits]lts.Set // those in use come first
}

// pending has a bit for each of a task's visits that is still to be made.
type pending uint8

// addVisit records a visit, if it is news and one of the first limit, and reports whether it did.
func (t *task) addVisit(states lts.Set, limit int) bool {
	for _, visit := range t.visits {
		if visit != 0 && visit&^states == 0 {
			return false
		}
	}
	for i, visit := range t.visits[:limit] {
		if visit == 0 || states&^visit == 0 {
			t.visits[i] = states
			return true
		}
	}
	return false
}

// allVisits returns the pending set before anything has happened.
func (t *task) allVisits() pending {
	var all pending
	for i, visit := range t.visits {
		if visit != 0 {
			all |= 1 << i
		}
	}
	return all
}

// arrive returns what is left of p once the node has been in state.
func (t *task) arrive(p pending, state uint8) pending {
	for i := 0; p>>i != 0; i++ {
		if t.visits[i].Has(state) {
			p &^= 1 << i
		}
	}
	return p
}

// possible reports whether the task might be done from start without the given
// operations and without leaving within. It looks at one visit at a time, so only false is sure.
func (t *task) possible(start uint8, without, within lts.Set) bool {
	allowed := t.moves
	allowed.ops &^= without
	reached := allowed.reach(lts.Only(start), within)
	for _, visit := range t.visits {
		if visit != 0 && allowed.reach(visit&reached, within)&t.goal == 0 {
			return false
		}
	}
	return t.goal&reached != 0
}

// walks holds the cheapest way to finish a task from each state and pending set.
type walks struct {
	task
	cost []int64
	next []uint8 // the first operation, where the walk begins with one
}

func (w *walks) index(state uint8, p pending) int { return int(p)*len(w.machine.States) + int(state) }

func (w *walks) remaining(state uint8, p pending) int64 { return w.cost[w.index(state, p)] }

// walkCache shares tables between nodes: a large application has few distinct tasks.
type walkCache map[task]*walks

func (c walkCache) solve(t *task) *walks {
	if w := c[*t]; w != nil {
		return w
	}
	w := &walks{task: *t}
	size := w.index(0, t.allVisits()+1)
	w.cost, w.next = make([]int64, size), make([]uint8, size)
	for i := range w.cost {
		w.cost[i] = unreachable
	}
	for s := range t.goal.Members() {
		w.cost[s] = 0
	}
	for p := range t.allVisits() + 1 { // a move only clears bits, so lower sets are final
		for w.relax(p) {
		}
	}
	c[*t] = w
	return w
}

// relax is one Bellman-Ford round over the states with pending set p. It reports whether any improved.
func (w *walks) relax(p pending) (improved bool) {
	try := func(from, to uint8, cost int64, op uint8) {
		cost += w.remaining(to, w.arrive(p, to))
		// Among equals the operation declared first wins.
		if i := w.index(from, p); cost < w.cost[i] || cost == w.cost[i] && op < w.next[i] {
			w.cost[i], w.next[i], improved = cost, op, true
		}
	}
	for i := range w.ops.Members() {
		op := &w.machine.Ops[i]
		try(op.From, op.To, op.Cost, i)
	}
	for from := range (w.resetFrom | w.faultFrom).Members() {
		for to := range w.imposed(from).Members() {
			try(from, to, 0, math.MaxUint8)
		}
	}
	return improved
}
