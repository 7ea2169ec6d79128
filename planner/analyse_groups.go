package planner

import (
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/lts"
)

// What the analysis infers from quorums and exclusions. Whatever it leaves out only weakens the bound.

// helpful returns the states in which a member helps to keep its group's rule.
func helpful(m lts.Member) lts.Set {
	if m.Group.Exclusive {
		return ^m.States
	}
	return m.States
}

// helpNeeded returns how many members must be in a helpful state for the group's rule to hold.
func helpNeeded(g *lts.Group) int {
	if g.Exclusive {
		return len(g.Members) - g.Bound
	}
	return g.Bound
}

// neverMet reports whether too few of a quorum's members can ever serve.
func (p *problem) neverMet(g *lts.Group) bool {
	able := 0
	for _, m := range g.Members {
		if p.reach[m.Node]&m.States != 0 {
			able++
		}
	}
	return able < g.Bound
}

// bindsAtEnd reports whether the group's rule must hold in every state that meets the target.
func (p *problem) bindsAtEnd(g *lts.Group) bool {
	return g.Exclusive || p.tasks[g.Dependent].goal&^g.NeedStates == 0
}

// narrowGroupGoals drops the final states that would leave a quorum lost or an exclusion exceeded.
func (p *problem) narrowGroupGoals() (learnt bool, err error) {
	narrow := func(n int, states lts.Set) {
		learnt = learnt || p.tasks[n].goal&^states != 0
		p.tasks[n].goal &= states
	}
	for _, g := range p.sys.Groups {
		var able []lts.Member
		for _, m := range g.Members {
			if p.tasks[m.Node].goal&helpful(m) != 0 {
				able = append(able, m)
			}
		}
		switch spare, binds := len(able)-helpNeeded(g), p.bindsAtEnd(g); {
		case spare < 0 && binds:
			return false, p.whyGroupConflict(g, len(able))
		case spare < 0:
			narrow(g.Dependent, ^g.NeedStates)
		case spare == 0 && binds:
			for _, m := range able {
				narrow(m.Node, helpful(m))
			}
		}
	}
	return learnt, nil
}

// whyGroupConflict explains a target in which only able of a group's members can help.
func (p *problem) whyGroupConflict(g *lts.Group, able int) error {
	if g.Exclusive {
		return fmt.Errorf("%w: %d nodes have to end in the states of %s", ErrUnreachable, len(g.Members)-able, g)
	}
	return fmt.Errorf("%w: %q has to end %s, which needs %s, but only %d can serve at the end", ErrUnreachable,
		p.sys.Nodes[g.Dependent].Name, p.stateNames(g.Dependent, p.tasks[g.Dependent].goal), g, able)
}

// groupSurcharge returns what the groups add to the bound. A rule that must hold at
// the end is kept by some of the members, and at best by those whom it costs least.
// The surcharges add up as long as no node is charged twice.
func (p *problem) groupSurcharge() (sum int64) {
	if len(p.sys.Groups) == 0 {
		return 0
	}
	charged := make([]bool, len(p.tasks))
	for _, g := range p.sys.Groups {
		if !p.bindsAtEnd(g) {
			continue
		}
		extras := make([]int64, len(g.Members))
		for i, m := range g.Members {
			t := p.tasks[m.Node]
			if charged[m.Node] || t.goal&^helpful(m) == 0 {
				continue
			}
			t.goal &= helpful(m)
			extras[i] = p.cache.solve(&t).remaining(p.start[m.Node], t.allVisits()) - p.share(m.Node)
			charged[m.Node] = extras[i] > 0
		}
		slices.Sort(extras)
		for _, extra := range extras[:max(helpNeeded(g), 0)] {
			sum = min(sum+extra, unreachable)
		}
	}
	return sum
}
