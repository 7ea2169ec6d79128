package agent

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/stage"
	"github.com/tenure/tenure/internal/wire"
)

// signals is what the running process has been sent, and how it has answered.
// It decides whether an exit is the program's own.
type signals struct {
	sent       time.Time // the last one
	unanswered time.Time // the first since the last save
	answered   time.Time // when the last save was complete
	answers    int
	// restarts counts the earlier processes that exited on a signal.
	restarts int
}

func (g *signals) newProcess() { *g = signals{restarts: g.restarts} }

func (g *signals) send() {
	g.sent = time.Now()
	if g.unanswered.IsZero() {
		g.unanswered = g.sent
	}
}

func (g *signals) answer() {
	if !g.unanswered.IsZero() {
		g.unanswered, g.answered = time.Time{}, time.Now()
		g.answers++
	}
}

// notify reports whether the program could be sent the signal.
func (s *saver) notify() bool {
	if !s.program.notify(s.how.Signal) {
		return false
	}
	s.signals.send()
	return true
}

// signal returns once the program has begun to save, with the quiet that will show its end.
func (s *saver) signal(ctx context.Context, c *capture) (quiet, error) {
	s.awaitWarmUp(ctx)
	state, err := s.scanState()
	if err != nil {
		return quiet{}, err
	}
	q := quiet{period: max(300*time.Millisecond, s.wallTime(2*time.Second)), limit: s.patience()}
	before := stage.Signature(state)
	if before != s.stored.state && time.Since(stage.LastChange(state)) < q.period {
		q = s.snapshotQuiet() // it saves too often by itself to be that quiet
	}
	for began, signalled := time.Now(), false; stage.Signature(state) == before; {
		looked := time.Now()
		if !signalled {
			signalled, c.began = s.notify(), looked
		}
		switch late := time.Since(began) > s.patience(); {
		case late && before != s.stored.state:
			s.warn("the program has not saved on %s, so its last save of its own is kept", s.how.Signal)
			return q, nil
		case late && !signalled:
			return q, errors.New("no process of the program has a handler for " + s.how.Signal)
		case late:
			return q, errors.New("the program has saved nothing in $" + wire.EnvCheckpointDir + " or checkpoint.paths since " + s.how.Signal)
		}
		if err := retry.Sleep(ctx, s.lookInterval(looked)); err != nil {
			return q, err
		}
		state, err = s.scanState()
		if err != nil {
			return q, err
		}
	}
	c.answer = true
	return q, nil
}

// awaitWarmUp lets a program that has to start again after each signal compute
// for as long as it took to start, or it might never get further.
func (s *saver) awaitWarmUp(ctx context.Context) {
	if s.signals.restarts == 0 || !s.signals.sent.IsZero() || s.program.expects(s.how.Signal) {
		return
	}
	ctx, cancel := s.until(ctx, orders.urgent)
	defer cancel()
	for began := time.Now(); !s.program.expects(s.how.Signal); {
		if time.Since(began) > s.patience() || retry.Sleep(ctx, 50*time.Millisecond) != nil {
			return
		}
	}
	_ = retry.Sleep(ctx, time.Since(s.program.began))
}

// causedExit reports whether our signal may be why the program has exited. A
// wrong yes repeats a little work; a wrong no would pass off unfinished work as a result.
func (s *saver) causedExit() bool {
	g := s.signals
	if !g.unanswered.IsZero() {
		// It may look for the signal only at the end of a long step.
		state, _ := s.scanState()
		saved := stage.LastChange(state)
		return time.Since(g.sent) < s.patience() || saved.After(g.unanswered) && time.Since(saved) < s.patience()
	}
	// It may take a while to wind down, and save again if it is signalled meanwhile.
	meansStop := s.how.Signal == "SIGTERM" || s.how.Signal == "SIGINT"
	carriesOn := g.answers >= 2 && !meansStop
	return g.answers > 0 && !carriesOn && time.Since(g.answered) < s.patience()
}

// prepareRestart deals with what a program left when it exited on our signal.
// It reports whether that is a save to go on from; otherwise the last checkpoint is.
func (s *saver) prepareRestart(ctx context.Context) (saved bool) {
	ran, answered := time.Since(s.program.began), s.signals.unanswered.IsZero()
	s.signals.restarts++
	_ = os.Remove(s.requestFile()) // there may be none
	saved = s.captureLastSave(ctx)
	if c := s.pending; c != nil {
		s.update(func(status *wire.AttemptStatus) { status.Work = c.work })
	}
	if !saved && !answered {
		s.served, _ = s.current()
		s.warnExitUnsaved()
	}
	// It may really have finished or failed, which only a run without a signal can show.
	if !saved && (!answered || s.signals.restarts == 1) {
		s.undisturbedUntil = time.Now().Add(2 * ran)
	}
	return saved
}

func (t *attempt) warnExitUnsaved() {
	t.warn("the program exited on %s without saving; it starts again from its last checkpoint", t.how.Signal)
}
