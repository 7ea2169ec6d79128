// Package simagent is an agent whose tasks only let time pass. It speaks to a
// controller exactly as the real one does, so that under testing/synctest days
// of work on a thousand instances take seconds.
package simagent

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"gocloud.dev/blob"

	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

// Options describe the simulated program.
type Options struct {
	// Work is how long an attempt's task computes in all.
	Work func(wire.Attempt) time.Duration
	// Fails, if set, reports whether an attempt ends in failure rather than success.
	Fails func(wire.Attempt) bool
	// Checkpoint and Restart are how long the program stands still to save and to start.
	Checkpoint, Restart time.Duration
	// SavesEvery, if set, is the work between the program's own saves, which are all that a checkpoint keeps.
	SavesEvery time.Duration
	// CPU is the instance's features. If it lacks any of Needs, no checkpoint can be restored on it.
	CPU, Needs []string
	// Notice is closed to announce a revocation.
	Notice <-chan struct{}
}

type agent struct {
	Options
	bucket  *blob.Bucket
	store   *checkpoint.Store
	control wire.Control
	status  wire.Status
	runs    []*run
	changed bool
}

type run struct {
	wire.AttemptStatus
	order        wire.Attempt
	since        time.Time     // when Work was last brought up to date, or when the present pause ends
	takenAt      time.Duration // the work when the last checkpoint was taken
	saving       bool
	savesOrdered int
	noticeSaved  bool
}

// Run follows the Control under prefix until ctx ends, which is a kill -9, or until it has been idle for too long.
func Run(ctx context.Context, bucket *blob.Bucket, prefix string, opts Options) {
	a := &agent{Options: opts, bucket: bucket, store: checkpoint.NewStore(bucket), control: wire.Control{Poll: time.Second}}
	lastBeat, lastBusy := time.Time{}, time.Now()
	for !a.status.Exited {
		a.readControl(ctx, prefix)
		sleep := a.control.Poll
		a.dequeue()
		for _, r := range a.runs {
			if r.active() {
				sleep, lastBusy = min(sleep, a.advance(ctx, r)), time.Now()
			}
		}
		a.status.Exited = a.control.Idle > 0 && time.Since(lastBusy) > a.control.Idle
		if a.changed || a.status.Exited || time.Since(lastBeat) >= a.control.Heartbeat {
			a.changed, lastBeat = a.writeStatus(ctx, prefix) != nil, time.Now()
		}
		select {
		case <-ctx.Done():
			return
		case <-a.Notice:
			a.Notice, a.status.Notice, a.changed = nil, true, true
		case <-retry.After(sleep):
		}
	}
}

func (a *agent) readControl(ctx context.Context, prefix string) {
	var control wire.Control
	data, err := a.bucket.ReadAll(ctx, wire.ControlKey(prefix))
	if err != nil || json.Unmarshal(data, &control) != nil || control.Version <= a.control.Version {
		return
	}
	var runs []*run
	for _, order := range control.Attempts {
		r := &run{AttemptStatus: wire.AttemptStatus{ID: order.ID}}
		if i := slices.IndexFunc(a.runs, func(r *run) bool { return r.ID == order.ID }); i >= 0 {
			r = a.runs[i]
		}
		r.order = order
		runs = append(runs, r)
	}
	a.control, a.runs, a.changed = control, runs, true
}

// active reports whether r holds a slot. A queued run has no phase.
func (r *run) active() bool { return r.Phase != "" && !r.Phase.Over() }

// dequeue begins the queued runs for which there are slots.
func (a *agent) dequeue() {
	free := a.control.Slots
	for _, r := range a.runs {
		if r.active() {
			free--
		}
	}
	for _, r := range a.runs {
		switch {
		case r.Phase != "":
		case a.control.Slots > 0 && (r.order.Withdraw || r.order.Stop != "" || a.status.Notice):
			r.Withdrawn = true
			a.enter(r, wire.PhaseStopped)
		case a.control.Slots == 0 || free > 0:
			a.enter(r, wire.PhaseStarting)
			r.since = r.since.Add(a.Restart)
			free--
		}
	}
}

