package heal

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/tenure/tenure/internal/lts"
	"github.com/tenure/tenure/protocol"
)

// An engine makes every decision of the loop, and does no I/O: the Supervisor
// and the simulation both feed it what happened and carry out its orders. This
// file keeps its beliefs; dispatch.go turns them into orders.
type engine struct {
	opts     Options
	strategy Strategy
	// topology is what is planned on. declared has the real dependencies, which FailedOnly leaves out of it.
	topology *protocol.Topology
	sys      *lts.System
	declared *lts.System
	target   protocol.Configuration
	wanted   lts.State

	// believed differs from what was last seen where a fault or a failed
	// operation has moved a component without its Controller knowing.
	believed lts.State
	units    []unit
	flights  int
	// excused holds the components whose dependents are riding out their restart.
	excused map[int]*excuse
	agenda  agenda
	stale   bool // the agenda no longer fits the beliefs
	// converged remembers what was last announced.
	converged bool
	events    []Event
}

// A unit is the engine's account of one component.
type unit struct {
	seen      Observation
	seenState uint8
	observed  bool
	flight    *flight
	budget
}

// A flight is an operation under way.
type flight struct {
	op       uint8
	action   int // its place in the agenda, or inherited
	canceled bool
}

// inherited marks a flight that an earlier plan began.
const inherited = -1

func newEngine(topology *protocol.Topology, target protocol.Configuration, strategy Strategy, opts Options) (*engine, error) {
	e := &engine{opts: opts, strategy: strategy, topology: topology, target: maps.Clone(target), stale: true, excused: map[int]*excuse{}}
	e.declared = lts.Of(topology)
	var err error
	if strategy == FailedOnly {
		e.topology, err = withoutRequirements(topology)
		if err != nil {
			return nil, err
		}
	}
	e.sys = lts.Of(e.topology)
	e.wanted, err = e.sys.Parse(target)
	if err != nil {
		return nil, fmt.Errorf("target: %w", err)
	}
	e.units = make([]unit, len(e.sys.Nodes))
	e.believed, err = e.sys.Observed(nil)
	return e, err
}

func withoutRequirements(topology *protocol.Topology) (*protocol.Topology, error) {
	nodes := topology.Nodes()
	for i := range nodes {
		nodes[i].Requirements = nil
	}
	return protocol.NewTopology(nodes...)
}

// goal is the state whose loss counts as a failure of component n.
func (e *engine) goal(n int) uint8 {
	if e.wanted[n] == lts.Unnamed {
		return e.sys.Nodes[n].Index[protocol.Started]
	}
	return e.wanted[n]
}

// observe takes in an observation, whose State must be one of the protocol's.
func (e *engine) observe(now time.Time, n int, seen Observation) {
	u := &e.units[n]
	if u.flight != nil {
		return // it is from before the operation, which ends with a newer one
	}
	state := e.sys.Nodes[n].Index[seen.State]
	first, moved, readdressed := !u.observed, state != u.seenState, seen.Address != u.seen.Address
	formerAddress := u.seen.Address
	u.seen, u.seenState, u.observed = seen, state, true
	if first || moved {
		e.endExcuse(now, n)
		e.emit(now, EventObserved, n, "", seen.Detail)
		lost := !first && e.believed[n] == e.goal(n) && state != e.goal(n)
		e.believe(now, n, state)
		e.stale = true
		if lost {
			e.charge(now, n, cmp.Or(seen.Detail, "found "+seen.State))
			e.excuse(now, n, formerAddress)
		}
	}
	if first || moved || readdressed {
		e.findOutdated(now, n)
	}
}

