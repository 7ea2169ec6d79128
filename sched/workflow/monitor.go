package workflow

import (
	"context"
	"slices"
	"time"
)

const (
	// leastLateness is the share of the deadline that a task must be late by before planning again is worth it.
	leastLateness = 0.02
	// replicaAllowance is the share by which replicas may lengthen what remains of a late run.
	replicaAllowance = 0.01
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
}

// MonitorOptions configures a Monitor.
type MonitorOptions struct {
	// Deadline is the soft deadline, from the start of the run. With zero the run is never behind.
	Deadline time.Duration
	// Policy is ResubmissionImpact if nil.
	Policy ReplicationPolicy
	// Scheduler makes the first schedule, and is Refined if nil. Later ones are HEFT's, which are quick.
	Scheduler Scheduler
}

// A Monitor keeps a run on course for a soft deadline. It holds the current
// schedule, tells when the run has fallen behind it, and plans what remains
// again. It is not safe for concurrent use.
type Monitor struct {
	model    *model
	policy   ReplicationPolicy
	deadline float64
	replicas []int // as the policy first gave them

	// These are replaced, never changed, so a copy of a Monitor is independent.
	schedule  Schedule
	plannedAt float64
	due       []float64 // by task, when its first copy should end
}

// NewMonitor replicates and schedules g.
func NewMonitor(ctx context.Context, g *Graph, p Platform, opts MonitorOptions) (*Monitor, error) {
	m, err := newModel(g, p)
	if err != nil {
		return nil, err
	}
	if opts.Deadline < 0 {
		return nil, invalid("the deadline is negative")
	}
	if opts.Policy == nil {
		opts.Policy = ResubmissionImpact{}
	}
	if opts.Scheduler == nil {
		opts.Scheduler = Refined{}
	}
	monitor := &Monitor{model: m, policy: opts.Policy, deadline: float64(opts.Deadline)}
	if monitor.replicas, err = m.askPolicy(ctx, opts.Policy); err != nil {
		return nil, err
	}
	schedule, err := opts.Scheduler.Schedule(ctx, g, p, slices.Clone(monitor.replicas))
	if err != nil {
		return nil, err
	}
	if err := schedule.Validate(g, p); err != nil {
		return nil, err
	}
	monitor.adopt(m.inRunningOrder(schedule), nil, 0)
	return monitor, nil
}

func (m *model) askPolicy(ctx context.Context, policy ReplicationPolicy) ([]int, error) {
	replicas, err := policy.Replicas(ctx, m.Graph, m.platform)
	if err != nil {
		return nil, err
	}
	return replicas, m.checkReplicas(replicas)
}

// inRunningOrder sorts anybody's schedule so that no slot comes before that of a parent without work.
func (m *model) inRunningOrder(s Schedule) Schedule {
	position := make([]int, m.Len())
	for i, task := range m.sorted {
		position[task] = i
	}
	s.Slots = slices.SortedStableFunc(slices.Values(s.Slots), func(a, b Slot) int {
		if order := compareSlots(a, b); order != 0 {
			return order
		}
		return position[a.Task] - position[b.Task]
	})
	return s
}

func (m *Monitor) adopt(s Schedule, running []Slot, now float64) {
	m.schedule, m.plannedAt, m.due = s, now, slices.Repeat([]float64{never}, m.model.Len())
	for _, slot := range slices.Concat(s.Slots, running) {
		m.due[slot.Task] = min(m.due[slot.Task], float64(slot.End))
	}
}

// Schedule returns the current schedule.
func (m *Monitor) Schedule() Schedule {
	return Schedule{slices.Clone(m.schedule.Slots), m.schedule.Makespan}
}

// Behind reports whether a task that ends at the given time puts the deadline
// at risk. The slack between the schedule and the deadline may be spent evenly
// over the run; a task is behind when it is later than its share allows.
func (m *Monitor) Behind(task int, end time.Duration) bool {
	if m.deadline == 0 || task < 0 || task >= len(m.due) || m.due[task] == never {
		return false
	}
	makespan := float64(m.schedule.Makespan)
	elapsed := (m.due[task] - m.plannedAt) / max(makespan-m.plannedAt, 1)
	return float64(end)-m.due[task] > max((m.deadline-makespan)*elapsed, leastLateness*max(m.deadline, makespan))
}

// Reschedule plans the tasks that are neither done nor running, and returns
// their slots with the makespan of the whole run. Under a deadline it asks the
// policy again about what remains, and takes the most replication that costs
// next to no time: more where processors would stand idle, none where they are scarce.
func (m *Monitor) Reschedule(ctx context.Context, progress Progress) (Schedule, error) {
	rest, err := m.model.after(progress)
	if err != nil {
		return Schedule{}, err
	}
	choices := [][]int{m.replicas}
	if m.deadline > 0 {
		if choices, err = m.replicationChoices(ctx, rest); err != nil {
			return Schedule{}, err
		}
	}
	order, now := rest.byFalling(rest.upwardRanks()), float64(progress.Now)
	var chosen *lister
	shortest := never
	for _, replicas := range choices {
		l := newLister(rest, replicas)
		shortest = min(shortest, l.place(order))
		if chosen == nil || l.makespan-shortest <= replicaAllowance*(shortest-now) {
			chosen = l
		}
	}
	s, err := newSchedule(chosen.placed)
	if err != nil {
		return Schedule{}, err
	}
	s.Makespan = time.Duration(chosen.makespan)
	m.adopt(s, progress.Running, now)
	return m.Schedule(), nil
}

// replicationChoices lists replica counts from the fewest to the most.
func (m *Monitor) replicationChoices(ctx context.Context, rest *model) ([][]int, error) {
	remaining, indices, err := rest.unsettled()
	if err != nil {
		return nil, err
	}
	counts, err := remaining.askPolicy(ctx, m.policy)
	if err != nil {
		return nil, err
	}
	renewed, raised := slices.Repeat([]int{1}, rest.Len()), slices.Repeat([]int{1}, rest.Len())
	for i, task := range indices {
		renewed[task] = remaining.copies(counts, i)
		raised[task] = max(m.policy.Resubmit(renewed[task], 1), renewed[task])
	}
	return [][]int{nil, renewed, raised}, nil
}

// after returns the model of what remains of a run.
func (m *model) after(progress Progress) (*model, error) {
	rest, now := *m, float64(progress.Now)
	rest.freeAt = slices.Repeat([]float64{now}, len(m.speed))
	rest.settled = slices.Repeat([]placement{{processor: nowhere, end: never}}, m.Len())
	for _, slot := range slices.Concat(progress.Done, progress.Running) {
		if err := m.checkSlot(slot); err != nil {
			return nil, err
		}
		if end := float64(slot.End); end < rest.settled[slot.Task].end {
			rest.settled[slot.Task] = placement{slot.Task, slot.Processor, float64(slot.Start), end}
		}
	}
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
	return &rest, nil
}

// unsettled returns the tasks yet to start as a workflow of their own on the
// usable processors, and their indices in m.
func (m *model) unsettled() (*model, []int, error) {
	var tasks []Task
	var indices []int
	for i, task := range m.tasks {
		if m.isSettled(i) {
			continue
		}
		task.Needs, task.Inputs, task.Times = nil, nil, onUsable(m, task.Times)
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
