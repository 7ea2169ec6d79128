package heal

import (
	"slices"

	"github.com/tenure/tenure/internal/lts"
)

// A guard keeps the rules of quorums and exclusions among operations that overlap.
// A plan keeps them among its own, but takes those of earlier plans as done, and
// a component that a fault has hit as out of its state, which it may not be yet.
type guard struct {
	*engine
	// ahead is the believed state with the effects of every operation under way.
	ahead lts.State
}

// newGuard returns nil, which admits everything, if there are no groups.
func (e *engine) newGuard() *guard {
	if len(e.sys.Groups) == 0 {
		return nil
	}
	g := &guard{e, slices.Clone(e.believed)}
	for n := range e.units {
		if f := e.units[n].flight; f != nil {
			g.apply(e.sys.Effects(nil, e.believed, n, e.sys.Nodes[n].Ops[f.op].To))
		}
	}
	return g
}

// apply makes the changes in ahead, and returns those that undo them.
func (g *guard) apply(changes []lts.Change) (undo []lts.Change) {
	for _, c := range changes {
		undo = append(undo, lts.Change{Node: c.Node, To: g.ahead[c.Node]})
		g.ahead[c.Node] = c.To
	}
	return undo
}

// admit reports whether the item may begin now, and if so counts it as under way.
func (g *guard) admit(it item) bool {
	if g == nil {
		return true
	}
	node := &g.sys.Nodes[it.node]
	for _, quorum := range node.Quorums {
		if quorum.NeedOps.Has(it.op) && g.fewest(quorum) < quorum.Bound {
			return false
		}
	}
	effects := g.sys.Effects(nil, g.believed, it.node, node.Ops[it.op].To)
	undo := g.apply(effects)
	for group, shift := range g.sys.Shifts(effects) {
		if g.endangers(group, shift) {
			g.apply(undo)
			return false
		}
	}
	return true
}

// endangers reports whether a shift that is already in ahead could break the group's rule.
func (g *guard) endangers(group *lts.Group, shift int) bool {
	if group.Exclusive {
		return shift > 0 && g.most(group) > group.Bound
	}
	// With nothing to wait for, a plan that breaks a quorum is a disruptive one, and means to.
	waiting := g.flights > 0 || len(g.excused) > 0
	return shift < 0 && waiting && g.inUse(group) && g.fewest(group) < group.Bound
}

func (g *guard) inUse(quorum *lts.Group) bool {
	user := &g.units[quorum.Dependent]
	if user.flight == nil {
		return quorum.NeedStates.Has(g.believed[quorum.Dependent])
	}
	return quorum.NeedOps.Has(user.flight.op) || quorum.NeedStates.Has(user.seenState)
}

// fewest counts the members that count now and will go on doing so.
func (g *guard) fewest(group *lts.Group) (count int) {
	for _, m := range group.Members {
		if m.States.Has(g.believed[m.Node]) && m.States.Has(g.ahead[m.Node]) {
			count++
		}
	}
	return count
}

// most counts the members that may count now or soon, by their Controller's word too.
func (g *guard) most(group *lts.Group) (count int) {
	for _, m := range group.Members {
		if m.States.Has(g.believed[m.Node]) || m.States.Has(g.ahead[m.Node]) || m.States.Has(g.units[m.Node].seenState) {
			count++
		}
	}
	return count
}

// completesQuorum reports whether the changes give a waiting dependent its last
// missing provider. Its plan may have picked other, slower ones to wait for.
func (e *engine) completesQuorum(changes []lts.Change) bool {
	for group, shift := range e.sys.Shifts(changes) {
		if group.Exclusive || shift <= 0 {
			continue
		}
		if count := group.Count(e.believed); count < group.Bound && count+shift >= group.Bound {
			return true
		}
	}
	return false
}
