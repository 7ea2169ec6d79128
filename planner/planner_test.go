package planner_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/planner"
	"github.com/tenure/tenure/protocol"
)

func twoGuests(b *protocol.Builder) {
	b.Node("vm")
	b.Node("api").HostedOn("vm")
	b.Node("db").HostedOn("vm")
	b.Node("web").DependsOn("api")
}

func webOnDB(b *protocol.Builder) {
	b.Node("web").DependsOn("db")
	b.Node("db")
}

func optionalCache(b *protocol.Builder) {
	b.Node("web").Requires(protocol.Requirement{Node: "cache", NoCascade: true})
	b.Node("cache")
}

// upgradable goes from version 1 to 2 by a cheap restart, or by a dearer rolling upgrade.
func upgradable(dependents int) func(*protocol.Builder) {
	return func(b *protocol.Builder) {
		b.Node("db").Protocol(&protocol.Protocol{
			Initial: "absent",
			States:  []protocol.State{{Name: "absent"}, {Name: "v1", Offers: []string{"sql"}}, {Name: "v2", Offers: []string{"sql"}}},
			Operations: []protocol.Operation{
				{Name: "remove", From: "v1", To: "absent"}, {Name: "install", From: "absent", To: "v2"}, {Name: "roll", From: "v1", To: "v2", Cost: 5},
			},
		})
		for i := range dependents {
			b.Node(fmt.Sprint("web", i)).DependsOn("db")
		}
	}
}

func TestPlans(t *testing.T) {
	for name, c := range map[string]struct {
		app             func(*protocol.Builder)
		current, target config
		disruptive      bool
		want            string
	}{
		"nothing to do":   {app: softcare, current: allStarted, target: allStarted},
		"no nodes":        {app: func(*protocol.Builder) {}, target: allStarted},
		"partial target":  {app: softcare, target: config{"forum": "started"}, want: "start forumdb; start forum"},
		"removal":         {app: webOnDB, current: allStarted, target: config{"*": "unavailable"}, want: "release web; release db"},
		"dependents stop": {app: webOnDB, current: allStarted, target: config{"db": "stopped"}, want: "stop web; stop db"},
		"or are broken":   {app: webOnDB, current: allStarted, target: config{"db": "stopped"}, disruptive: true, want: "stop db"},
		"up on the way":   {app: webOnDB, target: config{"web": "stopped", "db": "unavailable"}, want: "start db; start web; stop web; release db"},
		"lost host": {app: twoGuests, current: config{"*": "started", "vm": "failed"}, target: allStarted,
			want: "stop web; release vm; start vm; start api, start db; restart web"},
		"stopped host is kept": {app: twoGuests, current: config{"*": "started", "vm": "stopped"}, target: allStarted,
			want: "stop db, stop web; stop api; restart vm; restart api, restart db; restart web"},
		"host already gone": {app: twoGuests, current: config{"*": "started", "vm": "unavailable"}, target: allStarted,
			want: "start vm, stop web; start api, start db; restart web"},
		"no cascade":               {app: optionalCache, current: config{"*": "started", "cache": "failed"}, target: allStarted, want: "release cache; start cache"},
		"no cascade orders starts": {app: optionalCache, target: allStarted, want: "start cache; start web"},
		"restart under one dependent": {app: upgradable(1), current: allStarted, target: config{"*": "started", "db": "v2"},
			want: "stop web0; remove db; install db; restart web0"},
		"roll under many": {app: upgradable(500), current: allStarted, target: config{"*": "started", "db": "v2"}, want: "roll db"},
	} {
		t.Run(name, func(t *testing.T) {
			topology := build(t, c.app)
			plan, err := planner.New(planner.Options{Disruptive: c.disruptive}).Plan(t.Context(), topology, c.current, c.target)
			require.NoError(t, err)
			assert.Equal(t, c.want, sortedSteps(plan))
			assert.True(t, plan.Optimal)
			assert.NoError(t, planner.Validate(topology, c.current, c.target, plan))
		})
	}
}

