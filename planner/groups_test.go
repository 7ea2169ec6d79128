package planner_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/planner"
	"github.com/tenure/tenure/protocol"
)

var versioned = &protocol.Protocol{
	Initial:    "absent",
	States:     []protocol.State{{Name: "absent"}, {Name: "v1", Offers: []string{"*"}}, {Name: "v2", Offers: []string{"*"}}},
	Operations: []protocol.Operation{{Name: "remove", From: "v1", To: "absent"}, {Name: "install", From: "absent", To: "v2"}},
}

// A rollout takes replicas r0, r1, ... to v2 with at most a tenth of them out of service.
type rollout struct {
	name string
	// add adds one replica, of which spare may be out, and says what it needs in current and target.
	add func(b *protocol.Builder, replica string, size, spare int, current, target config)
}

func behindBalancer(b *protocol.Builder, replica string, size, spare int, current, target config) {
	b.Node("balancer").Requires(protocol.Requirement{Name: "backend", Node: replica, AtLeast: size - spare})
	current["balancer"], target["balancer"] = protocol.Started, protocol.Started
}

var rollouts = []rollout{
	{"quorum", func(b *protocol.Builder, replica string, size, spare int, current, target config) {
		b.Node(replica).Protocol(versioned)
		behindBalancer(b, replica, size, spare, current, target)
	}},
	{"exclusion", func(b *protocol.Builder, replica string, _, spare int, _, _ config) {
		b.Node(replica).Protocol(versioned).Excludes(protocol.Exclusion{Name: "out", States: []string{"absent"}, AtMost: spare})
	}},
	// It is the machine under each replica that is replaced.
	{"hosts", func(b *protocol.Builder, replica string, size, spare int, current, target config) {
		b.Node(replica).Protocol(versioned)
		b.Node("on-" + replica).HostedOn(replica)
		current["on-"+replica], target["on-"+replica] = protocol.Started, protocol.Started
		behindBalancer(b, "on-"+replica, size, spare, current, target)
	}},
}

func (r rollout) of(tb testing.TB, size int) (topology *protocol.Topology, current, target config) {
	var b protocol.Builder
	current, target = config{"*": "v1"}, config{"*": "v2"}
	for i := range size {
		r.add(&b, fmt.Sprint("r", i), size, size/10, current, target)
	}
	topology, err := b.Build()
	require.NoError(tb, err)
	return topology, current, target
}

func TestRollingUpgradeUsesAllItsSlackAndNoMore(t *testing.T) {
	t.Parallel()
	for _, r := range rollouts {
		for _, alreadyOut := range []int{0, 99, 100} {
			topology, current, target := r.of(t, 1000)
			for i := range alreadyOut {
				current[fmt.Sprint("r", 500+i)] = "absent"
			}
			label := fmt.Sprintf("%s with %d out", r.name, alreadyOut)
			plan, err := planner.New(planner.Options{Budget: -1}).Plan(t.Context(), topology, current, target)
			require.NoError(t, err, label)
			require.NoError(t, planner.Validate(topology, current, target, plan), label)
			assert.True(t, plan.Optimal, label)

			// A replica is out from the first operation that concerns it to the end of the last.
			first, last := map[string]int{}, map[string]int{}
			steps := plan.Steps()
			for i, step := range steps {
				for _, a := range step {
					replica := strings.TrimPrefix(a.Node, "on-")
					if _, seen := first[replica]; !seen && current[replica] != "absent" {
						first[replica] = i
					}
					last[replica] = i
				}
			}
			require.NotContains(t, last, "balancer", label)
			most := 0
			for i := range steps {
				out := 0
				for replica := range last {
					if first[replica] <= i && i <= last[replica] {
						out++
					}
				}
				most = max(most, out)
			}
			assert.Equal(t, 100, most, label)
			assert.LessOrEqual(t, len(steps), 10*((len(plan.Actions)+999)/1000), "%s: ten rounds", label)
		}
	}
}

func TestQuorumOfFreeProvidersTakesTheCheapest(t *testing.T) {
	topology, _, _ := rollouts[0].of(t, 1000)
	plan, err := planner.New(planner.Options{Budget: -1}).Plan(t.Context(), topology, config{"r7": "v1", "r900": "v2"}, config{"balancer": "started"})
	require.NoError(t, err)
	assert.EqualValues(t, 898+1, plan.Cost)
	assert.True(t, plan.Optimal)
}

func TestGroupErrorsSayWhy(t *testing.T) {
	topology := build(t, func(b *protocol.Builder) {
		for _, name := range []string{"a", "b", "c"} {
			b.Node(name).Protocol(versioned).Excludes(protocol.Exclusion{Name: "canary", States: []string{"v2"}, AtMost: 2})
			b.Node("web").Requires(protocol.Requirement{Name: "db", Node: name, AtLeast: 2})
		}
		for _, name := range []string{"a", "b"} {
			b.Node("x" + name).Protocol(&protocol.Protocol{Initial: "off", States: []protocol.State{{Name: "off"}}})
			b.Node("fax").Requires(protocol.Requirement{Name: "modem", Node: "x" + name, AtLeast: 1})
		}
	})
	for message, target := range map[string]config{
		`3 nodes have to end in the states of exclusion "canary" (at most 2)`:                         {"a": "v2", "b": "v2", "c": "v2"},
		`"web" has to end started, which needs 2 of the 3 providers of "db", but only 1 can serve at`: {"web": "started", "a": "absent", "b": "absent"},
		`start of "fax" needs 1 of the 2 providers of "modem"; no state of "xa" offers that`:          {"fax": "started"},
	} {
		_, err := planner.New(planner.Options{}).Plan(t.Context(), topology, nil, target)
		require.ErrorIs(t, err, planner.ErrUnreachable)
		assert.ErrorContains(t, err, message)
	}
	_, err := topology.Apply(config{"a": "v2"}, protocol.Action{Node: "web", Operation: "start"})
	assert.ErrorContains(t, err, `start of "web" needs 2 of the 3 providers of "db", and has 1`)
	_, err = topology.Apply(config{"a": "v2", "b": "v2"}, protocol.Action{Node: "c", Operation: "install"})
	assert.ErrorIs(t, err, protocol.ErrNotEnabled)
	assert.ErrorContains(t, err, `install of "c" would exceed exclusion "canary"`)
	err = planner.Validate(topology, config{"a": "v2", "b": "v2", "c": "v2"}, nil, &planner.Plan{})
	assert.ErrorContains(t, err, `it leaves 3 nodes in the states of exclusion "canary"`)
}

func BenchmarkRollingUpgrade(b *testing.B) {
	for _, r := range rollouts {
		for _, size := range []int{1000, 10_000} {
			b.Run(fmt.Sprintf("%s/%d", r.name, size), func(b *testing.B) {
				topology, current, target := r.of(b, size)
				benchmarkPlan(b, planner.Options{}, topology, current, target)
			})
		}
	}
}
