package heal_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/planner"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/protocol"
)

func bubble(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestRecovery(t *testing.T) {
	bubble(t, "a quick branch does not wait for a slow one", func(t *testing.T) {
		r := newRig(t, softcare(t), heal.Options{})
		r.fakes["forumdb"].takes["start"] = 30 * time.Second
		require.NoError(t, r.Reach(t.Context(), up))
		assert.Equal(t, "0 start forumdb, 0 start wsdb, 1 start ws, 30 start forum, 31 start dashboard", r.timeline())
		require.NoError(t, r.Reach(t.Context(), down))
		assert.Equal(t, "0 release dashboard, 1 release forum, 1 release ws, 2 release forumdb, 2 release wsdb", r.timeline())
	})
	bubble(t, "a stopped component is restarted in place", func(t *testing.T) {
		r := newRig(t, softcare(t), heal.Options{}).keep()
		r.set("forumdb", protocol.Stopped)
		time.Sleep(time.Minute)
		assert.Equal(t, "0 stop dashboard, 1 stop forum, 2 restart forumdb, 3 restart forum, 4 restart dashboard", r.timeline())
		assert.True(t, r.Status().Converged)
	})
	bubble(t, "a lost host is replaced, and dependents get the new address", func(t *testing.T) {
		r := newRig(t, softcare(t), heal.Options{}).keep()
		r.set("forum", protocol.Failed)
		time.Sleep(time.Minute)
		assert.Equal(t, "0 stop dashboard, 1 release forum, 2 start forum, 3 restart dashboard", r.timeline())
		seen, _ := r.fakes["dashboard"].Observe(t.Context())
		assert.Equal(t, heal.Addresses{"forum": "forum-2:80", "ws": "ws-1:80"}, seen.Uses)
	})
	bubble(t, "a second fault is repaired beside a slow operation", func(t *testing.T) {
		r := newRig(t, softcare(t), heal.Options{}).keep()
		r.fakes["forum"].with(func() { r.fakes["forum"].takes["start"] = 40 * time.Second })
		r.set("forum", protocol.Failed)
		time.Sleep(10 * time.Second)
		r.set("wsdb", protocol.Stopped)
		time.Sleep(time.Minute)
		assert.Equal(t, "0 stop dashboard, 1 release forum, 2 start forum, 10 stop ws, 11 restart wsdb, 12 restart ws, 42 restart dashboard", r.timeline())
	})
	bubble(t, "a start is interrupted when its dependency is lost, at no cost to its budget", func(t *testing.T) {
		r := newRig(t, softcare(t), heal.Options{}).keep()
		r.fakes["forum"].with(func() { r.fakes["forum"].takes["restart"] = 20 * time.Second })
		r.set("forum", protocol.Stopped)
		time.Sleep(10 * time.Second)
		r.set("forumdb", protocol.Stopped)
		time.Sleep(time.Minute)
		assert.Equal(t, "0 stop dashboard, 1 restart forum, 10 restart forumdb, 11 restart forum, 31 restart dashboard", r.timeline())
		assert.Equal(t, 1, r.component("forum").Failures)
	})
	bubble(t, "a dependent that opts out is restarted only for a new address", func(t *testing.T) {
		var b protocol.Builder
		b.Node("web").Requires(protocol.Requirement{Node: "cache", NoCascade: true})
		b.Node("cache")
		r := newRig(t, build(t, &b), heal.Options{}).keep()
		r.set("cache", protocol.Stopped)
		time.Sleep(2 * time.Minute)
		assert.Equal(t, "0 restart cache", r.timeline())
		r.set("cache", protocol.Failed)
		time.Sleep(time.Minute)
		assert.Equal(t, "0 release cache, 1 start cache, 2 stop web, 3 restart web", r.timeline())
	})
	bubble(t, "a component that cannot be observed is left alone", func(t *testing.T) {
		r := newRig(t, softcare(t), heal.Options{}).keep()
		synctest.Wait()
		r.fakes["wsdb"].with(func() { r.fakes["wsdb"].blind = errors.New("no route") })
		r.set("dashboard", protocol.Stopped)
		time.Sleep(time.Minute)
		assert.Equal(t, "0 restart dashboard", r.timeline())
	})
	bubble(t, "a Preparer is called after each observation", func(t *testing.T) {
		ws := newRig(t, softcare(t), heal.Options{}).keep().fakes["ws"]
		var before int
		ws.with(func() { before = ws.prepared })
		time.Sleep(time.Second)
		ws.with(func() { assert.InDelta(t, 10, ws.prepared-before, 1) })
	})
	bubble(t, "what runs is adopted", func(t *testing.T) {
		r := newRig(t, softcare(t), heal.Options{})
		for _, name := range []string{"forumdb", "forum", "wsdb"} {
			r.set(name, protocol.Started)
		}
		status, err := r.Observe(t.Context(), up)
		require.NoError(t, err)
		assert.False(t, status.Converged)
		require.NoError(t, r.Reach(t.Context(), up))
		assert.Equal(t, "0 start ws, 1 start dashboard", r.timeline())
	})
}

func TestLimits(t *testing.T) {
	bubble(t, "back-off doubles until the restarts are spent, and the rest is started", func(t *testing.T) {
		r := newRig(t, softcare(t), heal.Options{Restarts: 3, Backoff: 10 * time.Second})
		r.fakes["forumdb"].failures["start"] = 99
		err := r.Reach(t.Context(), up)
		require.ErrorIs(t, err, heal.ErrGaveUp)
		require.EqualError(t, err, "gave up on forumdb after 4 failures, the last: start: it broke")
		assert.Equal(t, "0 start forumdb, 0 start wsdb, 1 release forumdb, 1 start ws, 2 start forumdb, 3 release forumdb, "+
			"13 start forumdb, 14 release forumdb, 34 start forumdb, 35 release forumdb", r.timeline())
	})
	bubble(t, "failures are forgotten only after a stable spell", func(t *testing.T) {
		r := newRig(t, softcare(t), heal.Options{Restarts: 1}).keep()
		for _, pause := range []time.Duration{2 * time.Minute, 2 * time.Minute, 30 * time.Second, time.Minute} {
			require.False(t, r.component("ws").GaveUp)
			r.set("ws", protocol.Stopped)
			time.Sleep(pause)
		}
		assert.True(t, r.component("ws").GaveUp)
		assert.Equal(t, protocol.Stopped, r.component("dashboard").State)

		r.timeline()
		r.set("forumdb", protocol.Failed)
		time.Sleep(time.Minute)
		assert.Equal(t, "0 stop forum, 1 release forumdb, 2 start forumdb, 3 restart forum", r.timeline(), "the others are still repaired")

		r.set("ws", protocol.Started)
		time.Sleep(time.Minute)
		assert.True(t, r.Status().Converged, "it may come back by itself")
	})
	bubble(t, "an operation times out", func(t *testing.T) {
		r := newRig(t, softcare(t), heal.Options{Restarts: 1, Timeouts: map[string]time.Duration{"ws": 5 * time.Second}})
		r.fakes["ws"].takes["start"] = time.Hour
		require.ErrorContains(t, r.Reach(t.Context(), up), "ws after 2 failures, the last: start: timed out after 5s")
	})
	bubble(t, "a failing release backs off too", func(t *testing.T) {
		r := newRig(t, softcare(t), heal.Options{Backoff: 10 * time.Second})
		r.set("wsdb", protocol.Started)
		r.fakes["wsdb"].failures["release"] = 3
		require.NoError(t, r.Reach(t.Context(), down))
		assert.Equal(t, "0 release wsdb, 1 release wsdb, 12 release wsdb, 33 release wsdb", r.timeline())
	})
}

func TestCustomProtocolOnAHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		software := &protocol.Protocol{
			Initial: "deleted",
			States:  []protocol.State{{Name: "deleted"}, {Name: "installed"}, {Name: "running", Requires: []string{"*"}, Offers: []string{"*"}}},
			Operations: []protocol.Operation{
				{Name: "install", From: "deleted", To: "installed", Requires: []string{"host"}},
				{Name: "run", From: "installed", To: "running"},
				{Name: "halt", From: "running", To: "installed"},
			},
			Faults: []protocol.Fault{{From: "running", To: "installed"}},
		}
		var b protocol.Builder
		b.Node("api").Protocol(software).HostedOn("vm")
		b.Node("vm")
		r := newRig(t, build(t, &b), heal.Options{})
		r.fakes["api"].failures["run"] = 1
		require.NoError(t, r.Reach(t.Context(), up))
		assert.Equal(t, "0 start vm, 1 install api, 2 run api, 3 reset api, 4 install api, 5 run api", r.timeline())

		r.keep()
		r.set("vm", protocol.Failed)
		time.Sleep(time.Minute)
		assert.Equal(t, "0 release vm, 1 start vm, 2 install api, 3 run api", r.timeline())
	})
}