func TestReleaseOfLostHostNamesItsGuests(t *testing.T) {
	plan, err := planner.New(planner.Options{}).Plan(t.Context(), build(t, twoGuests), config{"*": "started", "vm": "failed"}, allStarted)
	require.NoError(t, err)
	for _, a := range plan.Actions {
		if a.String() == "release vm" {
			assert.Equal(t, []string{"api", "db"}, a.Resets)
		} else {
			assert.Empty(t, a.Resets, a)
		}
	}
}

func TestErrorsSayWhy(t *testing.T) {
	ring := func(b *protocol.Builder) {
		b.Node("front").DependsOn("a")
		b.Node("a").DependsOn("b")
		b.Node("b").DependsOn("a")
	}
	unstoppable := protocol.Default()
	unstoppable.Operations = unstoppable.Operations[:1]
	for name, c := range map[string]struct {
		app             func(*protocol.Builder)
		current, target config
		is              error
		message         string
	}{
		"cycle going up":   {ring, nil, allStarted, planner.ErrCycle, "dependency cycle: b -> a -> b"},
		"cycle going down": {ring, allStarted, config{"*": "stopped"}, planner.ErrCycle, "dependency cycle: b -> a -> b"},
		"unstable target": {webOnDB, nil, config{"web": "started", "db": "stopped"}, planner.ErrUnreachable,
			`"web" has to end started, which needs "db", but that has to end stopped`},
		"guest without host": {twoGuests, nil, config{"vm": "unavailable", "api": "stopped"}, planner.ErrUnreachable, `needs its host "vm"`},
		"observed state":     {webOnDB, nil, config{"db": "failed"}, planner.ErrUnreachable, `no operations lead "db" from unavailable to failed`},
		"capability never offered": {func(b *protocol.Builder) {
			upgradable(0)(b)
			b.Node("web").Requires(protocol.Requirement{Node: "db", Capability: "http"})
		}, nil, config{"web": "started"}, planner.ErrUnreachable, `start of "web" needs capability http of "db"; no state of "db" offers that`},
		"dependent cannot let go": {func(b *protocol.Builder) { webOnDB(b); b.Node("web").Protocol(unstoppable) },
			allStarted, config{"db": "stopped"}, planner.ErrUnreachable, `stop of "db" would break "web"`},
		"unknown node":  {webOnDB, config{"dv": "failed"}, allStarted, protocol.ErrInvalid, `current: invalid state: there is no node "dv"`},
		"unknown state": {webOnDB, nil, config{"db": "up"}, protocol.ErrInvalid, `target: invalid state: node "db" has no state "up", only unavailable, started`},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := planner.New(planner.Options{}).Plan(t.Context(), build(t, c.app), c.current, c.target)
			require.ErrorIs(t, err, c.is)
			assert.ErrorContains(t, err, c.message)
		})
	}
}

func TestLongCycleGivesShortMessage(t *testing.T) {
	topology := build(t, func(b *protocol.Builder) {
		for i := range 5000 {
			b.Node(fmt.Sprint("n", i)).DependsOn(fmt.Sprint("n", (i+1)%5000))
		}
	})
	_, err := planner.New(planner.Options{}).Plan(t.Context(), topology, nil, allStarted)
	require.ErrorIs(t, err, planner.ErrCycle)
	assert.ErrorIs(t, err, planner.ErrUnreachable)
	assert.Less(t, len(err.Error()), 200)
}

func TestBudget(t *testing.T) {
	topology, target := build(t, upgradable(2)), config{"*": "started", "db": "v2"}
	plan, err := planner.New(planner.Options{Budget: -1}).Plan(t.Context(), topology, allStarted, target)
	require.NoError(t, err)
	assert.False(t, plan.Optimal)
	assert.Less(t, plan.LowerBound, plan.Cost)
	assert.NoError(t, planner.Validate(topology, allStarted, target, plan))

	// Only a fault leads to this target, and only the search finds such plans.
	topology, target = build(t, webOnDB), config{"web": "failed-dependencies"}
	_, err = planner.New(planner.Options{Budget: -1, Disruptive: true}).Plan(t.Context(), topology, allStarted, target)
	assert.ErrorIs(t, err, planner.ErrBudget)
}

