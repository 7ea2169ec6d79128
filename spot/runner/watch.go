package runner

import (
	"context"

	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
)

// A watch is this Runner's interest in a job that it has submitted or waits for.
type watch struct {
	id, name string
	// published is the last batch of events handed on. Runner.publishing guards it, and Runner.mu the rest.
	published int
	waiters   int
	// run is the submission that the end of a context should stop, or 0.
	run int
	// changed is closed, and replaced, when the job ends in this Runner's
	// controller, perhaps of a cause, or when that finds it blocked.
	changed        chan struct{}
	cause, blocked error
}

// watch begins to follow a job's events after the given batch, unless it is followed already.
func (r *Runner) watch(request *core.Request, published int) *watch {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.watches[request.ID] == nil {
		r.watches[request.ID] = &watch{id: request.ID, name: request.Name, published: published, changed: make(chan struct{})}
	}
	w := r.watches[request.ID]
	w.waiters++
	return w
}

func (r *Runner) watching(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.watches[id] != nil
}

// own leaves a watch in place after a submission, until the job has been waited for.
func (r *Runner) own(w *watch, run int, stops bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w.waiters--
	w.run = 0
	if stops {
		w.run = run
	}
}

func (r *Runner) unwatch(w *watch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w.waiters--
	if w.waiters == 0 && r.watches[w.id] == w {
		delete(r.watches, w.id)
	}
}

// forget drops the watch on a job that has ended, unless Wait has yet to learn the cause.
func (r *Runner) forget(w *watch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if w.waiters == 0 && w.cause == nil && r.serving > 0 {
		delete(r.watches, w.id)
	}
}

func (r *Runner) signal(w *watch, cause, blocked error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(w.changed)
	w.changed, w.cause, w.blocked = make(chan struct{}), cause, blocked
}

// news returns a copy of what Runner.mu guards.
func (r *Runner) news(w *watch) watch {
	r.mu.Lock()
	defer r.mu.Unlock()
	return watch{run: w.run, changed: w.changed, cause: w.cause, blocked: w.blocked}
}

// relay publishes the events that another process's controller has stored.
func (r *Runner) relay(ctx context.Context, w *watch) error {
	r.publishing.Lock()
	from := w.published + 1
	r.publishing.Unlock()
	return core.Events.Scan(ctx, r.store, w.id, core.OrderedID(from), func(row record.Row) error {
		if batch, err := core.Events.Decode(row); err == nil { // the job can be followed without a damaged one
			r.publish(ctx, w, w.name, *batch)
		}
		return nil
	})
}
