package heal_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/planner"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/protocol"
)

// balanced is a balancer that needs atLeast of its replicas, r0 and so on.
func balanced(tb testing.TB, replicas, atLeast int, p *protocol.Protocol) *protocol.Topology {
	var b protocol.Builder
	for i := range replicas {
		b.Node(fmt.Sprint("r", i)).Protocol(p)
		b.Node("balancer").Requires(protocol.Requirement{Name: "backend", Node: fmt.Sprint("r", i), AtLeast: atLeast})
	}
	return build(tb, &b)
}

var versioned = &protocol.Protocol{
	Initial: "absent",
	States:  []protocol.State{{Name: "absent"}, {Name: "v1", Offers: []string{"*"}}, {Name: "v2", Offers: []string{"*"}}},
	Operations: []protocol.Operation{
		{Name: "install1", From: "absent", To: "v1"}, {Name: "remove", From: "v1", To: "absent"},
		{Name: "install2", From: "absent", To: "v2"}, {Name: "remove", From: "v2", To: "absent"},
	},
}

func allAt(version string) protocol.Configuration {
	return protocol.Configuration{"*": version, "balancer": protocol.Started}
}

// serving counts, by the fakes' own account, the replicas that are installed and not being removed.
func (r *rig) serving() (count int) {
	for name, f := range r.fakes {
		f.with(func() {
			if name != "balancer" && f.seen.State != "absent" && !f.busy {
				count++
			}
		})
	}
	return count
}

func TestQuorum(t *testing.T) {
	twoOfThree := func(t *testing.T) *rig {
		r := newRig(t, balanced(t, 3, 2, nil), heal.Options{Restarts: 1})
		r.fakes["balancer"].forgetful = true
		return r
	}
	bubble(t, "the dependent starts on whichever providers are up first", func(t *testing.T) {
		for slow := range 3 {
			r := twoOfThree(t)
			r.fakes[fmt.Sprint("r", slow)].takes["start"] = time.Minute
			require.NoError(t, r.Reach(t.Context(), up))
			assert.Equal(t, "0 start r0, 0 start r1, 0 start r2, 1 start balancer", r.timeline())
		}
	})
	bubble(t, "it outlives one provider, and not two", func(t *testing.T) {
		r := twoOfThree(t).keep()
		r.set("r1", protocol.Stopped)
		time.Sleep(2 * time.Minute)
		assert.Equal(t, "0 restart r1", r.timeline())
		r.fakes["r0"].with(func() { r.fakes["r0"].takes["start"] = 30 * time.Second })
		r.set("r0", protocol.Failed)
		time.Sleep(5 * time.Second)
		r.set("r2", protocol.Stopped)
		time.Sleep(time.Minute)
		assert.Equal(t, "0 release r0, 1 start r0, 5 stop balancer, 6 restart r2, 7 restart balancer", r.timeline())
	})
	bubble(t, "a provider that is given up on does not hold it back", func(t *testing.T) {
		r := twoOfThree(t)
		r.fakes["r0"].failures["start"] = 99
		require.ErrorIs(t, r.Reach(t.Context(), up), heal.ErrGaveUp)
		assert.Equal(t, protocol.Started, r.component("balancer").State)
	})
}

