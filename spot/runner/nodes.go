package runner

import (
	"cmp"
	"fmt"
	"slices"
)

// maxNodes keeps small the requests with which nodes meet in the bucket, which grow with its square.
const maxNodes = 128

// The values of Checkpoint.From.
const (
	fromLeader = "leader"
	fromAll    = "all"
)

func (j Job) mostNodes() int {
	most := j.Nodes
	for _, t := range j.Graph {
		most = max(most, t.Nodes)
	}
	return most
}

// layout tells apart the groups that could not use each other's checkpoints. It is empty for a task without nodes.
func (j Job) layout(t Task) string {
	if t.Nodes == 0 {
		return ""
	}
	return fmt.Sprintf("%d %s", t.Nodes, cmp.Or(j.Checkpoint.From, fromLeader))
}

func (j Job) checkNodes(c *checker) {
	count := func(field string, nodes int) {
		c.require(nodes >= 0 && nodes <= maxNodes, field, "is not between 1 and %d", maxNodes)
		c.require(nodes <= j.parallel(), field, "is above limits.parallel, %d", j.parallel())
	}
	count("nodes", j.Nodes)
	for i, t := range j.Graph {
		count(fmt.Sprintf("tasks.%d.nodes", i), t.Nodes)
	}
	from := j.Checkpoint.From
	c.require(slices.Contains([]string{"", fromLeader, fromAll}, from), "checkpoint.from", "%q is not leader or all", from)
	c.require(from == "" || j.mostNodes() > 0, "checkpoint.from", "applies only with nodes")
	if j.mostNodes() <= 1 {
		return
	}
	c.require(j.Deadline == 0, "deadline", "cannot be combined with nodes")
	c.require(j.Share == 0 || j.Share == 1, "share", "cannot be combined with nodes")
	c.require(j.Replication == Replication{}, "replication", "cannot be combined with nodes")
	for _, t := range j.distinctTasks() {
		c.require(t.Nodes <= 1 || t.CheckpointMode != ModeProcess, "checkpoint.mode", "process cannot save the connections between nodes")
	}
}
