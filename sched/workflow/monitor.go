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

// MonitorOptions configures a Monitor.
type MonitorOptions struct {
	// Deadline is the soft deadline, from the start of the run. With zero the run is never behind.
	Deadline time.Duration
	// Policy is ResubmissionImpact for this Scheduler if nil.
	Policy ReplicationPolicy
	// Scheduler makes the first schedule, and is Refined if nil.
	Scheduler Scheduler
}

func (o MonitorOptions) withDefaults(maxResubmissions int) MonitorOptions {
	if o.Scheduler == nil {
		o.Scheduler = Refined{}
	}
	if o.Policy == nil {
		o.Policy = ResubmissionImpact{MaxResubmissions: maxResubmissions, Scheduler: o.Scheduler}
	}
	return o
}

// A Monitor keeps a run on course for a soft deadline. It holds the current
// schedule, tells when the run has fallen behind it, and plans what remains
// again. It is not safe for concurrent use.
//
// The slack between plan and deadline may be spent evenly. A run is behind when a task is later
// than that allows, and by more than 2% of the deadline. The Monitor then asks the policy again
// about what remains, and keeps the new replicas if they lengthen the rest by at most 1%.
type Monitor struct {
	model    *model
	policy   ReplicationPolicy
	deadline float64
	replicas []int // as the policy first gave them

	// These are replaced, never changed, so a copy of a Monitor is independent.
	schedule  Schedule
	plannedAt float64
	first     []placement // by task, the copy that should end first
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
	opts = opts.withDefaults(0)
	monitor := &Monitor{model: m, policy: opts.Policy, deadline: float64(opts.Deadline)}
	if monitor.replicas, err = m.askPolicy(ctx, opts.Policy); err != nil {
		return nil, err
	}
	schedule, err := m.askScheduler(ctx, opts.Scheduler, slices.Clone(monitor.replicas))
	if err != nil {
		return nil, err
	}
	if impact, ok := opts.Policy.(ResubmissionImpact); ok {
		impact.Scheduler = nil // rescheduling must be quick, and checks the replicas itself
		monitor.policy = impact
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
	m.schedule, m.plannedAt, m.first = s, now, m.model.firstCopies(slices.Concat(s.Slots, running))
}

// Schedule returns the current schedule.
func (m *Monitor) Schedule() Schedule {
	return Schedule{slices.Clone(m.schedule.Slots), m.schedule.Makespan}
}

// Behind reports whether a task that ends at the given time puts the deadline
// at risk. The slack between the schedule and the deadline may be spent evenly
// over the run; a task is behind when it is later than its share allows.
func (m *Monitor) Behind(task int, end time.Duration) bool {
	if m.deadline == 0 || task < 0 || task >= len(m.first) || m.first[task].end == never {
		return false
	}
	due, makespan := m.first[task].end, float64(m.schedule.Makespan)
	elapsed := (due - m.plannedAt) / max(makespan-m.plannedAt, 1)
	return float64(end)-due > max((m.deadline-makespan)*elapsed, leastLateness*max(m.deadline, makespan))
}

// Reschedule plans the tasks that are neither done nor running, and returns
// their slots with the makespan of the whole run. Under a deadline it asks the
// policy again about what remains, and takes those replicas only if they cost
// next to no time: a late run keeps them where processors would stand idle.
// A task that is barred from every processor that is up is left out, of the
// slots and of the makespan, with all that need it.
func (m *Monitor) Reschedule(ctx context.Context, progress Progress) (Schedule, error) {
	rest, err := m.model.after(progress)
	if err != nil {
		return Schedule{}, err
	}
	replicas, now := m.replicas, float64(progress.Now)
	if m.deadline > 0 {
		replicas = nil
	}
	chosen, order := m.bestArrangement(rest, m.withResubmissions(replicas, progress))
	if m.deadline > 0 {
		if replicas, err = rest.askAboutUnsettled(ctx, m.policy); err != nil {
			return Schedule{}, err
		}
		limit := chosen.makespan + replicaAllowance*(chosen.makespan-now)
		if chosen.makespan <= m.deadline {
			limit = min(limit, (chosen.makespan+m.deadline)/2)
		}
		replicated := newLister(rest, m.withResubmissions(replicas, progress))
		for _, replicated.pins = range [][]int{chosen.pins, nil} {
			if replicated.place(order) <= limit && replicated.slowReplicas() <= chosen.slowReplicas() {
				chosen = replicated
				break
			}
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

// bestArrangement tries the current schedule as it is, its order with free
// choice of processors, and HEFT afresh. HEFT alone would throw away what a better scheduler had found.
func (m *Monitor) bestArrangement(rest *model, replicas []int) (best *lister, bestOrder []int) {
	current, pins := rest.arrangement(m.first)
	for _, try := range []struct{ order, pins []int }{{current, pins}, {current, nil}, {rest.byFalling(rest.upwardRanks()), nil}} {
		l := newLister(rest, replicas)
		l.pins = try.pins
		if makespan := l.place(try.order); best == nil || makespan < best.makespan {
			best, bestOrder = l, try.order
		}
	}
	return best, bestOrder
}

// withResubmissions returns replicas, which may be nil, raised to what the policy gives resubmitted tasks.
func (m *Monitor) withResubmissions(replicas []int, progress Progress) []int {
	raised := make([]int, m.model.Len())
	for task := range raised {
		raised[task] = m.model.copies(replicas, task)
		if n := progress.Resubmissions[task]; n > 0 {
			raised[task] = max(raised[task], m.policy.Resubmit(m.model.copies(m.replicas, task), n))
		}
	}
	return raised
}
