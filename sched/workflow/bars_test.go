package workflow

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func barred(t Task, processors ...int) Task {
	t.Barred = processors
	return t
}

// drawBars returns g as it is, or with tasks barred from some processors but never all.
func drawBars(t *rapid.T, g *Graph, p Platform) *Graph {
	if !rapid.Bool().Draw(t, "bars") {
		return g
	}
	tasks := slices.Clone(g.tasks)
	for i := range tasks {
		tasks[i].Barred = rapid.SliceOfN(rapid.IntRange(0, len(p.Processors)-1), 0, len(p.Processors)-1).Draw(t, "barred")
	}
	return mustGraph(t, tasks...)
}

func TestBarsLimitPlacementAndReplicas(t *testing.T) {
	t.Parallel()
	g, p := mustGraph(t, barred(task("a", 12), 2, 2)), speeds(1, 2, 3)
	for _, scheduler := range []Scheduler{HEFT{}, Refined{}} {
		s, err := scheduler.Schedule(t.Context(), g, p, []int{3})
		require.NoError(t, err)
		assert.Equal(t, []Slot{{0, 1, 0, 6 * time.Second}, {0, 0, 0, 12 * time.Second}}, s.Slots)
	}
	assert.Equal(t, 6*time.Second, quickBound(t, g, p))
	assert.ErrorContains(t, Schedule{[]Slot{{0, 2, 0, 4 * time.Second}}, 4 * time.Second}.Validate(g, p), "barred")
	for want, bars := range map[string][]int{"every processor": {0, 1, 2}, "are 0 to 2": {3}, "from [-1]": {-1}} {
		_, err := HEFT{}.Schedule(t.Context(), mustGraph(t, barred(task("a", 1), bars...)), p, nil)
		assert.ErrorContains(t, err, want)
	}
}

func TestResubmissionsKeepToBars(t *testing.T) {
	t.Parallel()
	g, f := mustGraph(t, barred(task("a", 100), 1)), Failures{PerRun: 0.5}
	opts := SimulateOptions{Runs: 200}
	assert.Equal(t, simulate(t, mustGraph(t, task("a", 100)), speeds(1), f, opts), simulate(t, g, speeds(1, 100), f, opts))
}

func TestATaskWaitsForItsOnlyProcessor(t *testing.T) {
	t.Parallel()
	g := mustGraph(t, barred(task("a", 1), 1, 2), task("b", 1, "a"), barred(task("c", 2), 1))
	monitor, err := NewMonitor(t.Context(), g, speeds(1, 9, 1), MonitorOptions{Deadline: time.Minute})
	require.NoError(t, err)
	rest, err := monitor.Reschedule(t.Context(), Progress{Down: []int{0}})
	require.NoError(t, err)
	assert.Equal(t, Schedule{[]Slot{{2, 2, 0, 2 * time.Second}}, 2 * time.Second}, rest)
	rest, err = monitor.Reschedule(t.Context(), Progress{})
	require.NoError(t, err)
	assert.NoError(t, rest.Validate(g, speeds(1, 9, 1)))
}
