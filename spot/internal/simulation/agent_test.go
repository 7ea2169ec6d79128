package simulation

import (
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

// An agent follows the wire protocol in steps of one poll.
type agent struct {
	prefix  string
	bootsAt time.Time
	// bad makes every task fail. Until cutOffUntil the agent computes on, and cannot reach the bucket.
	bad         bool
	cutOffUntil time.Time

	control wire.Control
	status  wire.Status
	runs    []*run
	changed bool
	beatAt  time.Time
	// usefulAt is when it last had something to do.
	usefulAt time.Time
	leaving  bool
}

// A run is an attempt. It has no phase while it is queued.
type run struct {
	wire.AttemptStatus
	orders       wire.Attempt
	task         *task
	savesOrdered int
	noticeSaved  bool
	restored     bool
	restoredWork time.Duration
}

func (r *run) active() bool { return r.Phase != "" && !r.Phase.Over() }

func (a *agent) working() bool { return slices.ContainsFunc(a.runs, (*run).active) }

func (a *agent) tick(w *world, instance string) {
	cutOff := w.now.Before(a.cutOffUntil)
	if control, ok := w.bucket.controls[a.prefix]; ok && control.Version > a.control.Version && !cutOff && !w.bucket.readFails() {
		a.obey(w, control)
	}
	for _, r := range a.runs {
		r.task.unaccountable = r.task.unaccountable || cutOff
	}
	// Each slot has one poll's time, in which several short tasks may run.
	budgets := slices.Repeat([]time.Duration{poll}, max(a.control.Slots, 1))
	for _, r := range a.runs {
		if r.active() && len(budgets) > 0 {
			budgets[0] = a.advance(w, r, budgets[0], instance, cutOff)
			budgets = rotate(budgets, r)
		}
	}
	for _, r := range a.runs {
		switch {
		case r.Phase != "":
		case r.orders.Withdraw || r.orders.Stop != "" || a.status.Notice:
			r.Phase, r.Withdrawn, a.changed = wire.PhaseStopped, true, true
			w.note("withdrawn", r.ID)
		case len(budgets) > 0:
			r.Phase, a.changed = wire.PhaseStarting, true
			budgets[0] = a.advance(w, r, budgets[0], instance, cutOff)
			budgets = rotate(budgets, r)
		}
	}
	if a.working() {
		a.usefulAt = w.now
	}
	idle := max(a.control.Idle, 5*time.Minute)
	if a.control.Version == 0 {
		idle = 15 * time.Minute
	}
	a.leaving = w.now.Sub(a.usefulAt) > idle
	if (a.changed || a.leaving || w.now.Sub(a.beatAt) >= a.control.Heartbeat) && !cutOff && !w.bucket.writeFails() {
		a.report(w)
	}
}

// rotate takes a slot away if a run still holds it.
func rotate(budgets []time.Duration, r *run) []time.Duration {
	if r.active() {
		return budgets[1:]
	}
	return append(budgets[1:], budgets[0])
}

func (a *agent) obey(w *world, control wire.Control) {
	var runs []*run
	for _, orders := range control.Attempts {
		i := slices.IndexFunc(a.runs, func(r *run) bool { return r.ID == orders.ID })
		if i < 0 {
			j := w.job(strings.Split(orders.Prefix, "/")[1])
			i, a.runs = len(a.runs), append(a.runs, &run{AttemptStatus: wire.AttemptStatus{ID: orders.ID}, task: j.tasks[orders.TaskIndex]})
		}
		a.runs[i].orders, runs = orders, append(runs, a.runs[i])
	}
	a.control, a.runs, a.changed = control, runs, true
}

func (a *agent) report(w *world) {
	a.status.Beat++
	a.status.ControlVersion, a.status.Queues, a.status.Exited, a.status.Attempts = a.control.Version, true, a.leaving, nil
	for _, r := range a.runs {
		if r.Phase != "" {
			a.status.Attempts = append(a.status.Attempts, r.AttemptStatus)
		}
	}
	w.bucket.statuses[a.prefix], a.changed, a.beatAt = heartbeat{a.status, w.now}, false, w.now
}

// advance spends time on a run, and returns what is left of it.
func (a *agent) advance(w *world, r *run, budget time.Duration, instance string, cutOff bool) time.Duration {
	before := r.AttemptStatus
	defer func() { a.changed = a.changed || r.Phase != before.Phase || r.Checkpoints != before.Checkpoints }()
	a.usefulAt = w.now
	saves := r.orders.Checkpoint.Mode != "none"
	if r.orders.Stop == wire.StopNow || r.orders.Stop != "" && (!saves || r.Phase == wire.PhaseStarting) {
		r.Phase = wire.PhaseStopped
		return budget
	}
	if r.Phase == wire.PhaseStarting {
		if cutOff || w.bucket.readFails() || !r.restored && !a.restore(w, r) || r.orders.Node != nil && !w.meet(r, instance) {
			return budget
		}
		r.Phase = wire.PhaseRunning
		w.checkStart(r)
	}
	t := r.task
	spent := min(budget, max(t.work-r.Work, 0))
	if w.blocked(r) {
		if spent = 0; r.Phase.Over() {
			return 0
		}
	}
	r.Work, t.job.workedAt = r.Work+spent, w.now
	done := r.Work >= t.work
	if a.bad || w.now.Before(t.job.outageEnds) || t.broken && done {
		r.Phase, r.ExitCode, t.failedOn = wire.PhaseFailed, 1, append(t.failedOn, instance)
		w.note("task fails", r.ID+" on "+instance)
		return 0
	}
	ordered := r.orders.Stop != "" || r.orders.CheckpointNow > r.savesOrdered || a.status.Notice && !r.noticeSaved
	if (done || saves && (ordered || r.markPassed())) && !cutOff && !w.bucket.writeFails() {
		info := checkpoint.Info{Sequence: r.Checkpoints + 1, Work: r.Work, Result: done}
		saved, forTask := true, true
		if r.orders.Node != nil {
			saved, forTask = w.saveNode(r, info)
		}
		if forTask {
			w.bucket.save(t, r.orders.Prefix, info)
		}
		if saved {
			r.saved(done, a.status.Notice)
		} else if done && r.orders.Stop != "" {
			r.Phase = wire.PhaseStopped
		}
	}
	return budget - spent
}

func (r *run) saved(result, notice bool) {
	if result {
		r.Phase = wire.PhaseSucceeded
		return
	}
	r.Checkpoints++
	r.CheckpointWork, r.CheckpointCost, r.savesOrdered, r.noticeSaved = r.Work, poll, r.orders.CheckpointNow, notice
	if r.orders.Stop != "" {
		r.Phase = wire.PhaseStopped
	}
}

func (r *run) markPassed() bool {
	for _, mark := range r.orders.Schedule.At {
		if mark > r.CheckpointWork {
			return r.Work >= mark
		}
	}
	return r.orders.Schedule.Every > 0 && r.Work >= r.CheckpointWork+r.orders.Schedule.Every
}

// restore reports whether the program can begin. Like the real agent, it trusts a missing object only if its orders are there.
func (a *agent) restore(w *world, r *run) bool {
	_, bucketIsThere := w.bucket.controls[a.prefix]
	missing := func(key string) bool { return w.bucket.manifests[key] == nil }
	lostInput := slices.IndexFunc(r.orders.Inputs, func(in wire.Input) bool { return missing(in.Manifest) })
	if !bucketIsThere && (lostInput >= 0 || len(r.orders.Restore) > 0 && missing(r.orders.Restore[0])) {
		r.Warning, a.changed = "the bucket fails", true
		return false
	}
	if lostInput >= 0 {
		r.Phase, r.Error, r.Corrupt = wire.PhaseFailed, "placing inputs", []string{r.orders.Inputs[lostInput].Manifest}
		return false
	}
	for _, key := range r.orders.Restore {
		if !missing(key) {
			r.Restored, r.Work = key, w.bucket.manifests[key].Work
			break
		}
		if r.Corrupt = append(r.Corrupt, key); r.orders.Node != nil {
			r.Phase = wire.PhaseStopped
			return false
		}
	}
	r.restored, r.restoredWork, r.CheckpointWork = true, r.Work, r.Work
	return true
}
