package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/artifact"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
	"github.com/tenure/tenure/spot/runner/internal/shell"
)

// windDownPatience is how long, beyond the time for last checkpoints, a job may take to stop.
const windDownPatience = 150 * time.Second

// Run is Submit and Wait. It returns when the job has ended or ctx has, with a
// nil error only if every task succeeded. If the state has a job of that name,
// Run resumes it: it adopts what still runs and repeats no finished task. A job
// whose commands, files or tasks have changed starts afresh, unless the old one
// is unfinished. Run returns ErrLocked if the job is being run already, and if
// another process holds the state unless Options.Standby or HandOver is set.
func (r *Runner) Run(ctx context.Context, job Job) (Report, error) {
	if err := job.Validate(); err != nil {
		return Report{}, err
	}
	ctx, done, err := r.attend(ctx)
	if err != nil {
		return Report{}, err
	}
	defer done()
	f := &follower{Runner: r}
	defer f.close()
	ended, err := f.claim(ctx, job.Name)
	if err != nil {
		return Report{}, err
	} else if ended != "" {
		return r.outcome(ctx, ended, nil)
	}
	w, err := r.submit(ctx, job, JobOptions{})
	if err != nil {
		return Report{}, err
	}
	return f.wait(ctx, w.id)
}

// Wait follows a job until it ends, and returns what Run would. An empty name
// is the latest job. While no other process is the state's controller, this one
// is, and runs all its jobs; they pause if Wait returns and nobody takes over.
//
// If ctx ends first, a job that this Runner has submitted without Detach stops
// with a last checkpoint. Any other is left running.
func (r *Runner) Wait(ctx context.Context, name string) (Report, error) {
	ctx, done, err := r.attend(ctx)
	if err != nil {
		return Report{}, err
	}
	defer done()
	_, job, err := r.find(ctx, name)
	if err != nil {
		return Report{}, err
	}
	if !r.watching(job.Request.ID) && job.Request.Standing(job.Job) != core.JobRunning {
		return r.outcome(ctx, job.Request.ID, nil)
	}
	if err := r.store.Upgrade(ctx, r.opts.Lease); err != nil {
		return Report{}, err
	}
	f := &follower{Runner: r}
	defer f.close()
	return f.wait(ctx, job.Request.ID)
}

// A follower is one call that waits for a job, as the controller or beside one.
type follower struct {
	*Runner
	session *session // nil while another process is the controller
	claimed string   // the name of the job that it runs
}

func (f *follower) close() {
	f.leave(f.session)
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.running, f.claimed)
}

// claim gets the right to run a job. A standby gets the ID of the job instead, if that was cancelled or failed meanwhile.
func (f *follower) claim(ctx context.Context, name string) (ended string, err error) {
	_, before, _ := f.find(ctx, name)
	for standing := false; ; standing = true {
		err = f.tryClaim(ctx, name)
		if standing {
			if _, now, findErr := f.find(ctx, name); findErr == nil && endedSince(before, now) {
				return now.Request.ID, nil
			}
		}
		// A standby outlasts a database that fails, as a controller does.
		if err == nil || !f.opts.Standby || !standing && !errors.Is(err, ErrLocked) {
			return "", err
		}
		if retry.Sleep(ctx, min(time.Second, f.opts.Lease)) != nil {
			return "", context.Cause(ctx)
		}
	}
}

// endedSince reports whether a job has been cancelled, or has failed, between two looks at it.
func endedSince(before, now core.Stored) bool {
	state := now.Request.Standing(now.Job)
	if before.Request != nil && before.Request.ID == now.Request.ID && before.Request.Revision == now.Request.Revision && before.Request.Standing(before.Job) == state {
		return false
	}
	return state == core.JobCancelled || state == core.JobFailed
}

func (f *follower) tryClaim(ctx context.Context, name string) (err error) {
	f.mu.Lock()
	taken := f.running[name] && f.claimed != name
	if !taken {
		f.running[name], f.claimed = true, name
	}
	f.mu.Unlock()
	alreadyRunning := fmt.Errorf("%w, and is running the job %q; wait for it, or cancel it", ErrLocked, name)
	if taken {
		return alreadyRunning
	}
	f.session, err = f.join(ctx, true)
	if !errors.Is(err, ErrLocked) || !f.opts.HandOver || f.opts.Standby {
		return err
	}
	if err := f.checkHandOver(ctx); err != nil {
		return err
	}
	_, job, err := f.find(ctx, name)
	if err == nil && job.Request.Standing(job.Job) == core.JobRunning && (job.Job == nil || job.Job.Waiting.For != core.WaitingForController) {
		return alreadyRunning
	}
	return nil
}

func (f *follower) wait(ctx context.Context, id string) (Report, error) {
	background := context.WithoutCancel(ctx)
	job, err := core.LoadHeader(background, f.store, id)
	if err != nil {
		return Report{}, err
	}
	w := f.watch(job.Request, cmp.Or(job.Job, &core.JobRecord{}).Events)
	defer f.unwatch(w)
	var interruption error
	err = f.follow(ctx, w)
	if err != nil && ctx.Err() != nil && f.closing.Err() == nil && f.news(w).run > 0 {
		interruption, err = context.Cause(ctx), f.stop(background, w)
	}
	if err != nil {
		report, _ := f.report(background, id) // the state may be what has failed
		return report, err
	}
	return f.outcome(background, id, cmp.Or(f.news(w).cause, interruption))
}

