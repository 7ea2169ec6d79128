package core

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/internal/retry"
)

const (
	// A retry waits this many polls, which is 100 s on a cloud. The pause doubles with each failure, five times at most.
	pollsBeforeRetry = 20
	// An instance is retired once this many tasks in a row have failed on it.
	failuresToRetire = 3
	// A task is forgiven at most this many times its limit of failures, in case its progress only seems real.
	maxForgiveness = 10

	// Launches that fail in a row stop a job once every pool has failed, or at the higher count if none has ever worked.
	maxLaunchFailures    = 5
	maxHopelessLaunches  = 15
	maxLossesWithoutGain = 25

	// quotaPatience lets instances that have just ended, and other users' short jobs, stop counting against a quota.
	quotaPatience = 30 * time.Minute
)

// health is a job's run of bad luck, which ends it rather than run up a bill.
type health struct {
	launchFailures int
	everBooted     bool
	// losses counts the instances that ended unrevoked since the last checkpoint or result.
	losses int
	// Instances that were requested before these times fail together, and count as one.
	lastLaunchFailure, lastLoss time.Time
	// retirements since the last success suggest that the job is at fault, and not its instances.
	retirements int
	// quotaBoundAt is since when nothing but quota has kept every instance from starting.
	quotaBoundAt time.Time
}

func (a *attempt) failed() {
	t, j := a.task, a.task.job
	t.Error, t.FailedAt = a.failure, a.Work
	t.FailedOn, t.successesThen = a.Instance, a.lease.successes
	if len(t.open) == 0 { // copies that race each other fail as one
		t.Failures++
	}
	a.lease.failed(t)
	a.saver().suspectRestore()
	if t.triesLeft() <= 0 && len(t.open) == 0 {
		t.enter(TaskFailed)
		a.emit(EventFailed, a.Work, a.failure)
		return
	}
	first := pollsBeforeRetry * j.site.Poll
	t.pauseFor(retry.Pause(first, 32*first, t.Failures-t.Forgiven))
	a.emit(EventRetrying, a.Work, a.failure)
}

func (t *task) triesLeft() int { return t.job.spec.Failures - (t.Failures - t.Forgiven) }

// forgive clears a task's failures once a checkpoint has got past the last of them.
func (t *task) forgive(saved time.Duration) {
	// A program that ignores its checkpoints would seem to progress for ever.
	overdue := t.spec().Work > 0 && saved > 2*t.spec().Work
	if !overdue {
		t.Retries = 0
	}
	if saved > t.FailedAt && !overdue && t.Failures <= maxForgiveness*t.job.spec.Failures {
		t.Forgiven = t.Failures
	}
}

// shuns reports whether a task should not be tried on the instance of its last
// failure: until another task has succeeded there, and never for its last try.
// Nor should it be on one that may be unable to resume its saved process.
func (t *task) shuns(l *lease) bool {
	return t.history != nil && (t.FailedOn == l.Spec.ID && (l.successes <= t.successesThen || t.triesLeft() == 1) || !t.resumesOn(l))
}

func (l *lease) succeeded() {
	l.successes++
	l.failing, l.job.health.losses, l.job.health.retirements = nil, 0, 0
}

func (l *lease) failed(t *task) {
	if !slices.Contains(l.failing, t) {
		l.failing = append(l.failing, t)
	}
	h := &l.job.health
	if !l.retired && len(l.failing) >= failuresToRetire<<min(h.retirements, 16) {
		l.retired = true
		h.retirements++
		l.emit(EventWarning, fmt.Sprintf("retired, since %d tasks in a row have failed on it", len(l.failing)))
	}
}

func (l *lease) launchFailed(cause error) {
	j, h := l.job, &l.job.health
	if errors.Is(cause, fleet.ErrNeverReported) {
		j.agentsInDoubt = len(j.request.Agents) > 0
	} else {
		l.emit(EventRefused, cause.Error())
	}
	j.refusal = cause.Error()
	if !l.RequestedAt.Before(h.lastLaunchFailure) {
		h.lastLaunchFailure = j.now()
		h.launchFailures++
	}
	working := func(other *lease) bool { return other.State == fleet.Running || other.State == fleet.Noticed }
	need := market.Need{Resources: l.Spec.Resources, Agents: j.classes[0].need.Agents}
	// While another of its instances works, the job can do without more.
	nowhere := j.site.book.AllFailed(need, &l.Spec) && !slices.ContainsFunc(j.leases, working)
	switch {
	case nowhere && errors.Is(cause, drivers.ErrInvalid):
		j.halt(JobStopped, "a launch was rejected", cause)
	case nowhere && h.launchFailures >= maxLaunchFailures, !h.everBooted && h.launchFailures >= maxHopelessLaunches && !slices.ContainsFunc(j.leases, working):
		j.halt(JobStopped, fmt.Sprintf("%d launches in a row failed", h.launchFailures), cause)
	}
}

// checkQuota is told of a refused launch. It stops a job that waits for a quota which none of our instances will free.
func (l *lease) checkQuota() {
	j, h := l.job, &l.job.health
	need := market.Need{Resources: l.Spec.Resources, Agents: j.classes[0].need.Agents}
	refusal := j.site.book.QuotaBound(need, l.Spec.OnDemand)
	hasOtherWay := j.spec.Deadline > 0 && j.site.book.Cheapest(need, !l.Spec.OnDemand) > 0 && j.site.book.QuotaBound(need, !l.Spec.OnDemand) == nil
	usesQuota := func(in *fleet.Instance) bool { return in.State != fleet.Requested && in.State != fleet.Gone }
	switch {
	case refusal == nil || hasOtherWay || slices.ContainsFunc(j.site.fleet.Instances(), usesQuota):
		h.quotaBoundAt = time.Time{}
	case h.quotaBoundAt.IsZero():
		h.quotaBoundAt = j.now()
		j.warn("launching", fmt.Errorf("the job stops in %v unless this quota is freed or raised: %w", quotaPatience, refusal))
	case j.now().Sub(h.quotaBoundAt) >= quotaPatience:
		j.halt(JobStopped, fmt.Sprintf("every launch is refused (%v)", refusal), drivers.ErrQuota) // only the reason is stored
	}
}

// countLoss is told of an instance that has ended unrevoked.
func (l *lease) countLoss() {
	h := &l.job.health
	if l.Status.Beat == 0 || l.RequestedAt.Before(h.lastLoss) {
		return
	}
	h.lastLoss = l.job.now()
	h.losses++
	if h.losses >= maxLossesWithoutGain {
		l.job.halt(JobStopped, fmt.Sprintf("%d instances in a row were lost with no checkpoint or result", h.losses), l.Failure)
	}
}
