package protocol

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/lts"
)

// Exclusion limits how many nodes are in certain states at once, as in "at most one
// primary". The nodes that have an exclusion of the same Name share the limit.
//
// No operation runs if it would raise their number above the limit, counting the
// guests that it resets and the faults that it causes. A failure can still do so;
// every plan then ends within the limit.
type Exclusion struct {
	Name string
	// States are those of this node in which it counts.
	States []string
	// AtMost is the limit, on which the nodes must agree. Zero means 1.
	AtMost int
}

func cloneExclusions(exclusions []Exclusion) []Exclusion {
	exclusions = slices.Clone(exclusions)
	for i := range exclusions {
		exclusions[i].States = slices.Clone(exclusions[i].States)
	}
	return exclusions
}

// formGroups adds the quorums and exclusions to a connected system.
func formGroups(sys *lts.System, nodes []Node) error {
	exclusions := map[string]*lts.Group{}
	for n, node := range nodes {
		if err := formQuorums(sys, n, node.Requirements); err != nil {
			return fmt.Errorf("node %q: %w", node.Name, err)
		}
		for _, e := range node.Exclusions {
			if err := joinExclusion(sys, exclusions, n, e); err != nil {
				return fmt.Errorf("node %q: exclusion %q: %w", node.Name, e.Name, err)
			}
		}
	}
	return nil
}

// joinExclusion adds node n to the group that e names, which it makes if named lacks it.
func joinExclusion(sys *lts.System, named map[string]*lts.Group, n int, e Exclusion) error {
	var states lts.Set
	for _, name := range e.States {
		state, known := sys.Nodes[n].Index[name]
		if !known {
			return fmt.Errorf("there is no state %q", name)
		}
		states |= lts.Only(state)
	}
	g, limit := named[e.Name], cmp.Or(e.AtMost, 1)
	switch {
	case states == 0:
		return errors.New("it names no state")
	case limit < 0:
		return fmt.Errorf("the limit %d is negative", limit)
	case g == nil:
		g = &lts.Group{Name: e.Name, Bound: limit, Exclusive: true}
		named[e.Name] = g
		sys.AddGroup(g)
	case g.Members[len(g.Members)-1].Node == n:
		return errors.New("the node has it twice")
	case g.Bound != limit:
		return fmt.Errorf("the limit is %d here, and %d on node %q", limit, g.Bound, sys.Nodes[g.Members[0].Node].Name)
	}
	sys.Join(g, n, states)
	return nil
}

// formQuorums groups those of node n's requirements that set AtLeast.
func formQuorums(sys *lts.System, n int, requirements []Requirement) error {
	if !slices.ContainsFunc(requirements, func(r Requirement) bool { return r.AtLeast != 0 }) {
		return nil
	}
	var firsts []Requirement
	members := map[string][]*lts.Link{}
	for j, link := range requirementLinks(sys, n) {
		r := requirements[j]
		if r.AtLeast == 0 {
			continue
		}
		i := slices.IndexFunc(firsts, func(first Requirement) bool { return first.Name == r.Name })
		if i < 0 {
			firsts = append(firsts, r)
		} else if firsts[i].AtLeast != r.AtLeast || firsts[i].NoCascade != r.NoCascade {
			return fmt.Errorf("quorum %q: the requirements on %q and %q differ in AtLeast or NoCascade", r.Name, firsts[i].Node, r.Node)
		}
		members[r.Name] = append(members[r.Name], link)
	}
	for _, r := range firsts {
		if err := formQuorum(sys, r.Name, r.AtLeast, members[r.Name]); err != nil {
			return fmt.Errorf("quorum %q: %w", r.Name, err)
		}
	}
	return nil
}

// formQuorum moves what the links need to a group.
func formQuorum(sys *lts.System, name string, atLeast int, links []*lts.Link) error {
	listed := make(map[int]bool, len(links))
	for _, l := range links {
		if listed[l.Provider] {
			return fmt.Errorf("it lists %q twice", sys.Nodes[l.Provider].Name)
		}
		listed[l.Provider] = true
	}
	if atLeast < 0 || atLeast > len(links) {
		return fmt.Errorf("it needs %d of %d providers", atLeast, len(links))
	}
	if atLeast == len(links) {
		return nil // plain links mean the same, and the planner infers more from them
	}
	first := links[0]
	g := &lts.Group{Name: name, Bound: atLeast, Dependent: first.Dependent, NeedStates: first.NeedStates, NeedOps: first.NeedOps}
	sys.AddGroup(g)
	for _, l := range links {
		sys.Join(g, l.Provider, l.Offered)
		l.InQuorum, l.NeedStates, l.NeedOps = true, 0, 0
	}
	return nil
}
