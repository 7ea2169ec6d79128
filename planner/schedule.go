package planner

import (
	"slices"

	"github.com/tenure/tenure/internal/lts"
	"github.com/tenure/tenure/protocol"
)

// schedule turns a valid sequence into a plan. Two actions keep their order only
// if they change the same node, or one changes a link's supply and the other uses the link,
// or one takes a place in a group that the other frees.
func schedule(sys *lts.System, start lts.State, steps []step) *Plan {
	steps, cleanups := cleanUpFirst(sys, start, steps)
	g := grapher{
		sys:       sys,
		lastOn:    filled(len(sys.Nodes), none),
		cleanup:   filled(len(sys.Nodes), none),
		lastUse:   filled(len(sys.Links), none),
		lastOffer: filled(len(sys.Links), none),
		listedBy:  filled(len(steps), none),
		after:     make([]int, 0, len(sys.Links)+len(steps)),
		slack:     newSlack(sys, start),
	}
	plan := &Plan{Actions: make([]Action, len(steps))}
	st := slices.Clone(start)
	var changes []lts.Change
	barrier := none
	for i, s := range steps {
		node := &sys.Nodes[s.node]
		op := &node.Ops[s.op]
		var disruptive bool
		changes, disruptive = sys.Fire(changes[:0], st, s.node, s.op)

		g.current = i
		first := len(g.after)
		g.waitFor(barrier)
		if disruptive {
			// How faults spread depends on every node's state, so nothing may overlap this action.
			for j := barrier + 1; j < i; j++ {
				g.waitFor(j)
			}
			barrier = i
		}
		g.use(s)
		var resets []string
		for _, c := range changes {
			g.change(c)
			if changed := &sys.Nodes[c.Node]; c.Node != s.node && changed.Host >= 0 && st[changed.Host] == sys.Nodes[changed.Host].Initial && c.To == changed.Initial {
				resets = append(resets, changed.Name)
			}
		}
		if len(sys.Groups) > 0 {
			g.takePlaces(s, changes)
			g.freePlaces(s, changes)
		}
		if i < cleanups {
			g.cleanup[s.node] = i
		}
		plan.Cost += op.Cost
		plan.Actions[i] = Action{
			Action: protocol.Action{Node: node.Name, Interface: op.Interface, Operation: op.Name},
			From:   node.States[op.From], To: node.States[op.To], Resets: resets,
		}
		if len(g.after) > first {
			plan.Actions[i].After = slices.Clip(g.after[first:])
			slices.Sort(plan.Actions[i].After)
		}
	}
	return plan
}

const none = -1

func filled(n, value int) []int { return slices.Repeat([]int{value}, n) }

// grapher finds each action's predecessors. Its slices hold indices of actions, or none.
type grapher struct {
	sys                *lts.System
	lastOn, cleanup    []int // by node
	lastUse, lastOffer []int // by link
	listedBy           []int // by action: the last one to wait for it
	current            int
	after              []int       // every action's predecessors, end to end
	slack              []semaphore // by group
}

func (g *grapher) waitFor(action int) {
	if action != none && action != g.current && g.listedBy[action] != g.current {
		g.listedBy[action] = g.current
		g.after = append(g.after, action)
	}
}

// use orders an operation after the supply of what it needs.
func (g *grapher) use(s step) {
	for _, l := range g.sys.Nodes[s.node].Needs {
		if l.NeedOps.Has(s.op) {
			g.waitFor(g.lastOffer[l.ID])
			g.lastUse[l.ID] = g.current
		}
	}
}

// change orders a change of state after the node's last, and after the uses of what it withdraws.
func (g *grapher) change(c lts.Change) {
	node := &g.sys.Nodes[c.Node]
	untouched := g.lastOn[c.Node] == none
	g.waitFor(g.lastOn[c.Node])
	g.lastOn[c.Node] = g.current
	for _, l := range node.Needs {
		if l.NeedStates.Has(c.From) {
			g.lastUse[l.ID] = g.current
		}
	}
	if !untouched && !node.Matters(c.From, c.To) {
		return
	}
	for _, l := range node.Users {
		if untouched && l.Kind == lts.Cascading {
			g.waitFor(g.cleanup[l.Dependent])
		}
		if l.Withdraws(c.From, c.To) {
			g.waitFor(g.lastUse[l.ID])
		} else if l.Withdraws(c.To, c.From) {
			g.lastOffer[l.ID] = g.current
		}
	}
}

// cleanUpFirst moves to the front, dependents before providers, the steps that take
// nodes out of a state that a fault put them in. It returns how many there are.
func cleanUpFirst(sys *lts.System, start lts.State, steps []step) ([]step, int) {
	cleanup := filled(len(sys.Nodes), none)
	touched := make([]bool, len(sys.Nodes))
	st := slices.Clone(start)
	var changes []lts.Change
	for i, s := range steps {
		changes, _ = sys.Fire(changes[:0], st, s.node, s.op)
		if !touched[s.node] && isCleanup(sys, s) {
			cleanup[s.node] = i
		}
		for _, c := range changes {
			touched[c.Node] = true
		}
	}
	reordered := make([]step, 0, len(steps))
	for _, n := range slices.Backward(sys.Order) {
		if cleanup[n] != none {
			reordered = append(reordered, steps[cleanup[n]])
		}
	}
	cleanups := len(reordered)
	for i, s := range steps {
		if cleanup[s.node] != i {
			reordered = append(reordered, s)
		}
	}
	return reordered, cleanups
}

// isCleanup reports whether s leaves a fault's target and can run at any earlier
// time: it needs no provider, and changes nothing for a dependent.
func isCleanup(sys *lts.System, s step) bool {
	node := &sys.Nodes[s.node]
	op := &node.Ops[s.op]
	if op.From == node.Initial {
		return false
	}
	isHandler := func(handlers []uint8) bool { return slices.Contains(handlers, op.From) }
	needs := func(l *lts.Link) bool {
		return l.Kind != lts.Containment && (l.NeedOps.Has(s.op) || l.NeedStates.Has(op.From))
	}
	affects := func(l *lts.Link) bool { return l.Offered.Has(op.From) != l.Offered.Has(op.To) }
	needsQuorum := func(g *lts.Group) bool { return g.NeedOps.Has(s.op) || g.NeedStates.Has(op.From) }
	joins := func(m lts.Member) bool { return m.Shift(op.From, op.To) > 0 }
	return (op.From == node.Crashed || slices.ContainsFunc(node.Handlers, isHandler)) &&
		!slices.ContainsFunc(node.Needs, needs) && (!node.Matters(op.From, op.To) || !slices.ContainsFunc(node.Users, affects)) &&
		!slices.ContainsFunc(node.Quorums, needsQuorum) && !slices.ContainsFunc(node.Memberships, joins)
}
