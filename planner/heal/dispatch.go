package heal

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/lts"
	"github.com/tenure/tenure/planner"
)

// An agenda is a plan being carried out.
type agenda struct {
	items []item
	ready []int // the items not begun whose predecessors have finished
	left  int   // the items not finished
	// advanced says that an operation has finished since the plan was made.
	advanced bool
}

type item struct {
	node       int
	op         uint8
	waitsFor   int
	successors []int
}

func (a *agenda) complete(action int) {
	a.advanced = true
	if action == inherited {
		return
	}
	a.left--
	for _, next := range a.items[action].successors {
		a.items[next].waitsFor--
		if a.items[next].waitsFor == 0 {
			a.ready = append(a.ready, next)
		}
	}
}

// orders are what the engine wants done now.
type orders struct {
	begin  []order
	cancel []int // components whose operation should be interrupted
	// wake is when a back-off or the patience ends, or zero.
	wake time.Time
	// idle says that only a new observation can lead to another operation.
	idle bool
}

func (o *orders) wakeBy(t time.Time) {
	if o.wake.IsZero() || t.Before(o.wake) {
		o.wake = t
	}
}

type order struct {
	node      int
	operation string
	addresses Addresses
}

// decide is called once every component has been observed, after each batch of
// observations and finished operations, and at orders.wake.
func (e *engine) decide(ctx context.Context, now time.Time) (o orders, err error) {
	if e.strategy == Stepwise && e.flights > 0 {
		return o, nil
	}
	e.expireExcuses(now)
	if e.stale {
		o.cancel = e.settle(now)
		if err := e.replan(ctx); err != nil {
			return o, err
		}
	}
	guard := e.newGuard()
	e.restartExcused(now, guard, &o)
	e.agenda.ready = slices.DeleteFunc(e.agenda.ready, func(action int) bool {
		return e.begin(now, e.agenda.items[action], action, guard, &o)
	})
	if e.flights == 0 && e.agenda.left > 0 && e.agenda.advanced && len(e.sys.Groups) > 0 {
		// What is left may wait for a place that a failing member holds, while other places have become free.
		e.stale = true
		return e.decide(ctx, now)
	}
	o.idle = e.flights == 0 && o.wake.IsZero()
	converged := o.idle && e.agenda.left == 0
	if converged && !e.converged {
		e.events = append(e.events, Event{Time: now, Kind: EventConverged})
	}
	e.converged = converged
	return o, nil
}

// begin orders an item's operation, unless something holds it back.
func (e *engine) begin(now time.Time, it item, action int, guard *guard, o *orders) bool {
	u, op := &e.units[it.node], e.sys.Nodes[it.node].Ops[it.op]
	repair := op.To == e.goal(it.node) || op.Name == u.failedOp
	switch {
	case e.blocked(it) || repair && u.gaveUp:
		return false
	case repair && now.Before(u.notBefore):
		o.wakeBy(u.notBefore)
		return false
	case !guard.admit(it):
		return false
	}
	u.flight = &flight{op: it.op, action: action}
	e.flights++
	e.emit(now, EventBegan, it.node, op.Name, "")
	o.begin = append(o.begin, order{it.node, op.Name, e.addresses(it.node)})
	return true
}

// cascade lets pending faults take their course, but for those of excused providers.
func (e *engine) cascade(now time.Time) {
	for {
		changes := e.sys.Settle(nil, e.withExcusedBack())
		// An excused component that has lost a provider is no longer merely restarting.
		i := slices.IndexFunc(changes, func(c lts.Change) bool { return e.excused[c.Node] != nil })
		if i >= 0 {
			delete(e.excused, changes[i].Node)
			continue
		}
		for _, change := range changes {
			e.believe(now, change.Node, change.To)
		}
		return
	}
}

// settle cascades, and returns the components whose operation has lost something that it needs.
func (e *engine) settle(now time.Time) (cancel []int) {
	e.cascade(now)
	for n := range e.units {
		if f := e.units[n].flight; f != nil && !f.canceled && !e.sys.Supplied(e.believed, n, f.op) {
			f.canceled, cancel = true, append(cancel, n)
		}
	}
	return cancel
}

// expected returns where the operations under way will lead.
func (e *engine) expected() lts.State {
	expected := e.withExcusedBack()
	for n := range e.units {
		if f := e.units[n].flight; f != nil && !f.canceled {
			expected[n] = e.sys.Nodes[n].Ops[f.op].To
		}
	}
	return expected
}

// replan plans from the expected state. blocked and the guard keep the new plan
// from running ahead of the operations under way.
func (e *engine) replan(ctx context.Context) error {
	for n := range e.units {
		if f := e.units[n].flight; f != nil {
			f.action = inherited
		}
	}
	expected := e.expected()
	plan, err := e.opts.Planner.Plan(ctx, e.topology, e.sys.Names(expected), e.target)
	if err != nil {
		return err
	}
	e.agenda, err = e.newAgenda(expected, plan)
	e.stale = false
	return err
}

// newAgenda replays the plan, to name its operations by number and because a
// Planner from outside is not taken on trust.
func (e *engine) newAgenda(state lts.State, plan *planner.Plan) (agenda, error) {
	e.sys.Settle(nil, state)
	a := agenda{items: make([]item, len(plan.Actions)), left: len(plan.Actions)}
	var changes []lts.Change
	for i, action := range plan.Actions {
		n, op, err := e.sys.Enabled(state, action.Node, action.Interface, action.Operation)
		if err != nil {
			return a, invalidPlan("%s: %w", action, err)
		}
		changes, _ = e.sys.Fire(changes[:0], state, n, op)
		a.items[i] = item{node: n, op: op, waitsFor: len(action.After)}
		for _, before := range action.After {
			if before < 0 || before >= i {
				return a, invalidPlan("%s waits for an action that does not come before it", action)
			}
			a.items[before].successors = append(a.items[before].successors, i)
		}
		if len(action.After) == 0 {
			a.ready = append(a.ready, i)
		}
	}
	if err := e.sys.Meets(state, e.wanted); err != nil {
		return a, invalidPlan("%w", err)
	}
	return a, nil
}

// blocked reports whether an item must wait for an operation that its plan does not know of.
func (e *engine) blocked(it item) bool {
	node := &e.sys.Nodes[it.node]
	if e.units[it.node].flight != nil || node.Ops[it.op].From != e.believed[it.node] || !e.sys.Supplied(e.believed, it.node, it.op) {
		return true
	}
	for _, l := range node.Needs {
		if f := e.units[l.Provider].flight; f != nil && f.action == inherited && l.NeedOps.Has(it.op) {
			return true
		}
	}
	for _, l := range node.Users {
		user := &e.units[l.Dependent]
		if f := user.flight; f != nil && f.action == inherited && (l.NeedOps.Has(f.op) || l.NeedStates.Has(user.seenState)) {
			return true
		}
	}
	return false
}

func (e *engine) addresses(n int) Addresses {
	addresses := Addresses{}
	for _, l := range e.declared.Nodes[n].Needs {
		idleMember := l.InQuorum && !l.Offered.Has(e.believed[l.Provider])
		if address := e.units[l.Provider].seen.Address; address != "" && !idleMember {
			addresses[e.sys.Nodes[l.Provider].Name] = address
		}
	}
	return addresses
}

func invalidPlan(format string, args ...any) error {
	return fmt.Errorf("%w: %w", planner.ErrInvalidPlan, fmt.Errorf(format, args...))
}
