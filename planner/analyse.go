package planner

import (
	"context"
	"slices"

	"github.com/tenure/tenure/internal/lts"
)

// request is what the caller asks for.
type request struct {
	sys        *lts.System
	start, end lts.State
	disruptive bool
}

// problem is a planning problem split into one task for each node. Every plan does
// every task, so the cheapest walks add up to a lower bound on its cost.
type problem struct {
	request
	// banned holds, for each node, the operations that this version of the problem rules out.
	banned []lts.Set
	// expendable marks the hosts that may be reset with guests on them.
	expendable []bool
	tasks      []task
	// reach holds, for each node, at least the states that it can ever be in.
	reach []lts.Set
	// serving holds, for each node, the states that offer all that its dependents'
	// operations are sure to need; wanted says whether they are sure to need anything.
	serving []lts.Set
	wanted  []bool
	// unhindered marks the nodes for which extendReach has allowed every operation.
	unhindered []bool
	// inferred marks the nodes whose task has not changed since inferVisits saw it.
	inferred []bool
	cache    walkCache
	walks    []*walks
	bound    int64
}

// analyse derives the tasks, or the reason why the target is out of reach. It
// considers only plans that run none of the avoided choices, and all that are taken.
func analyse(ctx context.Context, r request, cache walkCache, avoided, taken []choice) (*problem, error) {
	size := len(r.sys.Nodes)
	p := &problem{
		request: r, banned: make([]lts.Set, size), unhindered: make([]bool, size),
		expendable: make([]bool, size), tasks: make([]task, size), reach: make([]lts.Set, size),
		serving: make([]lts.Set, size), wanted: make([]bool, size), inferred: make([]bool, size),
		cache: cache, walks: make([]*walks, size),
	}
	for _, c := range avoided {
		p.banned[c.node] |= c.ops
	}
	p.begin()
	if err := p.sweep(ctx, p.extendReach); err != nil {
		return nil, err
	}
	for _, n := range p.sys.Order {
		if p.tasks[n].goal&p.reach[n] == 0 {
			return nil, p.whyNot(n)
		}
		p.tasks[n].goal &= p.reach[n]
	}
	for narrowed := true; narrowed; {
		err := p.sweep(ctx, p.narrowGoals)
		if err == nil {
			narrowed, err = p.narrowGroupGoals()
		}
		if err != nil {
			return nil, err
		}
	}
	for _, c := range taken {
		p.assumeTaken(c)
	}
	if err := p.sweep(ctx, p.inferVisits); err != nil {
		return nil, err
	}
	for n := range p.tasks {
		p.walks[n] = p.cache.solve(&p.tasks[n])
		if p.share(n) == unreachable {
			return nil, p.whyNoWalk(n)
		}
		p.bound += p.share(n)
	}
	return p, nil
}

// share returns the least that node n's operations can cost.
func (p *problem) share(n int) int64 { return p.walks[n].remaining(p.start[n], p.tasks[n].allVisits()) }

// begin sets each node's goal, and what others can do to it.
func (p *problem) begin() {
	resettable := make([]bool, len(p.tasks))
	for _, n := range p.sys.Order {
		node, t := &p.sys.Nodes[n], &p.tasks[n]
		t.machine, t.goal = node.Machine, node.AllStates()
		if p.end[n] != lts.Unnamed {
			t.goal = lts.Only(p.end[n])
		}
		p.reach[n], p.serving[n] = lts.Only(p.start[n]), node.AllStates()
		p.expendable[n] = p.disruptive || p.doomed(n)
		resettable[n] = node.Host >= 0 && (p.expendable[node.Host] || resettable[node.Host])
		if resettable[n] {
			t.resetFrom = node.AllStates() &^ lts.Only(node.Initial)
		}
		for _, l := range node.Needs {
			switch {
			case l.Kind != lts.Cascading:
			case p.disruptive:
				t.faultFrom |= l.NeedStates
			case l.Provider == node.Host:
				t.resetFrom &^= l.NeedStates
			}
		}
		for _, g := range node.Quorums {
			if p.disruptive {
				t.faultFrom |= g.NeedStates
			}
		}
	}
}

// doomed reports whether node n's own protocol leads to its target, or back to work, only through its initial state.
func (p *problem) doomed(n int) bool {
	node := &p.sys.Nodes[n]
	if p.end[n] == node.Initial || p.start[n] == node.Initial {
		return p.end[n] == node.Initial
	}
	own := moves{machine: node.Machine, ops: node.AllOps()}
	kept := own.reach(lts.Only(p.start[n]), ^lts.Only(node.Initial))
	return kept&p.tasks[n].goal == 0 || node.Working != 0 && kept&node.Working == 0
}

// sweep applies infer to the nodes, providers first and then dependents first, until it learns nothing.
func (p *problem) sweep(ctx context.Context, infer func(n int) (learnt bool, err error)) error {
	order := slices.Clone(p.sys.Order)
	for again := true; again; slices.Reverse(order) {
		if err := ctx.Err(); err != nil {
			return err
		}
		again = false
		for _, n := range order {
			learnt, err := infer(n)
			if err != nil {
				return err
			}
			again = again || learnt
		}
	}
	return nil
}

