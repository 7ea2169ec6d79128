package core

// A tally is a job's totals, kept up as tasks change so that a summary need not visit them.
type tally struct {
	tasks, ready, running, succeeded, failed, skipped int
	progress
}

// progress is estimated work in microseconds. Integers do not drift as they are added and taken away.
type progress struct{ done, total int64 }

// earned is the totals that outlast a change of the job's spec.
type earned struct {
	checkpoints, revocations int
	onDemandCost             float64
}

func (y *tally) count(state TaskState, n int) {
	y.tasks += n
	switch state {
	case TaskReady:
		y.ready += n
	case TaskRunning:
		y.running += n
	case TaskSucceeded:
		y.succeeded += n
	case TaskFailed:
		y.failed += n
	case TaskSkipped:
		y.skipped += n
	}
}

func (y *tally) unfinished() int { return y.tasks - y.succeeded - y.failed - y.skipped }

// recount brings a task's part of the job's progress up to date.
func (t *task) recount() {
	work := t.savedWork()
	if t.state == TaskSucceeded {
		work = t.estimate
	} else if t.history != nil {
		for _, a := range t.open {
			work = max(work, a.Work)
		}
	}
	now, y := progress{min(work, t.estimate).Microseconds(), t.estimate.Microseconds()}, &t.job.tally
	y.done, y.total = y.done+now.done-t.counted.done, y.total+now.total-t.counted.total
	t.counted = now
}

func (j *job) summary() Summary {
	y := &j.tally
	s := Summary{
		Tasks: len(j.tasks), Running: y.running, Succeeded: y.succeeded, Failed: y.failed, Skipped: y.skipped,
		Revocations: j.earned.revocations, Checkpoints: j.earned.checkpoints, Cost: j.spent(), OnDemandCost: j.earned.onDemandCost,
		OtherCost: j.otherCost(),
	}
	if y.total > 0 {
		s.Done = float64(y.done) / float64(y.total)
	}
	return s
}
