package planner

import "github.com/tenure/tenure/internal/lts"

// A semaphore holds a group's slack as places: one for each member that could still
// enter an exclusion, or leave a quorum. A dependent holds k places while it needs
// its quorum. An action takes places when it starts and frees them when it ends, and
// waits for the actions that freed its own. So the rule holds in whichever order
// the graph is run, and as many actions overlap as there are places.
type semaphore struct {
	// freedBy holds the action that freed each place, or none, oldest first.
	freedBy []int
	// owed is how far the rule is broken. No place is free before the actions that repaid this have ended.
	owed     int
	repaidBy []int
}

func newSlack(sys *lts.System, start lts.State) []semaphore {
	slack := make([]semaphore, len(sys.Groups))
	for i, g := range sys.Groups {
		free := g.Count(start)
		if g.Exclusive {
			free = min(g.Bound, len(g.Members)) - free
		} else if g.NeedStates.Has(start[g.Dependent]) {
			free -= g.Bound
		}
		slack[i] = semaphore{freedBy: filled(max(free, 0), none), owed: max(-free, 0)}
	}
	return slack
}

func (g *grapher) take(group *lts.Group, places int) {
	s := &g.slack[group.ID]
	for _, action := range s.repaidBy {
		g.waitFor(action)
	}
	available := min(places, len(s.freedBy))
	for _, action := range s.freedBy[:available] {
		g.waitFor(action)
	}
	s.freedBy = s.freedBy[available:]
	s.owed += places - available
}

func (g *grapher) free(group *lts.Group, places int) {
	s := &g.slack[group.ID]
	repaid := min(places, s.owed)
	if repaid > 0 {
		s.owed -= repaid
		s.repaidBy = append(s.repaidBy, g.current)
	}
	for range places - repaid {
		s.freedBy = append(s.freedBy, g.current)
	}
}

// takePlaces takes those for the quorums that the step begins to need, and for the members that stop helping.
func (g *grapher) takePlaces(s step, changes []lts.Change) {
	node := &g.sys.Nodes[s.node]
	for _, quorum := range node.Quorums {
		if quorum.NeedOps.Has(s.op) && !quorum.NeedStates.Has(node.Ops[s.op].From) {
			g.take(quorum, quorum.Bound)
		}
	}
	for _, c := range changes {
		for _, m := range g.sys.Nodes[c.Node].Memberships {
			if helpful(m).Has(c.From) && !helpful(m).Has(c.To) {
				g.take(m.Group, 1)
			}
		}
	}
}

// freePlaces frees those of the quorums that are needed no longer, and of the members that begin to help.
func (g *grapher) freePlaces(s step, changes []lts.Change) {
	for i, c := range changes {
		node := &g.sys.Nodes[c.Node]
		for _, quorum := range node.Quorums {
			held := quorum.NeedStates.Has(c.From) || i == 0 && quorum.NeedOps.Has(s.op)
			if held && !quorum.NeedStates.Has(c.To) {
				g.free(quorum, quorum.Bound)
			}
		}
		for _, m := range node.Memberships {
			if !helpful(m).Has(c.From) && helpful(m).Has(c.To) {
				g.free(m.Group, 1)
			}
		}
	}
}
