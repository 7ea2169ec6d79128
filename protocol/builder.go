package protocol

// Builder assembles a [Topology] a node at a time. The zero value is ready to use.
type Builder struct {
	nodes []*NodeBuilder
	named map[string]*NodeBuilder
}

// NodeBuilder describes one node of a [Builder]. Its methods return it, for chaining.
type NodeBuilder struct{ node Node }

// Node adds the named node, or returns the one already added.
func (b *Builder) Node(name string) *NodeBuilder {
	if b.named == nil {
		b.named = map[string]*NodeBuilder{}
	}
	if b.named[name] == nil {
		b.named[name] = &NodeBuilder{Node{Name: name}}
		b.nodes = append(b.nodes, b.named[name])
	}
	return b.named[name]
}

// Build returns what [NewTopology] does for the nodes added so far.
func (b *Builder) Build() (*Topology, error) {
	nodes := make([]Node, len(b.nodes))
	for i, n := range b.nodes {
		nodes[i] = n.node
	}
	return NewTopology(nodes...)
}

// Protocol gives the node a protocol other than [Default].
func (n *NodeBuilder) Protocol(p *Protocol) *NodeBuilder {
	n.node.Protocol = p
	return n
}

// DependsOn adds a requirement named "dependency" on each provider.
func (n *NodeBuilder) DependsOn(providers ...string) *NodeBuilder {
	for _, provider := range providers {
		n.Requires(Requirement{Name: "dependency", Node: provider})
	}
	return n
}

// HostedOn adds a requirement named "host" that places the node on host.
func (n *NodeBuilder) HostedOn(host string) *NodeBuilder {
	return n.Requires(Requirement{Name: "host", Node: host, Host: true})
}

// Excludes adds an exclusion.
func (n *NodeBuilder) Excludes(e Exclusion) *NodeBuilder {
	n.node.Exclusions = append(n.node.Exclusions, e)
	return n
}

// Requires adds any requirement.
func (n *NodeBuilder) Requires(r Requirement) *NodeBuilder {
	n.node.Requirements = append(n.node.Requirements, r)
	return n
}
