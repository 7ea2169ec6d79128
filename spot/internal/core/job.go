package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
)

// A job is a Request that is being carried out. What is not in its records is
// not stored: a new controller must manage without it.
type job struct {
	core    *Core
	site    *site
	id      string
	request *Request
	record  *JobRecord
	spec    Spec

	tasks   []*task
	classes []*class
	delayed []*task // soonest first
	tally   tally
	earned  earned
	// leases are those that are held, or that have attempts to settle.
	leases []*lease
	// These are of the leases that have ended.
	closedCost, closedOtherCost float64

	groups    []*group
	shortages map[spot.Market]shortage
	// booking is the size of a group for which the job waits its turn.
	booking int

	halting *halt
	sweep   fleet.Sweep // the last thing before its end; 0 until then

	// These are counted afresh at each step: the instances that count against a limit, and those that it means to keep.
	held, kept int
	lastTurn   int     // Core.turns when it was last given an instance
	stalled    Waiting // why its latest launch did not happen
	refusal    string
	refusedAt  time.Time

	health      health
	choosing    choosing
	replication replication
	peakMemory  int64

	delivers            bool
	deliveries, prunes  transfers
	undeliverable       *task
	uploading           retry.Op
	agentsInDoubt       bool
	uploadsWithoutStart int

	events      []Event
	warned      map[string]time.Time // wall
	reported    Summary
	publishedAt time.Time // wall
	unsaved     bool
	cause       error
}

func (j *job) now() time.Time  { return j.site.now.Market }
func (j *job) wall() time.Time { return j.site.now.Wall }

func (j *job) ref() Ref { return Ref{Site: j.site.key, Job: j.id} }

func (l Loaded) apply(c *Core) {
	if c.jobByID[l.Request.ID] != nil {
		return
	}
	if l.Job != nil && l.Job.State != JobRunning && l.Request.Standing(l.Job) != JobRunning && !cancels(l.Request, l.Job) {
		c.acknowledge(l.Request, l.Job) // the order came after the job's end
		c.endOutside(l.Request, l.Job)
		return
	}
	j, err := c.load(l)
	j.obey(l.Request, err)
}

// cancels reports whether a request cancels a job that has only stopped.
func cancels(r *Request, job *JobRecord) bool { return r.Want == WantCancel && !job.State.Finished() }

// load adds a job. After an error it is complete enough to be wound down.
func (c *Core) load(l Loaded) (*job, error) {
	j := &job{
		core: c, site: c.openSite(l.Request.Site.Key(), l.Profile), id: l.Request.ID, request: l.Request,
		record: cmp.Or(l.Job, &JobRecord{ID: l.Request.ID}), delivers: l.Delivers && l.Request.Output != "", warned: map[string]time.Time{},
	}
	c.jobs, c.jobByID[j.id], j.site.jobs = append(c.jobs, j), j, append(j.site.jobs, j)
	j.reported = j.record.Summary
	j.grow(l.Spec.Len())
	for _, stored := range l.Tasks {
		if stored.Index >= 0 && stored.Index < len(j.tasks) {
			j.tasks[stored.Index].restore(stored)
		}
	}
	j.adoptLeases(l.Leases)
	if j.delivers {
		j.forgetDeliveries(l.Missing)
	}
	err := j.configure(l.Request, l.Spec)
	for _, t := range j.tasks {
		if t.history != nil {
			t.queueTransfers()
		}
	}
	return j, err
}

func (r Revised) apply(c *Core) {
	j := c.jobByID[r.Request.ID]
	if j == nil || r.Request.Revision <= j.record.Revision {
		return
	}
	var err error
	if r.Request.Want == WantRun {
		// The notice stays in the inbox, so the job is loaded afresh once it has stopped.
		moved := r.Request.Site.Key() != j.site.key || r.Request.Output != j.request.Output
		if moved || j.halting != nil {
			j.halt(JobStopped, "submitted again", nil)
			return
		}
		j.grow(r.Spec.Len())
		err = j.configure(r.Request, r.Spec)
	}
	j.obey(r.Request, err)
}

// obey follows a request, whose spec may have met an error.
func (j *job) obey(request *Request, err error) {
	if request.Run > j.record.Run {
		j.record.FilesLost, j.record.Warnings = false, nil
		for _, advice := range request.Advice {
			j.advise("%s", advice)
		}
	}
	if j.record.State != JobSucceeded && j.record.State != JobRunning {
		j.record.Reason = ""
	}
	j.request, j.record.State, j.unsaved = request, JobRunning, true
	j.core.acknowledge(request, j.record)
	switch {
	case request.Want == WantCancel:
		j.halt(JobCancelled, "cancelled", nil)
	case request.Want == WantStop:
		j.halt(JobStopped, "interrupted", nil)
	case err != nil:
		j.halt(JobStopped, "it cannot be planned: "+err.Error(), err)
	}
}

// acknowledge records that a request is obeyed, and takes its notices from the inbox.
func (c *Core) acknowledge(request *Request, job *JobRecord) {
	for revision := min(job.Revision+1, request.Revision); revision <= request.Revision; revision++ {
		Inbox.Delete(&c.out.Writes, StateScope, Notice{request.ID, revision}.id())
	}
	job.Revision, job.Run = request.Revision, request.Run
}

