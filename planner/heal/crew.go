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
		if r.failure != nil || !pause(ctx, c.poll) {
			r.seen, r.failure = Observation{State: protocol.Failed}, cmp.Or(r.failure, fmt.Errorf("observing it afterwards: %w", err))
			return r
		}
	}
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// A report is an observation, alone or at the end of an operation.
type report struct {
	node     int
	seen     Observation
	finished bool
	failure  error
}

// A crew has a goroutine for each component, which either watches it or operates on it.
type crew struct {
	ctx        context.Context
	stop       context.CancelFunc
	components []component
	shifts     []shift
	reports    chan report
	working    sync.WaitGroup
}

// A shift is the goroutine that has a component's Controller at present.
type shift struct {
	interrupt context.CancelFunc
	over      chan struct{}
}

func newCrew(ctx context.Context, components []component) *crew {
	c := &crew{components: components, shifts: make([]shift, len(components)), reports: make(chan report, len(components))}
	c.ctx, c.stop = context.WithCancel(ctx)
	for n := range components {
		c.relieve(n, func(ctx context.Context) { c.watch(ctx, n) })
	}
	return c
}

// dismiss returns once no Controller is being called.
func (c *crew) dismiss() {
	c.stop()
	c.working.Wait()
}

// relieve interrupts component n's goroutine, and has work follow it. The
// reports of the one therefore all come before those of the other.
func (c *crew) relieve(n int, work func(context.Context)) {
	previous := c.shifts[n]
	ctx, interrupt := context.WithCancel(c.ctx)
	next := shift{interrupt, make(chan struct{})}
	c.shifts[n] = next
	c.working.Go(func() {
		defer close(next.over)
		defer interrupt()
		if previous.over != nil {
			previous.interrupt()
			<-previous.over
		}
		work(ctx)
	})
}

func (c *crew) watch(ctx context.Context, n int) {
	component, failing := c.components[n], false
	for pause(ctx, component.poll) {
		seen, err := component.observe(ctx)
		switch {
		case ctx.Err() != nil:
		case err == nil:
			c.send(report{node: n, seen: seen})
			component.prepare(ctx)
		case !failing:
			component.logger.Warn("cannot observe a component; its last state stands", "component", component.Name, "error", err)
		}
		failing = err != nil
	}
}

func (c *crew) send(r report) {
	select {
	case c.reports <- r:
	case <-c.ctx.Done():
	}
}

func (c *crew) carryOut(o orders) {
	for _, n := range o.cancel {
		c.shifts[n].interrupt()
	}
	for _, order := range o.begin {
		c.relieve(order.node, func(ctx context.Context) { c.send(c.components[order.node].execute(c.ctx, ctx, order)) })
	}
}

// await returns the reports that are waiting, once there is one, it is time to wake, or nudge says so.
func (c *crew) await(wake time.Time, nudge <-chan struct{}) ([]report, error) {
	var alarm <-chan time.Time
	if !wake.IsZero() {
		alarm = time.After(time.Until(wake))
	}
	var reports []report
	select {
	case <-c.ctx.Done():
	case <-alarm:
	case <-nudge:
	case r := <-c.reports:
		reports = append(reports, r)
	}
	for range len(c.reports) {
		reports = append(reports, <-c.reports)
	}
	for _, r := range reports {
		if r.finished {
			c.relieve(r.node, func(ctx context.Context) { c.watch(ctx, r.node) })
		}
	}
	return reports, c.ctx.Err()
}
