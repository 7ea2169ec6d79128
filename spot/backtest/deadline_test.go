package backtest_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/backtest"
	"github.com/tenure/tenure/spot/internal/synth"
)

// hostile is calm for days, to lull the forecast, and then revokes at the worst
// moments: just before a start-up or a checkpoint ends, or after a long run.
func hostile(zone string, random *rand.Rand, t spot.Task) spot.History {
	h := spot.History{Market: spot.Market{Zone: zone}, End: synth.Start.Add(8 * day)}
	h.Availability = []spot.AvailabilityPoint{{Time: synth.Start, Count: 1}}
	spans := []time.Duration{0, t.Restart, t.Restart + t.Checkpoint, t.Restart + 4*t.Checkpoint, t.Work / 7, t.Work / 2, t.Work + t.Restart}
	spans = spans[:1+random.IntN(len(spans))]
	for at, count := synth.Start.Add(4*day), 0; at.Before(h.End) && len(h.Availability) < 300; count = 1 - count {
		at = at.Add(max(time.Second, spans[random.IntN(len(spans))]+time.Duration(random.IntN(3)-1)*time.Second))
		h.Availability = append(h.Availability, spot.AvailabilityPoint{Time: at, Count: count})
	}
	return h
}

func TestNoDeadlineIsMissedOnHostileTraces(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	minutes := func(choices ...time.Duration) time.Duration { return choices[random.IntN(len(choices))] * time.Minute }
	cases, usedSpot := 120, 0
	if testing.Short() {
		cases = 24
	}
	for range cases {
		task := spot.Task{Work: minutes(5, 90, 600), Checkpoint: minutes(0, 1, 10, 45), Restart: minutes(0, 3, 12, 60), Notice: minutes(0, 0, 2, 30), MaxInterval: minutes(0, 0, 20)}
		opts := backtest.Options{
			Task: task, Deadline: task.Work + task.Restart + minutes(0, 1, 20, 75, 200, 600), Failover: true,
			Starts: []time.Time{synth.Start.Add(4 * day)}, Only: []string{"default", "fixed-60m", "greedy", "uniform-progress", "oracle"},
		}
		zones := []spot.History{hostile("a", random, task), hostile("b", random, task)}
		policies := run(t, opts, zones[:1+random.IntN(2)]...).Policies
		for name, result := range policies {
			require.Zero(t, result.DeadlineMisses, "%s on %+v", name, opts)
			require.GreaterOrEqual(t, result.Cost+1e-9, policies["oracle"].Cost, "%s on %+v", name, opts)
		}
		if policies["default"].Revocations > 0 {
			usedSpot++
		}
	}
	require.Greater(t, usedSpot, cases/4, "the traces must bite")
}

type alwaysSpot struct{}

func (alwaysSpot) Decide(spot.Progress) spot.Move {
	return spot.Move{Mode: spot.OnSpot, Within: time.Hour}
}

func TestAMissIsCounted(t *testing.T) {
	opts := backtest.Options{Task: dayLong, Deadline: 30 * time.Hour, Starts: []time.Time{synth.Start}, Deadlines: map[string]spot.DeadlinePolicy{"reckless": alwaysSpot{}}}
	policies := run(t, opts, outages(60, 1200)).Policies
	require.Equal(t, 1, policies["reckless"].DeadlineMisses)
	require.Zero(t, policies["default"].DeadlineMisses)
	require.Less(t, policies["default"].Cost, policies["greedy"].Cost, "it returns to spot")
}

// The search tries every mode in every tick. A changeover takes one tick, and no work is lost.
func TestTheOracleIsWithinAChangeoverOfAnExhaustiveSearch(t *testing.T) {
	const ticks, work, tick, onDemand = 60, 40, 12, 3.0
	random := rand.New(rand.NewPCG(2, 2))
	for range 50 {
		var changes []int
		var costs [work + 1][3]float64 // by work done and mode
		unreachable := func() (c [work + 1][3]float64) {
			for done := range c {
				c[done] = [3]float64{math.Inf(1), math.Inf(1), math.Inf(1)}
			}
			return c
		}
		costs = unreachable()
		costs[0][spot.Waiting] = 0
		for i := range ticks {
			if i > 0 && random.IntN(5) == 0 {
				changes = append(changes, i*tick)
			}
			prices := [3]float64{spot.OnSpot: []float64{1, math.Inf(1)}[len(changes)%2], spot.OnDemand: onDemand}
			next := unreachable()
			for done := range costs {
				for from, cost := range costs[done] {
					for to, price := range prices {
						reached := done
						if to == from && spot.Mode(to) != spot.Waiting {
							reached = min(work, done+1)
						}
						next[reached][to] = min(next[reached][to], cost+price*tick/60)
					}
				}
			}
			costs = next
		}
		opts := backtest.Options{
			Task: spot.Task{Work: work * tick * time.Minute, Restart: tick * time.Minute}, Deadline: ticks * tick * time.Minute,
			Starts: []time.Time{synth.Start}, Only: []string{"oracle"},
		}
		want, got := min(costs[work][0], costs[work][1], costs[work][2]), run(t, opts, outages(changes...)).Policies["oracle"].Cost
		require.LessOrEqual(t, got, want+1e-9)
		require.InDelta(t, want, got, 2*onDemand*tick/60)
	}
}
