package workflow

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// A Scheduler decides where and when each task runs.
type Scheduler interface {
	// Schedule places replicas[i] copies of task i, each on a different
	// processor, or one on every processor if there are too few, but none
	// on a barred one. With nil replicas each task has one copy.
	Schedule(ctx context.Context, g *Graph, p Platform, replicas []int) (Schedule, error)
}

// A Slot is one copy of a task on a processor. Times count from the start of the workflow.
type Slot struct {
	Task, Processor int
	Start, End      time.Duration
}

// A Schedule is a plan for a run without failures.
type Schedule struct {
	// Slots are in order of their start.
	Slots []Slot
	// Makespan is the time by which one copy of every task has ended.
	Makespan time.Duration
}

func newSchedule(placed []placement) (Schedule, error) {
	s := Schedule{Slots: make([]Slot, len(placed))}
	for i, p := range placed {
		if _, err := toDuration(p.end); err != nil {
			return Schedule{}, err
		}
		s.Slots[i] = p.slot()
	}
	// Stable, so that tasks without work stay behind their parents.
	slices.SortStableFunc(s.Slots, compareSlots)
	s.Makespan = makespan(s.Slots)
	return s, nil
}

func compareSlots(a, b Slot) int {
	return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End))
}

func makespan(slots []Slot) time.Duration {
	firstEnd := make(map[int]time.Duration, len(slots))
	for _, slot := range slots {
		if end, seen := firstEnd[slot.Task]; !seen || slot.End < end {
			firstEnd[slot.Task] = slot.End
		}
	}
	var last time.Duration
	for _, end := range firstEnd {
		last = max(last, end)
	}
	return last
}

func (m *model) checkReplicas(replicas []int) error {
	if replicas != nil && len(replicas) != m.Len() {
		return invalid("%d replica counts for %d tasks", len(replicas), m.Len())
	}
	for task, n := range replicas {
		if n < 1 {
			return invalid("task %q has %d replicas; the count includes the task itself", m.tasks[task].ID, n)
		}
	}
	return nil
}

func (m *model) copies(replicas []int, task int) int {
	if replicas == nil {
		return 1
	}
	return min(replicas[task], m.usableBy(task))
}

// firstCopies gives, by task, the slot that ends first. A task without one is nowhere and never ends.
func (m *model) firstCopies(slots []Slot) []placement {
	first := slices.Repeat([]placement{{processor: nowhere, end: never}}, m.Len())
	for _, slot := range slots {
		if end := float64(slot.End); end < first[slot.Task].end {
			first[slot.Task] = placement{slot.Task, slot.Processor, float64(slot.Start), end}
		}
	}
	return first
}

// arrangement returns the order and pins with which a lister repeats a
// schedule, except on processors that are down.
func (m *model) arrangement(first []placement) (order, pins []int) {
	priority, pins := make([]float64, m.Len()), make([]int, m.Len())
	for task, p := range first {
		priority[task], pins[task] = -p.start, p.processor
		if p.end == p.start {
			priority[task] += 0.5 // ahead of whatever starts at the same time
		}
		if p.processor != nowhere && m.isDown(p.processor) {
			pins[task] = nowhere
		}
	}
	m.raiseParents(priority)
	return m.byFalling(priority), pins
}

func (m *model) askScheduler(ctx context.Context, scheduler Scheduler, replicas []int) (Schedule, error) {
	s, err := scheduler.Schedule(ctx, m.Graph, m.platform, replicas)
	if err != nil {
		return Schedule{}, err
	}
	return s, s.Validate(m.Graph, m.platform)
}
