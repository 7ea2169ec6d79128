package wire

import "strconv"

// The variables of a task that has nodes.
const (
	EnvNodeRank = "TENURE_NODE_RANK"
	EnvNodes    = "TENURE_NODES"
	EnvLeader   = "TENURE_LEADER"
)

// A Node places an attempt in a group, whose programs start together and from the same checkpoint.
type Node struct {
	Rank int `json:"rank"`
	// Leader is the host and port at which the program of rank 0 may listen.
	Leader string `json:"leader"`
	// Members has every node, by rank.
	Members []Member `json:"members"`
	// SavesAll has each node save its own part of a checkpoint. Otherwise rank 0 saves for all.
	SavesAll bool `json:"saves_all,omitempty"`
}

// A Member is where one node's agent writes: the prefixes of its attempt and of its instance.
type Member struct {
	Attempt  string `json:"attempt"`
	Instance string `json:"instance"`
}

// MeetingKey is where, under its attempt's prefix, a node's agent tells the others how far it has got.
func MeetingKey(attemptPrefix, name string) string {
	return attemptPrefix + "meetings/" + name + ".json"
}

// Variables tell the node's program of its place.
func (n *Node) Variables() map[string]string {
	return map[string]string{EnvNodeRank: strconv.Itoa(n.Rank), EnvNodes: strconv.Itoa(len(n.Members)), EnvLeader: n.Leader}
}

// SoleNode returns the variables for a group of one, whose port is the one usual with PyTorch.
func SoleNode() map[string]string {
	return (&Node{Leader: "127.0.0.1:29500", Members: make([]Member, 1)}).Variables()
}
