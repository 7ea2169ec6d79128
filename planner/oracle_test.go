package planner_test

import (
	"maps"
	"slices"

	"github.com/tenure/tenure/protocol"
)

// oracle is a second, naive implementation of the rules, on names, which shares no
// code with the product. Providers must come before their dependents in nodes,
// unless every protocol has one handler at most, when the order of faults does not matter.
type oracle struct {
	nodes []protocol.Node
	index map[string]int
}

// world holds each node's state.
type world [maxNodes]string

const maxNodes = 8

func newOracle(nodes []protocol.Node) *oracle {
	o := &oracle{nodes: slices.Clone(nodes), index: map[string]int{}}
	for i, n := range nodes {
		o.index[n.Name] = i
		if n.Protocol == nil {
			o.nodes[i].Protocol = protocol.Default()
		}
	}
	return o
}

func lists(names []string, name string) bool {
	return slices.Contains(names, name) || slices.Contains(names, "*")
}

func (o *oracle) state(n int, name string) protocol.State {
	for _, s := range o.nodes[n].Protocol.States {
		if s.Name == name {
			return s
		}
	}
	return protocol.State{Name: name}
}

// satisfied reports whether a requirement of node n is met, alone or with the rest of its quorum.
func (o *oracle) satisfied(w *world, n int, r protocol.Requirement) bool {
	if r.AtLeast == 0 {
		return o.offered(w, r)
	}
	serving := 0
	for _, other := range o.nodes[n].Requirements {
		if other.Name == r.Name && other.AtLeast > 0 && o.offered(w, other) {
			serving++
		}
	}
	return serving >= r.AtLeast
}

func (o *oracle) offered(w *world, r protocol.Requirement) bool {
	provider := o.index[r.Node]
	offers := o.state(provider, w[provider]).Offers
	return r.Capability == "" && len(offers) > 0 || lists(offers, r.Capability)
}

// needs returns the requirements whose loss is a fault for node n in a state.
func (o *oracle) needs(n int, state string) []protocol.Requirement {
	requires := o.state(n, state).Requires
	if len(requires) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(o.nodes[n].Requirements), func(r protocol.Requirement) bool {
		return r.NoCascade || !lists(requires, r.Name)
	})
}

func (o *oracle) allSatisfied(w *world, n int, requirements []protocol.Requirement) bool {
	return !slices.ContainsFunc(requirements, func(r protocol.Requirement) bool { return !o.satisfied(w, n, r) })
}

// weight counts requirements, and a quorum as the number that it needs.
func weight(requirements []protocol.Requirement) (total int) {
	quorums := map[string]int{}
	for _, r := range requirements {
		if r.AtLeast == 0 {
			total++
		} else {
			total += r.AtLeast - quorums[r.Name]
			quorums[r.Name] = r.AtLeast
		}
	}
	return total
}

// excess returns, for each exclusion that is exceeded, by how many nodes.
func (o *oracle) excess(w world) map[string]int {
	var counts, excess map[string]int
	for n, node := range o.nodes {
		for _, e := range node.Exclusions {
			if counts == nil {
				counts, excess = map[string]int{}, map[string]int{}
			}
			if slices.Contains(e.States, w[n]) {
				counts[e.Name]++
			}
			if over := counts[e.Name] - max(e.AtMost, 1); over > 0 {
				excess[e.Name] = over
			}
		}
	}
	return excess
}

func (o *oracle) excluded(before, after world) bool {
	for name, over := range o.excess(after) {
		if over > o.excess(before)[name] {
			return true
		}
	}
	return false
}

func (o *oracle) hostGone(w *world, n int) bool {
	return slices.ContainsFunc(o.nodes[n].Requirements, func(r protocol.Requirement) bool {
		return r.Host && w[o.index[r.Node]] == o.nodes[o.index[r.Node]].Protocol.Initial
	})
}

func (o *oracle) resetGuests(w world) world {
	for before := (world{}); before != w; {
		before = w
		for n, node := range o.nodes {
			if o.hostGone(&w, n) {
				w[n] = node.Protocol.Initial
			}
		}
	}
	return w
}

