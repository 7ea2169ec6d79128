package agent

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tenure/tenure/internal/dataset"
	"github.com/tenure/tenure/internal/stage"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

// errStopped ends an attempt that neither succeeded nor failed.
var errStopped = errors.New("stopped")

// machineState is what has happened to the instance.
type machineState struct {
	notice   bool // a revocation is coming
	leaving  bool // the agent is about to exit
	shutdown bool // the system may be signalling programs too
}

// orders are everything that an attempt is told.
type orders struct {
	wire.Attempt
	machineState
	heartbeat time.Duration
}

func (o orders) stopping() bool { return o.Stop != "" || o.leaving }

// urgent reports whether the program's end is near.
func (o orders) urgent() bool { return o.stopping() || o.notice }

type attempt struct {
	agent *agent
	id    string
	dir   string
	speed float64
	node  *wire.Node // nil outside a group
	drop  context.CancelFunc

	// One goroutine at a time uses these.
	how     wire.Checkpoint // as ordered, unless the instance cannot do that
	lineage lineage
	data    *dataset.Hold // nil if it has none

	mu           sync.Mutex
	orders       orders
	ordersChange chan struct{} // closed and replaced with the orders
	status       wire.AttemptStatus
	workingSince time.Time // zero while the program stands still
}

// begin starts an attempt. The caller holds a.mu.
func (a *agent) begin(ctx context.Context, o orders, speed float64) *attempt {
	t := &attempt{
		agent: a, id: o.ID, dir: filepath.Join(a.Dir, "attempt-"+url.QueryEscape(o.ID)), speed: speed, node: o.Node,
		how: o.Checkpoint, lineage: lineage{keys: slices.Clone(o.Restore)},
		orders: o, ordersChange: make(chan struct{}), status: wire.AttemptStatus{ID: o.ID, Phase: wire.PhaseStarting},
	}
	ctx, t.drop = context.WithCancel(ctx)
	earlier := slices.IndexFunc(a.earlier, func(s wire.AttemptStatus) bool { return s.ID == o.ID })
	if earlier >= 0 {
		t.status = a.earlier[earlier]
		if !t.status.Phase.Over() {
			t.status.Phase, t.status.Warning = wire.PhaseStopped, "the agent was restarted"
		}
	}
	a.running.Go(func() {
		if earlier < 0 {
			t.finish(t.run(ctx))
		}
		<-ctx.Done()
		a.logFailure("removing an attempt's folder", stage.RemoveAll(t.dir))
	})
	return t
}

func (t *attempt) finish(err error) {
	t.agent.Logger.Info("attempt over", "attempt", t.id, "error", err)
	t.update(func(s *wire.AttemptStatus) {
		switch {
		case err == nil:
			s.Phase = wire.PhaseSucceeded
		case errors.Is(err, errStopped) || errors.Is(err, context.Canceled):
			s.Phase = wire.PhaseStopped
		default:
			s.Phase, s.Error = wire.PhaseFailed, err.Error()
		}
	})
	nudge(t.agent.ended)
}

// save uploads dirs as the next manifest, unless opts has a later one, waiting out a bucket that fails.
func (t *attempt) save(ctx context.Context, dirs checkpoint.Dirs, opts checkpoint.SaveOptions) (info checkpoint.Info, err error) {
	o, _ := t.current()
	opts.Prefix, opts.Sequence, opts.Base = o.Prefix, max(opts.Sequence, t.snapshot().Checkpoints+1), t.lineage.base
	err = t.waitOutBucket(ctx, func() error {
		info, err = t.agent.store.Save(ctx, dirs, opts)
		t.agent.moved.Add(info.Uploaded)
		return err
	})
	return info, err
}

func (t *attempt) waitOutBucket(ctx context.Context, step func() error) error {
	return keepTrying(ctx, func() error {
		err := step()
		if errors.Is(err, checkpoint.ErrBucket) && ctx.Err() == nil {
			t.warn("%v", err)
			return err
		}
		return backoff.Permanent(err)
	})
}

// patience is the wall time after which a request counts as ignored.
func (t *attempt) patience() time.Duration {
	o, _ := t.current()
	return max(5*time.Second, t.wallTime(max(time.Minute, 3*o.Checkpoint.Cost, o.Checkpoint.Allowed+o.Checkpoint.Cost)))
}

func (t *attempt) jobTime(wall time.Duration) time.Duration {
	return time.Duration(float64(wall) * t.speed)
}

func (t *attempt) wallTime(job time.Duration) time.Duration {
	return time.Duration(float64(job) / t.speed)
}

func (t *attempt) setOrders(o orders) {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.ordersChange)
	t.orders, t.ordersChange = o, make(chan struct{})
}

// current returns the orders, and a channel that is closed when they change.
func (t *attempt) current() (orders, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.orders, t.ordersChange
}

// until returns a context that ends once the orders meet the condition.
func (t *attempt) until(ctx context.Context, met func(orders) bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	o, changed := t.current()
	if met(o) {
		cancel()
	}
	go func() {
		defer cancel()
		for !met(o) {
			select {
			case <-ctx.Done():
				return
			case <-changed:
				o, changed = t.current()
			}
		}
	}()
	return ctx, cancel
}

func (t *attempt) snapshot() wire.AttemptStatus {
	t.mu.Lock()
	defer t.mu.Unlock()
	status := t.status
	if !t.workingSince.IsZero() {
		status.Work += t.jobTime(time.Since(t.workingSince))
	}
	return status
}

// update changes the status and has it written.
func (t *attempt) update(change func(*wire.AttemptStatus)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.status
	change(&t.status)
	if t.status.Warning != before.Warning && t.status.Warning != "" {
		t.agent.Logger.Warn(t.status.Warning, "attempt", t.id)
	}
	nudge(t.agent.changed)
}

func (t *attempt) warn(format string, args ...any) {
	t.update(func(s *wire.AttemptStatus) { s.Warning = fmt.Sprintf(format, args...) })
}

func (t *attempt) measure(p *program) {
	usage := p.usage()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.status.CPU, t.status.Memory = max(t.status.CPU, p.earlierCPU+usage.CPU), max(t.status.Memory, usage.Memory)
}

func (t *attempt) startClock() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.workingSince = time.Now()
}

// stopClock returns the work done so far.
func (t *attempt) stopClock() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.workingSince.IsZero() {
		t.status.Work += t.jobTime(time.Since(t.workingSince))
		t.workingSince = time.Time{}
	}
	return t.status.Work
}
