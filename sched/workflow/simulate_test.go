package workflow

import (
	"context"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tenure/tenure/survival"
)

func simulate(t *testing.T, g *Graph, p Platform, f Failures, opts SimulateOptions) Simulation {
	t.Helper()
	s, err := Simulate(t.Context(), g, p, f, opts)
	require.NoError(t, err)
	return s
}

type fixedReplicas struct {
	ReplicateAll
	counts []int
}

func (f fixedReplicas) Replicas(context.Context, *Graph, Platform) ([]int, error) {
	return f.counts, nil
}

func TestWithoutFailuresARunFollowsItsPlan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, p, _ := drawProblem(t)
		s, err := Simulate(t.Context(), g, p, Failures{}, SimulateOptions{Policy: ResubmitOnly{}, Scheduler: HEFT{}, Runs: 1})
		require.NoError(t, err)
		require.Equal(t, Run{Succeeded: true, Elapsed: s.Planned}, s.Runs[0])
	})
}

func TestEveryRunEndsWhateverFails(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, p, replicas := drawProblem(t)
		g = drawBars(t, g, p)
		seconds := func(name string, values ...time.Duration) time.Duration {
			return rapid.SampledFrom(values).Draw(t, name) * time.Second
		}
		f := Failures{PerRun: 0.3, MTBF: seconds("mtbf", 0, 10, 50), Repair: seconds("repair", 0, 1, 30)}
		opts := SimulateOptions{Scheduler: Refined{Effort: 500}, MaxResubmissions: 1000, Runs: 10, Deadline: seconds("deadline", 0, 5, 40)}
		if opts.Deadline == 0 {
			opts.Policy = fixedReplicas{counts: replicas}
		}
		s, err := Simulate(t.Context(), g, p, f, opts)
		require.NoError(t, err)
		bound := quickBound(t, g, p)
		for _, run := range s.Runs {
			require.True(t, run.Succeeded)
			require.GreaterOrEqual(t, run.Elapsed, bound)
			require.LessOrEqual(t, run.Waste, run.Elapsed*time.Duration(len(p.Processors)))
		}
		again, _ := Simulate(t.Context(), g, p, f, opts)
		require.Equal(t, s, again)
	})
}

func TestSimulationMatchesClosedForms(t *testing.T) {
	one, pair := mustGraph(t, task("a", 100)), mustGraph(t, task("a", 100), task("b", 100, "a"))
	const runs, q = 20_000, 0.5

	s := simulate(t, pair, speeds(1), Failures{PerRun: q}, SimulateOptions{Policy: ResubmitOnly{}, Runs: runs})
	assert.InDelta(t, math.Pow(1-math.Pow(q, 4), 2), s.SuccessRate(), 0.01)

	s = simulate(t, one, speeds(1, 1), Failures{PerRun: q}, SimulateOptions{Policy: ReplicateAll{}, MaxResubmissions: 1, Runs: runs})
	assert.InDelta(t, 1-math.Pow(q, 4), s.SuccessRate(), 0.01)

	s = simulate(t, one, speeds(1, 2), Failures{}, SimulateOptions{Policy: ReplicateAll{}, Runs: 1})
	assert.Equal(t, Run{Succeeded: true, Elapsed: 50 * time.Second, Waste: 50 * time.Second}, s.Runs[0])

	patient := SimulateOptions{Policy: ResubmitOnly{}, MaxResubmissions: 1000, Runs: runs}
	s = simulate(t, one, speeds(1), Failures{PerRun: q}, patient)
	assert.InEpsilon(t, 100+50*q/(1-q), s.MeanMakespan().Seconds(), 0.02)
	assert.InEpsilon(t, 50*q/(1-q), s.MeanWaste().Seconds(), 0.04)

	// Restarting under exponential failures takes (MTBF + repair)(e^(work/MTBF) - 1).
	s = simulate(t, one, speeds(1), Failures{MTBF: 100 * time.Second, Repair: 30 * time.Second}, patient)
	assert.InEpsilon(t, 130*(math.E-1), s.MeanMakespan().Seconds(), 0.02)

	// Half of the lifetimes end after a minute, so one attempt is lost on average.
	curve, err := survival.KaplanMeier(survival.Sample{Durations: []float64{1, 5}, Events: []bool{true, false}})
	require.NoError(t, err)
	s = simulate(t, one, speeds(1), Failures{Lifetimes: []*survival.Curve{curve}, LifetimeUnit: time.Minute}, patient)
	assert.InEpsilon(t, 160, s.MeanMakespan().Seconds(), 0.02)

	// Down for the last 200 s in 1000: a tenth of starts lose 50 + 200 s on average, and a fifth wait 100 s.
	trace := [][]Outage{{{850 * time.Second, 1000 * time.Second}, {800 * time.Second, 900 * time.Second}}}
	s = simulate(t, one, speeds(1), Failures{Trace: trace}, patient)
	assert.InEpsilon(t, 100+25+20, s.MeanMakespan().Seconds(), 0.02)
}

