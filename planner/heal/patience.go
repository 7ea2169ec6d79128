package heal

import (
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/lts"
)

// An excuse lets a component be restarted under its running dependents, for
// Options.Patience. Faults and plans take the restart as done; operations that
// need the component still wait for it.
type excuse struct {
	until   time.Time
	restart uint8  // the operation that leads back to the goal
	address string // where the dependents expect it
}

// excuse begins the patience for component n, which has just failed, if one
// operation can bring it back in place in time and a dependent would gain by that.
func (e *engine) excuse(now time.Time, n int, address string) {
	u, node, goal := &e.units[n], &e.sys.Nodes[n], e.goal(n)
	until := now.Add(e.opts.Patience)
	if e.opts.Patience == 0 || u.gaveUp || !u.notBefore.Before(until) || u.seenState == node.Initial {
		return
	}
	restart := slices.IndexFunc(node.Ops, func(op lts.Op) bool { return op.From == u.seenState && op.To == goal })
	used := slices.ContainsFunc(node.Users, func(l *lts.Link) bool {
		return l.Kind == lts.Cascading && l.Withdraws(goal, u.seenState) && e.believed[l.Dependent] == e.goal(l.Dependent)
	})
	if restart >= 0 && used {
		e.excused[n] = &excuse{until, uint8(restart), address}
	}
}

// endExcuse is called when n has been seen in a new state, before that is believed.
// Unless n is back where it was, its dependents now suffer the outage.
func (e *engine) endExcuse(now time.Time, n int) {
	x, u := e.excused[n], &e.units[n]
	if x == nil {
		return
	}
	delete(e.excused, n)
	if u.seenState != e.goal(n) || u.seen.Address != x.address {
		e.cascade(now)
		e.stale = true
	}
}

func (e *engine) expireExcuses(now time.Time) {
	for n, x := range e.excused {
		if !now.Before(x.until) {
			delete(e.excused, n)
			e.stale = true
		}
	}
}

// withExcusedBack returns the believed state with every excused restart done.
func (e *engine) withExcusedBack() lts.State {
	st := slices.Clone(e.believed)
	for n, x := range e.excused {
		st[n] = e.sys.Nodes[n].Ops[x.restart].To
	}
	return st
}

// restartExcused orders the restarts, which are in no plan.
func (e *engine) restartExcused(now time.Time, guard *guard, o *orders) {
	for _, n := range slices.Sorted(maps.Keys(e.excused)) {
		e.begin(now, item{node: n, op: e.excused[n].restart}, inherited, guard, o)
		o.wakeBy(e.excused[n].until)
	}
}
