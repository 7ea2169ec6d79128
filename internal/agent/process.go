package agent

import (
	"errors"
	"fmt"
	"os"

	"github.com/tenure/tenure/internal/criu"
	"github.com/tenure/tenure/internal/wire"
)

// errResume is wrapped by the error for an image that criu could not restore.
var errResume = errors.New("resuming the saved process")

func (t *attempt) hasImage() bool {
	return t.how.Mode == wire.ModeProcess && exists(t.path(imageFolder))
}

// inContainer reports whether the agent has to start a container for the task.
func (t *attempt) inContainer(order wire.Attempt) bool {
	return order.Image != "" && order.Image != t.agent.InImage
}

// chooseSandbox gives up mode process, before any work is done, where it cannot work.
func (t *attempt) chooseSandbox(o orders) error {
	if t.how.Mode != wire.ModeProcess {
		return nil
	}
	t.update(func(s *wire.AttemptStatus) { s.CPUFeatures = criu.CPU() })
	var err error
	switch {
	case t.inContainer(o.Attempt):
		err = errors.New("criu cannot save a container")
	case !t.hasImage(): // a restore is its own check
		err = t.agent.checkCRIU()
	}
	if err != nil {
		t.how.Mode = wire.ModeNone
		t.warn("mode process is not possible: %v; the task runs without checkpoints, and starts over after a revocation", err)
		return nil
	}
	return os.MkdirAll(t.path(tempFolder), 0o777)
}

func (t *attempt) resumeImage(l *launcher, c command) (*program, error) {
	c.image = t.path(imageFolder)
	defer os.RemoveAll(c.image)
	needed, err := criu.Needs(c.image)
	if errors.Is(err, criu.ErrCPU) {
		t.update(func(s *wire.AttemptStatus) {
			s.CPUNeeded, s.Warning = needed, err.Error()+"; the task needs another instance"
		})
		return nil, errStopped
	} else if err != nil {
		return nil, err
	}
	p, err := l.start(c)
	if err == nil {
		return p, nil
	}
	// Falling back would throw away work that another instance can go on with.
	if err := t.agent.checkCRIU(); err != nil {
		return nil, fmt.Errorf("the task has a saved process, but %w", err)
	}
	return nil, fmt.Errorf("%w: %w", errResume, err)
}

// dump is bringToRest in mode process. It leaves an image beside the folders.
func (s *saver) dump(c *capture) (resume func() error, err error) {
	image := s.path(imageFolder)
	s.stopClock()
	// A process that starts or ends just then can spoil one try.
	for range 2 {
		_ = os.RemoveAll(image) // criu reports a folder that it cannot use
		var outside []string
		outside, err = s.program.sandbox.Dump(image)
		if len(outside) > 0 {
			s.warn("the program is writing %q, which is outside its folders and so in no checkpoint; another instance may be unable to resume it", outside[0])
		}
		if err == nil {
			_, err = s.list(c)
			break
		}
	}
	return func() error {
		s.program.group.Continue()
		return os.RemoveAll(image) // unless it was staged
	}, err
}