func TestRollingUpgrade(t *testing.T) {
	fleet := func(t *testing.T, replicas, atLeast int) *rig {
		r := newRig(t, balanced(t, replicas, atLeast, versioned), heal.Options{Restarts: 1})
		return r.keepAt(allAt("v1"))
	}
	bubble(t, "as many at once as the quorum spares", func(t *testing.T) {
		r := fleet(t, 20, 15)
		require.NoError(t, r.Retarget(t.Context(), allAt("v2")))
		time.Sleep(7500 * time.Millisecond)
		assert.Equal(t, 15, r.serving())
		time.Sleep(time.Second)
		assert.True(t, r.Status().Converged, "four rounds of two seconds")
	})
	bubble(t, "one replica that fails does not stall the others", func(t *testing.T) {
		r := fleet(t, 20, 18)
		r.fakes["r3"].with(func() { r.fakes["r3"].failures["install2"] = 99 })
		require.NoError(t, r.Retarget(t.Context(), allAt("v2")))
		time.Sleep(time.Minute)
		for _, c := range r.Status().Components {
			assert.True(t, c.State == "v2" || c.Name == "balancer" || c.Name == "r3" && c.GaveUp, "%+v", c)
		}
	})
	bubble(t, "a version that never comes up stops at the quorum, and can be taken back", func(t *testing.T) {
		r := fleet(t, 10, 8)
		for _, f := range r.fakes {
			f.with(func() { f.failures["install2"] = 99 })
		}
		require.NoError(t, r.Retarget(t.Context(), allAt("v2")))
		time.Sleep(time.Minute)
		assert.Equal(t, 8, r.serving())
		require.NoError(t, r.Retarget(t.Context(), allAt("v1")))
		time.Sleep(5 * time.Second)
		assert.True(t, r.Status().Converged)
		assert.NotContains(t, r.timeline(), "balancer")
	})
	// Each new target is planned beside the operations of the last, which take random times and sometimes fail.
	for seed := range uint64(10) {
		bubble(t, fmt.Sprint("the quorum holds while the target keeps changing ", seed), func(t *testing.T) {
			r, random := fleet(t, 12, 9), rand.New(rand.NewPCG(seed, 0))
			for i := range 12 {
				f := r.fakes[fmt.Sprint("r", i)]
				f.with(func() {
					for _, operation := range []string{"remove", "install1", "install2"} {
						f.takes[operation] = time.Duration(1+random.IntN(30)) * 100 * time.Millisecond
					}
					f.failures["install2"] = random.IntN(2)
				})
			}
			for tick := range 1200 {
				if tick < 600 && random.IntN(30) == 0 {
					require.NoError(t, r.Retarget(t.Context(), allAt(fmt.Sprint("v", 1+random.IntN(2)))))
				}
				time.Sleep(100 * time.Millisecond)
				synctest.Wait()
				require.GreaterOrEqual(t, r.serving(), 9)
			}
			assert.True(t, r.Status().Converged)
			assert.NotContains(t, r.timeline(), "balancer")
		})
	}
}