func (a *agent) writeStatus(ctx context.Context, prefix string) error {
	a.status.Format, a.status.ControlVersion, a.status.Attempts = wire.Format, a.control.Version, nil
	a.status.Beat++
	a.status.Queues = true
	for _, r := range a.runs {
		if r.Phase != "" {
			a.status.Attempts = append(a.status.Attempts, r.AttemptStatus)
		}
	}
	data, err := json.Marshal(a.status)
	if err != nil {
		return err
	}
	return a.bucket.WriteAll(ctx, wire.StatusKey(prefix), data, &blob.WriterOptions{ContentType: "application/json"})
}

// advance brings r up to the present and returns the time until its next step.
func (a *agent) advance(ctx context.Context, r *run) time.Duration {
	now := time.Now()
	switch {
	case r.order.Stop == wire.StopNow:
		return a.enter(r, wire.PhaseStopped)
	case now.Before(r.since):
		return r.since.Sub(now)
	case r.Phase == wire.PhaseStarting:
		return a.restore(ctx, r)
	case r.saving:
		return a.commit(ctx, r)
	}
	total := a.Work(r.order)
	r.Work, r.since = min(total, r.Work+now.Sub(r.since)), now
	if r.Work == total {
		return a.finish(ctx, r)
	}
	mark := min(total, r.nextMark(total))
	ordered := r.order.Stop != "" || r.order.CheckpointNow > r.savesOrdered || a.status.Notice && !r.noticeSaved
	switch {
	case r.order.Checkpoint.Mode == wire.ModeNone && r.order.Stop != "":
		return a.enter(r, wire.PhaseStopped)
	case r.order.Checkpoint.Mode == wire.ModeNone:
		return total - r.Work
	case ordered || r.Work >= mark:
		r.saving, r.since = true, now.Add(a.Checkpoint)
		r.savesOrdered, r.noticeSaved = r.order.CheckpointNow, a.status.Notice
		return a.Checkpoint
	}
	return mark - r.Work
}

func (r *run) nextMark(never time.Duration) time.Duration {
	for _, mark := range r.order.Schedule.At {
		if mark > r.takenAt {
			return mark
		}
	}
	if r.order.Schedule.Every > 0 {
		return r.takenAt + r.order.Schedule.Every
	}
	return never
}

func (a *agent) enter(r *run, phase wire.Phase) time.Duration {
	r.Phase, r.since, a.changed = phase, time.Now(), true
	return 0
}

func (a *agent) restore(ctx context.Context, r *run) time.Duration {
	r.CPUFeatures = a.CPU
	if len(r.order.Restore) > 0 {
		if slices.ContainsFunc(a.Needs, func(feature string) bool { return !slices.Contains(a.CPU, feature) }) {
			r.CPUNeeded = a.Needs
			return a.enter(r, wire.PhaseStopped)
		}
		info, err := a.store.Restore(ctx, r.order.Restore[0], checkpoint.Dirs{})
		if err != nil {
			return a.control.Poll
		}
		r.Restored, r.Work = info.Key, info.Work
		r.CheckpointWork, r.takenAt = info.Work, info.Work
	}
	return a.enter(r, wire.PhaseRunning)
}

func (a *agent) save(ctx context.Context, r *run, result bool) error {
	work := r.Work
	if !result {
		work = work.Truncate(a.SavesEvery)
	}
	_, err := a.store.Save(ctx, checkpoint.Dirs{}, checkpoint.SaveOptions{Prefix: r.order.Prefix, Sequence: r.Checkpoints + 1, Work: work, Result: result})
	return err
}

func (a *agent) commit(ctx context.Context, r *run) time.Duration {
	if a.save(ctx, r, false) != nil {
		return a.control.Poll
	}
	r.saving, r.takenAt = false, r.Work
	r.CheckpointWork, r.CheckpointCost = r.Work.Truncate(a.SavesEvery), a.Checkpoint
	r.Checkpoints++
	if r.order.Stop != "" {
		return a.enter(r, wire.PhaseStopped)
	}
	return a.enter(r, wire.PhaseRunning)
}

func (a *agent) finish(ctx context.Context, r *run) time.Duration {
	if a.Fails != nil && a.Fails(r.order) {
		r.ExitCode, r.Error = 1, "exit status 1"
		return a.enter(r, wire.PhaseFailed)
	}
	if a.save(ctx, r, true) != nil {
		return a.control.Poll
	}
	return a.enter(r, wire.PhaseSucceeded)
}
