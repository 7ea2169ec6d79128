package workflow

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// ErrInvalid is wrapped by every error about the tasks, platform, options or schedule given.
var ErrInvalid = errors.New("invalid workflow")

// maxNamed is how many tasks or references one error lists.
const maxNamed = 20

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// A Task is one step of a workflow.
type Task struct {
	ID string
	// Work is the run time on a processor of speed 1.
	Work time.Duration
	// Needs lists the IDs of the tasks that must finish first.
	Needs []string
	// Inputs gives the bytes received from tasks in Needs, by their ID. It may be nil.
	Inputs map[string]int64
	// Times, if set, is the run time on each processor of the platform, in place of Work and speed.
	Times []time.Duration
	// Barred lists the processors, by their index in the platform, that must not run it.
	Barred []int
}

// A Graph is an acyclic set of tasks. Everywhere in this package a task is
// known by its index in the slice given to New. A Graph never changes, so it
// is safe for concurrent use.
type Graph struct {
	tasks             []Task
	index             map[string]int
	parents, children [][]edge
	sorted            []int // parents before children
	warnings          []string
}

type edge struct {
	task  int
	bytes float64
}

// New checks tasks, given in any order, and links them. Its errors name
// repeated IDs, references to unknown tasks, and the tasks of a cycle.
func New(tasks []Task) (*Graph, error) {
	n := len(tasks)
	g := &Graph{tasks: make([]Task, n), index: make(map[string]int, n), parents: make([][]edge, n), children: make([][]edge, n)}
	for i, task := range tasks {
		if err := task.check(); err != nil {
			return nil, err
		}
		if _, repeated := g.index[task.ID]; repeated {
			return nil, invalid("two tasks have the ID %q", task.ID)
		}
		g.tasks[i], g.index[task.ID] = task.clone(), i
	}
	if err := g.link(); err != nil {
		return nil, err
	}
	if err := g.sort(); err != nil {
		return nil, err
	}
	return g, nil
}

func (t Task) check() error {
	if t.ID == "" {
		return invalid("a task has no ID")
	}
	if t.Work < 0 || len(t.Times) > 0 && slices.Min(t.Times) < 0 {
		return invalid("task %q has a negative run time", t.ID)
	}
	return nil
}

func (t Task) clone() Task {
	t.Needs, t.Inputs, t.Times = slices.Clone(t.Needs), maps.Clone(t.Inputs), slices.Clone(t.Times)
	t.Barred = slices.Clone(t.Barred)
	return t
}

func (g *Graph) link() error {
	var dangling []string
	for i, task := range g.tasks {
		inputs := 0
		for _, need := range task.Needs {
			parent, known := g.index[need]
			if !known {
				dangling = append(dangling, fmt.Sprintf("task %q needs %q, which does not exist", task.ID, need))
				continue
			}
			if linked := g.children[parent]; len(linked) > 0 && linked[len(linked)-1].task == i {
				continue
			}
			bytes, given := task.Inputs[need]
			if bytes < 0 {
				return invalid("task %q has an input of negative size from %q", task.ID, need)
			} else if given {
				inputs++
			}
			g.parents[i] = append(g.parents[i], edge{parent, float64(bytes)})
			g.children[parent] = append(g.children[parent], edge{i, float64(bytes)})
		}
		if inputs < len(task.Inputs) && dangling == nil {
			return invalid("task %q has an input from a task that it does not need", task.ID)
		}
	}
	if dangling != nil {
		return invalid("%s", abridge(dangling, "; "))
	}
	return nil
}

func (g *Graph) sort() error {
	waiting := make([]int, g.Len())
	g.sorted = make([]int, 0, g.Len())
	for i, parents := range g.parents {
		waiting[i] = len(parents)
		if waiting[i] == 0 {
			g.sorted = append(g.sorted, i)
		}
	}
	for next := 0; next < len(g.sorted); next++ {
		for _, child := range g.children[g.sorted[next]] {
			waiting[child.task]--
			if waiting[child.task] == 0 {
				g.sorted = append(g.sorted, child.task)
			}
		}
	}
	if len(g.sorted) < g.Len() {
		return invalid("cycle: %s", abridge(g.cycle(waiting), " needs "))
	}
	return nil
}

// cycle walks up from a task that still waits. Each such task has a parent that waits too, so the walk must loop.
func (g *Graph) cycle(waiting []int) []string {
	var path []string
	visited := map[int]int{}
	task := slices.IndexFunc(waiting, func(n int) bool { return n > 0 })
	for {
		path = append(path, fmt.Sprintf("%q", g.tasks[task].ID))
		if first, again := visited[task]; again {
			return path[first:]
		}
		visited[task] = len(path) - 1
		parents := g.parents[task]
		task = parents[slices.IndexFunc(parents, func(e edge) bool { return waiting[e.task] > 0 })].task
	}
}

func abridge(items []string, separator string) string {
	if len(items) <= maxNamed {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s (and %d more)", strings.Join(items[:maxNamed], separator), len(items)-maxNamed)
}

// Len returns the number of tasks.
func (g *Graph) Len() int { return len(g.tasks) }

// Task returns a copy of task i.
func (g *Graph) Task(i int) Task { return g.tasks[i].clone() }

// Index returns the index of the task with the given ID, and whether there is one.
func (g *Graph) Index(id string) (int, bool) {
	i, ok := g.index[id]
	return i, ok
}

// Parents returns the tasks that task i needs, each once.
func (g *Graph) Parents(i int) []int { return ends(g.parents[i]) }

// Children returns the tasks that need task i.
func (g *Graph) Children(i int) []int { return ends(g.children[i]) }

func ends(edges []edge) []int {
	tasks := make([]int, len(edges))
	for i, e := range edges {
		tasks[i] = e.task
	}
	return tasks
}

// CriticalOrder returns all tasks in critical-stage order: first those with
// the longest chain of successors, then those with the most work, then those
// listed first. Every task comes after all that it needs.
func (g *Graph) CriticalOrder() []int {
	rank := make([]int, g.Len())
	for _, i := range slices.Backward(g.sorted) {
		for _, child := range g.children[i] {
			rank[i] = max(rank[i], rank[child.task]+1)
		}
	}
	order := slices.Clone(g.sorted)
	slices.SortFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(rank[b], rank[a]), cmp.Compare(g.tasks[b].Work, g.tasks[a].Work), cmp.Compare(a, b))
	})
	return order
}