func (o *oracle) settle(w world) world {
	for n, node := range o.nodes {
		if o.hostGone(&w, n) && w[n] != node.Protocol.Initial {
			w[n] = node.Protocol.Initial
			return o.settle(w)
		}
		if o.allSatisfied(&w, n, o.needs(n, w[n])) {
			continue
		}
		handler, kept := protocol.Crashed, -1
		for _, f := range node.Protocol.Faults {
			if left := o.needs(n, f.To); f.From == w[n] && o.allSatisfied(&w, n, left) && weight(left) > kept {
				handler, kept = f.To, weight(left)
			}
		}
		w[n] = handler
		return o.settle(w)
	}
	return w
}

type transition struct {
	node      int
	operation string
	cost      int64
	next      world
	// breaks says that it withdraws something in use, and clears that it resets a guest.
	breaks, clears bool
}

func (o *oracle) transitions(w world) []transition {
	var all []transition
	for n, node := range o.nodes {
		operations := node.Protocol.Operations
		if w[n] == protocol.Crashed {
			operations = []protocol.Operation{{Name: "reset", From: w[n], To: node.Protocol.Initial, Cost: node.Protocol.ResetCost}}
		}
		for _, op := range operations {
			if op.From != w[n] || o.hostGone(&w, n) || slices.ContainsFunc(node.Requirements, func(r protocol.Requirement) bool {
				return (lists(op.Requires, r.Name) || lists(o.state(n, op.To).Requires, r.Name)) && !o.satisfied(&w, n, r)
			}) {
				continue
			}
			moved := w
			moved[n] = op.To
			cleared := o.resetGuests(moved)
			t := transition{node: n, operation: op.Name, cost: int64(max(op.Cost, 1)), next: o.settle(cleared), clears: cleared != moved}
			for m := range o.nodes {
				t.breaks = t.breaks || !o.allSatisfied(&cleared, m, o.needs(m, w[m]))
			}
			if !o.excluded(w, t.next) {
				all = append(all, t)
			}
		}
	}
	return all
}

// expendable reports whether a graceful plan may reset node n's guests along with it.
func (o *oracle) expendable(n int, start string, target config) bool {
	p, wanted := o.nodes[n].Protocol, target[o.nodes[n].Name]
	if start == p.Initial || wanted == p.Initial {
		return wanted == p.Initial
	}
	kept := map[string]bool{start: true}
	for range p.States {
		for _, op := range p.Operations {
			kept[op.To] = kept[op.To] || kept[op.From] && op.To != p.Initial
		}
	}
	working := slices.DeleteFunc(slices.Clone(p.States), func(s protocol.State) bool { return len(s.Offers) == 0 })
	lost := len(working) > 0 && !slices.ContainsFunc(working, func(s protocol.State) bool { return kept[s.Name] })
	return lost || wanted != "" && !kept[wanted]
}

// admissible returns the filter on transitions that a planner with these options must respect.
func (o *oracle) admissible(start world, target config, disruptive bool) func(transition) bool {
	return func(t transition) bool {
		return disruptive || !t.breaks && (!t.clears || o.expendable(t.node, start[t.node], target))
	}
}

func (o *oracle) meets(w world, target config) bool {
	for name, state := range target {
		if w[o.index[name]] != state {
			return false
		}
	}
	return len(o.excess(w)) == 0
}

// cheapest is Dijkstra's algorithm over the whole transition system.
func (o *oracle) cheapest(start world, target config, admissible func(transition) bool) (cost int64, reachable bool) {
	best := map[world]int64{start: 0}
	byCost := map[int64][]world{0: {start}}
	for len(byCost) > 0 {
		cost = slices.Min(slices.Collect(maps.Keys(byCost)))
		for _, w := range byCost[cost] {
			if best[w] < cost {
				continue
			}
			if o.meets(w, target) {
				return cost, true
			}
			for _, t := range o.transitions(w) {
				if known, seen := best[t.next]; (!seen || cost+t.cost < known) && admissible(t) {
					best[t.next] = cost + t.cost
					byCost[cost+t.cost] = append(byCost[cost+t.cost], t.next)
				}
			}
		}
		delete(byCost, cost)
	}
	return 0, false
}

func (o *oracle) config(w world) config {
	c := config{}
	for n, node := range o.nodes {
		c[node.Name] = w[n]
	}
	return c
}
