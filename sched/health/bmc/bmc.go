// Package bmc polls a machine's management controller, through ipmitool or
// Redfish, and keeps a current verdict on its health.
//
// It has run against a simulated IPMI controller and a mock Redfish service,
// and never against real hardware.
package bmc

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/tenure/tenure/sched/health"
)

// A Poller reads one machine's sensors and event log.
type Poller interface {
	Poll(ctx context.Context) (health.Snapshot, error)
}

const (
	keptSnapshots = 30
	pollTimeout   = 5 * time.Minute
	// After this many failed polls in a row, the last verdict is too old to stand.
	staleAfter = 3
)

// Options tunes a [Monitor].
type Options struct {
	// Interval is the pause between polls. The default is one minute.
	Interval time.Duration
	// Assess is passed to [health.Assess].
	Assess health.Options
	// Logger is told of failed polls. Nil discards.
	Logger *slog.Logger
}

// A Monitor polls one machine and remembers enough to see trends. It is safe for concurrent use.
type Monitor struct {
	poller Poller
	opts   Options

	mu        sync.Mutex
	snapshots []health.Snapshot
	risk      health.Risk
	failures  int
}

// NewMonitor returns a monitor that has not polled yet.
func NewMonitor(poller Poller, opts Options) *Monitor {
	if opts.Interval <= 0 {
		opts.Interval = time.Minute
	}
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	return &Monitor{poller: poller, opts: opts}
}

// Risk returns the latest verdict without waiting. Its level is
// [health.Unknown] before the first poll and after three failures in a row.
func (m *Monitor) Risk() health.Risk {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.risk
}

// Check polls once and returns the new verdict.
func (m *Monitor) Check(ctx context.Context) (health.Risk, error) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	snapshot, err := m.poller.Poll(ctx)
	now := time.Now()

	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil {
		m.failures++
		if m.failures >= staleAfter {
			m.risk = health.Risk{}
		}
		return m.risk, err
	}
	for i := range m.snapshots {
		m.snapshots[i].Events = nil // the new log repeats them, unless somebody has cleared it
	}
	snapshot.Time = cmp.Or(snapshot.Time, now)
	m.snapshots = append(m.snapshots[max(0, len(m.snapshots)+1-keptSnapshots):], snapshot)
	m.risk, m.failures = health.Assess(health.Node{Snapshots: m.snapshots}, snapshot.Time, m.opts.Assess), 0
	return m.risk, nil
}

// Run polls until ctx ends, carrying on after errors.
func (m *Monitor) Run(ctx context.Context) {
	for ctx.Err() == nil {
		if _, err := m.Check(ctx); err != nil && ctx.Err() == nil {
			m.opts.Logger.Warn("polling the management controller failed", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(m.opts.Interval):
		}
	}
}
