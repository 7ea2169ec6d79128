package heal

import (
	"context"
	"maps"
	"time"

	"github.com/tenure/tenure/protocol"
)

// A job is what one run of the loop is for.
type job struct {
	target   protocol.Configuration
	strategy Strategy
	// choose, if set, picks the target.
	choose func(Status) protocol.Configuration
	// done is asked whether to return whenever there is nothing to do.
	done func() bool
}

func never() bool { return false }

// run is the loop: it feeds the engine the workers' reports, and the workers the engine's orders.
func (s *Supervisor) run(ctx context.Context, j job) error {
	if !s.running.TryLock() {
		return errBusy
	}
	defer s.running.Unlock()
	reports, err := s.survey(ctx)
	if err != nil {
		return err
	}
	// Keep after Reach goes on counting failures. Anything else begins afresh.
	e := s.engine
	if !e.converged || e.strategy != j.strategy || !maps.Equal(e.target, j.target) {
		e, err = newEngine(s.topology, j.target, j.strategy, s.opts)
		if err != nil {
			return err
		}
	}
	workers := newWorkerPool(ctx, s.components)
	defer workers.shutDown()
	defer s.deactivate()
	for first := true; ; first = false {
		var chosen protocol.Configuration
		if news := s.absorb(e, reports); j.choose != nil && (news || first) {
			chosen = j.choose(s.Status())
		}
		o, events, err := s.decide(ctx, chosen)
		for _, event := range events {
			s.opts.Logger.Debug(event.String())
			s.opts.OnEvent(event)
		}
		if err != nil || o.idle && j.done() && s.deactivateUnlessRetargeted() {
			return err
		}
		workers.dispatch(o)
		reports, err = workers.await(o.wake, s.retargeted)
		if err != nil {
			return err
		}
	}
}

// absorb makes e the Supervisor's engine and feeds it the reports. It says whether they held any news.
func (s *Supervisor) absorb(e *engine, reports []report) (news bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.engine, s.active = e, true
	now := time.Now()
	for _, r := range reports {
		if r.finished {
			e.finish(now, r.node, r.failure, r.seen)
		} else {
			e.observe(now, r.node, r.seen)
		}
	}
	return len(e.events) > 0
}

// decide has the engine take the chosen target, unless that is nil, and give its orders.
func (s *Supervisor) decide(ctx context.Context, chosen protocol.Configuration) (orders, []Event, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, now := s.engine, time.Now()
	if chosen != nil && !maps.Equal(chosen, e.target) {
		if err := e.retarget(now, chosen); err != nil {
			return orders{}, e.takeEvents(), err
		}
	}
	o, err := e.decide(ctx, now)
	return o, e.takeEvents(), err
}

func (s *Supervisor) deactivate() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active = false
}

// deactivateUnlessRetargeted reports whether the loop may end, which it may not with a target that it has not acted on.
func (s *Supervisor) deactivateUnlessRetargeted() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active = s.engine.stale
	return !s.active
}
