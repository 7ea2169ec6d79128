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
}

type item struct {
	node       int
	op         uint8
	waitsFor   int
	successors []int
}

func (a *agenda) complete(action int) {
	if action == inherited {
		return
	}
	a.left--
	for _, next := range a.items[action].successors {
		if a.items[next].waitsFor--; a.items[next].waitsFor == 0 {
			a.ready = append(a.ready, next)
		}
	}
}

// orders are what the engine wants done now.
type orders struct {
	begin  []order
	cancel []int // components whose operation should be interrupted
	// wake is when a back-off ends, or zero.
	wake time.Time
	// idle says that only a new observation can lead to another operation.
	idle bool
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
	if e.stale {
		o.cancel = e.settle(now)
		if err := e.replan(ctx); err != nil {
			return o, err
		}
	}
	e.agenda.ready = slices.DeleteFunc(e.agenda.ready, func(action int) bool {
		it := e.agenda.items[action]
		u, op := &e.units[it.node], e.sys.Nodes[it.node].Ops[it.op]
		repair := op.To == e.goal(it.node) || op.Name == u.failedOp
		switch {
		case e.blocked(it) || repair && u.gaveUp:
			return false
		case repair && now.Before(u.notBefore):
			if o.wake.IsZero() || u.notBefore.Before(o.wake) {
				o.wake = u.notBefore
			}
			return false
		}
		u.flight = &flight{op: it.op, action: action}
		e.flights++
		e.emit(now, EventBegan, it.node, op.Name, "")
		o.begin = append(o.begin, order{it.node, op.Name, e.addresses(it.node)})
		return true
	})
	o.idle = e.flights == 0 && o.wake.IsZero()
	converged := o.idle && e.agenda.left == 0
	if converged && !e.converged {
		e.events = append(e.events, Event{Time: now, Kind: EventConverged})
	}
	e.converged = converged
	return o, nil
}

// settle lets pending faults take their course, and returns the components
// whose operation has lost something that it needs.
func (e *engine) settle(now time.Time) (cancel []int) {
	for _, change := range e.sys.Settle(nil, slices.Clone(e.believed)) {
		e.believe(now, change.Node, change.To)
	}
	for n := range e.units {
		if f := e.units[n].flight; f != nil && !f.canceled && e.sys.Missing(e.believed, n, f.op) != nil {
			f.canceled, cancel = true, append(cancel, n)
		}
	}
	return cancel
}

// replan plans from where the operations under way will lead. blocked keeps
// the new plan from running ahead of them.
func (e *engine) replan(ctx context.Context) error {
	expected := slices.Clone(e.believed)
	for n := range e.units {
		if f := e.units[n].flight; f != nil {
			if f.action = inherited; !f.canceled {
				expected[n] = e.sys.Nodes[n].Ops[f.op].To
			}
		}
	}
	current := e.sys.Names(expected)
	plan, err := e.opts.Planner.Plan(ctx, e.topology, current, e.target)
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
	for n, wanted := range e.wanted {
		if wanted != lts.Unnamed && state[n] != wanted {
			return a, invalidPlan("it does not take %s to its target", e.sys.Nodes[n].Name)
		}
	}
	return a, nil
}

// blocked reports whether an item must wait for an operation that its plan does not know of.
func (e *engine) blocked(it item) bool {
	node := &e.sys.Nodes[it.node]
	if e.units[it.node].flight != nil || node.Ops[it.op].From != e.believed[it.node] || e.sys.Missing(e.believed, it.node, it.op) != nil {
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
	for _, provider := range e.providers[n] {
		if address := e.units[provider].seen.Address; address != "" {
			addresses[e.sys.Nodes[provider].Name] = address
		}
	}
	return addresses
}

func invalidPlan(format string, args ...any) error {
	return fmt.Errorf("%w: %w", planner.ErrInvalidPlan, fmt.Errorf(format, args...))
}
