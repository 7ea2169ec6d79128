package planner

import (
	"context"
	"slices"

	"github.com/tenure/tenure/internal/lts"
)

const (
	// maxRounds allows for nodes that a later node's needs moved off their goal.
	maxRounds = 3
	// maxNesting lets a node that is waiting for a provider be moved out of that provider's way.
	maxNesting = 2
	// effortPerState keeps construction linear when nodes keep undoing each other's work.
	effortPerState = 16
)

// constructor builds a graceful plan without search, by having each node follow its cheapest walk.
type constructor struct {
	*problem
	ctx     context.Context
	st      lts.State
	pending []pending
	// resetAhead marks the nodes that a host is yet to reset.
	resetAhead []bool
	nesting    []uint8
	effort     int
	changes    []lts.Change
	// choices holds, for each node at most once, operations that it could have avoided and that made a neighbour move.
	choices []choice
	noted   []bool
	route
}

// construct returns a plan, or nil if it finds none, and the choices that it made at
// a neighbour's expense. Providers first, each node advances to the last state of its
// walk in which it serves its dependents. Then, dependents first, each finishes its walk.
func construct(ctx context.Context, p *problem) (*route, []choice) {
	size := len(p.tasks)
	c := &constructor{
		problem: p, ctx: ctx, st: slices.Clone(p.start),
		pending: make([]pending, size), resetAhead: make([]bool, size), nesting: make([]uint8, size), noted: make([]bool, size),
	}
	c.steps = make([]step, 0, min(p.bound, 4*int64(size))) // no operation costs less than 1
	for n := range p.tasks {
		c.pending[n] = p.tasks[n].allVisits()
		c.effort += effortPerState * len(p.sys.Nodes[n].States)
	}
	for range maxRounds {
		hostResets := make([]bool, size)
		order, returning := c.returningFirst()
		for _, n := range order {
			host := p.sys.Nodes[n].Host
			c.resetAhead[n] = host >= 0 && hostResets[host]
			if p.wanted[n] {
				c.serve(n, p.serving[n])
			} else if states, ok := returning[n]; ok {
				c.serve(n, states)
			}
			hostResets[n] = c.resetAhead[n] || p.expendable[n] && c.stepsToLast(n, lts.Only(p.sys.Nodes[n].Initial)) > 0
		}
		for _, n := range slices.Backward(p.sys.Order) {
			c.finish(n)
		}
		c.vacateExclusions()
		if p.reached(c.st) {
			return &c.route, c.choices
		}
	}
	return nil, c.choices
}

func (p *problem) reached(st lts.State) bool {
	for n, state := range st {
		if !p.tasks[n].goal.Has(state) {
			return false
		}
	}
	return p.sys.Exceeded(st) == nil
}

// walk returns the table for what node n has still to do by its own operations,
// with a visit to via if that is not empty.
func (c *constructor) walk(n int, via lts.Set) (*walks, pending) {
	whole := &c.tasks[n]
	if via == 0 && whole.resetFrom == 0 {
		return c.walks[n], c.pending[n]
	}
	t := task{moves: moves{machine: whole.machine, ops: whole.ops}, goal: whole.goal}
	leaveToHost := c.resetAhead[n] && t.goal.Has(t.machine.Initial)
	if leaveToHost {
		t.goal |= whole.resetFrom
	}
	for i, visit := range whole.visits {
		if c.pending[n]&(1<<i) != 0 && (!leaveToHost || !visit.Has(t.machine.Initial)) {
			t.addVisit(visit, maxVisits)
		}
	}
	if via != 0 {
		t.addVisit(via, maxVisits)
	}
	return c.cache.solve(&t), t.allVisits()
}

// stepsToLast returns how many operations of n's walk lead to the last state that is among states.
func (c *constructor) stepsToLast(n int, states lts.Set) int {
	w, p := c.walk(n, 0)
	state, last := c.st[n], 0
	for steps := 1; w.remaining(state, p) != 0 && w.remaining(state, p) != unreachable; steps++ {
		state = w.machine.Ops[w.next[w.index(state, p)]].To
		p = w.arrive(p, state)
		if states.Has(state) {
			last = steps
		}
	}
	return last
}

