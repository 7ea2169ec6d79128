package heal_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/protocol"
)

func TestPatience(t *testing.T) {
	for name, c := range map[string]struct {
		mishap func(r *rig)
		want   string
	}{
		"a short restart is ridden out": {func(r *rig) { r.set("forumdb", protocol.Stopped) }, "0 restart forumdb"},
		"so are two, in order": {func(r *rig) {
			r.set("forumdb", protocol.Stopped)
			time.Sleep(200 * time.Millisecond)
			r.set("forum", protocol.Stopped)
		}, "0 restart forumdb, 1 restart forum"},
		"a long one is not": {func(r *rig) {
			r.fakes["forumdb"].with(func() { r.fakes["forumdb"].takes["restart"] = 20 * time.Second })
			r.set("forumdb", protocol.Stopped)
		}, "0 restart forumdb, 5 stop dashboard, 6 stop forum, 20 restart forum, 21 restart dashboard"},
		"nor one that fails": {func(r *rig) {
			r.fakes["forum"].with(func() { r.fakes["forum"].failures["restart"] = 1 })
			r.set("forum", protocol.Stopped)
		}, "0 restart forum, 1 stop dashboard, 2 release forum, 3 start forum, 4 restart dashboard"},
		"nor one that ends at another address": {func(r *rig) {
			r.fakes["dashboard"].with(func() { r.fakes["dashboard"].seen.Uses = nil })
			r.set("forum", protocol.Stopped)
			time.Sleep(500 * time.Millisecond)
			r.fakes["forum"].with(func() { r.fakes["forum"].seen.Address = "elsewhere:80" })
		}, "0 restart forum, 1 stop dashboard, 2 restart dashboard"},
		"nor a lost host": {func(r *rig) { r.set("forum", protocol.Failed) }, "0 stop dashboard, 1 release forum, 2 start forum, 3 restart dashboard"},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, softcare(t), heal.Options{Patience: 5 * time.Second}).keepAt(up)
			c.mishap(r)
			time.Sleep(time.Minute)
			assert.Equal(t, c.want, r.timeline())
			assert.True(t, r.Status().Converged)
		})
	}
}

var faults = flag.Int("faults", 3000, "simulated faults in TestPatienceTradesStabilityForUptime")

func TestPatienceTradesStabilityForUptime(t *testing.T) {
	t.Parallel()
	run := func(patience time.Duration) heal.MonkeyReport {
		r := simulate(t, softcare(t), heal.MonkeyOptions{Faults: *faults, Seed: 1, Supervisor: heal.Options{Patience: patience}})
		perFault := func(d time.Duration) float64 { return d.Seconds() / float64(r.Faults) }
		t.Logf("patience %s: %d faults during recovery, instability %.2f, downtime %.1f, recovery %.1f, %d unsafe starts, %d operations",
			patience, r.DuringRecovery, perFault(r.Instability), perFault(r.Downtime), r.Recovery.Seconds(), r.UnsafeStarts, r.Operations)
		return r
	}
	eager, patient := run(0), run(20*time.Second)
	assert.True(t, patient.Converged)
	assert.Less(t, patient.Downtime, eager.Downtime)
	assert.Greater(t, patient.Instability, eager.Instability)
}

func TestFaultsWithPatienceAndQuorums(t *testing.T) {
	t.Parallel()
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		nodes := randomTopology(t, seed).Nodes()
		for n := 2; n < len(nodes); n += 1 + random.IntN(3) {
			providers := random.Perm(n)[:2+random.IntN(n-1)]
			atLeast := 1 + random.IntN(len(providers)-1)
			nodes[n].Requirements = nil
			for _, provider := range providers {
				nodes[n].Requirements = append(nodes[n].Requirements, protocol.Requirement{Node: fmt.Sprint("c", provider), AtLeast: atLeast})
			}
		}
		topology, err := protocol.NewTopology(nodes...)
		require.NoError(t, err)
		patience := []time.Duration{0, 10 * time.Second, time.Minute}[seed%3]
		report := simulate(t, topology, heal.MonkeyOptions{Faults: 200, Gap: 40 * time.Second, Seed: seed, Supervisor: heal.Options{Patience: patience}})
		require.True(t, report.Converged, "seed %d", seed)
		require.Zero(t, report.UnsafeStarts, "seed %d", seed)
	}
}
