package heal

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/lts"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/protocol"
)

// A component is a Controller with the limits that apply to it.
type component struct {
	lts.Node
	controller    Controller
	poll, timeout time.Duration
	logger        *slog.Logger
}

func newComponent(node lts.Node, controller Controller, opts Options) component {
	return component{node, controller, opts.Poll, cmp.Or(opts.Timeouts[node.Name], opts.Timeout), opts.Logger}
}

func (c component) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, c.timeout, fmt.Errorf("timed out after %s", c.timeout))
}

func (c component) observe(ctx context.Context) (Observation, error) {
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	seen, err := c.controller.Observe(ctx)
	if _, known := c.Index[seen.State]; err == nil && !known {
		err = fmt.Errorf("the controller reports state %q, which is none of %s", seen.State, strings.Join(c.States, ", "))
	}
	return seen, err
}

func (c component) prepare(ctx context.Context) {
	preparer, ok := c.controller.(Preparer)
	if !ok {
		return
	}
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	if err := preparer.Prepare(ctx); err != nil && ctx.Err() == nil {
		c.logger.Warn("cannot prepare for a failure", "component", c.Name, "error", err)
	}
}

// execute performs an order until interrupted ends, and then looks at the outcome until ctx does.
func (c component) execute(ctx, interrupted context.Context, o order) report {
	limited, cancel := c.withTimeout(interrupted)
	r := report{node: o.node, finished: true, failure: c.controller.Execute(limited, o.operation, o.addresses)}
	if r.failure == context.DeadlineExceeded { //nolint:errorlint // only the bare error needs its cause spelled out
		r.failure = cmp.Or(context.Cause(limited), r.failure)
	}
	cancel()
	ctx, cancel = c.withTimeout(ctx)
	defer cancel()
	for {
		var err error
		r.seen, err = c.observe(ctx)
		if err == nil {
			return r
		}
		if r.failure != nil || retry.Sleep(ctx, c.poll) != nil {
			r.seen, r.failure = Observation{State: protocol.Failed}, cmp.Or(r.failure, fmt.Errorf("observing it afterwards: %w", err))
			return r
		}
	}
}

// A report is an observation, alone or at the end of an operation.
type report struct {
	node     int
	seen     Observation
	finished bool
	failure  error
}

// A workerPool has a worker for each component, which either watches it or operates on it.
type workerPool struct {
	ctx        context.Context
	stop       context.CancelFunc
	components []component
	workers    []worker
	reports    chan report
	running    sync.WaitGroup
}

// A worker is the goroutine that has a component's Controller at present.
type worker struct {
	interrupt context.CancelFunc
	over      chan struct{}
}

func newWorkerPool(ctx context.Context, components []component) *workerPool {
	p := &workerPool{components: components, workers: make([]worker, len(components)), reports: make(chan report, len(components))}
	p.ctx, p.stop = context.WithCancel(ctx)
	for n := range components {
		p.replace(n, func(ctx context.Context) { p.watch(ctx, n) })
	}
	return p
}

// shutDown returns once no Controller is being called.
func (p *workerPool) shutDown() {
	p.stop()
	p.running.Wait()
}

// replace interrupts component n's worker, and starts one that does work once that
// has returned. All the old worker's reports therefore come before the new one's.
func (p *workerPool) replace(n int, work func(context.Context)) {
	previous := p.workers[n]
	ctx, interrupt := context.WithCancel(p.ctx)
	next := worker{interrupt, make(chan struct{})}
	p.workers[n] = next
	p.running.Go(func() {
		defer close(next.over)
		defer interrupt()
		if previous.over != nil {
			previous.interrupt()
			<-previous.over
		}
		work(ctx)
	})
}

func (p *workerPool) watch(ctx context.Context, n int) {
	component, failing := p.components[n], false
	for retry.Sleep(ctx, component.poll) == nil {
		seen, err := component.observe(ctx)
		switch {
		case ctx.Err() != nil:
		case err == nil:
			p.send(report{node: n, seen: seen})
			component.prepare(ctx)
		case !failing:
			component.logger.Warn("cannot observe a component; its last state stands", "component", component.Name, "error", err)
		}
		failing = err != nil
	}
}

func (p *workerPool) send(r report) {
	select {
	case p.reports <- r:
	case <-p.ctx.Done():
	}
}

func (p *workerPool) dispatch(o orders) {
	for _, n := range o.cancel {
		p.workers[n].interrupt()
	}
	for _, order := range o.begin {
		p.replace(order.node, func(ctx context.Context) { p.send(p.components[order.node].execute(p.ctx, ctx, order)) })
	}
}

// await returns the reports that are waiting, once there is one, it is time to wake, or nudge says so.
func (p *workerPool) await(wake time.Time, nudge <-chan struct{}) ([]report, error) {
	var alarm <-chan time.Time
	if !wake.IsZero() {
		alarm = retry.After(time.Until(wake))
	}
	var reports []report
	select {
	case <-p.ctx.Done():
	case <-alarm:
	case <-nudge:
	case r := <-p.reports:
		reports = append(reports, r)
	}
	for range len(p.reports) {
		reports = append(reports, <-p.reports)
	}
	for _, r := range reports {
		if r.finished {
			p.replace(r.node, func(ctx context.Context) { p.watch(ctx, r.node) })
		}
	}
	return reports, p.ctx.Err()
}
