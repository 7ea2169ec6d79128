package shell

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/artifact"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
)

const (
	parallelLoads = 4
	// blockedPause is the wall time after which a job that could not be run is tried again.
	blockedPause = 30 * time.Second
)

// A pendingJob is waiting to be loaded.
type pendingJob struct {
	revision  int
	loading   bool
	blocked   bool
	notBefore time.Time
}

// A load is the outcome of reading a job and opening its site.
type load struct {
	id string
	core.Loaded
	err error
}

func (c *Controller) expect(id string, revision int) {
	if c.Only != "" && id != c.Only {
		return
	}
	if c.pending[id] == nil {
		c.pending[id] = &pendingJob{}
	}
	if p := c.pending[id]; revision > p.revision {
		p.revision, p.blocked, p.notBefore = revision, false, time.Time{}
	}
}

// PassedOver reports whether the Controller has seen a notice, and cannot run its job.
func (c *Controller) PassedOver(n core.Notice) bool {
	revision, blocked := c.passedOver.Load(n.Job)
	return blocked && revision.(int) >= n.Revision
}

func (c *Controller) expectsAny() bool {
	for _, p := range c.pending {
		if !p.blocked {
			return true
		}
	}
	return false
}

// readInbox returns what users have changed, and begins to load the jobs that the core lacks.
// A database that fails now is asked again at the next poll.
func (c *Controller) readInbox(ctx context.Context) (inputs []core.Input) {
	c.inboxReadAt = time.Now()
	limits, err := core.StateLimits.Get(ctx, c.Store, core.StateScope, core.Singleton)
	if limits != nil && *limits != c.limits {
		c.limits, inputs = *limits, append(inputs, core.LimitsSet{Limits: *limits})
	}
	notices, inboxErr := core.Inbox.Intact(ctx, c.Store, core.StateScope)
	if err := errors.Join(err, inboxErr); err != nil {
		c.Logger.Debug("reading the inbox", "error", err)
		return inputs // no job starts without the limits
	}
	revised := map[string]bool{}
	for _, notice := range notices {
		switch obeyed, inCore := c.core.Has(notice.Job); {
		case !inCore:
			c.expect(notice.Job, notice.Revision)
		case obeyed < notice.Revision && !revised[notice.Job]:
			revised[notice.Job] = true
			if input, err := c.revise(ctx, notice.Job); err == nil {
				inputs = append(inputs, input)
			} else {
				c.Logger.Warn("reading an order", "job", notice.Job, "error", err)
			}
		}
	}
	c.beginLoads(ctx)
	return inputs
}

func (c *Controller) revise(ctx context.Context, id string) (revised core.Revised, err error) {
	stored, err := core.LoadHeader(ctx, c.Store, id)
	revised.Request = stored.Request
	if err == nil && stored.Request.Want == core.WantRun {
		revised.Spec, err = c.Host.Spec(ctx, stored.Request)
	}
	return revised, err
}

func (c *Controller) beginLoads(ctx context.Context) {
	free := parallelLoads
	for _, p := range c.pending {
		if p.loading {
			free--
		}
	}
	for id, p := range c.pending {
		if free > 0 && !p.loading && !time.Now().Before(p.notBefore) {
			p.loading = true
			free--
			c.running.Go(func() { send(ctx, c.loads, c.load(ctx, id)) })
		}
	}
}

// load runs beside the loop. That is safe, since nothing writes the records of a job that is not in the core.
func (c *Controller) load(ctx context.Context, id string) (l load) {
	l.id = id
	l.Stored, l.err = core.LoadHeader(ctx, c.Store, id)
	if l.err != nil {
		l.Request = nil
		return l
	}
	l.err = l.LoadBody(ctx, c.Store)
	if errors.Is(l.err, record.ErrDamaged) {
		l.Leases, _ = core.Leases.Intact(ctx, c.Store, id) // they only tell whether it can end at once
	}
	if l.err == nil {
		l.Spec, l.err = c.Host.Spec(ctx, l.Request)
	}
	if l.err == nil {
		l.err = c.openSite(ctx, &l.Loaded)
	}
	l.Delivers = c.Host.Delivers(l.Request)
	if l.err != nil || !l.Delivers || l.Job == nil {
		return l
	}
	artifact.RemovePartial(l.Request.Output, id)
	if l.Request.Run > l.Job.Run {
		l.Missing = missingOutputs(ctx, l.Request.Output, l.Tasks)
	}
	return l
}

func (c *Controller) openSite(ctx context.Context, l *core.Loaded) error {
	site, err := c.sites.obtain(l.Request.Site.Key(), func() (*Site, error) { return c.Host.OpenSite(ctx, l.Request) })
	if err == nil {
		l.Profile, err = site.Profile, site.Covers(l.Leases)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrCannotRun, err)
	}
	return nil
}

// admit turns a load into the core's input, unless it has to be repeated.
func (c *Controller) admit(ctx context.Context, l load) []core.Input {
	p := c.pending[l.id]
	p.loading = false
	defer c.beginLoads(ctx)
	lasting := errors.Is(l.err, ErrCannotRun) || errors.Is(l.err, record.ErrDamaged)
	if l.err != nil && !lasting {
		c.Logger.Warn("loading a job", "job", l.id, "error", l.err)
		p.notBefore = time.Now().Add(time.Second)
		return nil
	}
	if l.Request != nil {
		if latest, _ := core.Requests.Get(ctx, c.Store, core.StateScope, l.id); latest != nil && latest.Revision > l.Request.Revision {
			return nil
		}
		p.revision = l.Request.Revision
	}
	if l.err == nil {
		delete(c.pending, l.id)
		return []core.Input{l.Loaded}
	}
	p.blocked, p.notBefore = true, time.Now().Add(blockedPause)
	c.passedOver.Store(l.id, p.revision)
	if l.Request == nil {
		c.Host.Blocked(l.id, l.err)
		return nil
	}
	blocked := core.Blocked{Stored: l.Stored, Why: l.err.Error()}
	if blocked.Ends() {
		delete(c.pending, l.id)
	} else {
		c.Host.Blocked(l.id, l.err)
	}
	return []core.Input{blocked}
}
