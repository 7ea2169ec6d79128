package workflow

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// fail ends a processor's copy. If no other copy of the task is running,
// those still queued go first; if there are none, the task is resubmitted.
func (e *execution) fail(processor int) {
	task := e.workers[processor].current.task
	e.discard(processor)
	switch state := &e.states[task]; {
	case state.running > 0:
	case state.queued > 0:
		e.promote(task)
	case state.resubmissions == e.maxResubmissions:
		e.gaveUp = true
	default:
		state.resubmissions++
		e.outcome.Resubmissions++
		e.resubmit(task)
	}
}

// promote keeps a replica from waiting behind the very tasks that need it.
func (e *execution) promote(task int) {
	for processor := range e.workers {
		w := &e.workers[processor]
		if i := slices.Index(w.planned, task); i >= 0 {
			w.planned, w.urgent = slices.Delete(w.planned, i, i+1), append(w.urgent, task)
		}
	}
}

func (e *execution) resubmit(task int) {
	copies := e.monitor.policy.Resubmit(e.copies(e.monitor.replicas, task), e.states[task].resubmissions)
	longestBacklog := 0.0
	for processor := range e.workers {
		longestBacklog = max(longestBacklog, e.freeAtEarliest(processor)+e.workers[processor].backlog)
	}
	var candidates []int
	costs := make([]float64, len(e.workers))
	for processor := range e.workers {
		w := &e.workers[processor]
		if w.down || !e.allows(task, processor) {
			continue
		}
		// A processor is charged for the task's own finish, and for making the longest backlog longer.
		length, free := e.runTime(task, processor), e.freeAtEarliest(processor)
		start := free
		for _, ahead := range w.urgent {
			start += e.runTime(ahead, processor)
		}
		start = max(start, e.inputsAt(e.winners, task, processor))
		costs[processor] = start + length + e.expectedLoss(processor, length) + max(0, free+w.backlog+length-longestBacklog)
		candidates = append(candidates, processor)
	}
	slices.SortStableFunc(candidates, func(a, b int) int { return cmp.Compare(costs[a], costs[b]) })
	// With all of its processors down, the task waits for the schedule made when one is back.
	for _, processor := range candidates[:min(max(copies, 1), len(candidates))] {
		e.enqueue(&e.workers[processor].urgent, task, processor)
	}
}

func (e *execution) freeAtEarliest(processor int) float64 {
	if w := &e.workers[processor]; w.busy() {
		return w.current.end
	}
	return e.now
}

func (e *execution) enqueue(queue *[]int, task, processor int) {
	*queue = append(*queue, task)
	e.workers[processor].backlog += e.runTime(task, processor)
	e.states[task].queued++
}

// follow replaces what is planned. Urgent copies of running tasks stay, as part of their submission.
func (e *execution) follow(s Schedule) {
	for task := range e.states {
		e.states[task].queued = 0
	}
	for processor := range e.workers {
		w := &e.workers[processor]
		urgent := w.urgent
		w.urgent, w.planned, w.backlog = nil, nil, 0
		for _, task := range urgent {
			if e.states[task].running > 0 && !w.down {
				e.enqueue(&w.urgent, task, processor)
			}
		}
	}
	for _, slot := range s.Slots {
		e.enqueue(&e.workers[slot.Processor].planned, slot.Task, slot.Processor)
	}
}

func (e *execution) reschedule(ctx context.Context) error {
	e.stale = false
	progress := Progress{Now: time.Duration(e.now), Resubmissions: map[int]int{}}
	for task, won := range e.winners {
		if e.finished(task) {
			progress.Done = append(progress.Done, won.slot())
		} else if n := e.states[task].resubmissions; n > 0 {
			progress.Resubmissions[task] = n
		}
	}
	for processor, w := range e.workers {
		if w.down {
			progress.Down = append(progress.Down, processor)
		} else if w.busy() {
			progress.Running = append(progress.Running, w.current.slot())
		}
	}
	if len(progress.Down) == len(e.workers) {
		return nil
	}
	s, err := e.monitor.Reschedule(ctx, progress)
	if err != nil {
		return err
	}
	e.outcome.Reschedules++
	e.follow(s)
	return nil
}
