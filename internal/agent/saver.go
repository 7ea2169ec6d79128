package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/stage"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

// A saver takes one attempt's checkpoints, one at a time.
type saver struct {
	*attempt
	log     *taskLog
	stage   *stage.Stage
	program *program
	pending *capture // in the stage, and not yet uploaded

	// These describe the newest checkpoint, or what the program was started from.
	served    orders // as they stood when it was copied
	stored    signatures
	takenAt   time.Duration // the work when it was copied
	savedWork time.Duration // the work that it holds

	// awaitsSave is set when a snapshot found the program's last save to be old.
	awaitsSave bool
	// undisturbedUntil holds back scheduled checkpoints.
	undisturbedUntil time.Time
	hasSaved         bool
	writers          writers
	signals          signals
	meetings         int // with the other nodes, for a checkpoint
	// longestAnswer is the most wall time that a group's program has taken over a request, or 0.
	longestAnswer time.Duration
}

type signatures struct{ state, outputs uint64 }

func (l listing) signatures() signatures {
	return signatures{stage.Signature(l.state), stage.Signature(l.outputs)}
}

// A capture is the folders at one moment.
type capture struct {
	listing
	// began is when the checkpoint began to cost time.
	began time.Time
	// written is set if the state has changed, also where no time shows it.
	written bool
	// answer is set if the program has saved because it was asked to.
	answer bool
	// last is set if the program has exited.
	last bool

	served        orders
	takenAt, work time.Duration
	// inPlace is set if there was no room for a copy, and the stage holds links.
	inPlace bool
	// A part of a group's checkpoint has the meeting that makes it, and the sequence number agreed there.
	meeting  *meeting
	sequence int
}

// restored tells the saver that the folders have been filled afresh.
func (s *saver) restored() error {
	s.takenAt = s.snapshot().Work
	s.savedWork, s.awaitsSave, s.stored = s.takenAt, false, signatures{}
	if s.how.Mode == wire.ModeProcess || cmp.Or(s.how.Mode, wire.ModeNone) == wire.ModeNone {
		return s.stage.Clear()
	}
	found, err := s.scan()
	s.stored = found.signatures()
	return errors.Join(err, s.stage.Clear())
}

// run returns after the checkpoint that an order to stop calls for, or when
// taking ends. An upload under way goes on until uploading ends.
func (s *saver) run(taking, uploading context.Context, p *program) {
	s.program, s.writers = p, writers{}
	s.signals.newProcess()
	s.uploadPending(uploading)
	penalty := time.Second
	for s.awaitDue(taking) {
		err := s.checkpoint(taking, uploading)
		switch {
		case err == nil && s.served.stopping():
			return
		case err == nil:
			penalty = time.Second
		case retry.Sleep(taking, 50*time.Millisecond) == nil: // the cause was not the program's exit
			s.warn("checkpoint failed: %v; the task runs on, and it will be tried again", err)
			s.holdOff(taking, penalty)
			penalty = min(2*penalty, 5*time.Minute)
		}
	}
}

func (s *saver) checkpoint(taking, uploading context.Context) error {
	if s.savesTogether() {
		return s.checkpointTogether(taking, uploading)
	}
	return s.take(taking, uploading, &capture{began: time.Now()}, s.bringToRest)
}

func (s *saver) take(taking, uploading context.Context, c *capture, bringToRest func(context.Context, *capture) (func() error, error)) error {
	resume, err := bringToRest(taking, c)
	if err == nil {
		s.stopClock()
		if c.answer {
			s.signals.answer()
		}
		err = s.copy(uploading, c)
	}
	err = errors.Join(err, resume())
	s.stopClock()
	s.startClock()
	return errors.Join(err, s.upload(uploading))
}

// bringToRest has the program save, as its mode says, pauses it and lists its
// folders. The caller must call resume, whatever the error.
func (s *saver) bringToRest(ctx context.Context, c *capture) (resume func() error, err error) {
	nothing := func() error { return nil }
	switch s.how.Mode {
	case wire.ModeSnapshot:
		return s.pauseBetweenSaves(ctx, c, s.snapshotQuiet())
	case wire.ModeSignal:
		quiet, err := s.signal(ctx, c)
		if err != nil {
			return nothing, err
		}
		began := c.began
		defer func() { c.began = began }() // here the wait is the program's save
		return s.pauseBetweenSaves(ctx, c, quiet)
	case wire.ModeProcess:
		s.copyAhead(ctx)
		return s.dump(c)
	case wire.ModeRequest:
		s.copyAhead(ctx)
		if err := s.request(ctx); err != nil {
			return s.release, err
		}
		c.answer = true
		resume, _, err := s.pause(c)
		return func() error { return errors.Join(resume(), s.release()) }, err
	}
	s.copyAhead(ctx)
	s.stopClock()
	if err := s.program.runBeside(ctx, s.how.Save); err != nil {
		return nothing, fmt.Errorf("save command: %w", err)
	}
	resume, _, err = s.pause(c)
	return resume, err
}

// copyAhead shortens the coming pause, unless the checkpoint is in a hurry.
func (s *saver) copyAhead(ctx context.Context) {
	if o, _ := s.current(); !o.urgent() {
		found, _ := s.scan() // a fault shows again in the pause
		s.stage.Ahead(ctx, found.all())
	}
}

// pause also lists the folders, and names the files that are open for writing.
func (s *saver) pause(c *capture) (resume func() error, open []string, err error) {
	if err := s.program.pause(); err != nil {
		return func() error { return nil }, nil, err
	}
	open, err = s.list(c)
	return s.program.resume, open, err
}

func (s *saver) list(c *capture) (open []string, err error) {
	c.listing, err = s.scan()
	open, written := s.stage.Writes(c.all())
	c.written = slices.ContainsFunc(written, isState)
	return open, err
}

