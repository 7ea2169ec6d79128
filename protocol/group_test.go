package protocol_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/protocol"
)

func TestInvalidGroups(t *testing.T) {
	type r = protocol.Requirement
	type e = protocol.Exclusion
	started := []string{protocol.Started}
	for message, node := range map[string]protocol.Node{
		`node "web": quorum "db": it needs 3 of 2 providers`: {Requirements: []r{{Name: "db", Node: "a", AtLeast: 3}, {Name: "db", Node: "b", AtLeast: 3}}},
		`it needs -1 of 1 providers`:                         {Requirements: []r{{Node: "a", AtLeast: -1}}},
		`it lists "a" twice`:                                 {Requirements: []r{{Node: "a", AtLeast: 1}, {Node: "a", AtLeast: 1}}},
		`on "a" and "b" differ in AtLeast`:                   {Requirements: []r{{Node: "a", AtLeast: 1}, {Node: "b", AtLeast: 2}}},
		`on "b" and "a" differ in AtLeast or NoCascade`:      {Requirements: []r{{Node: "b", AtLeast: 1}, {Node: "a", AtLeast: 1, NoCascade: true}}},
		`a host cannot be one of a quorum`:                   {Requirements: []r{{Node: "a", AtLeast: 1, Host: true}}},
		`node "web": exclusion "x": there is no state "up"`:  {Exclusions: []e{{Name: "x", States: []string{"up"}}}},
		`it names no state`:                                  {Exclusions: []e{{Name: "x"}}},
		`the limit -1 is negative`:                           {Exclusions: []e{{States: started, AtMost: -1}}},
		`the node has it twice`:                              {Exclusions: []e{{States: started}, {States: started}}},
		`the limit is 2 here, and 1 on node "a"`:             {Exclusions: []e{{Name: "leader", States: started, AtMost: 2}}},
	} {
		node.Name = "web"
		_, err := protocol.NewTopology(protocol.Node{Name: "a", Exclusions: []e{{Name: "leader", States: started}}}, protocol.Node{Name: "b"}, node)
		require.ErrorIs(t, err, protocol.ErrInvalid, message)
		assert.ErrorContains(t, err, message)
	}
}

func TestQuorumBesideAHost(t *testing.T) {
	var b protocol.Builder
	b.Node("vm").Excludes(protocol.Exclusion{Name: "seat", States: []string{protocol.Started}})
	b.Node("web").HostedOn("vm")
	for _, name := range []string{"a", "b"} {
		b.Node(name)
		b.Node("web").Requires(protocol.Requirement{Name: "db", Node: name, AtLeast: 1})
	}
	topology, err := b.Build()
	require.NoError(t, err)
	for _, c := range []struct {
		stopped  []string
		unstable []string
	}{{[]string{"a"}, nil}, {[]string{"b"}, nil}, {[]string{"a", "b"}, []string{"web"}}, {[]string{"vm"}, []string{"web"}}} {
		current := protocol.Configuration{"*": protocol.Started}
		for _, name := range c.stopped {
			current[name] = protocol.Stopped
		}
		unstable, err := topology.Unstable(current)
		require.NoError(t, err)
		assert.Equal(t, c.unstable, unstable, c.stopped)
	}
	assert.Contains(t, topology.DOT(), `label="db (any 1)"`)
	assert.Contains(t, topology.DOT(), `seat: at most 1 started`)
}