type fixedPlan planner.Plan

func (p *fixedPlan) Plan(context.Context, *protocol.Topology, protocol.Configuration, protocol.Configuration) (*planner.Plan, error) {
	return (*planner.Plan)(p), nil
}

func TestMisuse(t *testing.T) {
	_, err := heal.New(softcare(t), nil, heal.Options{})
	require.ErrorContains(t, err, `"dashboard" has no controller`)
	_, err = heal.New(softcare(t), nil, heal.Options{Poll: -1})
	require.ErrorContains(t, err, "negative")

	bubble(t, "a state that the protocol lacks", func(t *testing.T) {
		r := newRig(t, softcare(t), heal.Options{})
		require.ErrorIs(t, r.Reach(t.Context(), protocol.Configuration{"ws": "flying"}), protocol.ErrInvalid)
		r.set("ws", "flying")
		require.ErrorContains(t, r.Reach(t.Context(), up), `observing ws: the controller reports state "flying"`)
	})
	bubble(t, "a faulty planner", func(t *testing.T) {
		for _, plan := range []*fixedPlan{{}, {Actions: []planner.Action{{Action: protocol.Action{Node: "ws", Operation: "start"}}}}} {
			r := newRig(t, softcare(t), heal.Options{Planner: plan})
			require.ErrorIs(t, r.Reach(t.Context(), up), planner.ErrInvalidPlan)
			assert.Empty(t, r.timeline())
		}
	})
	bubble(t, "two calls at once", func(t *testing.T) {
		r := newRig(t, softcare(t), heal.Options{}).keep()
		synctest.Wait()
		require.ErrorContains(t, r.Reach(t.Context(), down), "already at work")
	})
}

