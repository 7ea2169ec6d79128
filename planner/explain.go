package planner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/lts"
)

// maxReasons keeps the message short when the cause lies at the end of a long chain.
const maxReasons = 6

// whyNot explains why node n cannot reach its goal, by following what blocks it to the cause.
func (p *problem) whyNot(n int) error {
	goal := p.tasks[n].goal
	subject := fmt.Sprintf("%q cannot become %s", p.sys.Nodes[n].Name, p.stateNames(n, goal))
	var reasons, path []string
	seen := map[int]int{}
	for {
		node := &p.sys.Nodes[n]
		path = append(path, node.Name)
		if at, again := seen[n]; again {
			return fmt.Errorf("%w: %s: %w: %s", ErrUnreachable, subject, ErrCycle, strings.Join(shortened(path[at:]), " -> "))
		}
		seen[n] = len(path) - 1
		op, l, quorum := p.obstacle(n, goal)
		if quorum != nil {
			reasons = append(reasons, fmt.Sprintf("%s of %q needs %s", node.Ops[op].Name, node.Name, quorum))
			unable := quorum.Members[slices.IndexFunc(quorum.Members, func(m lts.Member) bool { return p.reach[m.Node]&m.States == 0 })]
			n, goal = unable.Node, unable.States
			continue
		}
		if l == nil {
			reasons = append(reasons, p.deadEnd(n, goal))
			return fmt.Errorf("%w: %s: %s", ErrUnreachable, subject, strings.Join(shortened(reasons), "; "))
		}
		if l.Dependent == n && l.NeedOps.Has(op) && p.neverOffered(l) {
			reasons = append(reasons, fmt.Sprintf("%s of %q needs %s", node.Ops[op].Name, node.Name, p.sys.Describe(l)))
			n, goal = l.Provider, l.Offered
		} else {
			user := &p.sys.Nodes[l.Dependent]
			reasons = append(reasons, fmt.Sprintf("%s of %q would break %q", node.Ops[op].Name, node.Name, user.Name))
			n, goal = l.Dependent, user.AllStates()&^l.NeedStates
		}
	}
}

// obstacle returns an operation that would take n towards goal, and the link or the quorum that forbids it.
func (p *problem) obstacle(n int, goal lts.Set) (uint8, *lts.Link, *lts.Group) {
	node := &p.sys.Nodes[n]
	unhindered := p.tasks[n].moves
	unhindered.ops = node.AllOps()
	for i := range (node.AllOps() &^ p.tasks[n].ops).Members() {
		op := node.Ops[i]
		if !p.reach[n].Has(op.From) || p.reach[n].Has(op.To) || unhindered.reach(lts.Only(op.To), ^p.reach[n])&goal == 0 {
			continue
		}
		for _, l := range node.Needs {
			if l.NeedOps.Has(i) && p.neverOffered(l) {
				return i, l, nil
			}
		}
		for _, g := range node.Quorums {
			if g.NeedOps.Has(i) && p.neverMet(g) {
				return i, nil, g
			}
		}
		for _, l := range node.Users {
			if l.Withdraws(op.From, op.To) && p.neverReleased(l) {
				return i, l, nil
			}
		}
	}
	return 0, nil, nil
}

func (p *problem) deadEnd(n int, goal lts.Set) string {
	node := &p.sys.Nodes[n]
	if goal == 0 {
		return fmt.Sprintf("no state of %q offers that", node.Name)
	}
	return fmt.Sprintf("no operations lead %q from %s to %s", node.Name, node.States[p.start[n]], p.stateNames(n, goal))
}

// whyConflict explains a target in which link l is needed and not offered.
func (p *problem) whyConflict(l *lts.Link) error {
	return fmt.Errorf("%w: %q has to end %s, which needs %s, but that has to end %s", ErrUnreachable,
		p.sys.Nodes[l.Dependent].Name, p.stateNames(l.Dependent, p.tasks[l.Dependent].goal),
		p.sys.Describe(l), p.stateNames(l.Provider, p.tasks[l.Provider].goal))
}

// whyNoWalk explains a node that can do each part of its task, but not all of them.
func (p *problem) whyNoWalk(n int) error {
	t := &p.tasks[n]
	var visits []string
	for _, visit := range t.visits {
		if visit != 0 {
			visits = append(visits, p.stateNames(n, visit))
		}
	}
	return fmt.Errorf("%w: its neighbours need %q to be %s at some time, and it cannot then end %s", ErrUnreachable,
		p.sys.Nodes[n].Name, strings.Join(visits, " and to be "), p.stateNames(n, t.goal))
}

func (p *problem) stateNames(n int, states lts.Set) string {
	var names []string
	for s := range states.Members() {
		names = append(names, p.sys.Nodes[n].States[s])
	}
	return strings.Join(names, " or ")
}

func shortened(list []string) []string {
	if len(list) <= maxReasons+1 {
		return list
	}
	return slices.Concat(list[:maxReasons/2], []string{fmt.Sprintf("(%d more)", len(list)-maxReasons)}, list[len(list)-maxReasons/2:])
}
