package simulation

import (
	"slices"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
	"github.com/tenure/tenure/spot/internal/core"
)

// A node is a run that belongs to a group. Its program moves in step with the others'.
type node struct {
	*run
	instance *instance
}

// addNodes gives some of a job's tasks several nodes, as many as the limits allow.
func (w *world) addNodes(j *job) {
	most := j.spec.Parallel
	if w.limit > 0 {
		most = min(most, w.limit)
	}
	specs := []*core.TaskSpec{&j.spec.Like}
	for i := range j.spec.Graph {
		specs = append(specs, &j.spec.Graph[i])
	}
	j.spec.Bag = min(j.spec.Bag, 4)
	for _, spec := range specs {
		if most > 1 && w.chance(0.7) {
			spec.Nodes, spec.SavesAll = 2+w.random.IntN(most-1), w.chance(0.5)
		}
	}
}

// peers returns the nodes of a run's group that have restored their checkpoints, itself included.
func (w *world) peers(r *run) (peers []node) {
	for _, member := range r.orders.Node.Members {
		if peer, known := w.nodes[member.Attempt]; known {
			peers = append(peers, peer)
		}
	}
	return peers
}

func (n node) gone() bool {
	return n.Phase != wire.PhaseSucceeded && (n.Phase.Over() || !n.instance.EndedAt.IsZero() || !slices.Contains(n.instance.runs, n.run))
}

// meet reports whether all the nodes are ready to start.
func (w *world) meet(r *run, instance string) bool {
	w.nodes[r.orders.Prefix] = node{r, w.cloud.instances[instance]}
	peers := w.peers(r)
	if len(peers) < len(r.orders.Node.Members) {
		return false
	}
	for rank, peer := range peers {
		first := peers[0]
		sameCheckpoint := peer.restoredWork == first.restoredWork && (peer.Restored == first.Restored) == (rank == 0 || !r.orders.Node.SavesAll || first.Restored == "")
		if !sameCheckpoint {
			w.violate(2, "the nodes of %v begin from %q and %q", r.task, first.Restored, peer.Restored)
		}
		if peer.instance.Market != first.instance.Market || rank > 0 && peer.instance == first.instance || peer.orders.Node.Rank != rank {
			w.violate(3, "node %d of %v is misplaced on %s", rank, r.task, peer.instance.ID)
		}
	}
	w.note("node starts", r.ID)
	return true
}

// blocked reports whether a node's program cannot go on. Some then fail, and some hang.
func (w *world) blocked(r *run) bool {
	if r.orders.Node == nil || !slices.ContainsFunc(w.peers(r), node.gone) {
		return false
	}
	if w.chance(0.2) {
		r.Phase, r.ExitCode = wire.PhaseFailed, 1
		w.note("node misses another", r.ID)
	}
	return true
}

// saveNode writes what a node does besides the task's own manifest. It reports whether the node has saved, and whether that is still to be written.
func (w *world) saveNode(r *run, info checkpoint.Info) (saved, forTask bool) {
	others := w.peers(r)[1:]
	switch {
	case r.orders.Node.Rank > 0 && info.Result:
		w.bucket.savePart(r.task, r.orders.Prefix, info)
		return true, false
	case r.orders.Node.Rank > 0:
		return false, false
	case info.Result:
		saved = !slices.ContainsFunc(others, func(n node) bool { return n.Phase != wire.PhaseSucceeded })
		return saved, saved
	case !r.orders.Node.SavesAll:
		return true, true
	case slices.ContainsFunc(others, func(n node) bool { return n.gone() || n.Phase != wire.PhaseRunning }):
		return false, false
	}
	for _, other := range others {
		w.bucket.savePart(r.task, other.orders.Prefix, info)
		other.Checkpoints = info.Sequence
	}
	return true, true
}

// checkParts holds the other nodes' parts of a checkpoint to be as whole as the leader's.
func (w *world) checkParts(t *task, saved core.Saved) {
	if spec := t.job.spec.Task(t.index); spec.SavesAll && len(saved.Parts) != spec.Nodes-1 {
		w.violate(2, "%s has %d other parts, and %v has %d nodes", saved.Manifest, len(saved.Parts), t, spec.Nodes)
	}
	for _, key := range saved.Parts {
		if m := w.bucket.parts[key]; m == nil || m.Work != saved.Work || !m.lost && !w.bucket.exists(m) {
			w.violate(1, "%v counts on the part %s, which does not exist", t, key)
		}
	}
}
