package runner

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/core"
)

// An Event is something that happened to a job. What it reports is already in
// the state. Fields that do not apply to its Kind are zero.
type Event struct {
	Kind EventKind `json:"kind"`
	// Time is on the providers' clock.
	Time     time.Time     `json:"time"`
	Job      string        `json:"job"`
	Task     string        `json:"task,omitempty"`
	Attempt  int           `json:"attempt,omitempty"`
	Instance string        `json:"instance,omitempty"` // the provider's ID
	Market   spot.Market   `json:"market,omitzero"`
	OnDemand bool          `json:"on_demand,omitempty"`
	Work     time.Duration `json:"work,omitempty"` // the task's, as restored, saved or completed
	// Message says what happened, for people.
	Message string  `json:"message,omitempty"`
	Summary Summary `json:"summary"`
}

// String describes the event in a line, for people.
func (e Event) String() string {
	line := string(e.Kind)
	switch {
	case e.Task != "":
		line = fmt.Sprintf("task %s, attempt %d: %s", e.Task, e.Attempt, e.Kind)
		if e.Work > 0 {
			line += fmt.Sprintf(" at %v of work", e.Work.Round(min(time.Second, max(e.Work/100, 1))).Truncate(time.Millisecond))
		}
	case e.OnDemand:
		line = strings.TrimSpace(fmt.Sprintf("%s %s", e.Kind, e.Instance)) + " on demand in " + e.Market.String()
	case e.Market != spot.Market{}:
		line = strings.TrimSpace(fmt.Sprintf("%s %s", e.Kind, e.Instance)) + " in " + e.Market.String()
	}
	if e.Message != "" {
		line += ": " + e.Message
	}
	return line
}

// EventKind is the type of an Event. Later releases may add kinds.
type EventKind string

// The kinds of event.
const (
	EventProgress     EventKind = "progress" // only the Summary has changed
	EventLaunched     EventKind = "launched"
	EventAdopted      EventKind = "adopted" // an instance of an earlier controller, or of another job
	EventRefused      EventKind = "refused" // a launch
	EventStarted      EventKind = "started"
	EventCheckpointed EventKind = "checkpointed"
	EventNotice       EventKind = "notice"
	EventRevoked      EventKind = "revoked"
	EventLost         EventKind = "lost" // an instance ended for another reason
	EventMoving       EventKind = "moving"
	EventSucceeded    EventKind = "succeeded"
	EventRetrying     EventKind = "retrying"
	EventFailed       EventKind = "failed"
	EventWarning      EventKind = "warning"
)

// publish hands a batch on to the user, unless it has been already. The Runner follows the job if w is not nil.
func (r *Runner) publish(ctx context.Context, w *watch, name string, batch core.EventBatch) {
	r.publishing.Lock()
	defer r.publishing.Unlock()
	if w != nil && batch.Number > 0 {
		if batch.Number <= w.published {
			return
		}
		w.published = batch.Number
	}
	summary := Summary(batch.Summary)
	r.metrics.record(ctx, name, summary)
	for _, stored := range batch.Events {
		e := Event{
			Kind: EventKind(stored.Kind), Time: batch.Time, Job: name, Task: stored.Task, Attempt: stored.Attempt,
			Instance: stored.Instance, Market: stored.Market, OnDemand: stored.OnDemand, Work: stored.Work, Message: stored.Message, Summary: summary,
		}
		if e.Kind != EventProgress {
			r.metrics.count(ctx, e)
			r.opts.Logger.Debug(stored.Kind, "job", name, "task", e.Task, "instance", e.Instance, "market", e.Market, "message", e.Message)
		}
		if r.opts.OnEvent != nil {
			r.opts.OnEvent(e)
		}
	}
}