// copy stages the folders of a program at rest, and leaves them pending.
func (s *saver) copy(ctx context.Context, c *capture) error {
	c.served, _ = s.current()
	c.takenAt = s.snapshot().Work
	c.work = s.workIn(c)
	err := s.stage.Update(ctx, c.all())
	if err == nil && s.how.Mode == wire.ModeSnapshot && c.meeting == nil && !s.ordered(c.served) && c.signatures() == s.stored && !c.written {
		s.note(c) // a second upload would only push an older save out of the lineage
		return nil
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		s.warn("the disk has no room for a copy, so the program waits for the upload")
		c.inPlace = true
		err = cmp.Or(s.stage.Clear(), s.stage.Link(ctx, c.all()))
	}
	if err == nil && s.how.Mode == wire.ModeProcess {
		err = os.Rename(s.path(imageFolder), s.stagedImage())
	}
	if err != nil {
		return errors.Join(err, s.stage.Clear())
	}
	s.pending = c
	awaitsAgreement := c.last && s.savesTogether()
	if c.inPlace && !awaitsAgreement {
		return s.upload(ctx)
	}
	return nil
}

func (s *saver) stagedImage() string {
	return filepath.Join(s.path(stageFolder), checkpointFolder, savedImage)
}

// workIn is the work that a restart from the capture would keep. Where the
// program saves by itself, that is as of its last save.
func (s *saver) workIn(c *capture) time.Duration {
	changed := stage.Signature(c.state) != s.stored.state
	switch {
	case s.how.Mode != wire.ModeSnapshot && s.how.Mode != wire.ModeSignal || c.written && !changed:
		return c.takenAt
	case !changed:
		return s.savedWork
	}
	age := min(time.Since(stage.LastChange(c.state)), s.wallTime(c.takenAt))
	return min(max(c.takenAt-s.jobTime(age), s.savedWork), c.takenAt)
}

// note makes the capture the newest checkpoint that the schedule counts from.
func (s *saver) note(c *capture) {
	stale := 4*(c.takenAt-c.work) > c.takenAt-s.takenAt
	s.awaitsSave = s.how.Mode == wire.ModeSnapshot && stale
	s.hasSaved = s.hasSaved || c.written || stage.Signature(c.state) != s.stored.state
	s.served, s.stored, s.takenAt, s.savedWork = c.served, c.signatures(), c.takenAt, c.work
	if s.how.Mode == wire.ModeSnapshot && !s.everSaved() {
		s.warnUnsaved()
	}
}

// everSaved reports whether the task has written any state, in this attempt or an earlier one.
func (s *saver) everSaved() bool {
	if s.hasSaved || s.savedWork > 0 {
		return true
	}
	state, err := s.scanState()
	return err != nil || stage.Signature(state) != s.stored.state
}

func (t *attempt) warnUnsaved() {
	t.warn("the program has saved nothing in $%s or checkpoint.paths yet, so a revocation would lose all its work; mode process needs no saves", wire.EnvCheckpointDir)
}

// upload commits the pending capture, if there is one.
func (s *saver) upload(ctx context.Context) error {
	c := s.pending
	if c == nil {
		return nil
	}
	s.pending = nil
	if c.meeting != nil {
		return c.meeting.commitInTurn(ctx, s.node, func() error { return s.commit(ctx, c) })
	}
	return s.commit(ctx, c)
}

func (s *saver) commit(ctx context.Context, c *capture) error {
	s.log.flush() // what a restart will not print again
	info, err := s.save(ctx, dirsIn(s.path(stageFolder)), checkpoint.SaveOptions{Work: c.work, Sequence: c.sequence})
	_ = os.RemoveAll(s.stagedImage()) // the next rename reports one that is still there
	if c.inPlace || s.stage.Crowds(c.all()) {
		s.agent.logFailure("removing a stage", s.stage.Clear())
	}
	if err != nil {
		return err
	}
	bad := s.lineage.committed(info.Key, c.work > s.savedWork)
	s.lineage.unproven = s.lineage.unproven || c.last // the next run starts from it
	s.note(c)
	s.update(func(status *wire.AttemptStatus) {
		status.Checkpoints, status.CheckpointWork, status.CheckpointCost = info.Sequence, c.work, s.jobTime(time.Since(c.began))
		status.CheckpointSize, status.CheckpointUploaded = info.Size, info.Uploaded
		status.Corrupt = append(status.Corrupt, bad...)
	})
	return nil
}

func (s *saver) uploadPending(ctx context.Context) {
	if err := s.upload(ctx); err != nil && ctx.Err() == nil {
		s.warn("checkpoint failed: %v", err)
	}
}

// captureLastSave stages the folders of a program that has exited, and reports
// whether its state is newer than the last checkpoint.
func (s *saver) captureLastSave(ctx context.Context) bool {
	if ctx.Err() != nil || s.how.Mode == wire.ModeProcess || cmp.Or(s.how.Mode, wire.ModeNone) == wire.ModeNone {
		return false
	}
	c := &capture{began: cmp.Or(s.signals.unanswered, time.Now()), last: true}
	_, err := s.list(c)
	if err == nil && stage.Signature(c.state) == s.stored.state && !c.written {
		return false
	}
	if err == nil {
		err = s.copy(ctx, c)
	}
	if err != nil {
		s.warn("checkpoint failed: %v", err)
	}
	return true
}

// keepLastSave checkpoints what a program saved as it exited, and reports whether there was anything.
func (s *saver) keepLastSave(ctx context.Context) bool {
	if s.savesTogether() {
		return s.keepLastSaveTogether(ctx)
	}
	defer s.uploadPending(ctx)
	return s.captureLastSave(ctx)
}
