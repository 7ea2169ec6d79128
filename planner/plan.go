package planner

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/lts"
	"github.com/tenure/tenure/protocol"
)

// ErrInvalidPlan is wrapped by the error for a plan that cannot run or misses its target.
var ErrInvalidPlan = errors.New("invalid plan")

// Plan is a set of actions and the order that they must keep.
type Plan struct {
	// Actions is the plan as a sequence and, through After, as a graph.
	Actions []Action `json:"actions"`
	// Cost is the sum of the actions' costs.
	Cost int64 `json:"cost"`
	// LowerBound is a cost that no plan can beat under the planner's options.
	LowerBound int64 `json:"lower_bound"`
	// Optimal says that no plan is cheaper. When false, one may or may not be.
	Optimal bool `json:"optimal"`
}

// Action is an operation within a [Plan].
type Action struct {
	protocol.Action
	// From and To are the node's states before and after.
	From string `json:"from"`
	To   string `json:"to"`
	// Resets names the guests that this action takes back to their initial state along with their host.
	Resets []string `json:"resets,omitempty"`
	// After holds the indices in [Plan.Actions] of the actions that must finish
	// before this one starts. Each is lower than this action's own.
	After []int `json:"after,omitempty"`
}

// Steps groups the actions into the fewest steps that keep their order. The actions of one step can run at once.
func (p *Plan) Steps() [][]Action {
	levelOf := levels(p.Actions)
	var widths []int
	for _, level := range levelOf {
		if level == len(widths) {
			widths = append(widths, 0)
		}
		widths[level]++
	}
	steps, room := make([][]Action, len(widths)), make([]Action, len(p.Actions))
	for level, width := range widths {
		steps[level], room = room[:0:width], room[width:]
	}
	for i, level := range levelOf {
		steps[level] = append(steps[level], p.Actions[i])
	}
	return steps
}

// String lists the steps, as in "stop web; release db, restart cache; start db".
func (p *Plan) String() string {
	var steps []string
	for _, step := range p.Steps() {
		names := make([]string, len(step))
		for i, a := range step {
			names[i] = a.String()
		}
		steps = append(steps, strings.Join(names, ", "))
	}
	return strings.Join(steps, "; ")
}

// levels returns the earliest step of each action.
func levels(actions []Action) []int {
	level := make([]int, len(actions))
	for i, a := range actions {
		for _, j := range a.After {
			if 0 <= j && j < i {
				level[i] = max(level[i], level[j]+1)
			}
		}
	}
	return level
}

// Order turns a sequence of actions into a [Plan] that keeps only the order they
// need, with unstable dependents stopped first. It claims nothing about optimality.
// The error for a sequence that cannot run wraps [ErrInvalidPlan].
func Order(t *protocol.Topology, current protocol.Configuration, sequence []protocol.Action) (*Plan, error) {
	sys := lts.Of(t)
	start, _, err := endpoints(sys, current, nil)
	if err != nil {
		return nil, err
	}
	steps, _, err := replay(sys, start, sequence)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidPlan, err)
	}
	return schedule(sys, start, steps), nil
}

// Validate replays a plan from anywhere against the rules of package protocol, and
// checks that it reaches target. It replays the sequence, and then the parallel
// steps with each step reversed, which exposes actions that share a step and must not.
// It reads only the actions' names and After. The error for a faulty plan wraps [ErrInvalidPlan].
func Validate(t *protocol.Topology, current, target protocol.Configuration, plan *Plan) error {
	sys := lts.Of(t)
	start, end, err := endpoints(sys, current, target)
	if err != nil {
		return err
	}
	var sequence, stepwise []protocol.Action
	for i, a := range plan.Actions {
		if slices.ContainsFunc(a.After, func(j int) bool { return j < 0 || j >= i }) {
			return fmt.Errorf("%w: action %d (%s) waits for %v, but may wait only for earlier actions", ErrInvalidPlan, i, a, a.After)
		}
		sequence = append(sequence, a.Action)
	}
	for _, step := range plan.Steps() {
		for _, a := range slices.Backward(step) {
			stepwise = append(stepwise, a.Action)
		}
	}
	if err := reaches(sys, start, end, sequence); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidPlan, err)
	}
	if err := reaches(sys, start, end, stepwise); err != nil {
		return fmt.Errorf("%w: in parallel steps: %w", ErrInvalidPlan, err)
	}
	return nil
}

func reaches(sys *lts.System, start, end lts.State, sequence []protocol.Action) error {
	_, st, err := replay(sys, start, sequence)
	if err != nil {
		return err
	}
	return sys.Meets(st, end)
}

func replay(sys *lts.System, start lts.State, sequence []protocol.Action) ([]step, lts.State, error) {
	st := slices.Clone(start)
	steps := make([]step, len(sequence))
	var changes []lts.Change
	for i, a := range sequence {
		n, op, err := sys.Enabled(st, a.Node, a.Interface, a.Operation)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", a, err)
		}
		steps[i] = step{n, op}
		changes, _ = sys.Fire(changes[:0], st, n, op)
	}
	return steps, st, nil
}
