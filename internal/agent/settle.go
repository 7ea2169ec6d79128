package agent

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/stage"
)

// A quiet is how long the state must have gone unchanged for a save to count
// as complete, and how long to wait for that. Both are wall times.
type quiet struct{ period, limit time.Duration }

// writers is what has been learnt of how a program writes, so that no wait is repeated in vain.
type writers struct {
	openSince map[string]time.Time // of the files that were open for writing at every look since
	restless  bool                 // its state never goes unchanged for long
}

// writeLimit is the longest wait for a file of the state to be closed.
func (s *saver) writeLimit() time.Duration {
	o, _ := s.current()
	limit := max(2*time.Second, s.wallTime(max(time.Minute, o.Checkpoint.Allowed)))
	if o.urgent() {
		return limit / 4
	}
	return limit
}

func (s *saver) snapshotQuiet() quiet {
	if s.writers.restless {
		return quiet{}
	}
	return quiet{period: max(120*time.Millisecond, s.wallTime(time.Second)), limit: s.writeLimit() / 4}
}

// pauseBetweenSaves pauses the program at a moment when it is writing nothing,
// if one comes soon. It is a part of bringToRest.
func (s *saver) pauseBetweenSaves(ctx context.Context, c *capture, q quiet) (resume func() error, err error) {
	began, copiedAhead := time.Now(), false
	settled := func(state []stage.Entry) bool { return time.Since(stage.LastChange(state)) >= q.period }
	for {
		looked := time.Now()
		state, _ := s.scanState() // a fault shows again in the pause
		waiting := time.Since(began) < q.limit
		if settled(state) || !waiting {
			if !copiedAhead {
				s.copyAhead(ctx)
				began, copiedAhead = began.Add(time.Since(looked)), true
			}
			c.began = time.Now()
			looked = c.began
			resume, open, err := s.pause(c)
			busy := s.writers.busy(open, time.Since(began), s.writeLimit())
			if err != nil || !busy && (settled(c.state) || !waiting) {
				s.writers.restless = s.writers.restless || !settled(c.state)
				return resume, err
			}
			if err := resume(); err != nil {
				return func() error { return nil }, err
			}
		}
		if err := retry.Sleep(ctx, min(s.lookInterval(looked), s.writeLimit()/8)); err != nil {
			return func() error { return nil }, err
		}
	}
}

// busy reports whether one of the open files is worth waiting for any longer.
// Logs among the outputs are often open for good, so outputs get an eighth of the limit.
func (w *writers) busy(open []string, waited, stateLimit time.Duration) (busy bool) {
	if w.openSince == nil {
		w.openSince = map[string]time.Time{}
	}
	maps.DeleteFunc(w.openSince, func(name string, _ time.Time) bool { return !slices.Contains(open, name) })
	for _, name := range open {
		if w.openSince[name].IsZero() {
			w.openSince[name] = time.Now()
		}
		limit := stateLimit
		if !isState(name) {
			limit /= 8
		}
		busy = busy || max(waited, time.Since(w.openSince[name])) < limit
	}
	return busy
}
