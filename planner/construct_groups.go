package planner

import (
	"cmp"
	"slices"

	"github.com/tenure/tenure/internal/lts"
)

// How construction keeps the rules of quorums and exclusions.

// returningFirst returns the order in which nodes serve, and the helpful states of
// the members that are in none at present. Those members and their providers come
// first, since the sooner they are back, the more of the others can leave at once.
func (c *constructor) returningFirst() (order []int, returning map[int]lts.Set) {
	if len(c.sys.Groups) == 0 {
		return c.sys.Order, nil
	}
	returning = map[int]lts.Set{}
	early := make([]bool, len(c.st))
	var mark func(n int)
	mark = func(n int) {
		if !early[n] {
			early[n] = true
			for _, l := range c.sys.Nodes[n].Needs {
				mark(l.Provider)
			}
		}
	}
	for _, g := range c.sys.Groups {
		for _, m := range g.Members {
			if !helpful(m).Has(c.st[m.Node]) {
				returning[m.Node] = helpful(m)
				mark(m.Node)
			}
		}
	}
	var late []int
	for _, n := range c.sys.Order {
		if early[n] {
			order = append(order, n)
		} else {
			late = append(late, n)
		}
	}
	return append(order, late...), returning
}

// detour returns what passing through states adds to the rest of node n's walk.
func (c *constructor) detour(n int, states lts.Set) int64 {
	states &= c.reach[n]
	if states == 0 {
		return unreachable
	}
	via, p := c.walk(n, states)
	longer := via.remaining(c.st[n], p)
	if longer == unreachable {
		return unreachable
	}
	direct, p := c.walk(n, 0)
	return longer - direct.remaining(c.st[n], p)
}

// enlist moves count more members of g to helpful states, those with the shortest
// detours first. It moves none if their detours would come to more than limit.
func (c *constructor) enlist(g *lts.Group, count int, limit int64) bool {
	type candidate struct {
		lts.Member
		detour int64
	}
	var candidates []candidate
	for _, m := range g.Members {
		// A member that is waiting for this very move cannot make way for it.
		if helpful(m).Has(c.st[m.Node]) || c.nesting[m.Node] > 0 {
			continue
		}
		if detour := c.detour(m.Node, helpful(m)); detour < unreachable {
			candidates = append(candidates, candidate{m, detour})
		}
	}
	if len(candidates) < count {
		return false
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.detour, b.detour) })
	var total int64
	for _, m := range candidates[:count] {
		total += m.detour
	}
	if total > limit {
		return false
	}
	for _, m := range candidates {
		if count > 0 && c.drive(m.Node, helpful(m.Member)) {
			count--
		}
	}
	return count == 0
}

// makeRoom moves other nodes so that the effects of operation op violate no group.
// A quorum gets more providers, unless it is cheaper for its dependent to let go.
func (c *constructor) makeRoom(effects []lts.Change, op uint8) bool {
	for g, shift := range c.sys.Shifts(effects) {
		if !g.Violated(c.st, shift) {
			continue
		}
		excess := g.Count(c.st) + shift - g.Bound
		if g.Exclusive {
			c.note(effects[0].Node, lts.Only(op))
			if !c.enlist(g, excess, unreachable) {
				return false
			}
		} else if !c.enlist(g, -excess, c.detour(g.Dependent, ^g.NeedStates)) {
			c.note(effects[0].Node, lts.Only(op))
			if !c.drive(g.Dependent, ^g.NeedStates) {
				return false
			}
		}
	}
	return true
}

// vacateExclusions moves members out of the exclusions that were exceeded from the start, and still are.
func (c *constructor) vacateExclusions() {
	for _, g := range c.sys.Groups {
		if g.Exclusive && g.Count(c.st) > g.Bound {
			c.enlist(g, g.Count(c.st)-g.Bound, unreachable)
		}
	}
}
