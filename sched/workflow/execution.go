package workflow

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"
)

// maxOutages ends a run whose processors do little but fail.
const maxOutages = 1_000_000

// An execution is one simulated run, driven by the next event of any worker.
type execution struct {
	*model
	monitor          Monitor
	scenario         scenario
	maxResubmissions int

	now        float64
	workers    []worker
	states     []taskState
	winners    []placement // by task; the end is never until it has finished
	unfinished int
	stale      bool // the schedule should be made again
	gaveUp     bool
	outages    int
	waste      float64
	outcome    Run
}

type taskState struct {
	waitingFor      int // unfinished parents
	queued, running int // copies
	runs            int // copies ever started
	resubmissions   int
}

// A worker is the state of one processor.
type worker struct {
	// urgent holds tasks that lost a copy, and goes before planned. Finished tasks are dropped on reaching the front.
	urgent, planned []int
	backlog         float64 // the run time of both
	current         placement
	doomed          bool    // whether current will fail
	wake            float64 // when current stops, or the next task's inputs arrive
	outage          period  // the present or next one
	down            bool
}

func (w *worker) busy() bool { return w.current.task != nowhere }

func (w *worker) nextChange() float64 {
	if w.down {
		return w.outage.to
	}
	return w.outage.from
}

func newExecution(monitor Monitor, f scenario, maxResubmissions int) *execution {
	m := monitor.model
	e := &execution{
		model: m, monitor: monitor, scenario: f, maxResubmissions: maxResubmissions,
		workers: make([]worker, len(m.speed)), states: make([]taskState, m.Len()),
		winners: slices.Repeat([]placement{{end: never}}, m.Len()), unfinished: m.Len(),
	}
	for processor := range e.workers {
		e.workers[processor] = worker{current: placement{task: nowhere}, outage: f.outages[processor]()}
	}
	for task := range e.states {
		e.states[task].waitingFor = len(m.parents[task])
	}
	e.follow(monitor.schedule)
	return e
}

func (e *execution) run(ctx context.Context) (Run, error) {
	for events := 0; e.unfinished > 0 && !e.gaveUp; events++ {
		if events%1024 == 0 && ctx.Err() != nil {
			return Run{}, ctx.Err()
		}
		if e.stale {
			if err := e.reschedule(ctx); err != nil {
				return Run{}, err
			}
		}
		if err := e.step(); err != nil {
			return Run{}, err
		}
	}
	for processor := range e.workers {
		e.discard(processor)
	}
	elapsed, elapsedErr := toDuration(e.now)
	waste, wasteErr := toDuration(e.waste)
	e.outcome.Succeeded, e.outcome.Elapsed, e.outcome.Waste = !e.gaveUp, elapsed, waste
	return e.outcome, cmp.Or(elapsedErr, wasteErr)
}

// step starts what can start, and handles the earliest event.
func (e *execution) step() error {
	next, at := nowhere, never
	for processor := range e.workers {
		w := &e.workers[processor]
		if !w.busy() {
			e.startNext(processor)
		}
		if t := min(w.wake, w.nextChange()); t < at {
			next, at = processor, t
		}
	}
	if next == nowhere {
		return invalid("the schedule makes tasks wait for each other")
	}
	e.now = at
	switch w := &e.workers[next]; {
	case w.wake > at:
		e.outages++
		if e.outages > maxOutages {
			return invalid("processors fail so often that a run makes no headway")
		}
		e.changeAvailability(next)
	case w.busy() && w.doomed:
		e.fail(next)
	case w.busy():
		e.finish(next)
	}
	return nil
}

func (e *execution) finished(task int) bool { return e.winners[task].end != never }

func (e *execution) startNext(processor int) {
	w := &e.workers[processor]
	w.wake = never
	// A worker whose outage begins now must not take a task down with it.
	for !w.down && w.outage.from > e.now && len(w.urgent)+len(w.planned) > 0 {
		queue := &w.planned
		if len(w.urgent) > 0 {
			queue = &w.urgent
		}
		task := (*queue)[0]
		if !e.finished(task) {
			if e.states[task].waitingFor > 0 {
				return
			}
			w.wake = e.inputsAt(e.winners, task, processor)
			if w.wake > e.now {
				return
			}
		}
		*queue = (*queue)[1:]
		w.backlog -= e.runTime(task, processor)
		if !e.finished(task) {
			e.start(task, processor)
			return
		}
	}
}

func (e *execution) start(task, processor int) {
	w, state, length := &e.workers[processor], &e.states[task], e.runTime(task, processor)
	w.current = placement{task, processor, e.now, e.now + length}
	share, doomed := e.scenario.failurePoint(task, state.runs)
	w.wake, w.doomed = w.current.end, doomed
	if doomed {
		w.wake = e.now + math.Floor(share*length)
	}
	state.queued--
	state.running++
	state.runs++
	if state.running == 1 && e.monitor.Behind(task, time.Duration(w.current.end)) {
		e.stale = true
	}
}

func (e *execution) finish(processor int) {
	won := e.workers[processor].current
	e.winners[won.task] = won
	e.unfinished--
	e.release(processor)
	for other := 0; e.states[won.task].running > 0; other++ {
		if e.workers[other].current.task == won.task {
			e.discard(other)
		}
	}
	for _, child := range e.children[won.task] {
		e.states[child.task].waitingFor--
	}
}

func (e *execution) release(processor int) {
	w := &e.workers[processor]
	e.states[w.current.task].running--
	w.current.task = nowhere
}

// discard stops a processor's copy, if it has one, and counts its time as waste.
func (e *execution) discard(processor int) {
	if w := &e.workers[processor]; w.busy() {
		e.waste += e.now - w.current.start
		e.release(processor)
	}
}

func (e *execution) changeAvailability(processor int) {
	w := &e.workers[processor]
	// An outage without length kills the running copy and leaves the schedule good.
	lasts := w.outage.to > w.outage.from
	w.down = !w.down && lasts
	if !w.down {
		w.outage = e.scenario.outages[processor]()
	}
	if w.busy() {
		e.fail(processor)
	}
	e.stale = e.stale || lasts
}
