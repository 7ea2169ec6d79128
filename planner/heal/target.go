package heal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/tenure/tenure/protocol"
)

// Steer is Keep with a target that choose picks from what is observed, as a failover
// needs. It calls choose once every component has been observed, and again after
// each change of state, operation and failure, always before it acts on them. A nil
// result keeps the present target, which at first asks nothing. An invalid or
// unreachable one ends Steer with the error.
//
// The Supervisor waits for choose to return. A component whose goal changes gets its
// restarts back, so choose should heed Failures and not flip between two that keep failing.
func (s *Supervisor) Steer(ctx context.Context, choose func(Status) protocol.Configuration) error {
	if choose == nil {
		return errors.New("there is no function to choose the target")
	}
	return s.run(ctx, job{strategy: Eager, choose: choose, done: never})
}

// ErrNotRunning is returned by Retarget when there is nothing to give a new target to.
var ErrNotRunning = errors.New("the supervisor is not running")

// Retarget changes the target of the running Reach, Keep or Steer, once that has
// observed every component. Operations under way finish, and components whose goal
// changes get their restarts back. If no plan leads to the target, Retarget says why
// and the former target stands. It does not wait for the target to be reached: an
// EventConverged says when it is. It may be called from OnEvent.
func (s *Supervisor) Retarget(ctx context.Context, target protocol.Configuration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.active {
		return ErrNotRunning
	}
	e := s.engine
	if _, err := e.opts.Planner.Plan(ctx, e.topology, e.sys.Names(e.expected()), target); err != nil {
		return err
	}
	if err := e.retarget(time.Now(), target); err != nil {
		return err
	}
	select {
	case s.retargeted <- struct{}{}:
	default: // the loop has yet to see an earlier one
	}
	return nil
}

func (e *engine) retarget(now time.Time, target protocol.Configuration) error {
	wanted, err := e.sys.Parse(target)
	if err != nil {
		return fmt.Errorf("target: %w", err)
	}
	former := e.wanted
	e.target, e.wanted = maps.Clone(target), wanted
	e.stale, e.converged = true, false
	for n := range wanted {
		if u := &e.units[n]; wanted[n] != former[n] {
			delete(e.excused, n)
			u.budget = budget{total: u.total, lastFailure: u.lastFailure}
			u.track(now, e.believed[n] == e.goal(n), e.opts)
		}
	}
	return nil
}
