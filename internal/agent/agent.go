// Package agent runs on an instance. It follows the wire.Control in a bucket:
// it restores, runs and checkpoints attempts, and reports a wire.Status.
package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"gocloud.dev/blob"

	"github.com/tenure/tenure/internal/criu"
	"github.com/tenure/tenure/internal/dataset"
	"github.com/tenure/tenure/internal/format"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

const (
	// requestTimeout bounds a request for a small object.
	requestTimeout = 30 * time.Second
	// drainLimit bounds the last checkpoints of an agent that is leaving, unless a job grants more.
	drainLimit = 2 * time.Minute

	writingStatus = "writing the status"
)

// beforeControl holds until a Control is read, so that an instance that never gets one still ends.
var beforeControl = wire.Control{Speed: 1, Poll: 250 * time.Millisecond, Heartbeat: 10 * time.Second, Idle: 15 * time.Minute}

// Options are an instance's settings.
type Options struct {
	Prefix string // of the instance's objects
	Dir    string // holds the attempts' folders
	// Notice is closed when the cloud announces a revocation. Every attempt
	// takes a checkpoint, and goes on.
	Notice <-chan struct{}
	// Shutdown is closed when the machine is going down. Every attempt takes a
	// checkpoint and stops, and Run returns.
	Shutdown <-chan struct{}
	// MaxLifetime is the wall time by which Run returns, after last checkpoints. 0 is no limit.
	MaxLifetime time.Duration
	// InImage is the container image that the agent itself runs in, if any.
	// Tasks that ask for it run beside the agent.
	InImage string
	Logger  *slog.Logger
}

type agent struct {
	Options
	bucket    *blob.Bucket
	store     *checkpoint.Store
	changed   chan struct{} // the status should be written
	ended     chan struct{} // an attempt is over
	running   sync.WaitGroup
	failing   sync.Map // by activity
	checkCRIU func() error
	cache     *dataset.Cache
	settingUp chan struct{} // full while a set-up runs
	// moved is the bytes of the saves and restores so far. A restore counts as its files' size, before compression.
	moved atomic.Int64

	mu       sync.Mutex
	control  wire.Control
	status   wire.Status          // without Attempts
	attempts []*attempt           // those that have left the queue
	earlier  []wire.AttemptStatus // from before the agent was restarted
}

// Run returns nil when the instance should end: it was idle for too long, shut
// down, or reached its lifetime. The end of ctx is like a power cut: programs
// are killed and nothing more is written.
func Run(ctx context.Context, bucket *blob.Bucket, opts Options) (err error) {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if opts.Dir, err = filepath.Abs(opts.Dir); err != nil {
		return err
	}
	if err := os.MkdirAll(opts.Dir, 0o700); err != nil {
		return err
	}
	// Links in a task's folders are judged by their real paths.
	opts.Dir, err = filepath.EvalSymlinks(opts.Dir)
	if err != nil {
		return err
	}
	a := &agent{
		Options: opts, bucket: bucket, store: checkpoint.NewStore(bucket), control: beforeControl,
		changed: make(chan struct{}, 1), ended: make(chan struct{}, 1),
		cache: dataset.NewCache(filepath.Join(opts.Dir, "data"), bucket), settingUp: make(chan struct{}, 1),
	}
	defer func() { a.logFailure("removing the cached data", a.cache.Close()) }()
	alive, stop := context.WithCancel(ctx)
	defer stop()
	a.checkCRIU = sync.OnceValue(func() error { return criu.Check(alive, a.Dir) })
	var loops sync.WaitGroup
	controls, failure := make(chan wire.Control), make(chan error, 1)
	loops.Go(func() {
		if a.recall(alive) == nil {
			loops.Go(func() { a.report(alive) })
			failure <- a.poll(alive, controls)
		}
	})
	err = a.follow(alive, controls, failure)
	stop()
	a.running.Wait()
	loops.Wait()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	a.status.Exited = true
	last, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	a.logFailure("writing the last status", keepTrying(last, func() error { return a.writeStatus(last) }))
	return err
}

