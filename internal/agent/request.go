package agent

import (
	"context"
	"os"
	"time"

	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/wire"
)

// In mode request the agent creates a file, and the program answers by saving and removing it.

// request asks the program to save, and waits for as long as that takes.
func (s *saver) request(ctx context.Context) error {
	signalled, err := s.placeRequest()
	if err != nil {
		return err
	}
	return s.awaitAnswer(ctx, signalled)
}

// placeRequest reports whether the signal that goes with the request, if any, could be sent.
func (s *saver) placeRequest() (signalled bool, err error) {
	s.program.pauseOnRemoval(s.requestFolder())
	for _, name := range []string{s.requestFile() + wire.HoldSuffix, s.requestFile()} {
		if err := os.WriteFile(name, nil, 0o666); err != nil {
			return false, err
		}
	}
	return s.how.Signal == "" || s.notify(), nil
}

func (s *saver) awaitAnswer(ctx context.Context, signalled bool) error {
	ignored := time.AfterFunc(s.patience(), func() { s.warn("the program has not answered a checkpoint request") })
	defer ignored.Stop()
	err := s.awaitRemoval(ctx, signalled)
	if o, _ := s.current(); err != nil || o.urgent() || !s.program.pauseOnRemoval(s.requestFolder()) {
		return err
	}
	// An answer from a process group that was too new to be paused may have been followed by output.
	s.program.group.Resume()
	if signalled, err = s.placeRequest(); err != nil {
		return err
	}
	return s.awaitRemoval(ctx, signalled)
}

func (s *saver) awaitRemoval(ctx context.Context, signalled bool) error {
	for began := time.Now(); exists(s.requestFile()); {
		// Looking less often as time passes keeps the delay a small part of the wait.
		if err := retry.Sleep(ctx, min(time.Millisecond+time.Since(began)/16, 250*time.Millisecond)); err != nil {
			return err
		}
		if exists(s.requestFile()) {
			s.program.pauseOnRemoval(s.requestFolder())
			signalled = signalled || s.notify()
		}
	}
	return nil
}

// release lets a program go on that has been sent a request.
func (s *saver) release() error {
	s.program.group.Resume() // it may have answered at the last moment
	_ = os.Remove(s.requestFile() + wire.HoldSuffix)
	return nil
}
