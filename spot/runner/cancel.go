package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
	"github.com/tenure/tenure/spot/runner/internal/store"
)

const (
	// obeyPatience is how long a controller gets to end a cancelled job before Cancel terminates the instances itself.
	obeyPatience = 4 * time.Second
	cancelPoll   = 50 * time.Millisecond
)

// Cancel ends a job and terminates its instances, without a last checkpoint.
// What was saved before stays. The order is stored, and binds every controller.
// Cancel returns a nil error only once the instances are terminated, which it
// sees to itself if no controller does. An empty name is the latest job.
func (r *Runner) Cancel(ctx context.Context, name string) (Report, error) {
	_, job, err := r.find(ctx, name)
	if err != nil {
		return Report{}, err
	}
	id := job.Request.ID
	if job.Request.Standing(job.Job).Finished() {
		return r.report(ctx, id)
	}
	c := &cancellation{Runner: r, id: id}
	if err := c.order(ctx); err != nil {
		return Report{}, err
	}
	if err := c.await(ctx); err != nil {
		return Report{}, err
	}
	return r.report(ctx, id)
}

type cancellation struct {
	*Runner
	id string
	// format1 is set while a controller of the first release holds the state.
	format1 bool
	session *session
}

func (c *cancellation) order(ctx context.Context) error {
	err := c.store.Upgrade(ctx, c.opts.Lease)
	c.format1 = errors.Is(err, ErrLocked)
	if c.format1 {
		return c.store.CancelFormat1(ctx, c.id)
	} else if err != nil {
		return err
	}
	return c.revise(ctx, c.id, func(job core.Stored, _ record.Reader, _ *record.Batch) (bool, error) {
		changed := job.Request.Want != core.WantCancel && !job.Request.Standing(job.Job).Finished()
		job.Request.Want = core.WantCancel
		return changed, nil
	})
}

func (c *cancellation) await(ctx context.Context) error {
	defer func() {
		if c.session != nil {
			c.session.end()
		}
	}()
	began, failure := time.Now(), ErrLocked
	enforceAt := began.Add(max(obeyPatience, 3*c.opts.Poll))
	for retry.Sleep(ctx, cancelPoll) == nil {
		_, job, err := c.reload(ctx, c.id)
		switch {
		case err != nil:
			return err
		case job.Request.Standing(job.Job).Finished():
			return nil
		case job.Request.Want != core.WantCancel && !c.format1:
			return fmt.Errorf("the job %q has been submitted again", job.Request.Name)
		case time.Since(began) > windDownPatience:
			return fmt.Errorf("the cancellation is stored, but instances may remain: %w", failure)
		}
		c.takeOver(ctx)
		blocked := c.session != nil && c.session.PassedOver(core.Notice{Job: c.id})
		if c.format1 || !blocked && time.Now().Before(enforceAt) {
			continue
		}
		failure, enforceAt = c.enforce(ctx, job.Request), time.Now().Add(obeyPatience)
		if failure != nil && blocked {
			return fmt.Errorf("the cancellation is stored, but instances may remain: %w", failure)
		}
	}
	return ctx.Err()
}

// takeOver becomes a controller for this one job, if the state is free.
func (c *cancellation) takeOver(ctx context.Context) {
	if c.session != nil {
		return
	}
	if lock, err := c.store.Lock(ctx, store.LockOptions{Lease: c.opts.Lease, Errand: true}); err == nil {
		c.session, c.format1 = c.newSession(lock, host{Runner: c.Runner, cancelling: true}, c.id), false
		c.session.start()
	}
}

// enforce terminates the job's instances without holding the state, as its
// controller may be frozen or lack the provider. That settles the accounts later.
func (c *cancellation) enforce(ctx context.Context, request *core.Request) error {
	ctx, stop := context.WithTimeout(ctx, windDownPatience) // a provider may never answer
	defer stop()
	leases, err := core.Leases.Intact(ctx, c.store, c.id)
	if err != nil {
		return err
	}
	if err := c.terminateLeased(ctx, request, leases); err != nil {
		return err
	}
	return c.store.Update(ctx, func(now record.Reader, b *record.Batch) error {
		latest, err := core.Requests.Get(ctx, now, core.StateScope, c.id)
		if latest != nil && latest.Revision == request.Revision {
			latest.Enforced = true
			core.Requests.Put(b, core.StateScope, c.id, latest)
		}
		return err
	})
}

func (c *cancellation) terminateLeased(ctx context.Context, request *core.Request, leases []*core.LeaseRecord) error {
	held := map[string]*core.LeaseRecord{}
	for _, l := range leases {
		if l.Held() {
			held[l.Spec.ID] = l
		}
	}
	if len(held) == 0 {
		return nil
	}
	site, err := c.openSite(ctx, c.withProviders(request.Site))
	if err != nil {
		return err
	}
	defer site.Close()
	if err := site.Covers(leases); err != nil {
		return err
	}
	for _, l := range held {
		if l.CloudID != "" {
			err = errors.Join(err, site.Terminate(ctx, l.Spec.Market.Provider, l.CloudID))
		}
	}
	// The listing finds those whose launch is unanswered, and those that were too new to be terminated.
	tags := map[string]string{core.StateTag: c.store.ID}
	_, sweepErr := site.SweepOnce(ctx, tags, func(in drivers.Instance) bool { return held[in.LaunchID] != nil }, false)
	return errors.Join(err, sweepErr)
}