// follow applies orders and events until the instance should end.
func (a *agent) follow(ctx context.Context, controls <-chan wire.Control, failure <-chan error) error {
	var lifetime, deadline <-chan time.Time
	margin := min(drainLimit, a.MaxLifetime/10)
	if a.MaxLifetime > 0 {
		lifetime = time.After(a.MaxLifetime - margin)
	}
	notice, shutdown, idleSince := a.Notice, a.Shutdown, time.Now()
	var machine machineState
	for {
		var idle <-chan time.Time
		switch {
		case a.busy():
			idleSince = time.Time{}
		case machine.leaving:
			return nil
		case a.control.Idle > 0:
			idleSince = cmp.Or(idleSince, time.Now())
			idle = time.After(time.Until(idleSince.Add(a.control.Idle)))
		}
		control := a.control
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-failure:
			return err
		case <-idle:
			a.Logger.Info("leaving: nothing to run")
			return nil
		case <-deadline:
			return nil
		case <-a.ended:
		case control = <-controls:
		case <-notice:
			a.Logger.Info("revocation announced")
			notice, machine.notice = nil, true
		case <-shutdown:
			a.Logger.Info("leaving: shutdown")
			shutdown, deadline = nil, cmp.Or(deadline, time.After(a.drainTime()))
			machine = machineState{notice: true, leaving: true, shutdown: true}
		case <-lifetime:
			a.Logger.Info("leaving: lifetime reached")
			machine.leaving, deadline = true, time.After(margin)
		}
		a.apply(ctx, control, machine)
	}
}

// drainTime is the most that a shutdown waits for last checkpoints.
func (a *agent) drainTime() time.Duration {
	limit := drainLimit
	for _, t := range a.attempts {
		if !t.snapshot().Phase.Over() {
			limit = max(limit, 2*t.patience())
		}
	}
	return limit
}

func (a *agent) busy() bool {
	return slices.ContainsFunc(a.attempts, func(t *attempt) bool { return !t.snapshot().Phase.Over() })
}

// apply starts, updates and drops attempts.
func (a *agent) apply(ctx context.Context, control wire.Control, machine machineState) {
	a.mu.Lock()
	defer a.mu.Unlock()
	previous := map[string]*attempt{}
	for _, t := range a.attempts {
		previous[t.id] = t
	}
	free := control.Slots
	for _, order := range control.Attempts {
		if t := previous[order.ID]; t != nil && !t.snapshot().Phase.Over() {
			free--
		}
	}
	var attempts []*attempt
	listed := map[string]bool{}
	for _, order := range control.Attempts {
		if listed[order.ID] {
			continue
		}
		listed[order.ID] = true
		wanted := orders{order, machine, control.Heartbeat}
		t, known := previous[order.ID]
		delete(previous, order.ID)
		switch {
		case known:
			t.setOrders(wanted)
		case control.Slots == 0 || a.ranEarlier(order.ID):
			t = a.begin(ctx, wanted, control.Speed)
		case order.Withdraw || wanted.stopping() || machine.notice:
			t = a.withdraw(wanted)
		case free > 0:
			t = a.begin(ctx, wanted, control.Speed)
			free--
		default:
			continue
		}
		attempts = append(attempts, t)
	}
	for _, t := range previous {
		t.drop()
	}
	a.control, a.attempts = control, attempts
	a.status.ControlVersion, a.status.Notice = control.Version, machine.notice
	nudge(a.changed)
}

func (a *agent) ranEarlier(id string) bool {
	return slices.ContainsFunc(a.earlier, func(s wire.AttemptStatus) bool { return s.ID == id })
}

// withdraw returns an attempt that is over without having begun.
func (a *agent) withdraw(o orders) *attempt {
	return &attempt{
		agent: a, id: o.ID, drop: func() {}, orders: o, ordersChange: make(chan struct{}),
		status: wire.AttemptStatus{ID: o.ID, Phase: wire.PhaseStopped, Withdrawn: true},
	}
}