// finish takes in the end of an operation, and what was seen after it.
func (e *engine) finish(now time.Time, n int, failure error, seen Observation) {
	u, node := &e.units[n], &e.sys.Nodes[n]
	f, op := u.flight, node.Ops[u.flight.op]
	u.flight, u.seen, u.seenState = nil, seen, node.Index[seen.State]
	e.flights--
	e.endExcuse(now, n)
	switch {
	case failure != nil && f.canceled:
		e.emit(now, EventCancelled, n, op.Name, "a dependency was lost")
		e.believe(now, n, u.seenState)
		e.stale = true
	case failure != nil:
		e.emit(now, EventFailed, n, op.Name, failure.Error())
		e.believe(now, n, node.Index[protocol.Failed])
		e.charge(now, n, op.Name+": "+failure.Error())
		if errors.Is(failure, ErrGaveUp) && !u.gaveUp {
			u.gaveUp = true
			e.emit(now, EventGaveUp, n, "", u.lastFailure)
		}
		u.failedOp, e.stale = op.Name, true
	case u.seenState != op.To:
		e.emit(now, EventFinished, n, op.Name, seen.Detail)
		e.believe(now, n, u.seenState)
		e.charge(now, n, fmt.Sprintf("%s left it %s", op.Name, seen.State))
		u.failedOp, e.stale = op.Name, true
	default:
		e.emit(now, EventFinished, n, op.Name, seen.Detail)
		changes := e.sys.Effects(nil, e.believed, n, op.To)
		e.stale = e.stale || f.canceled || e.sys.Breaks(e.believed, changes)
		e.stale = e.stale || e.completesQuorum(changes)
		for _, change := range changes {
			e.believe(now, change.Node, change.To)
		}
		e.agenda.complete(f.action)
	}
	e.findOutdated(now, n)
}

func (e *engine) believe(now time.Time, n int, state uint8) {
	e.believed[n] = state
	e.units[n].track(now, state == e.goal(n), e.opts)
}

func (e *engine) charge(now time.Time, n int, why string) {
	if e.units[n].charge(now, why, e.opts) {
		e.emit(now, EventGaveUp, n, "", why)
	}
}

// findOutdated has a running component restarted if it uses a former address of
// a provider. That happens where a dependency does not cascade, or the
// application has been edited. It looks at n and its users.
func (e *engine) findOutdated(now time.Time, n int) {
	check := func(l *lts.Link) {
		user, provider, node := &e.units[l.Dependent], &e.units[l.Provider], &e.sys.Nodes[l.Dependent]
		unstable, hasState := node.Index[protocol.FailedDependencies]
		if hasState && user.flight == nil && user.seen.Uses != nil && e.believed[l.Dependent] == node.Index[protocol.Started] &&
			provider.flight == nil && provider.seen.Address != "" && l.Offered.Has(e.believed[l.Provider]) && l.Kind != lts.Containment &&
			user.seen.Uses[e.sys.Nodes[l.Provider].Name] != provider.seen.Address {
			e.believe(now, l.Dependent, unstable)
			e.stale = true
		}
	}
	for _, l := range e.sys.Nodes[n].Needs {
		check(l)
	}
	for _, l := range e.sys.Nodes[n].Users {
		check(l)
	}
}

func (e *engine) emit(now time.Time, kind EventKind, n int, operation, message string) {
	seen := e.units[n].seen
	e.events = append(e.events, Event{now, kind, e.sys.Nodes[n].Name, operation, seen.State, seen.Address, message})
}

// takeEvents returns the events since its last call.
func (e *engine) takeEvents() []Event {
	events := e.events
	e.events = nil
	return events
}

func (e *engine) status() Status {
	status := Status{Converged: e.converged && !e.stale, Components: make([]ComponentStatus, len(e.units))}
	for n, u := range e.units {
		node := &e.sys.Nodes[n]
		c := ComponentStatus{
			Name: node.Name, State: node.States[e.believed[n]], Address: u.seen.Address, Detail: u.seen.Detail,
			Failures: u.total, LastFailure: u.lastFailure, GaveUp: u.gaveUp,
		}
		if u.flight != nil {
			c.Operation = node.Ops[u.flight.op].Name
		}
		status.Components[n] = c
	}
	return status
}
