package planner_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/planner"
	"github.com/tenure/tenure/protocol"
)

var cases = flag.Int("cases", 200, "random problems of each family in TestAgainstExhaustiveSearch")

func TestAgainstExhaustiveSearch(t *testing.T) {
	problems := *cases
	if testing.Short() {
		problems = 40
	}
	for i, family := range []struct {
		name                string
		protocol            func(*rand.Rand) *protocol.Protocol
		cyclic, disruptive  bool
		quorums, exclusions bool
	}{
		{name: "default", protocol: defaultProtocol},
		{name: "default with cycles", protocol: defaultProtocol, cyclic: true},
		{name: "tosker", protocol: toskerProtocol},
		{name: "wild", protocol: wildProtocol},
		{name: "mixed", protocol: mixedProtocol},
		{name: "default disruptive", protocol: defaultProtocol, disruptive: true},
		{name: "mixed disruptive", protocol: mixedProtocol, disruptive: true},
		{name: "default quorums with cycles", protocol: defaultProtocol, cyclic: true, quorums: true},
		{name: "mixed quorums", protocol: mixedProtocol, quorums: true},
		{name: "mixed exclusions", protocol: mixedProtocol, exclusions: true},
		{name: "mixed quorums and exclusions", protocol: mixedProtocol, quorums: true, exclusions: true},
		{name: "mixed disruptive quorums and exclusions", protocol: mixedProtocol, disruptive: true, quorums: true, exclusions: true},
	} {
		t.Run(family.name, func(t *testing.T) {
			t.Parallel()
			var reachable, withoutSearch int
			for seed := range problems {
				rng := rand.New(rand.NewPCG(uint64(i), uint64(seed)))
				nodes := randomNodes(rng, 1+seed%maxNodes, family.protocol, family.cyclic)
				if family.quorums {
					addQuorums(rng, nodes, family.cyclic)
				}
				if family.exclusions {
					addExclusions(rng, nodes)
				}
				c := randomCase(rng, nodes, family.disruptive)
				c.label = fmt.Sprint("seed ", seed)
				if c.check(t, rng) {
					reachable++
					plan, err := planner.New(planner.Options{Budget: -1, Disruptive: c.disruptive}).Plan(t.Context(), c.topology, c.current, c.target)
					if err == nil && plan.Optimal {
						withoutSearch++
					}
				}
			}
			t.Logf("%d problems, %d reachable, %d proven optimal without search", problems, reachable, withoutSearch)
			require.Greater(t, reachable, problems/3, "too few plans were compared")
		})
	}
}

type problem struct {
	label           string
	oracle          *oracle
	topology        *protocol.Topology
	current, target config
	start           world
	disruptive      bool
}

func randomCase(rng *rand.Rand, nodes []protocol.Node, disruptive bool) *problem {
	o := newOracle(nodes)
	observed := o.randomWorld(rng, rng.Float64())
	c := &problem{oracle: o, current: o.config(observed), start: o.settle(observed), disruptive: disruptive}
	c.target = o.randomTarget(rng, c.start, o.admissible(c.start, nil, disruptive))
	nodes = slices.Clone(nodes)
	rng.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	c.topology, _ = protocol.NewTopology(nodes...)
	return c
}

// check compares the planner with the oracle, and reports whether the target is reachable.
func (c *problem) check(t *testing.T, rng *rand.Rand) bool {
	require.NotNil(t, c.topology, c.label)
	settled, err := c.topology.Settle(c.current)
	require.NoError(t, err)
	require.Equal(t, c.oracle.config(c.start), settled, c.label)

	admissible := c.oracle.admissible(c.start, c.target, c.disruptive)
	cheapest, reachable := c.oracle.cheapest(c.start, c.target, admissible)
	plan, err := planner.New(planner.Options{Disruptive: c.disruptive}).Plan(t.Context(), c.topology, c.current, c.target)
	if !reachable {
		require.ErrorIs(t, err, planner.ErrUnreachable, c.label)
		return false
	}
	require.NoError(t, err, c.label)
	require.Equal(t, cheapest, plan.Cost, "%s: %v", c.label, plan)
	require.True(t, plan.Optimal, c.label)
	require.NoError(t, planner.Validate(c.topology, c.current, c.target, plan), c.label)
	for range 5 {
		c.runInAnyOrder(t, rng, plan, admissible)
	}

	// Cut short, the search may miss the optimum, but what it claims must hold.
	hurried, err := planner.New(planner.Options{Budget: 1 + rng.IntN(200), Disruptive: c.disruptive}).Plan(t.Context(), c.topology, c.current, c.target)
	if err != nil {
		require.ErrorIs(t, err, planner.ErrBudget, c.label)
		return true
	}
	require.LessOrEqual(t, hurried.LowerBound, cheapest, c.label)
	require.True(t, !hurried.Optimal || hurried.Cost == cheapest, c.label)
	c.runInAnyOrder(t, rng, hurried, admissible)
	return true
}

// runInAnyOrder runs the plan's graph on the oracle. Whatever is ready could be
// running at any moment, so all of it must stay admissible until it is chosen.
func (c *problem) runInAnyOrder(t *testing.T, rng *rand.Rand, plan *planner.Plan, admissible func(transition) bool) {
	w, cost := c.start, int64(0)
	done := make([]bool, len(plan.Actions))
	for range plan.Actions {
		transitions := c.oracle.transitions(w)
		var ready []int
		chosen := map[int]transition{}
		for i, a := range plan.Actions {
			if done[i] || slices.ContainsFunc(a.After, func(j int) bool { return !done[j] }) {
				continue
			}
			n := c.oracle.index[a.Node]
			at := slices.IndexFunc(transitions, func(t transition) bool { return t.node == n && t.operation == a.Operation })
			if at < 0 || !admissible(transitions[at]) || w[n] != a.From {
				t.Fatalf("%s: %v is ready in %v but must not run; the plan is %v", c.label, a, w, plan)
			}
			ready, chosen[i] = append(ready, i), transitions[at]
		}
		i := pick(rng, ready)
		done[i], w, cost = true, chosen[i].next, cost+chosen[i].cost
	}
	require.Subset(t, c.oracle.config(w), c.target, c.label)
	require.Equal(t, plan.Cost, cost, c.label)
}
