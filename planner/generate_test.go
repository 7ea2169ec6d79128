package planner_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/tenure/tenure/protocol"
)

var (
	requirementNames = []string{"host", "connection", "dependency"}
	capabilityNames  = []string{"host", "endpoint", "feature"}
)

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

func some(rng *rand.Rand, from []string, chance float64) []string {
	return slices.DeleteFunc(slices.Clone(from), func(string) bool { return rng.Float64() >= chance })
}

// toskerProtocol is a life cycle in the style of TosKer's software components. Its
// costs, its shortcuts, what each stage needs and how it handles faults are random.
func toskerProtocol(rng *rand.Rand) *protocol.Protocol {
	op := func(name, from, to string, requires ...string) protocol.Operation {
		return protocol.Operation{Interface: "Standard", Name: name, From: from, To: to, Requires: requires, Cost: 1 + rng.IntN(9)}
	}
	p := &protocol.Protocol{
		Initial: "deleted", ResetCost: 1 + rng.IntN(9),
		States: []protocol.State{
			{Name: "deleted"}, {Name: "created"}, {Name: "configured"},
			{Name: "started", Requires: requirementNames, Offers: capabilityNames},
		},
		Operations: []protocol.Operation{
			op("create", "deleted", "created", "host"),
			op("configure", "created", "configured", some(rng, requirementNames, 0.5)...),
			op("start", "configured", "started"),
			op("stop", "started", "configured"),
			op("delete", "created", "deleted", some(rng, []string{"host"}, 0.5)...),
			op("delete", "configured", "deleted", some(rng, []string{"host"}, 0.5)...),
			op("push_default", "configured", "configured", "connection"),
		},
	}
	if rng.IntN(3) == 0 {
		p.Operations = append(p.Operations, op("install", "deleted", "configured", requirementNames...))
	}
	switch rng.IntN(4) {
	case 0: // no handler, as in TosKer itself
	case 1:
		p.Faults = []protocol.Fault{{From: "started", To: "configured"}}
	case 2:
		p.States = append(p.States, protocol.State{Name: "broken"})
		p.Operations = append(p.Operations, op("stop", "broken", "configured"))
		p.Faults = []protocol.Fault{{From: "started", To: "broken"}}
	case 3: // it goes on serving while it has a host
		p.States = append(p.States, protocol.State{Name: "degraded", Requires: []string{"host"}, Offers: []string{"feature"}})
		p.Operations = append(p.Operations, op("reconnect", "degraded", "started"), op("stop", "degraded", "configured"))
		p.Faults = []protocol.Fault{{From: "started", To: "degraded"}, {From: "started", To: "created"}}
	}
	return p
}

// wildProtocol is any valid protocol of a few states.
func wildProtocol(rng *rand.Rand) *protocol.Protocol {
	p := &protocol.Protocol{Initial: "s0", States: []protocol.State{{Name: "s0"}}, ResetCost: rng.IntN(5)}
	for i := range 1 + rng.IntN(3) {
		p.States = append(p.States, protocol.State{
			Name: fmt.Sprint("s", i+1), Requires: some(rng, requirementNames, 0.4), Offers: some(rng, capabilityNames, 0.7),
		})
	}
	for i, from := range p.States {
		for j, to := range p.States {
			if j == (i+1)%len(p.States) && rng.IntN(10) > 0 || rng.IntN(3) == 0 {
				p.Operations = append(p.Operations, protocol.Operation{
					Name: "to_" + to.Name, From: from.Name, To: to.Name, Requires: some(rng, requirementNames, 0.2), Cost: rng.IntN(6),
				})
			}
			if p.Faults = append(p.Faults, protocol.Fault{From: from.Name, To: to.Name}); p.Validate() != nil || rng.IntN(3) == 0 {
				p.Faults = p.Faults[:len(p.Faults)-1]
			}
		}
	}
	return p
}

func defaultProtocol(*rand.Rand) *protocol.Protocol { return nil }

func mixedProtocol(rng *rand.Rand) *protocol.Protocol {
	return pick(rng, []func(*rand.Rand) *protocol.Protocol{defaultProtocol, toskerProtocol, wildProtocol})(rng)
}