// extendReach allows the operations of n for which each neighbour, taken alone, can be in a suitable state.
func (p *problem) extendReach(n int) (bool, error) {
	if p.unhindered[n] {
		return false, nil
	}
	node, t := &p.sys.Nodes[n], &p.tasks[n]
	permitted := node.AllOps() &^ p.banned[n]
	t.ops = permitted
	for _, l := range node.Needs {
		if p.neverOffered(l) {
			t.ops &^= l.NeedOps
		}
	}
	for _, g := range node.Quorums {
		if p.neverMet(g) {
			t.ops &^= g.NeedOps
		}
	}
	for _, l := range node.Users {
		if p.neverReleased(l) {
			t.ops &^= withdrawing(node.Machine, l)
		}
	}
	p.unhindered[n] = t.ops == permitted
	before := p.reach[n]
	p.reach[n] = t.reach(lts.Only(p.start[n]), node.AllStates())
	return p.reach[n] != before, nil
}

func (p *problem) neverOffered(l *lts.Link) bool { return p.reach[l.Provider]&l.Offered == 0 }

func (p *problem) neverReleased(l *lts.Link) bool {
	return !p.disruptive && p.reach[l.Dependent]&^l.NeedStates == 0
}

// withdrawing returns the provider's operations that withdraw l.
func withdrawing(provider *lts.Machine, l *lts.Link) lts.Set {
	var ops lts.Set
	for i := range provider.Ops {
		if op := &provider.Ops[i]; l.Withdraws(op.From, op.To) {
			ops |= lts.Only(uint8(i))
		}
	}
	return ops
}

// narrowGoals drops the final states of n and its providers that would leave a fault pending.
func (p *problem) narrowGoals(n int) (learnt bool, err error) {
	goal := &p.tasks[n].goal
	for _, l := range p.sys.Nodes[n].Needs {
		supply := &p.tasks[l.Provider].goal
		alwaysNeeded, neverMet := *goal&^l.NeedStates == 0, *supply&l.Offered == 0
		switch {
		case alwaysNeeded && neverMet:
			return false, p.whyConflict(l)
		case alwaysNeeded && *supply&^l.Offered != 0:
			*supply &= l.Offered
			learnt = true
		case neverMet && *goal&l.NeedStates != 0:
			*goal &^= l.NeedStates
			learnt = true
		}
	}
	return learnt, nil
}

// inferVisits passes on what n cannot avoid: a provider that it must use has to
// serve at some time, and a dependent from which it must withdraw has to let go.
func (p *problem) inferVisits(n int) (learnt bool, err error) {
	node, t := &p.sys.Nodes[n], &p.tasks[n]
	if p.inferred[n] || t.goal.Has(p.start[n]) && t.allVisits() == 0 {
		return false, nil
	}
	p.inferred[n] = true
	// A node's links mostly repeat the same sets, so the last answer is kept.
	var asked lts.Set
	var avoidable bool
	for i, l := range node.Needs {
		if i == 0 || l.NeedOps != asked {
			asked, avoidable = l.NeedOps, t.possible(p.start[n], l.NeedOps, node.AllStates())
		}
		if !avoidable && l.NeedOps&t.ops != 0 {
			p.wanted[l.Provider] = true
			p.serving[l.Provider] &= l.Offered
			learnt = p.mustVisit(l.Provider, l.Offered) || learnt
		}
	}
	if p.disruptive {
		return learnt, nil
	}
	asked = 0
	for _, l := range node.Users {
		if !l.NeedStates.Has(p.start[l.Dependent]) {
			continue
		}
		if l.Offered != asked {
			asked, avoidable = l.Offered, t.possible(p.start[n], 0, l.Offered)
		}
		if !avoidable {
			learnt = p.mustVisit(l.Dependent, ^l.NeedStates) || learnt
		}
	}
	return learnt, nil
}

// assumeTaken passes on what follows if a node runs one of the choice's operations.
func (p *problem) assumeTaken(c choice) {
	node := &p.sys.Nodes[c.node]
	for _, l := range node.Needs {
		if c.ops&^l.NeedOps == 0 {
			p.mustVisit(l.Provider, l.Offered)
		}
	}
	for _, l := range node.Users {
		if c.ops&^withdrawing(node.Machine, l) == 0 {
			p.mustVisit(l.Dependent, ^l.NeedStates)
		}
	}
}

func (p *problem) mustVisit(n int, states lts.Set) bool {
	t := &p.tasks[n]
	states &= p.reach[n]
	// Construction adds a visit of its own when it moves a node out of the way, so one is kept free.
	added := states != 0 && !states.Has(p.start[n]) && t.goal&^states != 0 && t.addVisit(states, maxVisits-1)
	p.inferred[n] = p.inferred[n] && !added
	return added
}