// Simulate drives the engine alone. This drives the goroutines around it too.
func TestMonkeyOnTheRealLoop(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			topology := randomTopology(t, seed)
			fakes, victims := fakesFor(topology), map[string]heal.Victim{}
			for name, f := range fakes {
				victims[name] = f
			}
			report, err := heal.Monkey(t.Context(), topology, victims, heal.MonkeyOptions{
				Faults: 100, Gap: 4 * time.Second, Seed: seed, Supervisor: heal.Options{Restarts: -1, Backoff: 10 * time.Millisecond},
			})
			require.NoError(t, err)
			require.True(t, report.Converged, "seed %d", seed)
			require.Zero(t, report.UnsafeStarts, "seed %d", seed)
			require.Equal(t, 100, report.Faults)
			for _, node := range topology.Nodes() {
				require.Equal(t, protocol.Started, fakes[node.Name].seen.State, "seed %d", seed)
				for _, r := range node.Requirements {
					require.Equal(t, fakes[r.Node].seen.Address, fakes[node.Name].seen.Uses[r.Node], "seed %d", seed)
				}
			}
		})
	}
}

func TestMonkeyStopsAtAGivenUpComponent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b protocol.Builder
		b.Node("db")
		topology := build(t, &b)
		victims := map[string]heal.Victim{"db": fakesFor(topology)["db"]}
		report, err := heal.Monkey(t.Context(), topology, victims, heal.MonkeyOptions{Supervisor: heal.Options{Restarts: 2}})
		require.NoError(t, err)
		assert.False(t, report.Converged)
		assert.Equal(t, map[string]int{"db": 1}, report.GaveUp)
	})
}
