package workflow

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// quickBound is LowerBound with less patience for a hard core.
func quickBound(t require.TestingT, g *Graph, p Platform) time.Duration {
	m, err := newModel(g, p)
	require.NoError(t, err)
	return time.Duration(m.lowerBound(boundBudget / 100))
}

// optimum tries every order of copies on every processor, with up to spare copies beyond one for each task.
func optimum(m *model, placed []placement, spare int, best float64) float64 {
	makespan := 0.0
	arrival := func(task, processor int, transfer float64) float64 {
		first := never
		for _, p := range placed {
			if p.task == task && p.processor == processor {
				first = min(first, p.end)
			} else if p.task == task {
				first = min(first, p.end+transfer)
			}
		}
		return first
	}
	for task := range m.tasks {
		first := arrival(task, nowhere, 0)
		makespan = max(makespan, first)
		left := spare
		if first != never {
			left--
		}
		for processor := 0; processor < len(m.speed) && left >= 0; processor++ {
			start := 0.0
			for _, p := range placed {
				if p.processor == processor {
					start = p.end
				}
			}
			for _, parent := range m.parents[task] {
				start = max(start, arrival(parent.task, processor, m.transfer(parent)))
			}
			end := start + m.runTime(task, processor)
			if end < best && m.allows(task, processor) && (len(placed) == 0 || start >= placed[len(placed)-1].start) {
				best = optimum(m, append(placed, placement{task, processor, start, end}), left, best)
			}
		}
	}
	return min(best, makespan)
}

func smallProblem(t *testing.T, rng *rand.Rand) (*Graph, Platform) {
	p := Platform{Bandwidth: float64(rng.IntN(3))}
	for range 2 + rng.IntN(2) {
		p.Processors = append(p.Processors, Processor{Speed: []float64{1, 1, 1.5, 3}[rng.IntN(4)]})
	}
	tasks := make([]Task, 3+rng.IntN(4))
	for i := range tasks {
		tasks[i] = task(strconv.Itoa(i), float64(rng.IntN(10)))
		tasks[i].Inputs = map[string]int64{}
		for range rng.IntN(min(i, 3) + 1) {
			parent := strconv.Itoa(rng.IntN(i))
			tasks[i].Needs, tasks[i].Inputs[parent] = append(tasks[i].Needs, parent), rng.Int64N(9)
		}
		switch rng.IntN(12) {
		case 0:
			tasks[i].Barred = []int{rng.IntN(len(p.Processors))}
		case 1:
			for range p.Processors {
				tasks[i].Times = append(tasks[i].Times, time.Duration(rng.IntN(9))*time.Second)
			}
		}
	}
	return mustGraph(t, tasks...), p
}

func TestBoundIsBelowTheOptimumAndNearIt(t *testing.T) {
	t.Parallel()
	const cases = 1500
	rng, shares := rand.New(rand.NewPCG(1, 1)), 0.0
	for i := range cases {
		g, p := smallProblem(t, rng)
		m, err := newModel(g, p)
		require.NoError(t, err)
		best := optimum(m, nil, 1, newLister(m, nil).placeByRank())
		bound := m.lowerBound(boundBudget)
		require.LessOrEqual(t, bound, best, "case %d", i)
		shares += (bound + 1) / (best + 1)
	}
	assert.Greater(t, shares/cases, 0.95)
}

func TestBoundAgainstArithmetic(t *testing.T) {
	t.Parallel()
	// A fork, 30 tasks and a join are too many to schedule exactly.
	stages := []Task{task("fork", 5), task("join", 7)}
	for i := range 30 {
		stages = append(stages, task(strconv.Itoa(i), 10, "fork"))
		stages[1].Needs = append(stages[1].Needs, strconv.Itoa(i))
	}
	join := Task{ID: "c", Work: time.Second, Needs: []string{"a", "b"}, Inputs: map[string]int64{"a": 3, "b": 3}}
	for name, c := range map[string]struct {
		tasks   []Task
		p       Platform
		seconds float64
	}{
		"30 tasks take 8 turns on 4 processors": {stages, speeds(1, 1, 1, 1), 5 + 80 + 7},
		"only one processor is fast":            {[]Task{task("a", 6), task("b", 6)}, speeds(3, 2, 1), 3},
		"a join waits for one transfer":         {[]Task{task("a", 4), task("b", 4), join}, Platform{Processors: make([]Processor, 2), Bandwidth: 1}, 4 + 3 + 1},
		"or runs its parents in turn":           {[]Task{task("a", 2), task("b", 2), join}, Platform{Processors: make([]Processor, 2), Bandwidth: 1}, 2 + 2 + 1},
	} {
		bound, err := LowerBound(mustGraph(t, c.tasks...), c.p)
		require.NoError(t, err)
		assert.InDelta(t, c.seconds, bound.Seconds(), 1e-6, name)
	}
}
