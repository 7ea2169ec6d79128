package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

// An attempt is an AttemptRecord that is not over.
type attempt struct {
	*AttemptRecord
	task  *task
	lease *lease
	since time.Time // wall: when it entered its state

	// ended is set once it will do nothing more that counts; failure says why, if it failed.
	ended     bool
	failure   string
	lostInput bool
	excused   bool // its end is no fault of its program
	settling  retry.Op

	restored, warning string
	savedWork         time.Duration // in its own newest checkpoint
	savedWhenOrdered  time.Duration // the task's saved work at the last order to checkpoint for a deadline
	replan            bool
	timesRestart      bool
	degree            int // of its instance, once that was full
	cpu               time.Duration
}

func (a *attempt) dead() bool { return a.ended || a.lease.End != "" }

func (a *attempt) prefix() string { return AttemptPrefix(a.task.job.id, a.ID) }

// assign gives the instance a new attempt at a task, to start at once or to be queued.
func (l *lease) assign(t *task, state AttemptState) {
	a := l.addAttempt(t, state, t.nextNumber())
	a.planCheckpoints()
	a.amend()
}

func (t *task) nextNumber() int {
	if t.history == nil || len(t.Attempts) == 0 {
		return 1
	}
	return t.Attempts[len(t.Attempts)-1].Number + 1
}

func (l *lease) addAttempt(t *task, state AttemptState, number int) *attempt {
	j := l.job
	t.touch()
	t.reestimate()
	t.beginSubmission()
	a := &attempt{
		AttemptRecord: &AttemptRecord{ID: j.core.newID(), Number: number, Instance: l.Spec.ID, Created: j.now(), State: state, Work: t.savedWork()},
		task:          t, lease: l, since: j.wall(), timesRestart: l.State.Launching(),
	}
	for _, saved := range t.Lineage {
		if !saved.Doubted {
			a.Restore = append(a.Restore, saved)
		}
	}
	t.Attempts, t.open, l.attempts = append(t.Attempts, a.AttemptRecord), append(t.open, a), append(l.attempts, a)
	t.refresh()
	l.noteDegree()
	l.noteData(t)
	return a
}

// amend records a change to an attempt's orders, for its instance to be told.
func (a *attempt) amend() {
	a.task.job.site.fleet.Instruct(a.lease.Instance)
	a.task.save()
}

func (a *attempt) stop(order wire.Stop) {
	if a.Stop != order && a.Stop != wire.StopNow {
		a.Stop = order
		a.amend()
	}
}

func (a *attempt) orders() wire.Attempt {
	t, j := a.task, a.task.job
	orders := t.spec().Orders
	orders.ID, orders.Prefix, orders.TaskIndex, orders.Number = a.ID, a.prefix(), t.index, a.Number
	orders.Schedule, orders.CheckpointNow, orders.Stop, orders.Withdraw = a.Schedule, a.CheckpointNow, a.Stop, a.Withdraw
	orders.Checkpoint.Cost = j.checkpointCost()
	if t.index < j.spec.Bag {
		orders.StartFrom = j.request.StartFrom
	}
	if orders.Setup != nil {
		orders.Setup = &wire.Setup{ID: j.id, Command: orders.Setup.Command, Env: orders.Setup.Env}
	}
	orders.Inputs = slices.Clip(orders.Inputs)
	if j.request.Files != "" {
		orders.Inputs = append(orders.Inputs, wire.Input{Manifest: j.request.Files})
	}
	for _, need := range t.needs {
		// With a result that has been lost since, the attempt fails rather than run without an input.
		manifest := need.LostResult
		if need.Result != nil {
			manifest = need.Result.Manifest
		}
		orders.Inputs = append(orders.Inputs, wire.Input{Manifest: manifest, Dir: "inputs/" + cmp.Or(t.spec().NeedDirs[need.Name], need.Name)})
	}
	for _, saved := range a.Restore {
		orders.Restore = append(orders.Restore, saved.Manifest)
	}
	if a.Node != nil {
		a.placeInGroup(&orders)
	}
	return orders
}