// countdown is a context that is cancelled once it has been asked often enough.
type countdown struct {
	context.Context
	left int
}

func (c *countdown) Err() error {
	if c.left--; c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestCancellationAtAnyStage(t *testing.T) {
	topology, current, target := situations[1].on(t, layered, 200, toskerProtocol, 1)
	for checks := range 40 {
		_, err := planner.New(planner.Options{Disruptive: true}).Plan(&countdown{t.Context(), checks}, topology, current, target)
		require.ErrorIs(t, err, context.Canceled, "after %d checks", checks)
	}
}

func TestPlansAreDeterministic(t *testing.T) {
	for seed := range uint64(50) {
		rng := rand.New(rand.NewPCG(seed, 0))
		c := randomCase(rng, randomNodes(rng, 6, mixedProtocol, false), false)
		first, firstErr := planner.New(planner.Options{}).Plan(t.Context(), c.topology, c.current, c.target)
		again, err := planner.New(planner.Options{}).Plan(t.Context(), c.topology, c.current, c.target)
		require.Equal(t, first, again)
		require.Equal(t, firstErr, err)
	}
}

func TestValidateRejects(t *testing.T) {
	topology := build(t, webOnDB)
	for message, damage := range map[string]func(actions []planner.Action) []planner.Action{
		`it leaves "web" unavailable, not started`: func(a []planner.Action) []planner.Action { return a[:1] },
		`start of "web" needs "db", which is unavailable`: func(a []planner.Action) []planner.Action {
			a[0].Node, a[1].Node = a[1].Node, a[0].Node
			return a
		},
		`"web" has no operation "start" in state started`: func(a []planner.Action) []planner.Action { return append(a, a[1]) },
		`in parallel steps: start web`:                    func(a []planner.Action) []planner.Action { a[1].After = nil; return a },
		`may wait only for earlier actions`:               func(a []planner.Action) []planner.Action { a[0].After = []int{1}; return a },
		`there is no node "dv"`:                           func(a []planner.Action) []planner.Action { a[0].Node = "dv"; return a },
	} {
		plan, err := planner.New(planner.Options{}).Plan(t.Context(), topology, nil, allStarted)
		require.NoError(t, err)
		err = planner.Validate(topology, nil, allStarted, &planner.Plan{Actions: damage(plan.Actions)})
		assert.ErrorIs(t, err, planner.ErrInvalidPlan)
		assert.ErrorContains(t, err, message)
	}
}

// Order must keep the meaning of any valid sequence, however wasteful or disruptive.
func TestOrderKeepsWhatRandomSequencesDo(t *testing.T) {
	for seed := range uint64(2 * *cases) {
		rng := rand.New(rand.NewPCG(seed, 1))
		nodes := randomNodes(rng, 2+int(seed%6), mixedProtocol, false)
		if rng.IntN(2) == 0 {
			addQuorums(rng, nodes, false)
			addExclusions(rng, nodes)
		}
		c := randomCase(rng, nodes, true)
		var sequence []protocol.Action
		w := c.start
		for range 12 {
			if transitions := c.oracle.transitions(w); len(transitions) > 0 {
				next := pick(rng, transitions)
				sequence, w = append(sequence, protocol.Action{Node: c.oracle.nodes[next.node].Name, Operation: next.operation}), next.next
			}
		}
		c.label, c.target = fmt.Sprint("seed ", seed), c.oracle.config(w)
		applied, err := c.topology.Apply(c.current, sequence...)
		require.NoError(t, err)
		require.Equal(t, c.target, applied, c.label)
		enabled, err := c.topology.Enabled(applied)
		require.NoError(t, err)
		require.Len(t, enabled, len(c.oracle.transitions(w)), c.label)

		plan, err := planner.Order(c.topology, c.current, sequence)
		require.NoError(t, err)
		for range 5 {
			c.runInAnyOrder(t, rng, plan, func(transition) bool { return true })
		}
		slices.Reverse(sequence)
		_, applyErr := c.topology.Apply(c.current, sequence...)
		_, orderErr := planner.Order(c.topology, c.current, sequence)
		require.Equal(t, applyErr == nil, orderErr == nil, c.label)
	}
}
