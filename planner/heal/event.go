package heal

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// An Event is something that a Supervisor has seen or done.
type Event struct {
	Time      time.Time `json:"time"`
	Kind      EventKind `json:"kind"`
	Component string    `json:"component,omitempty"`
	Operation string    `json:"operation,omitempty"`
	// State and Address are the component's, as last observed.
	State   string `json:"state,omitempty"`
	Address string `json:"address,omitempty"`
	Message string `json:"message,omitempty"`
}

// EventKind says what an Event is about. Later releases may add kinds.
type EventKind string

// The kinds of Event.
const (
	EventObserved  EventKind = "observed"  // a component's first state, or one that it entered by itself
	EventBegan     EventKind = "began"     // an operation
	EventFinished  EventKind = "finished"  // an operation
	EventFailed    EventKind = "failed"    // an operation
	EventCancelled EventKind = "cancelled" // an operation, because a dependency was lost
	EventGaveUp    EventKind = "gave-up"   // on a component
	EventConverged EventKind = "converged" // every component has reached its target
)

// String returns a line for people, without the time.
func (e Event) String() string {
	var line string
	switch e.Kind {
	case EventConverged:
		return "converged"
	case EventBegan:
		return e.Component + ": " + e.Operation
	case EventObserved, EventFinished:
		line = e.State
		if e.Kind == EventObserved {
			line = "found " + line
		}
		if e.Address != "" && e.State == "started" {
			line += " at " + e.Address
		}
	case EventGaveUp:
		line = "given up"
	default:
		line = e.Operation + " " + string(e.Kind)
	}
	if e.Message != "" {
		line += ": " + e.Message
	}
	return e.Component + ": " + line
}

// Status is what a Supervisor knows of its application.
type Status struct {
	// Converged is true while every component is in its target state.
	Converged  bool              `json:"converged"`
	Components []ComponentStatus `json:"components"`
}

// ComponentStatus is what a Supervisor knows of one component.
type ComponentStatus struct {
	Name    string `json:"name"`
	State   string `json:"state"`
	Address string `json:"address,omitempty"`
	Detail  string `json:"detail,omitempty"`
	// Operation is the one under way, if any.
	Operation string `json:"operation,omitempty"`
	// Failures counts those since supervision began, and LastFailure describes the latest.
	Failures    int    `json:"failures"`
	LastFailure string `json:"last_failure,omitempty"`
	GaveUp      bool   `json:"gave_up,omitempty"`
}

// ErrGaveUp is wrapped by the error for an application of which a component has spent its restarts.
var ErrGaveUp = errors.New("gave up")

func (s Status) gaveUp() error {
	var reasons []string
	for _, c := range s.Components {
		if c.GaveUp {
			reasons = append(reasons, fmt.Sprintf("%s after %d failures, the last: %s", c.Name, c.Failures, c.LastFailure))
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	slices.Sort(reasons)
	return fmt.Errorf("%w on %s", ErrGaveUp, strings.Join(reasons, "; and on "))
}
