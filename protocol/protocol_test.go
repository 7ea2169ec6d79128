package protocol_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/protocol"
)

// The tests of package planner compare the semantics with a second implementation on random topologies.

type config = protocol.Configuration

func TestProtocolRules(t *testing.T) {
	for message, damage := range map[string]func(p *protocol.Protocol){
		`the initial state "new" is not declared`:        func(p *protocol.Protocol) { p.Initial = "new" },
		`the initial state "started" must need and`:      func(p *protocol.Protocol) { p.Initial = "started" },
		`the running state "up" is not declared`:         func(p *protocol.Protocol) { p.Running = "up" },
		`state "started" is declared twice`:              func(p *protocol.Protocol) { p.States[2].Name = "started" },
		`state "crashed" is built in`:                    func(p *protocol.Protocol) { p.States[3].Name = "crashed" },
		`a state has no name`:                            func(p *protocol.Protocol) { p.States[3].Name = "" },
		`operation "start": state "up" is not declared`:  func(p *protocol.Protocol) { p.Operations[0].To = "up" },
		`operation "stop" leaves state "started" twice`:  func(p *protocol.Protocol) { p.Operations[2].Name = "stop" },
		`an operation from "unavailable" has no name`:    func(p *protocol.Protocol) { p.Operations[0].Name = "" },
		`operation "start": the cost -1`:                 func(p *protocol.Protocol) { p.Operations[0].Cost = -1 },
		`a handler must need only some`:                  func(p *protocol.Protocol) { p.Faults[0].From = "stopped" },
		`fault from "started" to "started": a handler`:   func(p *protocol.Protocol) { p.Faults[0].To = "started" },
		`fault from "started" to "gone": state "gone" i`: func(p *protocol.Protocol) { p.Faults[0].To = "gone" },
		`a handler must not offer a new capability`: func(p *protocol.Protocol) {
			p.States[1].Offers, p.States[4].Offers = []string{"a"}, []string{"b"}
		},
		`the limit is 63`: func(p *protocol.Protocol) { p.States = make([]protocol.State, 64) },
	} {
		p := protocol.Default()
		damage(p)
		assert.ErrorContains(t, p.Validate(), message)
		_, err := protocol.NewTopology(protocol.Node{Name: "web", Protocol: p})
		assert.ErrorIs(t, err, protocol.ErrInvalid)
		assert.ErrorContains(t, err, `node "web": `)
	}
}

func TestTopologyRules(t *testing.T) {
	for message, describe := range map[string]func(b *protocol.Builder){
		`node "a": requirement on "c": there is no such node`: func(b *protocol.Builder) { b.Node("a").DependsOn("c") },
		`a node cannot be named "*"`:                          func(b *protocol.Builder) { b.Node("*") },
		`node "a" is hosted on itself: a -> b -> a`:           func(b *protocol.Builder) { b.Node("a").HostedOn("b"); b.Node("b").HostedOn("a") },
		`already hosted on "a"`:                               func(b *protocol.Builder) { b.Node("c").HostedOn("a").HostedOn("b") },
		`a host cannot opt out`: func(b *protocol.Builder) {
			b.Node("a").Requires(protocol.Requirement{Node: "b", Host: true, NoCascade: true})
		},
	} {
		var b protocol.Builder
		b.Node("a")
		b.Node("b")
		describe(&b)
		_, err := b.Build()
		assert.ErrorIs(t, err, protocol.ErrInvalid)
		assert.ErrorContains(t, err, message)
	}
	_, err := protocol.NewTopology(protocol.Node{Name: "a"}, protocol.Node{Name: "a"})
	assert.ErrorContains(t, err, `node "a" is declared twice`)
}

func TestLargestProtocol(t *testing.T) {
	p := &protocol.Protocol{Initial: "0"}
	var actions []protocol.Action
	for i := range 63 {
		p.States = append(p.States, protocol.State{Name: fmt.Sprint(i)})
		p.Operations = append(p.Operations, protocol.Operation{Name: "next", From: fmt.Sprint(i), To: fmt.Sprint((i + 1) % 63)})
		actions = append(actions, protocol.Action{Node: "n", Operation: "next"})
	}
	actions[0].Operation = protocol.Reset
	topology, err := protocol.NewTopology(protocol.Node{Name: "n", Protocol: p})
	require.NoError(t, err)
	got, err := topology.Apply(config{"n": protocol.Failed}, actions...)
	require.NoError(t, err)
	assert.Equal(t, config{"n": "62"}, got)
}

