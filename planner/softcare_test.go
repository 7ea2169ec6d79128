package planner_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/planner"
	"github.com/tenure/tenure/protocol"
)

type config = protocol.Configuration

var allStarted = config{protocol.All: protocol.Started}

func build(tb testing.TB, describe func(b *protocol.Builder)) *protocol.Topology {
	tb.Helper()
	var b protocol.Builder
	describe(&b)
	topology, err := b.Build()
	require.NoError(tb, err)
	return topology
}

func softcare(b *protocol.Builder) {
	b.Node("dashboard").DependsOn("forum", "ws")
	b.Node("forum").DependsOn("forumdb")
	b.Node("ws").DependsOn("db")
	b.Node("forumdb")
	b.Node("db")
}

// The expected steps are those of the method's authors' Model Manager.
func TestSoftcareReferencePlans(t *testing.T) {
	topology := build(t, softcare)
	for name, c := range map[string]struct {
		current config
		want    string
	}{
		"deploy": {nil, "start db, start forumdb; start forum, start ws; start dashboard"},
		"both databases failed": {config{"*": "started", "db": "failed", "forumdb": "failed"},
			"stop dashboard; stop forum, stop ws; release db, release forumdb; start db, start forumdb; restart forum, restart ws; restart dashboard"},
		"both databases stopped": {config{"*": "started", "db": "stopped", "forumdb": "stopped"},
			"stop dashboard; stop forum, stop ws; restart db, restart forumdb; restart forum, restart ws; restart dashboard"},
		"both services failed": {config{"*": "started", "forum": "failed", "ws": "failed"},
			"stop dashboard; release forum, release ws; start forum, start ws; restart dashboard"},
		"forum failed, ws stopped": {config{"*": "started", "forum": "failed", "ws": "stopped"},
			"stop dashboard; release forum, restart ws; start forum; restart dashboard"},
		"forum failed, db stopped": {config{"*": "started", "forum": "failed", "db": "stopped"},
			"stop dashboard; release forum, stop ws; restart db, start forum; restart ws; restart dashboard"},
	} {
		t.Run(name, func(t *testing.T) {
			plan, err := planner.New(planner.Options{}).Plan(t.Context(), topology, c.current, allStarted)
			require.NoError(t, err)
			assert.Equal(t, c.want, sortedSteps(plan))
			assert.True(t, plan.Optimal)
			assert.NoError(t, planner.Validate(topology, c.current, allStarted, plan))
		})
	}
}

// sortedSteps is Plan.String with each step in alphabetical order.
func sortedSteps(plan *planner.Plan) string {
	steps := strings.Split(plan.String(), "; ")
	for i, step := range steps {
		steps[i] = strings.Join(slices.Sorted(strings.SplitSeq(step, ", ")), ", ")
	}
	return strings.Join(steps, "; ")
}