func TestExclusion(t *testing.T) {
	pair := func(t *testing.T, a, b string) *rig {
		r := newRig(t, pairWithClient(t), heal.Options{})
		r.fakes["client"].forgetful = true
		r.set("a", a)
		r.set("b", b)
		r.set("client", protocol.Started)
		return r
	}
	bubble(t, "a hand-over demotes first", func(t *testing.T) {
		r := pair(t, "primary", "replica")
		require.NoError(t, r.Reach(t.Context(), ledBy("b")))
		assert.Equal(t, "0 stop client, 1 demote a, 2 promote b, 3 restart client", r.timeline())
	})
	bubble(t, "a promotion waits for a demotion that an earlier plan began", func(t *testing.T) {
		r := pair(t, "primary", "replica").keepAt(ledBy("a"))
		r.fakes["a"].with(func() { r.fakes["a"].takes["demote"] = 10 * time.Second })
		require.NoError(t, r.Retarget(t.Context(), protocol.Configuration{"a": "replica"}))
		time.Sleep(3 * time.Second)
		require.NoError(t, r.Retarget(t.Context(), ledBy("b")))
		time.Sleep(time.Minute)
		assert.Equal(t, "0 stop client, 1 demote a, 11 promote b, 12 restart client", r.timeline())
	})
	bubble(t, "a primary that cannot be demoted is reset first", func(t *testing.T) {
		r := pair(t, "primary", "replica")
		r.fakes["a"].failures["demote"] = 1
		require.NoError(t, r.Reach(t.Context(), ledBy("b")))
		assert.Equal(t, "0 stop client, 1 demote a, 2 reset a, 3 promote b, 4 copy a, 4 restart client", r.timeline())
	})
	bubble(t, "of two primaries one is demoted, though the target does not name it", func(t *testing.T) {
		r, target := pair(t, "primary", "primary"), protocol.Configuration{"b": "primary"}
		status, err := r.Observe(t.Context(), target)
		require.NoError(t, err)
		assert.False(t, status.Converged)
		require.NoError(t, r.Reach(t.Context(), target))
		assert.Equal(t, "0 demote a", r.timeline())
	})
	bubble(t, "a component that a fault has hit counts until it is seen to have stopped", func(t *testing.T) {
		var b protocol.Builder
		b.Node("disk")
		b.Node("old").DependsOn("disk").Excludes(protocol.Exclusion{States: []string{protocol.Started}})
		b.Node("new").Excludes(protocol.Exclusion{States: []string{protocol.Started}})
		r := newRig(t, build(t, &b), heal.Options{})
		r.set("old", protocol.Started)
		r.fakes["old"].takes["stop"] = 5 * time.Second
		require.NoError(t, r.Reach(t.Context(), protocol.Configuration{"old": protocol.Stopped, "new": protocol.Started}))
		assert.Equal(t, "0 stop old, 5 start new", r.timeline())
	})
	bubble(t, "a chosen target is in force before the failure is acted on", func(t *testing.T) {
		r := pair(t, "primary", "down")
		r.background(func(ctx context.Context) error { return r.Steer(ctx, failOver) })
		time.Sleep(time.Minute)
		assert.Equal(t, "0 copy b", r.timeline())
		r.fakes["a"].with(func() { r.fakes["a"].blind = errors.New("no answer") })
		time.Sleep(time.Minute)
		assert.Empty(t, r.timeline(), "a silent primary may still be one")
		r.fakes["a"].with(func() { r.fakes["a"].blind, r.fakes["a"].seen.State = nil, "down" })
		time.Sleep(time.Minute)
		assert.Equal(t, "0 stop client, 1 promote b, 2 copy a, 2 restart client", r.timeline())
	})
}

func TestRetarget(t *testing.T) {
	bubble(t, "a bad target leaves the former one in force", func(t *testing.T) {
		r := newRig(t, softcare(t), heal.Options{})
		require.ErrorIs(t, r.Retarget(t.Context(), down), heal.ErrNotRunning)
		r.keepAt(up)
		require.ErrorIs(t, r.Retarget(t.Context(), protocol.Configuration{"wx": "started"}), protocol.ErrInvalid)
		require.ErrorIs(t, r.Retarget(t.Context(), protocol.Configuration{"ws": "started", "wsdb": "stopped"}), planner.ErrUnreachable)
		r.set("dashboard", protocol.Stopped)
		time.Sleep(time.Minute)
		assert.Equal(t, "0 restart dashboard", r.timeline())
	})
	bubble(t, "Reach goes on to a target given from OnEvent", func(t *testing.T) {
		var supervisor *heal.Supervisor
		var once sync.Once
		var b protocol.Builder
		b.Node("db")
		topology := build(t, &b)
		supervisor, err := heal.New(topology, map[string]heal.Controller{"db": fakesFor(topology)["db"]}, heal.Options{OnEvent: func(e heal.Event) {
			if e.Kind == heal.EventConverged {
				once.Do(func() { assert.NoError(t, supervisor.Retarget(t.Context(), protocol.Configuration{"db": "stopped"})) })
			}
		}})
		require.NoError(t, err)
		require.NoError(t, supervisor.Reach(t.Context(), up))
		assert.Equal(t, protocol.Stopped, supervisor.Status().Components[0].State)
		require.ErrorIs(t, supervisor.Retarget(t.Context(), up), heal.ErrNotRunning)
	})
	bubble(t, "Steer ends with a choice that is no target", func(t *testing.T) {
		r := newRig(t, softcare(t), heal.Options{})
		require.ErrorIs(t, r.Steer(t.Context(), func(heal.Status) protocol.Configuration { return protocol.Configuration{"ws": "flying"} }), protocol.ErrInvalid)
		require.Error(t, r.Steer(t.Context(), nil))
	})
}
