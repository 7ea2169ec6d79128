// Package retry paces repeated calls. An Op does so for a state machine that does no I/O itself.
package retry

import (
	"context"
	"time"
)

// maxPause bounds the pause after a run of failures.
const maxPause = time.Minute

// A Ticket ties a reply to its call, so that a repeated or outdated reply is ignored.
type Ticket uint64

// Tickets issues tickets. The zero value is ready.
type Tickets struct{ last Ticket }

// An Op is one kind of call on one thing. One runs at a time, and failures put off the next.
type Op struct {
	// Failures counts the calls in a row that have failed, and Err is the last one's error.
	Failures int
	Err      error

	pending   Ticket
	notBefore time.Time
}

// Busy reports whether a call awaits its reply.
func (o *Op) Busy() bool { return o.pending != 0 }

// Due reports whether a call may begin.
func (o *Op) Due(now time.Time) bool { return !o.Busy() && !now.Before(o.notBefore) }

// Begin records a call.
func (o *Op) Begin(tickets *Tickets) Ticket {
	tickets.last++
	o.pending = tickets.last
	return o.pending
}

// End records a reply, and reports false if it is not the one awaited. After
// an error the next call waits for pause, doubled for each earlier failure.
func (o *Op) End(ticket Ticket, err error, now time.Time, pause time.Duration) bool {
	if ticket != o.pending {
		return false
	}
	o.pending, o.Err = 0, err
	if err == nil {
		o.Failures = 0
		return true
	}
	o.Failures++
	o.notBefore = now.Add(Pause(pause, max(pause, maxPause), o.Failures))
	return true
}

// Delay puts off the next call until a time, unless it is due later anyway.
func (o *Op) Delay(until time.Time) {
	if until.After(o.notBefore) {
		o.notBefore = until
	}
}

// Pause is the wait after the nth failure in a row: first, doubling up to longest.
func Pause(first, longest time.Duration, n int) time.Duration {
	return min(first<<min(max(n-1, 0), 16), longest)
}

// Sleep waits for d. It returns ctx's error as soon as there is one.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-After(d):
	}
	return ctx.Err()
}

// After is time.After, but starts no timer for a wait that is already over.
// In a synctest bubble such a timer can crash the race detector of Go 1.26.
func After(d time.Duration) <-chan time.Time {
	if d > 0 {
		return time.After(d)
	}
	due := make(chan time.Time, 1)
	due <- time.Now()
	return due
}
