package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/spot"
)

const (
	// KeptEventBatches is how many of a job's latest batches are stored, for other processes to follow.
	KeptEventBatches = 256
	// keptWarnings is how many stay in a job's record, for a user who did not follow it.
	keptWarnings = 10
	// warningPause keeps trouble that recurs at every poll from flooding the events.
	warningPause = time.Minute
	// progressPause is the least wall time between events that only carry a new Summary.
	progressPause = 200 * time.Millisecond
)

// The kinds of event, as the runner exports them.
const (
	EventProgress     = "progress"
	EventLaunched     = "launched"
	EventAdopted      = "adopted"
	EventRefused      = "refused"
	EventStarted      = "started"
	EventCheckpointed = "checkpointed"
	EventNotice       = "notice"
	EventRevoked      = "revoked"
	EventLost         = "lost"
	EventMoving       = "moving"
	EventSucceeded    = "succeeded"
	EventRetrying     = "retrying"
	EventFailed       = "failed"
	EventWarning      = "warning"
)

// An Event is something that happened to a job.
type Event struct {
	Kind     string        `json:"kind"`
	Task     string        `json:"task,omitempty"`
	Attempt  int           `json:"attempt,omitempty"`
	Instance string        `json:"instance,omitempty"`
	Market   spot.Market   `json:"market,omitzero"`
	OnDemand bool          `json:"on_demand,omitempty"`
	Work     time.Duration `json:"work,omitempty"`
	Message  string        `json:"message,omitempty"`
}

// An EventBatch is a job's events of one step, and its totals after them.
type EventBatch struct {
	Number  int       `json:"number"`
	Time    time.Time `json:"time"`
	Events  []Event   `json:"events"`
	Summary Summary   `json:"summary"`
}

func (l *lease) event(kind, message string) Event {
	return Event{Kind: kind, Instance: l.CloudID, Market: l.Spec.Market, OnDemand: l.Spec.OnDemand, Message: message}
}

func (l *lease) emit(kind, message string) {
	l.job.events = append(l.job.events, l.event(kind, message))
}

func (a *attempt) emit(kind string, work time.Duration, message string) {
	e := a.lease.event(kind, message)
	e.Task, e.Attempt, e.Work = a.task.Name, a.Number, work
	a.task.job.events = append(a.task.job.events, e)
}

func (j *job) advise(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	j.events = append(j.events, Event{Kind: EventWarning, Message: message})
	if kept := j.record.Warnings; !slices.Contains(kept, message) {
		j.record.Warnings = slices.Concat(kept[max(0, len(kept)+1-keptWarnings):], []string{message})
	}
}

// warn reports trouble that the controller will try to get past, if err is not nil.
func (j *job) warn(doing string, err error) {
	if err == nil || j.wall().Sub(j.warned[doing]) < warningPause {
		return
	}
	j.warned[doing] = j.wall()
	j.advise("%s: %v", doing, err)
}

// publish stores the job's record if it has changed, and hands its events on.
func (j *job) publish() {
	out, ended := &j.core.out, j.record.State != JobRunning
	j.noteWaiting()
	progressDue := j.wall().Sub(j.publishedAt) >= max(progressPause, j.site.Poll)
	if len(j.events) == 0 && !j.unsaved && !progressDue {
		return
	}
	batch := EventBatch{Time: j.now(), Events: j.events, Summary: j.summary()}
	if len(j.events) > 0 {
		j.record.Events++
		batch.Number = j.record.Events
		Events.Put(&out.Writes, j.id, OrderedID(batch.Number), &batch)
		if batch.Number > KeptEventBatches {
			Events.Delete(&out.Writes, j.id, OrderedID(batch.Number-KeptEventBatches))
		}
	}
	if len(j.events) > 0 || j.unsaved {
		j.record.Summary, j.record.UpdatedAt = batch.Summary, j.now()
		Jobs.Put(&out.Writes, StateScope, j.id, j.record)
	}
	if len(j.events) == 0 && (progressDue || ended) && batch.Summary != j.reported {
		batch.Events = []Event{{Kind: EventProgress}}
	}
	if len(batch.Events) > 0 || ended {
		j.reported = batch.Summary
		out.Updates = append(out.Updates, Update{ID: j.id, Name: j.request.Name, Events: batch, Ended: ended, Cause: j.cause})
	}
	if progressDue || len(batch.Events) > 0 {
		j.publishedAt = j.wall()
	}
	j.events, j.unsaved = nil, false
}
