package agent

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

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

type attempt struct {
	agent *agent
	id    string
	dir   string
	speed float64
	drop  context.CancelFunc
	// base is the newest manifest saved or restored. One goroutine at a time uses it.
	base string

	mu           sync.Mutex
	orders       orders
	ordersChange chan struct{} // closed and replaced with the orders
	status       wire.AttemptStatus
	workingSince time.Time // zero while the program stands still
}

// begin starts an attempt. The caller holds a.mu.
func (a *agent) begin(ctx context.Context, o orders, speed float64) *attempt {
	t := &attempt{
		agent: a, id: o.ID, dir: filepath.Join(a.Dir, "attempt-"+url.QueryEscape(o.ID)), speed: speed,
		orders: o, ordersChange: make(chan struct{}), status: wire.AttemptStatus{ID: o.ID, Phase: wire.PhaseStarting},
	}
	ctx, t.drop = context.WithCancel(ctx)
	earlier := slices.IndexFunc(a.earlier, func(s wire.AttemptStatus) bool { return s.ID == o.ID })
	if earlier >= 0 {
		if t.status = a.earlier[earlier]; !t.status.Phase.Over() {
			t.status.Phase, t.status.Warning = wire.PhaseStopped, "the agent was restarted"
		}
	}
	a.running.Go(func() {
		if earlier < 0 {
			t.finish(t.run(ctx))
		}
		<-ctx.Done()
		a.logFailure("removing an attempt's folder", os.RemoveAll(t.dir))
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

func (t *attempt) run(ctx context.Context) error {
	log, err := newLog(ctx, t)
	if err != nil {
		return err
	}
	defer log.close()
	wanted, cancel := t.until(ctx, func(o orders) bool { return o.Stop == wire.StopNow })
	defer cancel()
	starting, cancel := t.until(ctx, orders.stopping)
	defer cancel()
	p, err := t.start(starting, log)
	if err != nil {
		if starting.Err() != nil {
			return errStopped
		}
		return err
	}
	if err := t.supervise(ctx, wanted, p); err != nil {
		return log.explain(err)
	}
	_, err = t.save(wanted, checkpoint.Dirs{Output: t.dirs().Output}, t.snapshot().Work, true)
	return err
}

// supervise checkpoints the program until it exits or has to stop. It returns
// nil if the program has finished its work.
func (t *attempt) supervise(ctx, wanted context.Context, p *program) error {
	// A checkpoint that is already copied is uploaded even after the program has ended.
	taking, stopTaking := context.WithCancel(wanted)
	defer stopTaking()
	s := &saver{attempt: t, program: p}
	saverDone := make(chan struct{})
	go func() {
		defer close(saverDone)
		s.run(taking, wanted)
	}()
	stopping, cancel := t.until(ctx, orders.stopping)
	defer cancel()
	stopOrdered := stopping.Done()

	exited := false
	for pause, waiting := 10*time.Millisecond, true; waiting; pause = min(2*pause, 2*time.Second) {
		select {
		case <-p.exited:
			exited, waiting = true, false
		case <-wanted.Done():
			waiting = false
		case <-saverDone:
			waiting = false
		case <-stopOrdered:
			stopOrdered = nil
			defer time.AfterFunc(t.patience(), stopTaking).Stop()
		case <-time.After(pause):
			t.measure(p)
		}
	}
	stopTaking()
	t.stopClock()
	<-saverDone
	t.stopClock()
	if !exited {
		t.measure(p)
		p.terminate(ctx)
	}
	p.close()
	t.measure(p)
	if !exited || t.interrupted(ctx, p) {
		return errStopped
	}
	t.update(func(s *wire.AttemptStatus) { s.ExitCode = p.exitCode() })
	return p.err
}

// interrupted reports whether the machine, not the program, may be the cause
// of its exit. A shutdown signals every process, and some programs then exit 0
// with their work undone.
func (t *attempt) interrupted(ctx context.Context, p *program) bool {
	if code := p.exitCode(); code == 128+int(syscall.SIGTERM) {
		// The agent's own SIGTERM may be a moment behind.
		shutdown, cancel := t.until(ctx, func(o orders) bool { return o.shutdown })
		defer cancel()
		_ = sleep(shutdown, time.Second)
	}
	o, _ := t.current()
	return ctx.Err() != nil || o.shutdown || o.notice && p.exitCode() > 128
}

// save uploads dirs as the next manifest, waiting out a bucket that fails.
func (t *attempt) save(ctx context.Context, dirs checkpoint.Dirs, work time.Duration, result bool) (info checkpoint.Info, err error) {
	o, _ := t.current()
	opts := checkpoint.SaveOptions{Prefix: o.Prefix, Sequence: t.snapshot().Checkpoints + 1, Work: work, Result: result, Base: t.base}
	err = t.waitOutBucket(ctx, func() error {
		info, err = t.agent.store.Save(ctx, dirs, opts)
		return err
	})
	return info, err
}

func (t *attempt) waitOutBucket(ctx context.Context, step func() error) error {
	return retry(ctx, func() error {
		err := step()
		if errors.Is(err, checkpoint.ErrBucket) && ctx.Err() == nil {
			t.warn("%v", err)
			return err
		}
		return backoff.Permanent(err)
	})
}

func (t *attempt) dirs() checkpoint.Dirs { return dirsIn(t.dir) }

func dirsIn(dir string) checkpoint.Dirs {
	return checkpoint.Dirs{Checkpoint: filepath.Join(dir, "checkpoint"), Output: filepath.Join(dir, "output")}
}

func (t *attempt) workDir() string { return filepath.Join(t.dir, "work") }

// requestFile has a folder of its own, in which any removal is an answer.
func (t *attempt) requestFile() string { return filepath.Join(t.dir, "requests", "checkpoint") }

// patience is the wall time after which a request counts as ignored.
func (t *attempt) patience() time.Duration {
	o, _ := t.current()
	return max(5*time.Second, t.wallTime(max(time.Minute, 3*o.Checkpoint.Cost)))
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
	t.status.CPU, t.status.Memory = max(t.status.CPU, usage.CPU), max(t.status.Memory, usage.Memory)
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