func (a *attempt) enter(state AttemptState) {
	a.State, a.since = state, a.task.job.wall()
	a.task.save()
	a.task.refresh()
}

// progressed takes in what the agent reports.
func (a *attempt) progressed(s wire.AttemptStatus) {
	if s.Withdrawn && a.Node == nil {
		a.erase()
		return
	}
	if a.State == AttemptQueued {
		a.enter(AttemptStarting)
	}
	for _, manifest := range s.Corrupt {
		a.foundCorrupt(manifest)
	}
	a.noteCPU(s)
	if s.Phase == wire.PhaseStarting {
		return
	}
	j := a.task.job
	a.Work, a.restored, a.cpu, j.peakMemory = s.Work, s.Restored, s.CPU, max(j.peakMemory, s.Memory)
	neverRan := s.Work == 0 && (s.Phase == wire.PhaseFailed || s.Phase == wire.PhaseStopped && a.Node != nil)
	if a.State == AttemptStarting && !neverRan {
		a.started(s)
	}
	if s.Checkpoints > a.Checkpoints && !a.Follows() {
		if s.CheckpointCost > 0 {
			j.record.CheckpointCost = blend(j.record.CheckpointCost, s.CheckpointCost)
		}
		a.checkpointed(s.Checkpoints, s.CheckpointWork)
	}
	if s.Warning != a.warning && s.Warning != "" {
		a.emit(EventWarning, s.Work, s.Warning)
	}
	a.warning, a.ended, a.excused = s.Warning, s.Phase.Over(), s.Yielded
	if t := a.task; s.Unsaved {
		// It may really have finished or failed, which only a run without a signal can show.
		t.undisturbedUntil = max(t.undisturbedUntil, 2*s.Work-t.savedWork())
	}
	a.task.recount()
	switch s.Phase {
	case wire.PhaseFailed:
		a.failure = cmp.Or(s.Error, fmt.Sprintf("exit status %d", s.ExitCode))
		if s.ExitCode != 0 {
			a.ExitCode = new(s.ExitCode)
		}
	case wire.PhaseSucceeded:
		// The agent says so only after it has written the result's manifest.
		a.finish(&Saved{Manifest: checkpoint.ManifestKey(a.prefix(), s.Checkpoints+1), Work: s.Work})
	}
}

func (a *attempt) started(s wire.AttemptStatus) {
	j := a.task.job
	a.enter(AttemptRunning)
	var from time.Duration
	if i := slices.IndexFunc(a.Restore, func(saved Saved) bool { return saved.has(s.Restored) }); i >= 0 {
		from = a.Restore[i].Work
	}
	a.Started = a.timeOfWork(from)
	// Only an attempt that came with its instance, under this controller, has timed a whole restart.
	// One that has waited out an outage of the bucket has timed that.
	if a.timesRestart && s.Checkpoints == 0 && s.Phase == wire.PhaseRunning && !j.site.fleet.BucketFailedSince(a.lease.LaunchedAt) {
		j.record.RestartCost = blend(j.record.RestartCost, max(j.now().Sub(a.lease.LaunchedAt)-(s.Work-from), 0))
	}
	j.uploadsWithoutStart = 0
	a.emit(EventStarted, from, "")
}

// settle asks what an ended attempt has saved. Its last status may be out of
// date, and whatever it writes from now on is ignored.
func (a *attempt) settle() {
	j, l := a.task.job, a.lease
	e := ListSaved{Ref: j.ref(), Prefix: a.prefix()}
	e.Task, e.Attempt, e.Ticket = a.task.index, a.ID, a.settling.Begin(&j.core.tickets)
	if a.failure != "" && l.End == "" { // an instance on its way down may kill the task before the agent
		e.Provider, e.CloudID = l.Spec.Market.Provider, l.CloudID
	}
	j.core.perform(e)
}

// task returns the task that an effect was about, or nil if that no longer matters.
func (c *Core) task(ref Ref) *task {
	if j := c.jobByID[ref.Job]; j != nil && j.tasks[ref.Task].history != nil {
		return j.tasks[ref.Task]
	}
	return nil
}

