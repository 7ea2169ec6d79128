package workflow

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func task(id string, seconds float64, needs ...string) Task {
	return Task{ID: id, Work: time.Duration(seconds * 1e9), Needs: needs}
}

func speeds(values ...float64) Platform {
	var p Platform
	for _, speed := range values {
		p.Processors = append(p.Processors, Processor{Speed: speed})
	}
	return p
}

// drawProblem favours ties, tasks without work and children listed before their parents.
func drawProblem(t *rapid.T) (*Graph, Platform, []int) {
	p := speeds(rapid.SliceOfN(rapid.SampledFrom([]float64{1, 1.5, 2, 3}), 1, 5).Draw(t, "speeds")...)
	p.Bandwidth = float64(rapid.IntRange(0, 2).Draw(t, "bandwidth"))
	tasks := make([]Task, rapid.IntRange(0, 30).Draw(t, "tasks"))
	for i := range tasks {
		tasks[i] = task(strconv.Itoa(i), float64(rapid.IntRange(0, 9).Draw(t, "work")))
		tasks[i].Inputs = map[string]int64{}
		for range rapid.IntRange(0, min(i, 3)).Draw(t, "parents") {
			parent := strconv.Itoa(rapid.IntRange(0, i-1).Draw(t, "parent"))
			tasks[i].Needs, tasks[i].Inputs[parent] = append(tasks[i].Needs, parent), rapid.Int64Range(0, 9).Draw(t, "bytes")
		}
	}
	replicas := rapid.SliceOfN(rapid.IntRange(1, rapid.IntRange(1, 4).Draw(t, "repmax")), len(tasks), len(tasks)).Draw(t, "replicas")
	return mustGraph(t, rapid.Permutation(tasks).Draw(t, "order")...), p, replicas
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	var ring []Task
	for i := range 100_000 {
		ring = append(ring, task(fmt.Sprint(i), 1, fmt.Sprint((i+1)%100_000)))
	}
	for want, tasks := range map[string][]Task{
		`cycle: "b" needs "c" needs "b"`:                               {task("after", 1, "b"), task("a", 1), task("b", 1, "a", "c"), task("c", 1, "b")},
		`cycle: "a" needs "a"`:                                         {task("a", 1, "a")},
		`"19" (and 99981 more)`:                                        ring,
		`task "a" needs "x", which does not exist; task "b" needs "y"`: {task("a", 1, "x"), task("b", 1, "y")},
		`two tasks have the ID "a"`:                                    {task("a", 1), task("a", 2)},
		`a task has no ID`:                                             {{}},
		`task "a" has a negative run time`:                             {task("a", -1)},
		`input from a task that it does not need`:                      {task("a", 1), {ID: "b", Inputs: map[string]int64{"a": 1}}},
		`input of negative size`:                                       {task("a", 1), {ID: "b", Needs: []string{"a"}, Inputs: map[string]int64{"a": -1}}},
	} {
		_, err := New(tasks)
		assert.ErrorIs(t, err, ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
}

func TestGraphKeepsItsOwnTasks(t *testing.T) {
	tasks := []Task{task("a", 1), task("b", 1, "a", "a")}
	g := mustGraph(t, tasks...)
	tasks[1].Needs[0], g.Task(1).Needs[1] = "x", "y"
	assert.Equal(t, []string{"a", "a"}, g.Task(1).Needs)
	assert.Equal(t, []int{0}, g.Parents(1))
	assert.Equal(t, []int{1}, g.Children(0))
}

func TestCriticalOrderMatchesThePublishedLoop(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, _, _ := drawProblem(t)
		rank := make([]int, g.Len())
		for range g.Len() {
			for i := range rank {
				for _, child := range g.Children(i) {
					rank[i] = max(rank[i], rank[child]+1)
				}
			}
		}
		want := []int{}
		for len(want) < g.Len() {
			pending := func(i int) bool { return !slices.Contains(want, i) }
			best := -1
			for i := range g.Len() {
				ready := pending(i) && !slices.ContainsFunc(g.Parents(i), pending)
				if ready && (best < 0 || rank[i] > rank[best] || rank[i] == rank[best] && g.Task(i).Work > g.Task(best).Work) {
					best = i
				}
			}
			want = append(want, best)
		}
		require.Equal(t, want, g.CriticalOrder())
	})
}
