package workflow

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Validate returns an error naming the first rule that s breaks. Every task has
// a copy; its copies are on different processors that are not barred, last their
// run time and start once their inputs have arrived; no two slots of a processor
// overlap; and the makespan is right. Rounding by a microsecond is allowed.
func (s Schedule) Validate(g *Graph, p Platform) error {
	m, err := newModel(g, p)
	if err != nil {
		return err
	}
	copies := make([][]Slot, g.Len())
	for _, slot := range s.Slots {
		if err := m.checkSlot(slot); err != nil {
			return err
		}
		id := g.tasks[slot.Task].ID
		if !m.allows(slot.Task, slot.Processor) {
			return invalid("task %q is on processor %d, from which it is barred", id, slot.Processor)
		}
		if want := m.runTime(slot.Task, slot.Processor); math.Abs(float64(slot.End-slot.Start)-want) > tolerance {
			return invalid("task %q has %v on processor %d, where it takes %v", id, slot.End-slot.Start, slot.Processor, time.Duration(want))
		}
		if slices.ContainsFunc(copies[slot.Task], func(other Slot) bool { return other.Processor == slot.Processor }) {
			return invalid("task %q has two copies on processor %d", id, slot.Processor)
		}
		copies[slot.Task] = append(copies[slot.Task], slot)
	}
	if task := slices.IndexFunc(copies, func(slots []Slot) bool { return slots == nil }); task >= 0 {
		return invalid("task %q is not scheduled", g.tasks[task].ID)
	}
	if err := cmp.Or(m.checkOverlaps(s.Slots), m.checkInputs(s.Slots, copies)); err != nil {
		return err
	}
	if want := makespan(s.Slots); (s.Makespan - want).Abs() > time.Microsecond {
		return invalid("the makespan is given as %v, but the last task ends at %v", s.Makespan, want)
	}
	return nil
}

const tolerance = float64(time.Microsecond)

func (m *model) checkSlot(slot Slot) error {
	switch {
	case slot.Task < 0 || slot.Task >= m.Len():
		return invalid("there is no task %d", slot.Task)
	case slot.Processor < 0 || slot.Processor >= len(m.speed):
		return invalid("task %q is on processor %d, which does not exist", m.tasks[slot.Task].ID, slot.Processor)
	case slot.Start < 0 || slot.End < slot.Start:
		return invalid("task %q runs from %v to %v", m.tasks[slot.Task].ID, slot.Start, slot.End)
	}
	return nil
}

func (m *model) checkOverlaps(slots []Slot) error {
	latest := make([]Slot, len(m.speed))
	for _, slot := range slices.SortedFunc(slices.Values(slots), compareSlots) {
		before := latest[slot.Processor]
		if float64(before.End-slot.Start) > tolerance {
			return invalid("tasks %q and %q overlap on processor %d", m.tasks[before.Task].ID, m.tasks[slot.Task].ID, slot.Processor)
		}
		if slot.End > before.End {
			latest[slot.Processor] = slot
		}
	}
	return nil
}

func (m *model) checkInputs(slots []Slot, copies [][]Slot) error {
	for _, slot := range slots {
		for _, parent := range m.parents[slot.Task] {
			arrival := never
			for _, from := range copies[parent.task] {
				if from.Processor == slot.Processor {
					arrival = min(arrival, float64(from.End))
				} else {
					arrival = min(arrival, float64(from.End)+m.transfer(parent))
				}
			}
			if float64(slot.Start) < arrival-tolerance {
				return invalid("task %q starts at %v, before it has the output of %q", m.tasks[slot.Task].ID, slot.Start, m.tasks[parent.task].ID)
			}
		}
	}
	return nil
}
