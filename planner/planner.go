// Package planner finds the cheapest way to take an application from the state
// it is in, faults and all, to a target.
//
// A [Plan] can be run as a sequence, as parallel steps, or as a graph in which
// each operation starts once its predecessors have finished. Unless
// [Options.Disruptive] is set, plans are graceful:
//
//   - No operation withdraws a capability that a node is using, or leaves too few
//     for a quorum in use: other providers step in, or dependents step down, first.
//   - A host is taken to its initial state with guests on it only if it is lost (it
//     cannot work again any other way) or its target leaves no other way.
//
// The planner works from the topology's structure in linear time, and computes a
// lower bound on the cost. Only if its plan costs more than the bound does it
// search, within a budget: first among the nodes' choices, then among configurations.
// It does no I/O and reads no clock.
//
// # Stages
//
//  1. Bound. The planner infers what each node cannot avoid: serving a dependent at some time, or
//     letting go of a provider that must go down. The cheapest walks through the nodes' own
//     protocols that do all this add up to a lower bound.
//  2. Construction. Providers first, each node follows its walk until it serves its dependents.
//     Then, dependents first, each finishes. If that costs no more than the bound, the plan is
//     optimal. Deploying, repairing or removing an application with the default protocol ends here,
//     in time linear in nodes plus edges.
//  3. Choices. Where a node's walk made a neighbour move, the planner tries again without those
//     operations. Comparing both sides of each such choice also raises the bound.
//  4. Search. A* over whole configurations closes what gap is left, with the walks as its estimate.
//
// Stages 3 and 4 share the budget. The bound for disruptive plans is weak, so large ones often
// spend all of it and stay unproven.
package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tenure/tenure/internal/lts"
	"github.com/tenure/tenure/protocol"
)

var (
	// ErrUnreachable is wrapped by the error for a target that no plan reaches. The message says why.
	ErrUnreachable = errors.New("unreachable target")
	// ErrCycle is wrapped, beside ErrUnreachable, when the reason is that nodes wait for each other.
	ErrCycle = errors.New("dependency cycle")
	// ErrBudget is wrapped by the error for a search that spent its budget before it found any plan.
	ErrBudget = errors.New("search budget spent")
)

// Planner makes plans. [Order] helps to write another.
type Planner interface {
	// Plan returns a plan from current, in which faults may be pending, to target.
	// Nodes that target does not cover may end in any state.
	Plan(ctx context.Context, t *protocol.Topology, current, target protocol.Configuration) (*Plan, error)
}

// Options adjusts the planner that [New] returns.
type Options struct {
	// Budget bounds the search's time and memory: it may hold this many node
	// states, which is Budget/n configurations of n nodes. Zero means 16 million,
	// and a negative value turns the search off.
	Budget int
	// Disruptive admits every plan that the protocols allow: those that cause
	// faults, and those that clear a healthy host to save operations on its guests.
	// They can be cheaper, and are harder to find.
	Disruptive bool
}

const defaultBudget = 16_000_000

// New returns the standard planner. It is deterministic and safe for concurrent use.
func New(opts Options) Planner {
	opts.Budget = cmp.Or(opts.Budget, defaultBudget)
	return standard{opts}
}

type standard struct{ opts Options }

func (s standard) Plan(ctx context.Context, t *protocol.Topology, current, target protocol.Configuration) (*Plan, error) {
	sys := lts.Of(t)
	start, end, err := endpoints(sys, current, target)
	if err != nil {
		return nil, err
	}
	p, err := analyse(ctx, request{sys, start, end, s.opts.Disruptive}, walkCache{}, nil, nil)
	if err != nil {
		return nil, err
	}
	o := &outcome{bound: min(p.bound+p.groupSurcharge(), unreachable), budget: s.opts.Budget / max(len(start), 1)}
	if !p.disruptive {
		o.tighten(ctx, p, o.refine(ctx, p))
	} else if graceful, err := analyse(ctx, request{sys, start, end, false}, p.cache, nil, nil); err == nil {
		o.refine(ctx, graceful)
	}
	if err := o.search(ctx, p); err != nil {
		return nil, err
	}
	plan := schedule(sys, start, o.best.steps)
	plan.LowerBound, plan.Optimal = o.bound, o.proven()
	return plan, nil
}

// endpoints returns the settled current state, and the target with lts.Unnamed for free nodes.
func endpoints(sys *lts.System, current, target protocol.Configuration) (start, end lts.State, err error) {
	start, err = sys.Settled(current)
	if err != nil {
		return nil, nil, fmt.Errorf("current: %w", err)
	}
	end, err = sys.Parse(target)
	if err != nil {
		return nil, nil, fmt.Errorf("target: %w", err)
	}
	return start, end, nil
}

// step is an operation of a node.
type step struct {
	node int
	op   uint8
}

// route is a valid sequence of steps.
type route struct {
	steps []step
	cost  int64
}

// total is the route's cost. A nil route is dearer than any other.
func (r *route) total() int64 {
	if r == nil {
		return unreachable
	}
	return r.cost
}

// outcome is what the stages of planning have found so far.
type outcome struct {
	best  *route
	bound int64
	// budget is what they may still spend, in configurations.
	budget int
}

// proven reports whether nothing is left to find: best is the cheapest plan, or there is none.
func (o *outcome) proven() bool { return o.best.total() == o.bound }