func (r SavedListed) apply(c *Core) {
	t := c.task(r.Ref)
	if t == nil {
		return
	}
	i := slices.IndexFunc(t.open, func(a *attempt) bool { return a.ID == r.Attempt })
	if i < 0 || !t.open[i].settling.End(r.Ticket, r.Err, t.job.wall(), t.job.site.Poll) {
		return
	}
	a := t.open[i]
	if r.Err != nil {
		t.job.warn("listing checkpoints", r.Err)
		return
	}
	if a.State == AttemptQueued && len(r.Manifests) == 0 {
		a.erase()
		return
	}
	a.excused = a.excused || r.Revoked || !a.lease.NoticeAt.IsZero() || a.lease.End == drivers.EndRevoked || a.lostInput
	if a.excused || a.Stop != "" && a.Node == nil {
		a.failure = ""
	}
	var result *Saved
	for _, m := range r.Manifests {
		if m.Result {
			result = &Saved{Manifest: m.Key, Work: m.Work}
		} else if m.Sequence > a.Checkpoints && !a.Follows() {
			a.checkpointed(m.Sequence, m.Work)
		}
	}
	if result == nil {
		a.learnFromUnsavedNotice()
	}
	a.finish(result)
}

// finish ends an attempt for good, with its result if it has one.
func (a *attempt) finish(result *Saved) {
	t := a.task
	a.close(result)
	// An attempt that went straight to the task's result has left nothing else.
	if a.Node == nil && (a.Checkpoints > 0 || result == nil || t.state.Finished()) {
		t.Unpruned = append(t.Unpruned, a.ID)
	}
	switch {
	case a.Node != nil:
		a.finishNode(result)
	case t.state == TaskSucceeded:
	case result != nil && !t.state.Finished():
		a.succeeded(result)
	case a.failure != "" && !t.state.Finished() && a.asksForRetry():
		a.retryLater()
	case a.failure != "" && !t.state.Finished():
		a.failed()
	}
	t.refresh()
	t.recount()
	t.queueTransfers()
}

func (a *attempt) close(result *Saved) {
	a.detach()
	a.State, a.Restore, a.Schedule, a.Ended = AttemptOver, nil, wire.Schedule{}, a.latest()
	if result != nil {
		a.ExitCode = new(0)
	}
}

// erase forgets an attempt that never began.
func (a *attempt) erase() {
	t := a.task
	a.detach()
	t.Attempts = without(t.Attempts, a.AttemptRecord)
	t.submission.first = min(t.submission.first, len(t.Attempts))
	t.refresh()
}

func (a *attempt) detach() {
	a.task.open, a.lease.attempts = without(a.task.open, a), without(a.lease.attempts, a)
	a.amend()
}

func (a *attempt) succeeded(result *Saved) {
	t, l, j := a.task, a.lease, a.task.job
	t.CPU = ""
	t.Result, t.Error, t.Lineage, t.Suspect, t.FailedOn = result, "", nil, "", ""
	t.OnDemandCost = l.Offer.OnDemandPrice * result.Work.Hours() * float64(max(t.spec().Nodes, 1)) / float64(max(l.slots, 1))
	j.earned.onDemandCost += t.OnDemandCost
	t.class.duration = max(blend(t.class.duration, j.site.Wall(result.Work)), time.Millisecond)
	l.succeeded()
	// The instance's end dates a result that waited for its controller.
	late := cmp.Or(l.EndedAt, j.now()).Sub(j.request.SubmittedAt.Add(j.spec.Deadline))
	if j.spec.Deadline > 0 && late > 0 {
		j.record.Reason = fmt.Sprintf("%v past the deadline", late.Round(time.Second))
	}
	for _, rival := range t.open {
		rival.stop(wire.StopNow)
	}
	t.enter(TaskSucceeded)
	t.rememberRun()
	j.warn("recording a run", a.endTrial())
	a.emit(EventSucceeded, result.Work, "")
}
