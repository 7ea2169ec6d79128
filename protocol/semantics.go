package protocol

import (
	"slices"

	"github.com/tenure/tenure/internal/lts"
)

// Configuration maps nodes to their states. The key [All] covers the nodes not
// named; without it they are in their initial state or, in a target, free to end in any.
//
// Three states can be asked of any node. If its protocol does not declare them,
// [Unavailable] means the initial state, [Started] the running state, and [Failed] means [Crashed].
type Configuration map[string]string

// Action is an operation on a node.
type Action struct {
	Node string `json:"node"`
	// Interface may be left empty where the operation's name is unambiguous.
	Interface string `json:"interface"`
	Operation string `json:"operation"`
}

// String returns the operation and the node, as in "stop db".
func (a Action) String() string { return a.Operation + " " + a.Node }

// Unstable returns the nodes of c that have a fault pending or have lost their host.
func (t *Topology) Unstable(c Configuration) ([]string, error) {
	sys := lts.Of(t)
	st, err := sys.Observed(c)
	if err != nil {
		return nil, err
	}
	var unstable []string
	for _, node := range sys.Nodes {
		if slices.ContainsFunc(node.Needs, func(l *lts.Link) bool { return l.Lost(st) }) ||
			slices.ContainsFunc(node.Quorums, func(g *lts.Group) bool { return g.Lost(st) }) {
			unstable = append(unstable, node.Name)
		}
	}
	return unstable, nil
}

// Settle returns the state of every node once the faults and resets pending in c have run their course.
func (t *Topology) Settle(c Configuration) (Configuration, error) {
	sys := lts.Of(t)
	st, err := sys.Settled(c)
	if err != nil {
		return nil, err
	}
	return sys.Names(st), nil
}

// Enabled settles c and returns the actions that can then run.
func (t *Topology) Enabled(c Configuration) ([]Action, error) {
	sys := lts.Of(t)
	st, err := sys.Settled(c)
	if err != nil {
		return nil, err
	}
	var enabled []Action
	for n, node := range sys.Nodes {
		for i, op := range node.Ops {
			if op.From == st[n] && sys.Supplied(st, n, uint8(i)) && sys.Excluded(st, n, uint8(i)) == nil {
				enabled = append(enabled, Action{node.Name, op.Interface, op.Name})
			}
		}
	}
	return enabled, nil
}

// Apply settles c, runs the actions in turn, settling after each, and returns the
// result. The error for an action that cannot run wraps [ErrNotEnabled] and says why.
func (t *Topology) Apply(c Configuration, actions ...Action) (Configuration, error) {
	sys := lts.Of(t)
	st, err := sys.Settled(c)
	if err != nil {
		return nil, err
	}
	for _, a := range actions {
		n, op, err := sys.Enabled(st, a.Node, a.Interface, a.Operation)
		if err != nil {
			return nil, err
		}
		sys.Fire(nil, st, n, op)
	}
	return sys.Names(st), nil
}