// follow returns nil once the job has ended.
func (f *follower) follow(ctx context.Context, w *watch) error {
	for {
		news := f.news(w)
		ended, err := f.look(ctx, w)
		if ended {
			return nil
		} else if news.blocked != nil {
			return news.blocked
		} else if errors.Is(err, record.ErrDamaged) || errors.Is(err, shell.ErrStateDeleted) {
			return err
		} else if err != nil && ctx.Err() == nil {
			f.opts.Logger.Warn("following the job", "error", err)
		}
		var poll <-chan time.Time
		var deposed <-chan struct{}
		if f.session != nil {
			deposed = f.session.done
		}
		if f.session == nil || err != nil {
			poll = time.After(f.inboxPoll())
		}
		select {
		case <-news.changed:
		case <-poll:
		case <-deposed:
			return f.session.err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// look reports whether the job has ended. It takes the state over if that is free.
func (f *follower) look(ctx context.Context, w *watch) (ended bool, err error) {
	if f.store.Deleted() && f.session == nil {
		return false, shell.ErrStateDeleted
	}
	job, err := core.LoadHeader(ctx, f.store, w.id)
	if err != nil {
		return false, err
	}
	ended = job.Request.Standing(job.Job) != core.JobRunning
	if f.session == nil && !ended {
		f.session, err = f.join(ctx, false)
		if errors.Is(err, ErrLocked) {
			err = nil
		}
	}
	if current := f.currentSession(); current != nil {
		current.Sync()
	}
	// A controller that has not started has published nothing, and what its predecessor stored comes first.
	err = cmp.Or(err, f.relay(ctx, w))
	if f.session != nil {
		f.session.start()
	}
	return ended, err
}

// stop orders a last checkpoint, and waits for the job to end.
func (f *follower) stop(ctx context.Context, w *watch) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(f.closing, func() { cancel(errClosed) })()
	patience, err := f.orderStop(ctx, w)
	if err != nil {
		return err
	}
	ctx, cancelWait := context.WithTimeoutCause(ctx, patience, errors.New("could not wind the job down, and instances may remain; run it again, or cancel it"))
	defer cancelWait()
	return f.follow(ctx, w)
}

// orderStop leaves alone a job that has been cancelled or submitted again. It returns how long to wait.
func (r *Runner) orderStop(ctx context.Context, w *watch) (patience time.Duration, err error) {
	run := r.news(w).run
	err = r.revise(ctx, w.id, func(job core.Stored, now record.Reader, _ *record.Batch) (bool, error) {
		cost := max(cmp.Or(job.Job, &core.JobRecord{}).CheckpointCost, time.Minute)
		if d, _ := loadDefinition(ctx, now, job.Request); d != nil {
			cost = max(cost, d.Job.Checkpoint.Cost)
		}
		patience = 2*cost + windDownPatience
		if job.Request.Run != run || job.Request.Want != core.WantRun || job.Request.Standing(job.Job) != core.JobRunning {
			return false, nil
		}
		job.Request.Want = core.WantStop
		return true, nil
	})
	return patience, err
}

// outcome reports on a job that has ended.
func (r *Runner) outcome(ctx context.Context, id string, cause error) (Report, error) {
	report, err := r.report(ctx, id)
	if err == nil {
		err = r.fetchOutputs(ctx, id)
	}
	switch {
	case err != nil || report.State == JobSucceeded:
		return report, err
	case cause != nil:
		return report, fmt.Errorf("%w: %s: %w", ErrUnfinished, report.Reason, cause)
	}
	return report, fmt.Errorf("%w: %s", ErrUnfinished, report.Reason)
}

// fetchOutputs delivers the results that a controller on another machine had to leave in the bucket.
func (r *Runner) fetchOutputs(ctx context.Context, id string) error {
	view, job, err := r.reload(ctx, id)
	if err != nil || job.Request.Host == "" || job.Request.Host != r.host() {
		return err
	}
	site := &shell.Site{}
	if _, err := r.openBucket(ctx, site, job.Request.Site.Bucket); err != nil {
		return err
	}
	defer site.Close()
	destination, err := site.Destination(ctx, job.Request.Output)
	if err != nil {
		return err
	}
	delivered := job.Job != nil && job.Job.Output == job.Request.Output
	return core.Tasks.Scan(ctx, view, id, "", func(row record.Row) error {
		t, err := core.Tasks.Decode(row)
		if err != nil || t.Result == nil || t.Delivered && delivered || t.Undeliverable != "" {
			return err
		}
		d := artifact.Delivery{Job: id, Manifest: t.Result.Manifest, Name: t.Name}
		if err := destination.Deliver(ctx, site.Checkpoints, d); err != nil {
			return fmt.Errorf("fetching the outputs of task %s: %w", t.Name, err)
		}
		return nil
	})
}