// recall reads what an earlier agent on this instance reported, as after a
// reboot: beats must go on growing, and no attempt may run twice.
func (a *agent) recall(ctx context.Context) error {
	return keepTrying(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		status, err := link.ReadStatus(ctx, a.bucket, a.Prefix)
		a.logFailure("reading the bucket", err)
		a.mu.Lock()
		defer a.mu.Unlock()
		a.status.Beat, a.earlier = status.Beat, status.Attempts
		return err
	})
}

// poll sends each new Control. It fails only on one that it cannot understand.
func (a *agent) poll(ctx context.Context, controls chan<- wire.Control) error {
	current, seen := beforeControl, false
	for {
		control, err := a.readControl(ctx)
		if errors.Is(err, format.ErrNewer) {
			return err
		}
		a.logFailure("reading orders", err)
		if err == nil && (!seen || control.Version > current.Version) {
			current, seen = control, true
			select {
			case controls <- control:
			case <-ctx.Done():
			}
		}
		if err := retry.Sleep(ctx, current.Poll); err != nil {
			return err
		}
	}
}

func (a *agent) readControl(ctx context.Context) (control wire.Control, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	key := wire.ControlKey(a.Prefix)
	data, err := a.bucket.ReadAll(ctx, key)
	if err != nil {
		return control, err
	}
	err = json.Unmarshal(data, &control)
	control.Speed = cmp.Or(max(0, control.Speed), beforeControl.Speed)
	control.Poll = cmp.Or(max(0, control.Poll), beforeControl.Poll)
	control.Heartbeat = cmp.Or(max(0, control.Heartbeat), beforeControl.Heartbeat)
	return control, errors.Join(err, format.Check(key, control.Format, wire.ControlFormat))
}

// report writes the status on every change and heartbeat.
func (a *agent) report(ctx context.Context) {
	for ctx.Err() == nil {
		control := a.latestControl()
		heartbeat, poll := control.Heartbeat, control.Poll
		// Short tasks change the status far more often than it is read, or than a bucket lets one object be written.
		pause := min(poll, heartbeat) / 5
		if retry.Sleep(ctx, pause) != nil {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-a.changed:
		case <-time.After(heartbeat - pause):
		}
		_ = keepTrying(ctx, func() error { // gives up only when ctx ends
			err := a.writeStatus(ctx)
			a.logFailure(writingStatus, err)
			return err
		})
	}
}

func (a *agent) writeStatus(ctx context.Context) error {
	a.mu.Lock()
	a.status.Beat++
	status := a.status
	for _, t := range a.attempts {
		status.Attempts = append(status.Attempts, t.snapshot())
	}
	if a.attempts == nil && status.ControlVersion == 0 {
		status.Attempts = a.earlier
	}
	a.mu.Unlock()
	status.Format, status.Queues = wire.Format, true
	status.Transferred = a.moved.Load() + a.cache.Fetched()
	data, err := json.Marshal(status)
	if err != nil {
		return err
	}
	return put(ctx, a.bucket, wire.StatusKey(a.Prefix), "application/json", data)
}

func (a *agent) latestControl() wire.Control {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.control
}

// logFailure logs the first of a run of failures at one activity.
func (a *agent) logFailure(doing string, err error) {
	if err == nil || errors.Is(err, context.Canceled) {
		a.failing.Delete(doing)
	} else if _, before := a.failing.Swap(doing, true); !before {
		a.Logger.Warn(doing, "error", err)
	}
}

func put(ctx context.Context, bucket *blob.Bucket, key, contentType string, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return bucket.WriteAll(ctx, key, data, &blob.WriterOptions{ContentType: contentType})
}

// keepTrying repeats step until it succeeds, fails with backoff.Permanent, or ctx ends.
func keepTrying(ctx context.Context, step func() error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 20*time.Millisecond, 2*time.Second
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, step() },
		backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
	return err
}

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
