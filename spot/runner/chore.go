package runner

import (
	"context"
	"time"
)

// callTimeout bounds, in wall time, a call that moves no bulk data.
const callTimeout = 5 * time.Minute

// A chore is one kind of I/O on one thing. It runs once at a time, and backs off after failures.
type chore struct {
	busy      bool
	failures  int
	notBefore time.Time // wall
}

func (ch *chore) due() bool { return !ch.busy && !time.Now().Before(ch.notBefore) }

// An outcome is applied on the controller's goroutine. Its error puts off the chore's next run.
type outcome func() error

func failed(err error) outcome { return func() error { return err } }

// start runs work on a goroutine of its own, but only once the changes made so
// far are committed: no intent is acted on before it is durable. work must not
// touch the ledger; its outcome may.
func (c *controller) start(ch *chore, doing string, work func(context.Context) outcome) {
	ch.busy = true
	c.inFlight++
	c.queued = append(c.queued, func(ctx context.Context) {
		apply := work(ctx)
		c.post(ctx, func() {
			ch.busy = false
			c.inFlight--
			err := apply()
			if err == nil {
				ch.failures = 0
				return
			}
			ch.failures++
			ch.notBefore = time.Now().Add(min(c.site.poll<<min(ch.failures-1, 10), time.Minute))
			c.warn(doing, err)
		})
	})
}

// call is start for work that should be brief.
func (c *controller) call(ch *chore, doing string, work func(context.Context) outcome) {
	c.start(ch, doing, func(ctx context.Context) outcome {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return work(ctx)
	})
}

// post hands a change to the controller's goroutine.
func (c *controller) post(ctx context.Context, change func()) {
	select {
	case c.inbox <- change:
	case <-ctx.Done():
	}
}

// ask returns what read finds on the controller's goroutine, or zero if ctx ends first.
func ask[T any](ctx context.Context, c *controller, read func() T) (answer T) {
	reply := make(chan T, 1)
	c.post(ctx, func() { reply <- read() })
	select {
	case answer = <-reply:
	case <-ctx.Done():
	}
	return answer
}

// A quota limits how many chores of a kind run at once.
type quota int

func (q *quota) take() bool {
	if *q == 0 {
		return false
	}
	*q--
	return true
}

func (q *quota) give() { *q++ }
