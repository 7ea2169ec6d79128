package planner_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/planner"
	"github.com/tenure/tenure/protocol"
)

// A shape gives node n of size its host, or -1, and its other providers. All are lower than n.
type shape struct {
	name      string
	providers func(rng *rand.Rand, n, size int) (host int, others []int)
}

var (
	// In the tree, a node's one provider is its host half of the time.
	tree = shape{"tree", func(rng *rand.Rand, n, _ int) (int, []int) {
		parent := rng.IntN(n)
		if rng.IntN(2) == 0 {
			return -1, []int{parent}
		}
		return parent, nil
	}}
	// In the square of layers, a node lives on one of the first and uses three of the layer below.
	layered = shape{"layered", func(rng *rand.Rand, n, size int) (int, []int) {
		width := int(math.Sqrt(float64(size)))
		if n < width {
			return -1, nil
		}
		below := (n/width - 1) * width
		return rng.IntN(width), []int{below + rng.IntN(width), below + rng.IntN(width), below + rng.IntN(width)}
	}}
	chain = shape{"chain", func(_ *rand.Rand, n, _ int) (int, []int) { return -1, []int{n - 1} }}
	// In the hourglass, one node uses half of the others and is used by the rest.
	hourglass = shape{"hourglass", func(_ *rand.Rand, n, size int) (_ int, others []int) {
		if n > size/2 {
			return -1, []int{size / 2}
		}
		for m := 0; n == size/2 && m < n; m++ {
			others = append(others, m)
		}
		return -1, others
	}}
)

// nodes lists dependents first, so that the planner has to sort them.
func (s shape) nodes(rng *rand.Rand, size int, newProtocol func(*rand.Rand) *protocol.Protocol) []protocol.Node {
	nodes := make([]protocol.Node, size)
	for n := range size {
		node := protocol.Node{Name: fmt.Sprint("n", n), Protocol: newProtocol(rng)}
		if n > 0 {
			host, others := s.providers(rng, n, size)
			if host >= 0 {
				node.Requirements = []protocol.Requirement{{Name: "host", Node: fmt.Sprint("n", host), Capability: "host", Host: true}}
			}
			for _, m := range others {
				kind := 1 + rng.IntN(2)
				node.Requirements = append(node.Requirements, protocol.Requirement{Name: requirementNames[kind], Node: fmt.Sprint("n", m), Capability: capabilityNames[kind]})
			}
		}
		nodes[size-1-n] = node
	}
	return nodes
}

// A situation gives a current state and a target.
type situation struct {
	name   string
	states func(rng *rand.Rand, nodes []protocol.Node) (current, target config)
}

var situations = []situation{
	{"deploy", func(*rand.Rand, []protocol.Node) (config, config) { return nil, allStarted }},
	// Every state is named, as a monitor would. One node in twenty has failed, and one in twenty is in any state.
	{"recover", func(rng *rand.Rand, nodes []protocol.Node) (config, config) {
		current := config{}
		for _, node := range nodes {
			current[node.Name] = protocol.Started
			switch p := node.Protocol; rng.IntN(20) {
			case 0:
				current[node.Name] = protocol.Failed
			case 1:
				if p == nil {
					p = protocol.Default()
				}
				current[node.Name] = pick(rng, p.States).Name
			}
		}
		return current, allStarted
	}},
	{"remove", func(*rand.Rand, []protocol.Node) (config, config) {
		return allStarted, config{protocol.All: protocol.Unavailable}
	}},
}

func (s situation) on(tb testing.TB, shape shape, size int, newProtocol func(*rand.Rand) *protocol.Protocol, seed uint64) (*protocol.Topology, config, config) {
	rng := rand.New(rand.NewPCG(seed, 0))
	nodes := shape.nodes(rng, size, newProtocol)
	topology, err := protocol.NewTopology(nodes...)
	require.NoError(tb, err)
	current, target := s.states(rng, nodes)
	return topology, current, target
}

func TestLargeDefaultApplicationsNeedNoSearch(t *testing.T) {
	for _, shape := range []shape{tree, layered, chain, hourglass} {
		for _, s := range situations {
			topology, current, target := s.on(t, shape, 10_000, defaultProtocol, 1)
			plan, err := planner.New(planner.Options{Budget: -1}).Plan(t.Context(), topology, current, target)
			require.NoError(t, err, "%s %s", shape.name, s.name)
			assert.True(t, plan.Optimal, "%s %s", shape.name, s.name)
			assert.NoError(t, planner.Validate(topology, current, target, plan), "%s %s", shape.name, s.name)
		}
	}
}

func TestCustomProtocolsStayNearTheBound(t *testing.T) {
	for _, shape := range []shape{tree, layered} {
		for _, s := range situations {
			worst, optimal, problems := 0.0, 0, max(*cases/10, 1)
			for seed := range uint64(problems) {
				topology, current, target := s.on(t, shape, 200, toskerProtocol, seed)
				plan, err := planner.New(planner.Options{}).Plan(t.Context(), topology, current, target)
				require.NoError(t, err, "%s %s %d", shape.name, s.name, seed)
				require.NoError(t, planner.Validate(topology, current, target, plan))
				if plan.Optimal {
					optimal++
				} else {
					worst = max(worst, float64(plan.Cost)/float64(plan.LowerBound)-1)
				}
			}
			t.Logf("%s %s: %d of %d proven optimal, at worst %.2f%% above the bound", shape.name, s.name, optimal, problems, 100*worst)
			assert.LessOrEqual(t, worst, 0.05)
		}
	}
}

func BenchmarkDefault(b *testing.B) {
	for _, shape := range []shape{tree, layered, chain, hourglass} {
		for _, s := range situations {
			for _, size := range []int{1000, 10_000, 100_000} {
				b.Run(fmt.Sprintf("%s/%s/%d", shape.name, s.name, size), func(b *testing.B) {
					topology, current, target := s.on(b, shape, size, defaultProtocol, 1)
					benchmarkPlan(b, planner.Options{}, topology, current, target)
				})
			}
		}
	}
}

func BenchmarkCustom(b *testing.B) {
	for _, shape := range []shape{tree, layered} {
		for _, s := range situations {
			b.Run(shape.name+"/"+s.name, func(b *testing.B) {
				topology, current, target := s.on(b, shape, 200, toskerProtocol, 1)
				benchmarkPlan(b, planner.Options{}, topology, current, target)
			})
		}
	}
}

// BenchmarkWholeBudget is the worst case: the bound for disruptive plans is weak, so the search runs to its limit.
func BenchmarkWholeBudget(b *testing.B) {
	for _, size := range []int{20, 200, 10_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			topology, current, target := situations[1].on(b, layered, size, toskerProtocol, 1)
			benchmarkPlan(b, planner.Options{Disruptive: true}, topology, current, target)
		})
	}
}

// benchmarkPlan times all that a caller waits for: composing the topology, planning, and grouping into steps.
func benchmarkPlan(b *testing.B, opts planner.Options, topology *protocol.Topology, current, target config) {
	nodes := topology.Nodes()
	b.ReportAllocs()
	var plan *planner.Plan
	for b.Loop() {
		composed, err := protocol.NewTopology(nodes...)
		require.NoError(b, err)
		plan, err = planner.New(opts).Plan(b.Context(), composed, current, target)
		require.NoError(b, err)
		plan.Steps()
	}
	b.ReportMetric(float64(len(plan.Actions)), "actions")
	b.ReportMetric(100*float64(plan.Cost-plan.LowerBound)/float64(max(plan.LowerBound, 1)), "%gap")
}
