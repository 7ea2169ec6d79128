package heal

import (
	"time"

	"github.com/tenure/tenure/internal/retry"
)

// A budget counts one component's failures, and says when it may next be repaired.
type budget struct {
	inARow, total int
	lastFailure   string
	// failedOp waits for the back-off too, so that a failing release does not spin.
	failedOp  string
	upSince   time.Time // zero while the component is not in its goal state
	notBefore time.Time
	gaveUp    bool
}

// track notes whether the component is now in its goal state.
func (b *budget) track(now time.Time, up bool, opts Options) {
	switch wasUp := !b.upSince.IsZero(); {
	case up && !wasUp:
		// A component that was given up on may still come back by itself.
		b.upSince, b.notBefore, b.failedOp, b.gaveUp = now, time.Time{}, "", false
	case !up && wasUp:
		if now.Sub(b.upSince) >= opts.Stable {
			b.inARow = 0
		}
		b.upSince = time.Time{}
	}
}

// charge counts a failure, and reports whether it is the one too many.
func (b *budget) charge(now time.Time, why string, opts Options) bool {
	b.inARow, b.total, b.lastFailure = b.inARow+1, b.total+1, why
	if b.inARow > 1 {
		b.notBefore = now.Add(retry.Pause(opts.Backoff, opts.Backoff<<maxDoublings, b.inARow-1))
	}
	if b.gaveUp || opts.Restarts < 0 || b.inARow <= opts.Restarts {
		return false
	}
	b.gaveUp = true
	return true
}
