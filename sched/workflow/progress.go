package workflow

import (
	"context"
	"slices"
	"time"
)

// Progress is the state of a run. Times count from its start.
type Progress struct {
	Now time.Duration
	// Done has the copy that finished, for each finished task.
	Done []Slot
	// Running has the copies under way, each with the time at which it should end.
	Running []Slot
	// Down lists the processors that cannot be used.
	Down []int
	// Resubmissions counts, by task, the times that all its copies have failed. It may be nil.
	Resubmissions map[int]int
}

// after returns the model of what remains of a run.
func (m *model) after(progress Progress) (*model, error) {
	rest, now := *m, float64(progress.Now)
	rest.freeAt = slices.Repeat([]float64{now}, len(m.speed))
	begun := slices.Concat(progress.Done, progress.Running)
	for _, slot := range begun {
		if err := m.checkSlot(slot); err != nil {
			return nil, err
		}
	}
	rest.settled = m.firstCopies(begun)
	for _, slot := range progress.Running {
		// Its processor is free when the first copy ends and cancels it.
		rest.freeAt[slot.Processor] = max(rest.freeAt[slot.Processor], rest.settled[slot.Task].end)
	}
	for _, processor := range progress.Down {
		if processor < 0 || processor >= len(m.speed) {
			return nil, invalid("there is no processor %d", processor)
		}
		if rest.freeAt[processor] != never {
			rest.freeAt[processor] = never
			rest.usable--
		}
	}
	if rest.usable == 0 {
		return nil, invalid("every processor is down")
	}
	rest.findStranded()
	return &rest, nil
}

func (m *model) askAboutUnsettled(ctx context.Context, policy ReplicationPolicy) ([]int, error) {
	remaining, indices, err := m.unsettled()
	if err != nil {
		return nil, err
	}
	counts, err := remaining.askPolicy(ctx, policy)
	if err != nil {
		return nil, err
	}
	replicas := slices.Repeat([]int{1}, m.Len())
	for i, task := range indices {
		replicas[task] = remaining.copies(counts, i)
	}
	return replicas, nil
}

// unsettled returns the tasks yet to start as a workflow of their own on the
// usable processors, and their indices in m.
func (m *model) unsettled() (*model, []int, error) {
	var tasks []Task
	var indices []int
	for i, task := range m.tasks {
		if m.isSettled(i) || m.isStranded(i) {
			continue
		}
		task.Needs, task.Inputs, task.Times = nil, nil, onUsable(m, task.Times)
		task.Barred = m.barsAmongUsable(i)
		for _, parent := range m.parents[i] {
			if id := m.tasks[parent.task].ID; !m.isSettled(parent.task) {
				if task.Inputs == nil {
					task.Inputs = map[string]int64{}
				}
				task.Needs, task.Inputs[id] = append(task.Needs, id), m.tasks[i].Inputs[id]
			}
		}
		tasks, indices = append(tasks, task), append(indices, i)
	}
	g, err := New(tasks)
	if err != nil {
		return nil, nil, err
	}
	platform := m.platform
	platform.Processors = onUsable(m, platform.Processors)
	remaining, err := newModel(g, platform)
	return remaining, indices, err
}

func onUsable[T any](m *model, byProcessor []T) (kept []T) {
	for processor, value := range byProcessor {
		if m.freeAt[processor] != never {
			kept = append(kept, value)
		}
	}
	return kept
}