func TestReplicateLastIsTheDefault(t *testing.T) {
	t.Parallel()
	const runs, q = 20_000, 0.5
	g, p, f := mustGraph(t, task("a", 100)), speeds(1, 1, 1), Failures{PerRun: q}
	last := simulate(t, g, p, f, SimulateOptions{Policy: ReplicateLast{}, Runs: runs})
	assert.Equal(t, last, simulate(t, g, p, f, SimulateOptions{Runs: runs}))
	assert.InDelta(t, 1-math.Pow(q, 1+1+3+3), last.SuccessRate(), 0.0015)
	assert.Zero(t, simulate(t, g, p, Failures{}, SimulateOptions{Runs: 1}).MeanWaste())
	for resmax, tries := range map[int]float64{-1: 3, 1: 1 + 3} {
		s := simulate(t, g, p, f, SimulateOptions{MaxResubmissions: resmax, Runs: runs})
		assert.InDelta(t, 1-math.Pow(q, tries), s.SuccessRate(), 0.01)
	}
	_, err := ReplicateLast{MaxReplicas: -1}.Replicas(t.Context(), g, p)
	assert.ErrorIs(t, err, ErrInvalid)
}

func TestWorkLeavesAProcessorThatIsDown(t *testing.T) {
	g := mustGraph(t, task("a", 10), task("b", 10), task("c", 10), task("d", 10))
	s := simulate(t, g, speeds(1, 1), Failures{Trace: [][]Outage{{{0, 1000 * time.Hour}}, nil}}, SimulateOptions{Runs: 20})
	assert.Equal(t, 40*time.Second, s.MeanMakespan())
}

func TestProposedDeadlineHoldsAndMonitoringHelps(t *testing.T) {
	g, p, f := mustGraph(t, layered(80, 20)...), platformOf(8), Failures{PerRun: 0.15}
	deadline, err := simulate(t, g, p, f, SimulateOptions{Scheduler: HEFT{}, Seed: 1}).ProposeDeadline(0.9)
	require.NoError(t, err)
	plain := simulate(t, g, p, f, SimulateOptions{Scheduler: HEFT{}, Seed: 2})
	assert.InDelta(t, 0.9, plain.ShareWithin(deadline), 0.03)
	monitored := simulate(t, g, p, f, SimulateOptions{Scheduler: HEFT{}, Seed: 2, Runs: 300, Deadline: deadline})
	assert.Greater(t, monitored.ShareWithin(deadline), plain.ShareWithin(deadline)+0.03)
}

func TestFailedRunsMeetNoDeadline(t *testing.T) {
	s := Simulation{Runs: []Run{{Succeeded: true, Elapsed: 9}, {Elapsed: 1}, {Succeeded: true, Elapsed: 5}, {Succeeded: true, Elapsed: 7}}}
	deadline, err := s.ProposeDeadline(0.5)
	require.NoError(t, err)
	assert.EqualValues(t, 7, deadline)
	_, err = s.ProposeDeadline(0.9)
	assert.ErrorIs(t, err, ErrUnreachable)
}

func TestSimulateRefusesBadFailures(t *testing.T) {
	for _, f := range []Failures{
		{PerRun: 1.5}, {PerRun: math.NaN()}, {MTBF: -1}, {MTBF: 1, Trace: [][]Outage{nil}},
		{Lifetimes: []*survival.Curve{nil}}, {Trace: [][]Outage{{{2, 1}}}},
	} {
		_, err := Simulate(t.Context(), mustGraph(t, task("a", 1)), speeds(1), f, SimulateOptions{})
		assert.ErrorIs(t, err, ErrInvalid, fmt.Sprint(f))
	}
}

func TestMonitorAdjustsReplication(t *testing.T) {
	const s = time.Second
	g := mustGraph(t, task("a", 10), task("b", 10, "a"), task("c", 10, "a"))
	monitor, err := NewMonitor(t.Context(), g, speeds(1, 1, 1, 1), MonitorOptions{Deadline: 30 * s})
	require.NoError(t, err)
	assert.False(t, monitor.Behind(0, 14*s), "half of the slack may be gone at half time")
	assert.True(t, monitor.Behind(0, 16*s))

	progress := Progress{Now: 16 * s, Done: []Slot{{0, 0, 6 * s, 16 * s}}}
	for down, wantSlots := range map[int]int{0: 4, 2: 2} {
		progress.Down = []int{2, 3}[:down]
		rest, err := monitor.Reschedule(t.Context(), progress)
		require.NoError(t, err)
		assert.Equal(t, 26*s, rest.Makespan)
		assert.Len(t, rest.Slots, wantSlots)
		for _, slot := range rest.Slots {
			assert.Equal(t, 16*s, slot.Start)
			assert.NotContains(t, progress.Down, slot.Processor)
		}
	}
	last, err := monitor.Reschedule(t.Context(), Progress{Done: []Slot{{0, 0, 0, 0}, {1, 0, 0, 0}}, Resubmissions: map[int]int{2: 3}})
	require.NoError(t, err)
	assert.Len(t, last.Slots, 3)
	_, err = monitor.Reschedule(t.Context(), Progress{Down: []int{0, 1, 2, 3}})
	assert.ErrorContains(t, err, "every processor is down")
}

func TestReschedulingKeepsWhatTheSchedulerFound(t *testing.T) {
	g := mustGraph(t, task("a", 3), task("b", 3), task("c", 2), task("d", 2), task("e", 2))
	monitor, err := NewMonitor(t.Context(), g, speeds(1, 1), MonitorOptions{Deadline: time.Minute})
	require.NoError(t, err)
	rest, err := monitor.Reschedule(t.Context(), Progress{})
	require.NoError(t, err)
	assert.Equal(t, 6*time.Second, rest.Makespan, "HEFT gives 7s")
}
