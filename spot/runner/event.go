package runner

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tenure/tenure/spot"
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
	EventAdopted      EventKind = "adopted" // an instance of an earlier controller
	EventRefused      EventKind = "refused" // a launch, for capacity, price or quota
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

func (c *controller) emit(e Event) {
	e.Time, e.Job = c.now, c.job.Name
	c.events = append(c.events, e)
}

func (c *controller) emitInstance(kind EventKind, in *instance, message string) {
	c.emit(Event{Kind: kind, Instance: in.CloudID, Market: in.Spec.Market, OnDemand: in.Spec.OnDemand, Message: message})
}

func (c *controller) emitAttempt(kind EventKind, a *attempt, work time.Duration, message string) {
	in := a.instance
	c.emit(Event{
		Kind: kind, Task: a.task.Name, Attempt: a.Number, Work: work, Message: message,
		Instance: in.CloudID, Market: in.Spec.Market, OnDemand: in.Spec.OnDemand,
	})
}

// warningPause keeps trouble that recurs at every poll from flooding the events.
const warningPause = time.Minute

// warn reports trouble that the controller will try to get past, if err is not nil.
func (c *controller) warn(doing string, err error) {
	if err == nil || time.Since(c.warned[doing]) < warningPause {
		return
	}
	c.warned[doing] = time.Now()
	c.emit(Event{Kind: EventWarning, Message: doing + ": " + err.Error()})
}

// progressPause is the least wall time between events that only carry a new Summary.
const progressPause = 200 * time.Millisecond

// publish hands on the events of a turn whose changes have been committed.
func (c *controller) publish(ctx context.Context) {
	if len(c.events) == 0 && time.Since(c.publishedAt) < max(progressPause, c.site.poll) {
		return
	}
	summary := c.summary()
	if len(c.events) == 0 && summary != c.reported {
		c.emit(Event{Kind: EventProgress})
	}
	c.reported, c.publishedAt = summary, time.Now()
	c.metrics.record(ctx, c.job.Name, summary)
	for _, e := range c.events {
		if e.Summary = summary; e.Kind != EventProgress {
			c.metrics.count(ctx, e)
			c.opts.Logger.Debug(string(e.Kind), "task", e.Task, "instance", e.Instance, "market", e.Market.String(), "message", e.Message)
		}
		if c.opts.OnEvent != nil {
			c.opts.OnEvent(e)
		}
	}
	c.events = c.events[:0]
}
