package app

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/record"
	"github.com/tenure/tenure/protocol"
)

// Status describes a deployed application.
type Status struct {
	Name string `json:"name"`
	// Supervised is false if nothing is repairing the application. The failures are then those that the last supervisor saw.
	Supervised bool `json:"supervised"`
	heal.Status
}

type statusRecord struct {
	Format int `json:"format"`
	heal.Status
}

// Status returns what the application's supervisor knows. If there is none, it observes the components itself.
func (m *Manager) Status(ctx context.Context, name string) (Status, error) {
	stored, err := m.load(name)
	if err != nil {
		return Status{}, err
	}
	status := Status{Name: name}
	if status.Supervised, err = isLocked(m.path(name, lockFile)); err != nil {
		return Status{}, err
	}
	posted, found, _ := record.Load[statusRecord](m.path(name, statusFile))
	if found && status.Supervised {
		status.Status = posted.Status
		return status, nil
	}
	d, err := m.connect(ctx, stored)
	if err != nil {
		return Status{}, err
	}
	defer d.Close()
	status.Status, err = d.observe(ctx)
	// A supervisor that has posted nothing yet may be in the middle of an operation.
	status.Converged = status.Converged && !status.Supervised
	recallFailures(status.Components, posted.Components)
	return status, err
}

func (d *Deployment) observe(ctx context.Context) (heal.Status, error) {
	supervisor, err := d.supervisor(d.supervisorOptions(), isDamaged)
	if err != nil {
		return heal.Status{}, err
	}
	return supervisor.Observe(ctx, everythingUp)
}

func stateOf(status heal.Status, component string) string {
	i := slices.IndexFunc(status.Components, func(c heal.ComponentStatus) bool { return c.Name == component })
	return status.Components[i].State
}

// recallFailures adds to a fresh observation what only a supervisor could count.
func recallFailures(observed, posted []heal.ComponentStatus) {
	byName := map[string]heal.ComponentStatus{}
	for _, c := range posted {
		byName[c.Name] = c
	}
	for i := range observed {
		c, past := &observed[i], byName[observed[i].Name]
		c.Failures, c.LastFailure, c.GaveUp = past.Failures, past.LastFailure, past.GaveUp && c.State != protocol.Started
	}
}

// A bulletin keeps a supervisor's status in a file, for other programs.
type bulletin struct {
	path       string
	supervisor *heal.Supervisor
	logger     *slog.Logger

	mu      sync.Mutex
	begun   bool // the supervisor has seen its components
	posted  heal.Status
	last    *heal.Status // replaces the supervisor's, once that is out of date
	failing bool
}

// note posts at once what somebody who hears of the event would ask about.
func (b *bulletin) note(event heal.Event) {
	b.mu.Lock()
	b.begun = true
	b.mu.Unlock()
	if event.Kind == heal.EventConverged || event.Kind == heal.EventGaveUp {
		b.post()
	}
}

// conclude sets what is posted from now on.
func (b *bulletin) conclude(status heal.Status) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last = &status
}

func (b *bulletin) post() {
	b.mu.Lock()
	defer b.mu.Unlock()
	status := b.supervisor.Status()
	if b.last != nil {
		status = *b.last
	}
	if !b.begun || status.Converged == b.posted.Converged && slices.Equal(status.Components, b.posted.Components) {
		return
	}
	err := record.Save(b.path, statusRecord{record.Format, status})
	if err == nil {
		b.posted = status
	} else if b.logger != nil && !b.failing {
		b.logger.Warn("cannot record the application's status", "error", err)
	}
	b.failing = err != nil
}