// serve and finish leave a node that is stuck where it is, so that the other nodes' choices still come to light.
func (c *constructor) serve(n int, states lts.Set) {
	for c.stepsToLast(n, states) > 0 && c.advance(n, 0) {
	}
}

func (c *constructor) finish(n int) {
	for {
		if w, p := c.walk(n, 0); w.remaining(c.st[n], p) == 0 || !c.advance(n, 0) {
			return
		}
	}
}

// note records a choice, unless the node's task cannot be done without it.
func (c *constructor) note(n int, ops lts.Set) {
	if !c.noted[n] && c.tasks[n].possible(c.start[n], ops, c.reach[n]) {
		c.noted[n] = true
		c.choices = append(c.choices, choice{n, ops})
	}
}

// drive moves n into states by the way that costs its whole walk least.
func (c *constructor) drive(n int, states lts.Set) bool {
	states &= c.reach[n]
	for !states.Has(c.st[n]) {
		if states == 0 || !c.advance(n, states) {
			return false
		}
	}
	return true
}

// advance runs n's next operation, or moves the neighbours that are in its way. It reports false when stuck.
func (c *constructor) advance(n int, via lts.Set) bool {
	w, p := c.walk(n, via)
	c.effort--
	if c.effort%1024 == 0 && c.ctx.Err() != nil {
		c.effort = -1
	}
	if w.remaining(c.st[n], p) == unreachable || c.nesting[n] == maxNesting || c.effort < 0 {
		return false
	}
	c.nesting[n]++
	defer func() { c.nesting[n]-- }()
	i := w.next[w.index(c.st[n], p)]
	op := &w.machine.Ops[i]

	if c.sys.Missing(c.st, n, i) != nil {
		for _, l := range c.sys.Nodes[n].Needs {
			if l.NeedOps.Has(i) && !l.Offered.Has(c.st[l.Provider]) {
				c.note(n, l.NeedOps)
				if !c.drive(l.Provider, l.Offered) {
					return false
				}
			}
		}
		return true
	}
	if g := c.sys.MissingQuorum(c.st, n, i); g != nil {
		c.note(n, g.NeedOps)
		return c.enlist(g, g.Bound-g.Count(c.st), unreachable)
	}
	c.changes = c.sys.Effects(c.changes[:0], c.st, n, op.To)
	if c.harmful(c.st, c.changes) || c.sys.Excluded(c.st, n, i) != nil {
		effects, before := slices.Clone(c.changes), len(c.steps)
		// Once a neighbour has moved, the effects may be others.
		return c.clearDependents(effects) && (len(c.steps) > before || c.makeRoom(effects, i))
	}
	for _, change := range c.changes {
		c.st[change.Node] = change.To
		c.pending[change.Node] = c.tasks[change.Node].arrive(c.pending[change.Node], change.To)
	}
	c.steps = append(c.steps, step{n, i})
	c.cost += op.Cost
	return true
}

// harmful reports whether the effects of an operation have no place in a graceful plan.
func (p *problem) harmful(st lts.State, effects []lts.Change) bool {
	return len(effects) > 1 && !p.expendable[effects[0].Node] || p.sys.Breaks(st, effects)
}

// clearDependents has the nodes that the effects would harm let go.
func (c *constructor) clearDependents(effects []lts.Change) bool {
	mayReset := c.expendable[effects[0].Node]
	for _, change := range effects {
		for _, l := range c.sys.Nodes[change.Node].Users {
			if !l.Withdraws(change.From, change.To) || !l.NeedStates.Has(c.st[l.Dependent]) || l.Kind == lts.Containment && mayReset {
				continue
			}
			if change == effects[0] {
				c.note(change.Node, withdrawing(c.sys.Nodes[change.Node].Machine, l))
			}
			if !c.drive(l.Dependent, ^l.NeedStates) {
				return false
			}
		}
	}
	return true
}