func TestHandlerKeepsMostRequirements(t *testing.T) {
	p := &protocol.Protocol{
		Initial: "new",
		States: []protocol.State{
			{Name: "new"}, {Name: "abc", Requires: []string{"a", "b", "c"}},
			{Name: "a", Requires: []string{"a"}}, {Name: "ab", Requires: []string{"a", "b"}},
		},
		Faults: []protocol.Fault{{From: "abc", To: "a"}, {From: "abc", To: "ab"}},
	}
	var b protocol.Builder
	for _, name := range []string{"a", "b", "c"} {
		b.Node(name)
		b.Node("n").Protocol(p).Requires(protocol.Requirement{Name: name, Node: name})
	}
	topology, err := b.Build()
	require.NoError(t, err)
	for failed, want := range map[string]string{"c": "ab", "b": "a", "a": protocol.Crashed} {
		observed := config{"*": protocol.Started, failed: protocol.Failed}
		unstable, err := topology.Unstable(observed)
		require.NoError(t, err)
		assert.Equal(t, []string{"n"}, unstable)
		settled, err := topology.Settle(observed)
		require.NoError(t, err)
		assert.Equal(t, want, settled["n"], "without %s", failed)
	}
}

func stack(t *testing.T) *protocol.Topology {
	var b protocol.Builder
	b.Node("vm")
	b.Node("jvm").HostedOn("vm").DependsOn("vm")
	b.Node("api").HostedOn("jvm")
	b.Node("web").DependsOn("api")
	b.Node("cron").Requires(protocol.Requirement{Node: "api", NoCascade: true})
	topology, err := b.Build()
	require.NoError(t, err)
	return topology
}

func TestReleasedHostResetsGuestsAndFaultsTheirUsers(t *testing.T) {
	topology := stack(t)
	got, err := topology.Apply(config{"*": "started"}, protocol.Action{Node: "vm", Operation: "release"})
	require.NoError(t, err)
	assert.Equal(t, config{"vm": "unavailable", "jvm": "unavailable", "api": "unavailable", "web": "failed-dependencies", "cron": "started"}, got)

	_, err = topology.Apply(got, protocol.Action{Node: "jvm", Operation: "start"})
	assert.ErrorIs(t, err, protocol.ErrNotEnabled)
	assert.ErrorContains(t, err, `start of "jvm" needs "vm", which is unavailable`)
}

func TestShape(t *testing.T) {
	topology := stack(t)
	assert.Equal(t, 4, topology.Edges())
	assert.Nil(t, topology.Cycle())
	node, ok := topology.Node("api")
	assert.True(t, ok)
	assert.Equal(t, "jvm", node.Requirements[0].Node)

	looped, err := protocol.NewTopology(protocol.Node{Name: "a", Requirements: []protocol.Requirement{{Node: "a"}}})
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "a"}, looped.Cycle())
}

func TestDrawingsKeepNamesAsText(t *testing.T) {
	const name = `a"] <b>\`
	var b protocol.Builder
	b.Node(name).HostedOn("vm").Requires(protocol.Requirement{Node: "vm", NoCascade: true})
	b.Node("vm")
	topology, err := b.Build()
	require.NoError(t, err)
	assert.Equal(t, `digraph {
  node [shape=box];
  n0 [label="a\"] <b>\\"];
  n1 [label="vm"];
  n0 -> n1 [label="host", style=bold];
  n0 -> n1 [label="", style=dashed];
}
`, topology.DOT())
	assert.Equal(t, `flowchart TD
  n0["a#34;#93; #60;b#62;#92;"]
  n1["vm"]
  n0 ==>|"host"| n1
  n0 -.->|" "| n1
`, topology.Mermaid())

	assert.Contains(t, protocol.Default().DOT(), `n1 [label="started\nneeds *\noffers *"];`)
	assert.Contains(t, protocol.Default().Mermaid(), `n1 -.->|"fault"| n4`)
}
