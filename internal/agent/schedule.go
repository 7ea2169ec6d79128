package agent

import (
	"cmp"
	"context"
	"time"

	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/stage"
	"github.com/tenure/tenure/internal/wire"
)

// awaitDue reports false if no further checkpoint is to be taken.
func (s *saver) awaitDue(ctx context.Context) bool {
	for ctx.Err() == nil {
		o, changed := s.current()
		var wake <-chan time.Time
		switch {
		case cmp.Or(s.how.Mode, wire.ModeNone) == wire.ModeNone:
			if o.stopping() {
				return false
			}
		case s.ordered(o):
			return true
		default:
			wait, scheduled := s.untilScheduled(o.Schedule)
			if scheduled && wait <= 0 {
				return true
			} else if scheduled {
				wake = time.After(wait)
			}
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-wake:
		}
	}
	return false
}

// ordered reports whether a checkpoint is wanted apart from the schedule.
func (s *saver) ordered(o orders) bool {
	return o.stopping() || o.CheckpointNow > s.served.CheckpointNow || o.notice && !s.served.notice
}

// untilScheduled is the wall time until a checkpoint is due, or until that should be asked again.
func (s *saver) untilScheduled(schedule wire.Schedule) (wait time.Duration, scheduled bool) {
	work := s.snapshot().Work
	mark, scheduled := nextMark(schedule, s.takenAt)
	if scheduled {
		wait = max(s.wallTime(mark-work), time.Until(s.undisturbedUntil))
	}
	// The last snapshot came late for the save in it, so the next save is wanted as soon as it is due.
	if mark, ok := nextMark(schedule, s.savedWork); ok && s.awaitsSave {
		look := s.wallTime(mark - work)
		if look <= 0 {
			began := time.Now()
			if state, err := s.scanState(); err == nil && stage.Signature(state) != s.stored.state {
				return 0, true
			}
			look = s.lookInterval(began)
		}
		if !scheduled || look < wait {
			return look, true
		}
	}
	return wait, scheduled
}

// lookInterval keeps watching the folders, last scanned since began, to a small share of a core.
func (s *saver) lookInterval(began time.Time) time.Duration {
	return max(10*time.Millisecond, s.wallTime(250*time.Millisecond), 20*time.Since(began))
}

// nextMark returns the work at which the checkpoint after one holding saved is due.
func nextMark(schedule wire.Schedule, saved time.Duration) (time.Duration, bool) {
	for _, mark := range schedule.At {
		if mark > saved {
			return mark, true
		}
	}
	mark := saved + schedule.Every
	return mark, mark > saved
}

// holdOff lets the program work before a failed checkpoint is tried again,
// unless its end is announced meanwhile.
func (s *saver) holdOff(ctx context.Context, d time.Duration) {
	before, _ := s.current()
	ctx, cancel := s.until(ctx, func(o orders) bool { return o.machineState != before.machineState || o.Stop != before.Stop })
	defer cancel()
	_ = retry.Sleep(ctx, d)
}
