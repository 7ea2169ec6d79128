package agent

import (
	"cmp"
	"context"
	"slices"
	"syscall"
	"time"

	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/stage"
	"github.com/tenure/tenure/internal/wire"
)

// A supervisor takes an attempt from its start to its result. That may take
// several runs of the program: one that exits on our signal, or that fails on
// a bad checkpoint, is started again.
type supervisor struct {
	*attempt
	log      *taskLog
	launcher *launcher // nil until the first launch
	saver    *saver
	// firstStart is when the program was first started, and timedOut whether it was stopped at its limit.
	firstStart time.Time
	timedOut   bool
}

func (t *attempt) run(ctx context.Context) error {
	o, _ := t.current()
	if err := validate(o.Attempt, t.agent.InImage); err != nil {
		return err
	}
	log, err := newLog(ctx, t)
	if err != nil {
		return err
	}
	defer log.close()
	if t.node != nil {
		var giveUp context.CancelFunc
		ctx, giveUp = context.WithCancel(ctx)
		defer giveUp()
		go t.watchGroup(ctx, giveUp)
	}
	s := &supervisor{attempt: t, log: log, saver: &saver{attempt: t, log: log, stage: stage.New(t.path(stageFolder))}}
	defer func() { t.agent.logFailure("removing a stage", s.saver.stage.Clear()) }()
	wanted, cancel := t.until(ctx, func(o orders) bool { return o.Stop == wire.StopNow })
	defer cancel()
	err = s.runToEnd(ctx, wanted)
	if s.data != nil {
		defer s.data.Release()
		if err == nil {
			err = s.data.Check()
		}
	}
	if err == nil && t.node != nil && t.node.Rank == 0 {
		err = s.gather(wanted)
	} else if t.node != nil {
		log.flush() // the leader's result ends this attempt at once
	}
	if err != nil {
		return err
	}
	return s.saveResult(wanted)
}

// runToEnd returns nil if the program has finished its work. Nothing more is saved once wanted ends.
func (s *supervisor) runToEnd(ctx, wanted context.Context) error {
	starting, cancel := s.until(ctx, orders.stopping)
	defer cancel()
	if err := s.prepare(starting); err != nil && starting.Err() == nil {
		return err
	}
	for start := s.start; starting.Err() == nil; {
		p, err := start(starting)
		if err != nil && starting.Err() != nil {
			break
		} else if err != nil {
			return err
		}
		s.firstStart = cmp.Or(s.firstStart, p.began)
		exited := s.watch(ctx, wanted, p)
		if s.timedOut {
			s.stop(ctx, wanted, p)
			s.saver.uploadPending(wanted)
			s.saveLeftovers(wanted)
			return s.timeLimitError()
		}
		if !exited {
			s.stop(ctx, wanted, p)
			break
		}
		p.close()
		s.measure(p)
		signalled := s.saver.causedExit()
		if !signalled {
			s.awaitShutdown(ctx, p)
		}
		interrupted := s.interrupted(ctx, p)
		switch {
		case interrupted && !signalled && p.exitCode() > 128: // it may have died within a save
			return errStopped
		case interrupted || signalled && starting.Err() != nil:
			s.saver.keepLastSave(wanted)
			return errStopped
		case signalled && s.node != nil:
			return s.yield(wanted)
		case signalled:
			start = s.start
			if s.saver.prepareRestart(wanted) {
				start = s.launch
			}
		case p.err == nil:
			s.saver.skipLastSave(wanted)
			return nil
		case s.blamesCheckpoint(p) && s.fallBack(starting, p.err):
			start = s.start
		default:
			s.update(func(status *wire.AttemptStatus) { status.ExitCode = p.exitCode() })
			s.saveLeftovers(wanted)
			return explainMemory(s.log.explain(p.err), p.exitCode(), memoryKills()-p.earlierKills, s.snapshot().Memory)
		}
	}
	s.saver.uploadPending(wanted)
	return errStopped
}

// watch checkpoints and measures the program until it has to stop, or exits, which it reports.
func (s *supervisor) watch(ctx, wanted context.Context, p *program) (exited bool) {
	// A checkpoint that is already copied is uploaded even after the program has ended.
	taking, stopTaking := context.WithCancel(wanted)
	defer stopTaking()
	saverDone := make(chan struct{})
	go func() {
		defer close(saverDone)
		s.saver.run(taking, wanted, p)
	}()
	stopping, cancel := s.until(ctx, orders.stopping)
	defer cancel()
	stopOrdered := stopping.Done()

	for n, waiting := 1, true; waiting; n++ {
		pause := retry.Pause(10*time.Millisecond, 2*time.Second, n)
		select {
		case <-p.exited:
			exited, waiting = true, false
		case <-wanted.Done():
			waiting = false
		case <-saverDone:
			waiting = false
		case <-stopOrdered:
			stopOrdered = nil
			defer time.AfterFunc(s.patience(), stopTaking).Stop()
		case <-time.After(min(pause, s.timeLeft())):
			s.measure(p)
			s.timedOut = s.timeLeft() <= 0 && !p.hasExited()
			waiting = !s.timedOut
		}
	}
	stopTaking()
	s.stopClock()
	<-saverDone
	s.stopClock()
	return exited
}

// stop ends a program that is still running, and keeps what it saves on SIGTERM.
func (s *supervisor) stop(ctx, wanted context.Context, p *program) {
	s.measure(p)
	savesFiles := wanted.Err() == nil && !slices.Contains([]string{"", wire.ModeNone, wire.ModeProcess}, s.how.Mode)
	grace := stopGrace
	if savesFiles && (s.how.Mode == wire.ModeSnapshot || !s.saver.served.stopping()) {
		grace = s.patience() // it has not just saved at our request
	}
	var before []stage.Entry
	if savesFiles {
		// A save that SIGTERM merely cuts short must not pass for one that it caused.
		if p.container == nil {
			p.group.Pause()
		}
		before, _ = s.scanState()
	}
	gone := p.hasExited()
	polite := gone || p.terminate(ctx, grace)
	p.close()
	s.measure(p)
	if !savesFiles {
		return
	}
	after, _ := s.scanState()
	switch changed := stage.Signature(after) != stage.Signature(before); {
	case polite && changed || gone && s.saver.causedExit():
		s.saver.keepLastSave(wanted)
	case !s.saver.served.stopping() && !s.timedOut: // at its limit it was not asked to save
		s.warn("the program did not save in time, so its work since the last checkpoint is lost; checkpoint.cost grants more")
	}
}

// awaitShutdown gives the agent's own SIGTERM a moment to arrive, after the program has died of one.
func (t *attempt) awaitShutdown(ctx context.Context, p *program) {
	if p.exitCode() == 128+int(syscall.SIGTERM) {
		shutdown, cancel := t.until(ctx, func(o orders) bool { return o.shutdown })
		defer cancel()
		_ = retry.Sleep(shutdown, time.Second)
	}
}

// interrupted reports whether the machine, not the program, may be the cause
// of its exit. A shutdown signals every process, and some programs then exit 0
// with their work undone.
func (t *attempt) interrupted(ctx context.Context, p *program) bool {
	o, _ := t.current()
	return ctx.Err() != nil || o.shutdown || o.notice && p.exitCode() > 128
}