// randomNodes returns a topology with hosts and dependencies that do not cascade. Providers come first, unless it is cyclic.
func randomNodes(rng *rand.Rand, size int, newProtocol func(*rand.Rand) *protocol.Protocol, cyclic bool) []protocol.Node {
	nodes := make([]protocol.Node, size)
	density := 0.15 + 0.5*rng.Float64()
	for n := range nodes {
		nodes[n] = protocol.Node{Name: fmt.Sprint("n", n), Protocol: newProtocol(rng)}
		if n > 0 && rng.IntN(3) == 0 {
			nodes[n].Requirements = []protocol.Requirement{{Name: "host", Node: fmt.Sprint("n", rng.IntN(n)), Capability: "host", Host: true}}
		}
		for m := range nodes {
			if m < n && rng.Float64() < density || cyclic && rng.IntN(2*size) == 0 {
				nodes[n].Requirements = append(nodes[n].Requirements, protocol.Requirement{
					Name: pick(rng, requirementNames[1:]), Node: fmt.Sprint("n", m),
					Capability: pick(rng, []string{"", "endpoint", "feature"}), NoCascade: rng.IntN(6) == 0,
				})
			}
		}
	}
	return nodes
}

// addQuorums gives about half of the nodes a quorum, of earlier nodes unless it is cyclic.
func addQuorums(rng *rand.Rand, nodes []protocol.Node, cyclic bool) {
	for n := range nodes {
		providers := rng.Perm(n)
		if cyclic {
			providers = rng.Perm(len(nodes))
		}
		if len(providers) < 2 || rng.IntN(2) == 0 {
			continue
		}
		providers = providers[:2+rng.IntN(len(providers)-1)]
		// Most plain requirements would decide the matter before the quorum does.
		nodes[n].Requirements = slices.DeleteFunc(nodes[n].Requirements, func(protocol.Requirement) bool { return rng.IntN(3) > 0 })
		r := protocol.Requirement{Name: pick(rng, requirementNames[1:]), AtLeast: 1 + rng.IntN(len(providers)-1), NoCascade: rng.IntN(8) == 0}
		if rng.IntN(10) == 0 {
			r.AtLeast = len(providers)
		}
		for _, m := range providers {
			r.Node, r.Capability = fmt.Sprint("n", m), pick(rng, []string{"", "endpoint", "feature"})
			nodes[n].Requirements = append(nodes[n].Requirements, r)
		}
	}
}

// addExclusions adds one or two exclusions, over any of the nodes' states.
func addExclusions(rng *rand.Rand, nodes []protocol.Node) {
	for i := range 1 + rng.IntN(2) {
		atMost := rng.IntN(3)
		for n, node := range nodes {
			states := []string{protocol.Crashed}
			for _, s := range cmp.Or(node.Protocol, protocol.Default()).States {
				states = append(states, s.Name)
			}
			if rng.IntN(3) > 0 {
				e := protocol.Exclusion{Name: fmt.Sprint("e", i), States: append(some(rng, states, 0.1), pick(rng, states)), AtMost: atMost}
				nodes[n].Exclusions = append(nodes[n].Exclusions, e)
			}
		}
	}
}

// randomWorld puts each node in its first working state with the given chance, and in any state otherwise.
func (o *oracle) randomWorld(rng *rand.Rand, working float64) world {
	var w world
	for n, node := range o.nodes {
		w[n] = pick(rng, append(slices.Clone(node.Protocol.States), protocol.State{Name: protocol.Crashed})).Name
		if i := slices.IndexFunc(node.Protocol.States, func(s protocol.State) bool { return len(s.Offers) > 0 }); i >= 0 && rng.Float64() < working {
			w[n] = node.Protocol.States[i].Name
		}
	}
	return w
}

// randomTarget is mostly the end of a random walk, which is reachable, and is often partial.
func (o *oracle) randomTarget(rng *rand.Rand, start world, admissible func(transition) bool) config {
	w := start
	switch rng.IntN(6) {
	case 0:
		w = o.randomWorld(rng, 0.5)
	case 1:
		w = o.randomWorld(rng, 1)
	case 2:
		for n, node := range o.nodes {
			w[n] = node.Protocol.Initial
		}
	default:
		for range 10 * len(o.nodes) {
			if next := slices.DeleteFunc(o.transitions(w), func(t transition) bool { return !admissible(t) }); len(next) > 0 {
				w = pick(rng, next).next
			}
		}
	}
	target := o.config(w)
	if rng.IntN(3) == 0 {
		for _, node := range o.nodes {
			if rng.IntN(2) == 0 {
				delete(target, node.Name)
			}
		}
	}
	return target
}
