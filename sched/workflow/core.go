package workflow

import (
	"cmp"
	"slices"
)

// maxCore is the most tasks that are scheduled exactly.
const maxCore = 24

// A coreTask is a job with its links to others of the core, which come before it.
type coreTask struct {
	job
	inputs []coreInput
	// processor is nowhere until the task is placed.
	processor int
	end       float64
}

type coreInput struct {
	from     int
	transfer float64
}

// A core is the few tasks with the least slack. The best schedule of them alone,
// found by branch and bound, bounds that of the whole workflow.
type core struct {
	tasks  []coreTask
	speeds []float64 // fastest first
	freeAt []float64
	// best is the shortest makespan found. The search ends if it falls to known, the bound that it is to raise.
	best, known float64
	budget      int
}

// raiseByCore tries ever larger cores until one is too hard for what is left of the budget.
// reachable is the makespan of any schedule.
func (m *model) raiseByCore(bound, reachable float64, jobs []job, speeds []float64, budget int) float64 {
	// A task's urgency is its longest path if it had to make do with half of the top speed.
	urgency := func(task int) float64 { return jobs[task].head + 2*jobs[task].work/speeds[0] + jobs[task].tail }
	candidates := slices.DeleteFunc(slices.Clone(m.sorted), func(task int) bool { return jobs[task].work == 0 })
	slices.SortStableFunc(candidates, func(a, b int) int { return cmp.Compare(urgency(b), urgency(a)) })
	c := core{speeds: speeds, freeAt: make([]float64, len(speeds)), budget: budget}
	for size := 2; size <= min(len(candidates), maxCore) && bound+tolerance < reachable; size++ {
		c.tasks, c.best, c.known = m.coreOf(candidates[:size], jobs), reachable, bound
		c.search(0, 0, nowhere, 0)
		if c.budget <= 0 {
			break
		}
		bound = max(bound, c.best/roundingSlack)
	}
	return bound
}

func (m *model) coreOf(members []int, jobs []job) []coreTask {
	// A task's head is after those of its parents, which have work.
	members = slices.SortedStableFunc(slices.Values(members), func(a, b int) int { return cmp.Compare(jobs[a].head, jobs[b].head) })
	tasks := make([]coreTask, len(members))
	for i, task := range members {
		tasks[i] = coreTask{job: jobs[task], processor: nowhere}
		for _, parent := range m.parents[task] {
			from := slices.Index(members[:i], parent.task)
			if from < 0 {
				continue
			}
			input := coreInput{from: from}
			// A parent with more children could have a replica beside each.
			if len(m.children[parent.task]) == 1 {
				input.transfer = m.transfer(parent)
			}
			tasks[i].inputs = append(tasks[i].inputs, input)
		}
	}
	return tasks
}

// startOn returns the earliest start of a task on a processor, counting the parents that are placed.
func (c *core) startOn(t *coreTask, processor int) (start float64, ready bool) {
	start, ready = max(t.head, c.freeAt[processor]), true
	for _, input := range t.inputs {
		parent := &c.tasks[input.from]
		if parent.processor == nowhere {
			ready = false
		} else if parent.processor != processor {
			start = max(start, parent.end+input.transfer)
		}
	}
	return start, ready
}

// isSpare reports whether a processor is unused, and so is an equal one before it.
func (c *core) isSpare(processor int) bool {
	return processor > 0 && c.freeAt[processor-1] == 0 && c.speeds[processor-1] == c.speeds[processor]
}

// hopeless reports whether a task that is not placed can no longer end in time, if nothing starts before now.
func (c *core) hopeless(t *coreTask, now float64) bool {
	for processor, speed := range c.speeds {
		c.budget--
		if start, _ := c.startOn(t, processor); max(start, now)+t.work/speed+t.tail < c.best {
			return false
		}
	}
	return true
}

// search places tasks in order of start, and of position among equal starts, so that it meets each schedule once.
// The last was placed at now.
func (c *core) search(placed int, now float64, last int, makespan float64) {
	if placed == len(c.tasks) {
		c.best = makespan
		return
	}
	for i := range c.tasks {
		if c.tasks[i].processor == nowhere && c.hopeless(&c.tasks[i], now) {
			return
		}
	}
	for i := range c.tasks {
		t := &c.tasks[i]
		for processor := 0; processor < len(c.speeds) && t.processor == nowhere; processor++ {
			if c.budget <= 0 || c.best <= c.known || makespan >= c.best {
				return
			}
			if c.isSpare(processor) {
				continue
			}
			c.budget--
			start, ready := c.startOn(t, processor)
			if !ready {
				break
			}
			end := start + t.work/c.speeds[processor]
			if start < now || start == now && i < last || end+t.tail >= c.best {
				continue
			}
			wasFreeAt := c.freeAt[processor]
			t.processor, t.end, c.freeAt[processor] = processor, end, end
			c.search(placed+1, start, i, max(makespan, end+t.tail))
			t.processor, c.freeAt[processor] = nowhere, wasFreeAt
		}
	}
}
