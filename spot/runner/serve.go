package runner

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/spot/internal/core"
)

// ServeOptions say for how long Serve goes on.
type ServeOptions struct {
	// UntilIdle makes Serve return nil once there is no job that it can run, or another controller has the state.
	UntilIdle bool
}

// Serve is the state's controller: it runs every job, whoever submits it, and
// returns nil when ctx ends. The jobs that this Runner has submitted without
// Detach then stop with a last checkpoint; the instances of the others run on
// for the next controller to adopt. It returns ErrLocked if another process
// holds the state, unless Options.Standby is set.
func (r *Runner) Serve(ctx context.Context, opts ServeOptions) error {
	ctx, done, err := r.attend(ctx)
	if err != nil {
		return err
	}
	defer done()
	r.countServing(1)
	defer r.countServing(-1)
	for standing := false; ctx.Err() == nil; standing = true {
		var again bool
		s, err := r.join(ctx, true)
		switch {
		case err == nil:
			again, err = r.serve(ctx, s, opts)
		case opts.UntilIdle && errors.Is(err, ErrLocked):
			// A holder that is no controller, such as Cancel, will soon be done.
			attended, attendedErr := r.store.Attended(ctx)
			again, err = !attended && attendedErr == nil, attendedErr
		case r.opts.Standby && (standing || errors.Is(err, ErrLocked)):
			again = true
		}
		if !again && ctx.Err() == nil {
			return err
		}
		_ = retry.Sleep(ctx, min(r.inboxPoll(), time.Second))
	}
	if r.closing.Err() != nil {
		return errClosed
	}
	return nil
}

func (r *Runner) countServing(change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.serving += change
}

// serve is one spell as the controller. It reports whether there should be another.
func (r *Runner) serve(ctx context.Context, s *session, opts ServeOptions) (again bool, err error) {
	s.start()
	for idle := false; !idle; idle = opts.UntilIdle && s.Idle() {
		select {
		case <-time.After(r.inboxPoll()):
		case <-s.done:
			r.leave(s)
			return r.opts.Standby && errors.Is(s.err, ErrLocked), s.err
		case <-ctx.Done():
			if r.closing.Err() == nil {
				r.stopOwn(context.WithoutCancel(ctx), s)
			}
			r.leave(s)
			return false, nil
		}
	}
	r.leave(s)
	// A job may have been submitted just now, by somebody who saw this controller and so started none.
	notices, err := core.Inbox.Intact(ctx, r.store, core.StateScope)
	return slices.ContainsFunc(notices, func(n *core.Notice) bool { return !s.PassedOver(*n) }), err
}

// stopOwn winds down the jobs that this Runner has submitted without Detach, and that nobody waits for.
func (r *Runner) stopOwn(ctx context.Context, s *session) {
	r.mu.Lock()
	own := slices.DeleteFunc(slices.Collect(maps.Values(r.watches)), func(w *watch) bool { return w.run == 0 || w.waiters > 0 })
	r.mu.Unlock()
	var stopping errgroup.Group
	for _, w := range own {
		stopping.Go(func() error { return (&follower{Runner: r, session: s}).stop(ctx, w) })
	}
	if err := stopping.Wait(); err != nil && r.closing.Err() == nil {
		r.opts.Logger.Warn("stopping a job", "error", err)
	}
}
