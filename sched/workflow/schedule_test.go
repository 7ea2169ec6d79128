package workflow

import (
	"context"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// plainHEFT tries every processor and every possible start against every slot.
func plainHEFT(m *model, replicas []int) (slots []Slot) {
	first := make([]placement, m.Len())
	var placed []placement
	for _, task := range m.byFalling(m.upwardRanks()) {
		var used []int
		for range min(replicas[task], len(m.speed)) {
			best := placement{end: never}
			for processor := range m.speed {
				ready, length := m.inputsAt(first, task, processor), m.runTime(task, processor)
				for _, after := range append([]placement{{}}, placed...) {
					start := max(ready, after.end)
					clashes := slices.ContainsFunc(placed, func(p placement) bool {
						return p.processor == processor && p.start < start+length && start < p.end
					})
					if !clashes && !slices.Contains(used, processor) && start+length < best.end {
						best = placement{task, processor, start, start + length}
					}
				}
			}
			if used == nil {
				first[task] = best
			}
			used, placed, slots = append(used, best.processor), append(placed, best), append(slots, best.slot())
		}
	}
	return slots
}

func TestHEFTMatchesBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, p, replicas := drawProblem(t)
		s, err := HEFT{}.Schedule(t.Context(), g, p, replicas)
		require.NoError(t, err)
		require.NoError(t, s.Validate(g, p))
		m, _ := newModel(g, p)
		require.ElementsMatch(t, plainHEFT(m, replicas), s.Slots)
	})
}

func TestRefinedLiesBetweenTheBoundAndHEFT(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, p, replicas := drawProblem(t)
		g = drawBars(t, g, p)
		p.Processors[0].Risk = rapid.SampledFrom([]float64{0, 0, 0.5, 1}).Draw(t, "risk")
		heft, err := HEFT{}.Schedule(t.Context(), g, p, replicas)
		require.NoError(t, err)
		s, err := Refined{Effort: 5000}.Schedule(t.Context(), g, p, replicas)
		require.NoError(t, err)
		require.NoError(t, s.Validate(g, p))
		require.Len(t, s.Slots, len(heft.Slots))
		require.LessOrEqual(t, s.Makespan, heft.Makespan)
		require.LessOrEqual(t, quickBound(t, g, p), s.Makespan)
	})
}

func TestRefinedFindsThePackingThatHEFTMisses(t *testing.T) {
	g := mustGraph(t, task("a", 3), task("b", 3), task("c", 2), task("d", 2), task("e", 2))
	for scheduler, want := range map[Scheduler]time.Duration{HEFT{}: 7, Refined{}: 6} {
		s, err := scheduler.Schedule(t.Context(), g, speeds(1, 1), nil)
		require.NoError(t, err)
		assert.Equal(t, want*time.Second, s.Makespan)
	}
}

func TestRiskSteersPlacement(t *testing.T) {
	for name, c := range map[string]struct {
		risk          float64
		horizon, work time.Duration
		want          int
	}{
		"no risk":                     {0, 0, time.Hour, 0},
		"a small risk is worth speed": {0.05, 0, time.Hour, 0},
		"a large one is not":          {0.5, 0, time.Hour, 1},
		"a short task slips through":  {0.5, 24 * time.Hour, time.Minute, 0},
		"a long one does not":         {0.5, 24 * time.Hour, 24 * time.Hour, 1},
		"certain failure":             {1, 24 * time.Hour, time.Second, 1},
	} {
		p := Platform{Processors: []Processor{{Speed: 1.1, Risk: c.risk}, {}}, RiskHorizon: c.horizon}
		for _, scheduler := range []Scheduler{HEFT{}, Refined{}} {
			s, err := scheduler.Schedule(t.Context(), mustGraph(t, Task{ID: "a", Work: c.work}), p, nil)
			require.NoError(t, err)
			assert.Equal(t, c.want, s.Slots[0].Processor, "%s, %T", name, scheduler)
		}
	}
}

func TestSchedulersRefuseBadInput(t *testing.T) {
	g := mustGraph(t, task("a", 1))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, scheduler := range []Scheduler{HEFT{}, Refined{}} {
		for want, p := range map[string]Platform{
			"no processor": {},
			"speed -1":     speeds(-1),
			"speed NaN":    speeds(math.NaN()),
			"292 years":    speeds(1e-12),
			"risk 2":       {Processors: []Processor{{Risk: 2}}},
			"bandwidth":    {Processors: []Processor{{}}, Bandwidth: -1},
		} {
			_, err := scheduler.Schedule(t.Context(), g, p, nil)
			assert.ErrorContains(t, err, want)
		}
		for _, replicas := range [][]int{{0}, {1, 1}} {
			_, err := scheduler.Schedule(t.Context(), g, speeds(1), replicas)
			assert.ErrorIs(t, err, ErrInvalid)
		}
		_, err := scheduler.Schedule(cancelled, g, speeds(1), nil)
		assert.ErrorIs(t, err, context.Canceled)
	}
}

func TestValidateFindsEachFault(t *testing.T) {
	const s = time.Second
	g := mustGraph(t, task("a", 2), Task{ID: "b", Work: s, Needs: []string{"a"}, Inputs: map[string]int64{"a": 3}})
	p := Platform{Processors: make([]Processor, 2), Bandwidth: 1}
	a := Slot{0, 0, 0, 2 * s}
	require.NoError(t, Schedule{[]Slot{a, {1, 1, 5 * s, 6 * s}}, 6 * s}.Validate(g, p))
	for want, slots := range map[string][]Slot{
		`"b" is not scheduled`:            {a},
		`before it has the output of "a"`: {a, {1, 1, 4 * s, 5 * s}},
		`"a" and "b" overlap`:             {a, {1, 0, s, 2 * s}},
		`"a" has two copies`:              {a, {0, 0, 2 * s, 4 * s}},
		`where it takes 1s`:               {a, {1, 0, 2 * s, 4 * s}},
		`processor 2, which does not`:     {a, {1, 2, 5 * s, 6 * s}},
		`no task 2`:                       {{2, 0, 0, s}},
		`runs from -1s`:                   {{0, 0, -s, s}},
		`but the last task ends at 3s`:    {a, {1, 0, 2 * s, 3 * s}},
	} {
		assert.ErrorContains(t, Schedule{slots, 6 * s}.Validate(g, p), want)
	}
}
