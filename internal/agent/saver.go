package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

const (
	modeRequest  = "request"
	modeCommand  = "command"
	modeSnapshot = "snapshot"
	modeNone     = "none"
)

// A saver takes one attempt's checkpoints, one at a time.
type saver struct {
	*attempt
	program *program
	// served are the orders as they stood when the newest checkpoint was copied.
	served orders
}

// run returns after the checkpoint that an order to stop calls for, or when
// taking ends. An upload under way goes on until uploading ends.
func (s *saver) run(taking, uploading context.Context) {
	penalty := time.Second
	for s.awaitDue(taking) {
		err := s.checkpoint(taking, uploading)
		switch {
		case err == nil && s.served.stopping():
			return
		case err == nil:
			penalty = time.Second
		case taking.Err() == nil:
			s.warn("checkpoint failed: %v", err)
			s.holdOff(taking, penalty)
			penalty = min(2*penalty, 5*time.Minute)
		}
	}
}

// holdOff lets the program work before a failed checkpoint is tried again,
// unless its end is announced meanwhile.
func (s *saver) holdOff(ctx context.Context, d time.Duration) {
	before, _ := s.current()
	ctx, cancel := s.until(ctx, func(o orders) bool { return o.machineState != before.machineState || o.Stop != before.Stop })
	defer cancel()
	_ = sleep(ctx, d)
}

// awaitDue reports false if no further checkpoint is to be taken.
func (s *saver) awaitDue(ctx context.Context) bool {
	for ctx.Err() == nil {
		o, changed := s.current()
		var scheduled <-chan time.Time
		switch status := s.snapshot(); {
		case cmp.Or(o.Checkpoint.Mode, modeNone) == modeNone:
			if o.stopping() {
				return false
			}
		case o.stopping() || o.CheckpointNow > s.served.CheckpointNow || o.notice && !s.served.notice:
			return true
		default:
			if mark, ok := nextMark(o.Schedule, status.CheckpointWork); ok {
				scheduled = time.After(s.wallTime(mark - status.Work))
			}
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-scheduled:
			return ctx.Err() == nil
		}
	}
	return false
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

func (s *saver) checkpoint(taking, uploading context.Context) error {
	began := time.Now()
	stage := filepath.Join(s.dir, "stage")
	defer os.RemoveAll(stage)
	var info checkpoint.Info
	var work time.Duration
	var served orders
	err := s.whileStill(taking, func() error {
		work = s.stopClock()
		served, _ = s.current()
		err := copyDirs(uploading, s.dirs(), dirsIn(stage))
		if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
			_ = os.RemoveAll(stage) // before the program runs into the full disk
			s.warn("the disk has no room for a copy, so the program waits for the upload")
			info, err = s.save(uploading, s.dirs(), work, false)
		}
		return err
	})
	if err == nil && info.Key == "" {
		info, err = s.save(uploading, dirsIn(stage), work, false)
	}
	if err != nil {
		return err
	}
	s.base, s.served = info.Key, served
	s.update(func(status *wire.AttemptStatus) {
		status.Checkpoints, status.CheckpointWork, status.CheckpointCost = info.Sequence, work, s.jobTime(time.Since(began))
	})
	return nil
}

// whileStill has the program save, as its mode says, and calls read while it is paused.
func (s *saver) whileStill(ctx context.Context, read func() error) (err error) {
	o, _ := s.current()
	defer func() {
		s.stopClock()
		s.startClock()
	}()
	switch o.Checkpoint.Mode {
	case modeRequest:
		defer os.Remove(s.requestFile() + wire.HoldSuffix)
		if err = s.request(ctx, o.Checkpoint.Signal); err != nil {
			s.program.group.Resume() // it may have answered at the last moment
			return err
		}
	case modeCommand:
		s.stopClock()
		if err := s.program.runBeside(ctx, o.Checkpoint.Save); err != nil {
			return fmt.Errorf("save command: %w", err)
		}
	}
	if err := s.program.pause(); err != nil {
		return err
	}
	return errors.Join(read(), s.program.resume())
}

// request asks the program to save, and waits for as long as that takes.
func (s *saver) request(ctx context.Context, signal string) error {
	file := s.requestFile()
	s.program.pauseOnRemoval(filepath.Dir(file))
	for _, name := range []string{file + wire.HoldSuffix, file} {
		if err := os.WriteFile(name, nil, 0o666); err != nil {
			return err
		}
	}
	began, signalled := time.Now(), signal == ""
	ignored := time.AfterFunc(s.patience(), func() { s.warn("the program has not answered a checkpoint request") })
	defer ignored.Stop()
	for {
		if _, err := os.Lstat(file); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		s.program.pauseOnRemoval(filepath.Dir(file))
		signalled = signalled || s.program.notify(signal)
		// Looking less often as time passes keeps the delay a small part of the wait.
		if err := sleep(ctx, min(time.Millisecond+time.Since(began)/16, 250*time.Millisecond)); err != nil {
			return err
		}
	}
}
