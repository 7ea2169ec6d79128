package workflow

import "slices"

// readBars checks the tasks' barred processors against the platform.
func (m *model) readBars() error {
	for i := range m.tasks {
		task := &m.tasks[i]
		if len(task.Barred) == 0 {
			continue
		}
		bars := slices.Compact(slices.Sorted(slices.Values(task.Barred)))
		if bars[0] < 0 || bars[len(bars)-1] >= len(m.speed) {
			return invalid("task %q is barred from %v, but the processors are 0 to %d", task.ID, bars, len(m.speed)-1)
		}
		if len(bars) == len(m.speed) {
			return invalid("task %q is barred from every processor", task.ID)
		}
		if m.barred == nil {
			m.barred = make([][]int, m.Len())
		}
		m.barred[i] = bars
	}
	return nil
}

func (m *model) barsOf(task int) []int {
	if m.barred == nil {
		return nil
	}
	return m.barred[task]
}

func (m *model) allows(task, processor int) bool {
	return m.barred == nil || !slices.Contains(m.barred[task], processor)
}

func (m *model) isDown(processor int) bool { return m.freeAt != nil && m.freeAt[processor] == never }

// usableBy counts the processors that are up and may run a task.
func (m *model) usableBy(task int) int {
	n := m.usable
	for _, processor := range m.barsOf(task) {
		if !m.isDown(processor) {
			n--
		}
	}
	return n
}

// barsAmongUsable returns a task's bars as they are numbered without the processors that are down.
func (m *model) barsAmongUsable(task int) (bars []int) {
	if m.barsOf(task) == nil {
		return nil
	}
	index := 0
	for processor := range m.speed {
		if m.isDown(processor) {
			continue
		}
		if !m.allows(task, processor) {
			bars = append(bars, index)
		}
		index++
	}
	return bars
}

func (m *model) findStranded() {
	if m.barred == nil {
		return
	}
	m.stranded = make([]bool, m.Len())
	for _, task := range m.sorted {
		waits := slices.ContainsFunc(m.parents[task], func(parent edge) bool { return m.stranded[parent.task] })
		m.stranded[task] = !m.isSettled(task) && (waits || m.usableBy(task) == 0)
	}
}

func (m *model) isStranded(task int) bool { return m.stranded != nil && m.stranded[task] }
