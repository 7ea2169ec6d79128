package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tenure/tenure/internal/stage"
	"github.com/tenure/tenure/internal/wire"
)

// With checkpoint.from: all, every node copies its folders while all programs
// are paused. The parts share a sequence number, and the leader's manifest is
// written last, so it stands for all of them.

// maxCuts bounds the tries for a moment at which no node is saving.
const maxCuts = 8

// lastMeeting is where nodes agree on what their programs saved as they exited.
const lastMeeting = "last"

func (s *saver) checkpointTogether(taking, uploading context.Context) (err error) {
	s.meetings++
	c := &capture{meeting: s.meeting(strconv.Itoa(s.meetings))}
	began := time.Now()
	defer func() {
		if err == nil {
			return
		}
		c.meeting.leave(uploading)
		// A signal to another node can end this one's program too, before its own is sent.
		if s.how.Signal != "" && s.signals.sent.Before(began) && c.meeting.attended(uploading) {
			s.signals.send()
		}
	}()
	reports, err := c.meeting.barrier(taking, report{Checkpoints: s.snapshot().Checkpoints})
	if err != nil {
		return err
	}
	// Every node is here, so none reads the meeting before any more.
	_ = s.agent.bucket.Delete(taking, s.meeting(strconv.Itoa(s.meetings-1)).key(s.node.Rank))
	c.began, c.sequence = time.Now(), nextSequence(reports)
	rest := s.pauseBetweenAllSaves
	if s.how.Mode == wire.ModeRequest {
		rest = s.pauseAtAllAnswers
	}
	return s.take(taking, uploading, c, rest)
}

func nextSequence(reports []report) int {
	return 1 + slices.MaxFunc(reports, func(a, b report) int { return cmp.Compare(a.Checkpoints, b.Checkpoints) }).Checkpoints
}

// pauseAtAllAnswers holds each program where it has answered. Programs that
// move in step cannot all be held at different steps: one that saw its request a
// step late waits for the others, which are then asked again and let go.
func (s *saver) pauseAtAllAnswers(ctx context.Context, c *capture) (resume func() error, err error) {
	s.copyAhead(ctx)
	signalled, err := s.placeRequest()
	if err != nil {
		return s.release, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	held := s.holdAtAnswer(ctx, c, signalled)
	resume = func() error {
		<-held.done
		return errors.Join(held.unpause(), s.release())
	}
	for limit := s.firstAnswerLimit(); ; limit *= 2 {
		answered := s.awaitHold(held, limit)
		if answered && held.err != nil {
			return resume, held.err
		}
		reports, err := c.meeting.barrier(ctx, report{Saved: answered})
		if err != nil || allSaved(reports) {
			c.answer = true
			return resume, err
		}
		if !answered {
			continue
		}
		// The request comes first, or a program with quick steps would pass the next one before it is asked.
		signalled, err = s.placeRequest()
		if err != nil {
			return resume, err
		}
		if err := s.program.resumeUntilRemoval(s.requestFolder()); err != nil {
			return resume, err
		}
		held = s.holdAtAnswer(ctx, c, signalled)
	}
}

// A hold pauses the program as soon as it answers, even while its agent is at a barrier.
type hold struct {
	done chan struct{}
	// These are valid once done is closed.
	unpause func() error
	err     error
}

func (s *saver) holdAtAnswer(ctx context.Context, c *capture, signalled bool) *hold {
	h := &hold{done: make(chan struct{}), unpause: func() error { return nil }}
	go func() {
		defer close(h.done)
		if h.err = s.awaitAnswer(ctx, signalled); h.err == nil {
			h.unpause, _, h.err = s.pause(c)
		}
	}()
	return h
}

// awaitHold reports whether the hold is done within the limit.
func (s *saver) awaitHold(h *hold, limit time.Duration) bool {
	began := time.Now()
	select {
	case <-h.done:
		s.longestAnswer = max(s.longestAnswer, time.Since(began))
		return true
	case <-time.After(limit):
		return false
	}
}

// firstAnswerLimit is the wall time after which a program that has not answered is taken to be a step late.
// The checkpoint's cost is only a first guess at it: that includes such waits, so each would lengthen the next.
func (s *saver) firstAnswerLimit() time.Duration {
	o, _ := s.current()
	return max(500*time.Millisecond, cmp.Or(2*s.longestAnswer, s.wallTime(o.Checkpoint.Cost)))
}

// pauseBetweenAllSaves has every program save, as its mode says, and pauses them while none is saving.
func (s *saver) pauseBetweenAllSaves(ctx context.Context, c *capture) (resume func() error, err error) {
	nothing, q, began := func() error { return nil }, s.snapshotQuiet(), c.began
	defer func() { c.began = began }()
	switch s.how.Mode {
	case wire.ModeSignal:
		q, err = s.signal(ctx, c)
	case wire.ModeCommand:
		err = s.program.runBeside(ctx, s.how.Save)
	}
	if err == nil {
		_, err = c.meeting.barrier(ctx, report{})
	}
	for cuts := 1; err == nil; cuts++ {
		if resume, err = s.pauseBetweenSaves(ctx, c, q); err != nil {
			return resume, err
		}
		own := report{PausedAt: c.began, SettledAt: stage.LastChange(c.state)}
		if !s.writers.restless {
			own.SettledAt = own.SettledAt.Add(q.period)
		}
		var reports []report
		reports, err = c.meeting.barrier(ctx, own)
		if err != nil || atRest(reports) {
			return resume, err
		}
		if cuts == maxCuts {
			s.warn("the nodes never stop saving at the same time, so a checkpoint holds what a power cut would leave")
			return resume, nil
		}
		err = resume()
	}
	return nothing, err
}

// atRest reports whether every node's last save was over before the first was
// paused. Otherwise that one may have been stopped just short of the same save.
func atRest(reports []report) bool {
	first := slices.MinFunc(reports, func(a, b report) int { return a.PausedAt.Compare(b.PausedAt) }).PausedAt
	return !slices.ContainsFunc(reports, func(r report) bool { return r.SettledAt.After(first) })
}

// keepLastSaveTogether is keepLastSave for nodes that all have to have saved.
func (s *saver) keepLastSaveTogether(ctx context.Context) bool {
	m := s.meeting(lastMeeting)
	defer m.leave(ctx)
	saved := s.captureLastSave(ctx)
	waiting, cancel := context.WithTimeout(ctx, s.patience())
	defer cancel()
	reports, err := m.barrier(waiting, report{Checkpoints: s.snapshot().Checkpoints, Saved: s.pending != nil})
	if err != nil || !allSaved(reports) {
		s.pending = nil
		return false
	}
	s.pending.meeting, s.pending.sequence = m, nextSequence(reports)
	s.uploadPending(ctx)
	return saved
}

// skipLastSave keeps the other nodes, which a signal may yet end, from waiting for one whose program has finished.
func (s *saver) skipLastSave(ctx context.Context) {
	if s.savesTogether() {
		s.meeting(lastMeeting).leave(ctx)
	}
}

// commitInTurn runs write, the leader's after all others'. No node goes on
// before the leader is done, since its end would stop the leader.
func (m *meeting) commitInTurn(ctx context.Context, node *wire.Node, write func() error) error {
	for _, turn := range []bool{node.Rank > 0, node.Rank == 0} {
		if turn {
			if err := write(); err != nil {
				return err
			}
		}
		if _, err := m.barrier(ctx, report{}); err != nil {
			return fmt.Errorf("committing it on all nodes: %w", err)
		}
	}
	return nil
}
