package protocol

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/lts"
)

// Node is a component of an application.
type Node struct {
	Name string
	// Protocol is nil for [Default].
	Protocol     *Protocol
	Requirements []Requirement
	Exclusions   []Exclusion
}

// Requirement is a node's dependency on another.
type Requirement struct {
	// Name is what the node's protocol calls it. Several may share a name. One
	// without a name is needed only where the protocol says [All].
	Name string
	// Node is the provider.
	Node string
	// Capability is what the provider must offer. Empty means anything.
	Capability string
	// Host says that the node lives on the provider and is lost with it. A node has at most one host.
	Host bool
	// NoCascade says that operations wait for the provider as usual, but that losing it later is no fault.
	NoCascade bool
	// AtLeast, if positive, makes a quorum of the node's requirements that have this
	// Name and set it: they are satisfied together while that many of them are. They
	// name different providers, none as a host, and agree on AtLeast and NoCascade.
	AtLeast int
}

// Topology is a valid application: nodes, their protocols and their
// dependencies. It never changes, and is safe for concurrent use.
type Topology struct {
	handle
	nodes []Node
}

type handle = lts.Handle

// NewTopology checks the nodes and composes their protocols. The error wraps
// [ErrInvalid] and names the node and the rule. Dependencies may form a cycle;
// hosts may not. The caller must not change the nodes' protocols afterwards.
func NewTopology(nodes ...Node) (*Topology, error) {
	nodes = cloneNodes(nodes)
	sys, err := compose(nodes)
	if err != nil {
		return nil, fmt.Errorf("%w topology: %w", ErrInvalid, err)
	}
	return &Topology{lts.NewHandle(sys), nodes}, nil
}

func cloneNodes(nodes []Node) []Node {
	nodes = slices.Clone(nodes)
	total := 0
	for i := range nodes {
		total += len(nodes[i].Requirements)
	}
	requirements := make([]Requirement, 0, total)
	for i := range nodes {
		node, first := &nodes[i], len(requirements)
		if node.Requirements != nil {
			requirements = append(requirements, node.Requirements...)
			node.Requirements = slices.Clip(requirements[first:])
		}
		node.Exclusions = cloneExclusions(node.Exclusions)
	}
	return nodes
}

func compose(nodes []Node) (*lts.System, error) {
	sys := &lts.System{Nodes: make([]lts.Node, len(nodes)), ByName: make(map[string]int, len(nodes))}
	byProtocol := map[*Protocol]*compiled{}
	machines := make([]*compiled, len(nodes))
	links := 0
	for n, node := range nodes {
		if node.Name == "" || node.Name == All {
			return nil, fmt.Errorf("a node cannot be named %q", node.Name)
		}
		if _, taken := sys.ByName[node.Name]; taken {
			return nil, fmt.Errorf("node %q is declared twice", node.Name)
		}
		if byProtocol[node.Protocol] == nil {
			p := node.Protocol
			if p == nil {
				p = Default()
			}
			c, err := p.compile()
			if err != nil {
				return nil, fmt.Errorf("node %q: %w", node.Name, err)
			}
			byProtocol[node.Protocol] = c
		}
		machines[n] = byProtocol[node.Protocol]
		sys.ByName[node.Name] = n
		sys.Nodes[n] = lts.Node{Name: node.Name, Machine: machines[n].Machine, Host: -1}
		links += len(node.Requirements) + 1
	}
	sys.Links = make([]lts.Link, 0, links)
	sys.Capability = func(l *lts.Link) string {
		i := slices.Index(requirementLinks(sys, l.Dependent), l)
		return nodes[l.Dependent].Requirements[i].Capability
	}
	for n, node := range nodes {
		for _, r := range node.Requirements {
			if err := bind(sys, machines, n, r); err != nil {
				return nil, fmt.Errorf("node %q: requirement on %q: %w", node.Name, r.Node, err)
			}
		}
	}
	sys.Connect()
	if err := formGroups(sys, nodes); err != nil {
		return nil, err
	}
	if cycle := sys.HostCycle(); cycle != nil {
		return nil, fmt.Errorf("node %q is hosted on itself: %s", cycle[0], strings.Join(cycle, " -> "))
	}
	return sys, nil
}

// requirementLinks returns the link of each of node n's requirements, in their order.
func requirementLinks(sys *lts.System, n int) []*lts.Link {
	return slices.DeleteFunc(slices.Clone(sys.Nodes[n].Needs), func(l *lts.Link) bool { return l.Kind == lts.Containment })
}

// bind adds the links for requirement r of node n.
func bind(sys *lts.System, machines []*compiled, n int, r Requirement) error {
	p, known := sys.ByName[r.Node]
	node := &sys.Nodes[n]
	switch {
	case !known:
		return errors.New("there is no such node")
	case r.Host && r.NoCascade:
		return errors.New("a host cannot opt out of cascading")
	case r.Host && r.AtLeast != 0:
		return errors.New("a host cannot be one of a quorum")
	case r.Host && node.Host >= 0 && node.Host != p:
		return fmt.Errorf("the node is already hosted on %q", sys.Nodes[node.Host].Name)
	}
	dependent, provider := machines[n], machines[p]
	link := lts.Link{
		Dependent: n, Provider: p,
		NeedStates: dependent.needStates.of(r.Name),
		NeedOps:    dependent.needOps.of(r.Name),
		Offered:    provider.Working,
	}
	if r.Capability != "" {
		link.Offered = provider.offered.of(r.Capability)
	}
	if r.NoCascade {
		link.Kind, link.NeedStates = lts.StartOnly, 0
	}
	sys.Links = append(sys.Links, link)
	if r.Host && node.Host < 0 {
		node.Host = p
		sys.Links = append(sys.Links, lts.Link{
			Dependent: n, Provider: p, Kind: lts.Containment,
			NeedStates: dependent.AllStates() &^ lts.Only(dependent.Initial),
			NeedOps:    dependent.AllOps(),
			Offered:    provider.AllStates() &^ lts.Only(provider.Initial),
		})
	}
	return nil
}

// Nodes returns the nodes in the order given. The caller must not change their requirements, exclusions or protocols.
func (t *Topology) Nodes() []Node { return slices.Clone(t.nodes) }

// Node returns the named node, on the same terms as [Topology.Nodes].
func (t *Topology) Node(name string) (node Node, ok bool) {
	n, ok := lts.Of(t).ByName[name]
	if !ok {
		return Node{}, false
	}
	return t.nodes[n], true
}

// Edges counts the distinct pairs of a node and one of its providers.
func (t *Topology) Edges() int {
	edges := 0
	lastUser := make([]int, len(t.nodes))
	for _, l := range lts.Of(t).Links { // grouped by dependent
		if lastUser[l.Provider] != l.Dependent+1 {
			lastUser[l.Provider] = l.Dependent + 1
			edges++
		}
	}
	return edges
}

// Cycle returns a cycle of dependencies, with its first node repeated at the end, or nil if there is none.
func (t *Topology) Cycle() []string {
	return lts.Of(t).Cycle()
}