// endOutside stores the record of a job that has ended without being loaded.
func (c *Core) endOutside(request *Request, job *JobRecord) {
	job.Waiting = Waiting{}
	Jobs.Put(&c.out.Writes, StateScope, job.ID, job)
	c.out.Updates = append(c.out.Updates, Update{ID: job.ID, Name: request.Name, Ended: true})
}

// Ends reports whether the job is to end and has no instance, so that it takes no provider to end it.
func (b Blocked) Ends() bool {
	return b.Request.Want != WantRun && !slices.ContainsFunc(b.Leases, (*LeaseRecord).Held)
}

func (b Blocked) apply(c *Core) {
	if c.jobByID[b.Request.ID] != nil {
		return
	}
	c.blocked[b.Request.ID] = true
	job := cmp.Or(b.Job, &JobRecord{ID: b.Request.ID, State: JobRunning, UpdatedAt: b.Request.SubmittedAt, Summary: Summary{Tasks: b.Request.Tasks}})
	if b.Ends() {
		if cancels(b.Request, job) {
			job.State, job.Reason = JobCancelled, "cancelled"
		} else if job.State == JobRunning {
			job.State, job.Reason = JobStopped, "interrupted"
		}
		run := job.Run
		c.acknowledge(b.Request, job)
		job.Run, job.Summary.Tasks = run, b.Request.Tasks // its submission is yet to be applied
		c.endOutside(b.Request, job)
		return
	}
	if job.Waiting.For != WaitingForController || job.Waiting.Detail != b.Why {
		since := job.UpdatedAt
		if since.Before(b.Request.SubmittedAt) {
			since = b.Request.SubmittedAt
		}
		job.Waiting = Waiting{For: WaitingForController, Detail: b.Why, Since: since}
		Jobs.Put(&c.out.Writes, StateScope, job.ID, job)
	}
}

// A halt is the decision to end a job early.
type halt struct {
	state     JobState
	reason    string
	cause     error
	graceEnds time.Time // wall; instances are then terminated whatever they are doing
}

// halt winds the job down. Unless it is cancelled, its tasks checkpoint first.
func (j *job) halt(state JobState, reason string, cause error) {
	if j.halting != nil && state != JobCancelled {
		return
	}
	// The floor is for simulations, in which the job's durations shrink and real I/O does not.
	grace := max(j.site.Wall(j.windDown()), 10*time.Second)
	order := wire.StopAfterCheckpoint
	if state == JobCancelled {
		order, grace = wire.StopNow, 0
	}
	j.halting = &halt{state: state, reason: reason, cause: cause, graceEnds: j.wall().Add(grace)}
	for _, l := range j.leases {
		for _, a := range l.attempts {
			a.stop(order)
		}
	}
}

// windDown is the time allowed for a last checkpoint, which may have to wait for one in progress.
func (j *job) windDown() time.Duration {
	// A program may take what the job grants it, however quick it has been so far.
	return j.checkpointCost() + max(j.checkpointCost(), j.spec.CheckpointCost) + j.site.Market(4*j.site.Poll)
}

// over reports whether the job has nothing left to wait for.
func (j *job) over() bool {
	if j.deliveries.inFlight+j.prunes.inFlight > 0 || j.uploading.Busy() {
		return false
	}
	if j.halting == nil {
		return len(j.leases) == 0 && j.tally.unfinished() == 0 && len(j.deliveries.pending)+len(j.prunes.pending) == 0
	}
	// What the bucket will not give now waits for the job's next run.
	return (len(j.deliveries.pending) == 0 || j.deliveries.failures > 0) && !slices.ContainsFunc(j.leases, func(l *lease) bool {
		return l.State != fleet.Gone || slices.ContainsFunc(l.attempts, func(a *attempt) bool { return a.settling.Failures < 3 })
	})
}

// concludeIfOver has strays swept up, and then records how the job ended.
func (j *job) concludeIfOver() {
	if !j.over() {
		j.sweep = 0
		return
	}
	if j.sweep == 0 {
		j.sweep = j.site.fleet.Sweep()
		j.core.wakeBy(j.wall())
	}
	if !j.site.fleet.Swept(j.sweep) {
		return
	}
	allSucceeded := j.tally.succeeded == max(len(j.tasks), j.request.Tasks)
	switch {
	case allSucceeded && len(j.deliveries.pending) == 0 && j.undeliverable == nil:
		j.record.State = JobSucceeded
	case j.halting != nil:
		j.record.State, j.record.Reason, j.cause = j.halting.state, j.halting.reason, j.halting.cause
	case allSucceeded:
		j.record.State = JobStopped
		j.record.Reason = fmt.Sprintf("the outputs of task %s are still in the bucket: %s", j.undeliverable.Name, j.undeliverable.Undeliverable)
	default:
		j.record.State, j.record.Reason = JobFailed, fmt.Sprintf("%d of %d tasks failed", j.tally.failed, len(j.tasks))
	}
	j.unsaved = true
	delete(j.core.jobByID, j.id)
	j.site.jobs = without(j.site.jobs, j)
}
