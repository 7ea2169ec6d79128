package core

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

// The leader's port differs between rounds, since instances of the local
// provider share an address. The range ends where Linux's ephemeral ports begin.
const firstLeaderPort, leaderPorts = 29500, 3268

// A round is one attempt on each node of a group, all with the same number.
// Only the leader's checkpoints and result count for the task: its agent writes
// them after the others'. If one attempt ends without a result, all are stopped.
type round struct {
	leader *attempt
	failed []*attempt
	// excused is set if a node has ended through no fault of its program, which the others then suffer from.
	excused bool
	lastEnd time.Time
}

// Follows reports whether the attempt is a node other than its group's leader.
func (a *AttemptRecord) Follows() bool { return a.Node != nil && a.Node.Rank > 0 }

// nodes returns the attempts of the task's latest round, by rank.
func (t *task) nodes() []*AttemptRecord { return t.Attempts[len(t.Attempts)-t.spec().Nodes:] }

func endedShort(a *AttemptRecord) bool {
	return a.State == AttemptOver && (a.ExitCode == nil || *a.ExitCode != 0)
}

func (g *group) start() {
	t := g.task
	t.touch()
	number := t.nextNumber()
	port := firstLeaderPort + crc32.ChecksumIEEE(fmt.Append(nil, g.members[0].Spec.ID, len(t.Attempts), t.index))%leaderPorts
	leader := net.JoinHostPort(g.members[0].Address, strconv.Itoa(int(port)))
	for rank, l := range g.members {
		a := l.addAttempt(t, AttemptStarting, number)
		a.Node = &NodeRecord{Rank: rank, Leader: leader, InstancePrefix: l.Spec.Boot.Prefix, SavesAll: t.spec().SavesAll}
		// They must all start from the same one, so a corrupt one ends the round.
		a.Restore = a.Restore[:min(len(a.Restore), 1)]
		a.timesRestart = rank == 0 && !g.warm
		a.amend()
	}
	g.warm, g.round = true, round{leader: t.open[0]}
	g.round.leader.planCheckpoints()
}

// rejoin puts an adopted attempt back into its group.
func (a *attempt) rejoin() {
	g := a.task.job.groupOf(a.task)
	g.members, a.lease.group, g.warm = append(g.members, a.lease), g, true
	// Why a node has ended was not stored.
	g.round.excused = slices.ContainsFunc(a.task.Attempts, func(other *AttemptRecord) bool { return other.Number == a.Number && endedShort(other) })
	if a.Node.Rank == 0 {
		g.round.leader = a
	}
}

// placeInGroup turns the orders of a task into those of one node.
func (a *attempt) placeInGroup(orders *wire.Attempt) {
	t := a.task
	orders.Node = &wire.Node{Rank: a.Node.Rank, Leader: a.Node.Leader, SavesAll: t.spec().SavesAll}
	for _, node := range t.nodes() {
		orders.Node.Members = append(orders.Node.Members, wire.Member{Attempt: AttemptPrefix(t.job.id, node.ID), Instance: node.Node.InstancePrefix})
	}
	orders.Schedule = t.nodes()[0].Schedule
	if t.savedWork() < t.undisturbedUntil {
		orders.Schedule.At = []time.Duration{t.undisturbedUntil}
	}
	switch {
	case !a.Follows():
	case t.spec().SavesAll:
		if len(a.Restore) > 0 && a.Node.Rank <= len(a.Restore[0].Parts) { // one from before an edit may have none
			orders.Restore = []string{a.Restore[0].Parts[a.Node.Rank-1]}
		}
	default:
		orders.Checkpoint.Mode, orders.Checkpoint.Signal = wire.ModeNone, ""
		if orders.Stop == wire.StopAfterCheckpoint {
			orders.Stop = "" // the leader may need it in order to save
		}
	}
}

// Parts returns the other nodes' manifests that belong to one of the leader's, if each node saves its own.
func (t *TaskRecord) Parts(job string, leader *AttemptRecord, sequence int) (keys []string) {
	if leader.Node == nil || !leader.Node.SavesAll {
		return nil
	}
	for _, a := range t.Attempts {
		if a.Number == leader.Number && a != leader {
			keys = append(keys, checkpoint.ManifestKey(AttemptPrefix(job, a.ID), sequence))
		}
	}
	return keys
}

// broken reports whether the round can no longer give a result.
func (g *group) broken() bool {
	t := g.task
	return t.current() != nil && (slices.ContainsFunc(t.open, (*attempt).dead) || slices.ContainsFunc(t.nodes(), endedShort))
}

// stopIfBroken lets the leader save first, if that can make a whole checkpoint.
func (g *group) stopIfBroken() {
	if !g.broken() {
		return
	}
	order := wire.StopAfterCheckpoint
	if leader := g.round.leader; g.task.spec().SavesAll || leader == nil || leader.dead() || leader.State != AttemptRunning {
		order = wire.StopNow
	}
	for _, a := range g.task.open {
		if !a.dead() {
			a.stop(order)
		}
	}
}

// alertGroup has the other nodes checkpoint, since this one may end soon.
func (a *attempt) alertGroup() {
	for _, other := range a.task.open {
		if a.Node != nil && other != a {
			other.CheckpointNow++
			other.amend()
		}
	}
}

// finishNode is told of a node's attempt that is over. The last one decides what the round comes to.
func (a *attempt) finishNode(result *Saved) {
	t := a.task
	r := &t.job.groupOf(t).round
	r.lastEnd = t.job.now()
	switch {
	case result != nil && a.Follows():
		a.lease.succeeded()
	case result != nil:
		for _, other := range t.open { // the leader has seen their results
			other.close(result)
		}
		a.succeeded(result)
	case a.excused || a.lease.End != "" || a.failure == "" && a.Stop == "":
		r.excused = true
	case a.failure != "":
		a.failure = fmt.Sprintf("node %d: %s", a.Node.Rank, a.failure)
		r.failed = append(r.failed, a)
	}
	if len(t.open) > 0 {
		return
	}
	for _, node := range t.nodes() {
		t.Unpruned = append(t.Unpruned, node.ID)
	}
	if r.excused || len(r.failed) == 0 || t.state.Finished() || t.job.halting != nil {
		return
	}
	if i := slices.IndexFunc(r.failed, (*attempt).asksForRetry); i >= 0 {
		r.failed[i].retryLater()
		return
	}
	// The others have probably failed because of the first.
	slices.MinFunc(r.failed, func(a, b *attempt) int { return cmp.Compare(a.Work, b.Work) }).failed()
}

// saver returns the attempt whose checkpoints stand for this one's.
func (a *attempt) saver() *attempt {
	if !a.Follows() {
		return a
	}
	return cmp.Or(a.task.job.groupOf(a.task).round.leader, a)
}
