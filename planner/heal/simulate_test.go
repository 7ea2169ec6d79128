package heal_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/planner"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/protocol"
)

func softcare(tb testing.TB) *protocol.Topology {
	var b protocol.Builder
	b.Node("dashboard").DependsOn("forum", "ws")
	b.Node("forum").DependsOn("forumdb")
	b.Node("ws").DependsOn("wsdb")
	b.Node("forumdb")
	b.Node("wsdb")
	return build(tb, &b)
}

func build(tb testing.TB, b *protocol.Builder) *protocol.Topology {
	topology, err := b.Build()
	require.NoError(tb, err)
	return topology
}

// randomTopology is acyclic, and a fifth of its dependencies do not cascade.
func randomTopology(tb testing.TB, seed uint64) *protocol.Topology {
	random := rand.New(rand.NewPCG(seed, 7))
	var b protocol.Builder
	for n := range 1 + random.IntN(12) {
		node := b.Node(fmt.Sprint("c", n))
		for provider := range n {
			if random.IntN(n+1) < 2 {
				node.Requires(protocol.Requirement{Node: fmt.Sprint("c", provider), NoCascade: random.IntN(5) == 0})
			}
		}
	}
	return build(tb, &b)
}

func simulate(t *testing.T, topology *protocol.Topology, opts heal.MonkeyOptions) heal.MonkeyReport {
	report, err := heal.Simulate(t.Context(), topology, opts)
	require.NoError(t, err)
	return report
}

func TestHundredThousandFaultsOnRandomTopologies(t *testing.T) {
	during, topologies := 0, 200
	if testing.Short() {
		topologies = 21
	}
	for seed := range uint64(topologies) {
		gap := []time.Duration{20 * time.Second, 2 * time.Minute, 10 * time.Minute}[seed%3]
		report := simulate(t, randomTopology(t, seed), heal.MonkeyOptions{Faults: 500, Gap: gap, Seed: seed})
		require.Equal(t, 500, report.Faults)
		require.True(t, report.Converged, "seed %d", seed)
		require.Zero(t, report.UnsafeStarts, "seed %d", seed)
		during += report.DuringRecovery
	}
	assert.Greater(t, during, 150*topologies)
}

func TestStrategiesDifferAsIntended(t *testing.T) {
	reports := map[heal.Strategy]heal.MonkeyReport{}
	for _, strategy := range []heal.Strategy{heal.Eager, heal.Stepwise, heal.FailedOnly} {
		reports[strategy] = simulate(t, softcare(t), heal.MonkeyOptions{Faults: 3000, Strategy: strategy})
		assert.True(t, reports[strategy].Converged, strategy)
		t.Logf("%+v", reports[strategy])
	}
	eager, stepwise, failedOnly := reports[heal.Eager], reports[heal.Stepwise], reports[heal.FailedOnly]
	assert.Zero(t, eager.UnsafeStarts+stepwise.UnsafeStarts)
	assert.Positive(t, failedOnly.UnsafeStarts, "the meter must be able to see an unsafe start")
	assert.Less(t, eager.Instability, stepwise.Instability)
	assert.Less(t, stepwise.Instability, failedOnly.Instability)
	assert.Less(t, eager.Recovery, stepwise.Recovery)
}

// With faults too far apart to overlap, the means follow from the lengths of the operations.
func TestMeterAgreesWithArithmetic(t *testing.T) {
	var b protocol.Builder
	b.Node("web").DependsOn("db")
	b.Node("db")
	report := simulate(t, build(t, &b), heal.MonkeyOptions{Faults: 20_000, Gap: 24 * time.Hour})
	const detect, stop, restart, replace = 0.5, 5.0, 10.0, 15.0 + 90.0
	repair := (restart + replace) / 2
	perFault := func(d time.Duration) float64 { return d.Seconds() / float64(report.Faults) }
	assert.InEpsilon(t, (detect+stop)/2, perFault(report.Instability), 0.03)
	assert.InEpsilon(t, detect+repair+(stop+restart)/2, perFault(report.Downtime), 0.03)
	assert.InEpsilon(t, perFault(report.Downtime), report.Recovery.Seconds(), 0.01)
}

func TestSimulationIsRepeatableAndReportsGivingUp(t *testing.T) {
	opts := heal.MonkeyOptions{Faults: 500, Gap: 30 * time.Second, Seed: 4, Supervisor: heal.Options{Restarts: 1}}
	report := simulate(t, softcare(t), opts)
	assert.Equal(t, report, simulate(t, softcare(t), opts))
	assert.Positive(t, report.GaveUp["forumdb"])
	assert.True(t, report.Converged)
}

func TestSimulationRefusesWhatCannotRun(t *testing.T) {
	var b protocol.Builder
	b.Node("a").DependsOn("b")
	b.Node("b").DependsOn("a")
	_, err := heal.Simulate(t.Context(), build(t, &b), heal.MonkeyOptions{})
	require.ErrorIs(t, err, planner.ErrCycle)
	_, err = heal.Simulate(t.Context(), softcare(t), heal.MonkeyOptions{Strategy: "hope"})
	require.ErrorContains(t, err, `"hope"`)
	_, err = heal.Simulate(t.Context(), build(t, new(protocol.Builder)), heal.MonkeyOptions{})
	require.ErrorContains(t, err, "no components")
}
