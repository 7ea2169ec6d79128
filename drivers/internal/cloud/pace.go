package cloud

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/time/rate"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/retry"
)

// A Pacer keeps one kind of request under a cloud's rate limit.
type Pacer struct {
	// queue gives out turns in advance. After a stall of the program many fall
	// due at once, so gate also counts when requests really leave.
	queue, gate *rate.Limiter
}

// NewPacer takes the cloud's limit and the user's factor on it, 0 meaning 1. It
// leaves headroom, because requests bunch up on their way.
func NewPacer(burst int, perSecond, scale float64) Pacer {
	scale = orOne(scale)
	limit, size := rate.Limit(perSecond*scale), max(1, int(0.5*float64(burst)*scale))
	return Pacer{queue: rate.NewLimiter(0.9*limit, size), gate: rate.NewLimiter(0.95*limit, size)}
}

func orOne(scale float64) float64 {
	if scale > 0 {
		return scale
	}
	return 1
}

// Wait blocks until a request may go. It gives ErrThrottled at once if that is past ctx's deadline.
func (p Pacer) Wait(ctx context.Context) error {
	err := p.queue.Wait(ctx)
	for err == nil && !p.gate.Allow() {
		err = retry.Sleep(ctx, time.Duration(float64(time.Second)/float64(p.gate.Limit())))
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return Wrap(drivers.ErrThrottled, err)
}

// Allow reports whether a request may go now, for one that is not worth a wait.
func (p Pacer) Allow() bool { return p.queue.Allow() }

// Await polls a cloud's operation, at growing intervals, until it is done. It
// sits out a few failed polls in a row.
func Await(ctx context.Context, scale float64, done func() bool, poll func() error) error {
	const maxFailures = 3
	second := time.Duration(float64(time.Second) / orOne(scale))
	pauses := backoff.ExponentialBackOff{InitialInterval: 2 * second, MaxInterval: 8 * second, Multiplier: 1.5, RandomizationFactor: 0.2}
	for failures := 0; !done(); {
		if err := retry.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return err
		}
		if err := poll(); err == nil || done() {
			failures = 0
		} else if failures++; failures == maxFailures {
			return err
		}
	}
	return nil
}
