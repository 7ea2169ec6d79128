package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/tenure/tenure/internal/criu"
	"github.com/tenure/tenure/internal/proc"
	"github.com/tenure/tenure/internal/secret"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

func validate(order wire.Attempt, inImage string) error {
	how := order.Checkpoint
	switch {
	case inImage != "" && order.Image != "" && order.Image != inImage:
		return fmt.Errorf("the task needs the image %s, but this instance is a container of %s", order.Image, inImage)
	case len(order.Command) == 0 && (order.Image == "" || inImage != ""):
		return errors.New("no command")
	case !slices.Contains([]string{wire.ModeRequest, wire.ModeSignal, wire.ModeCommand, wire.ModeSnapshot, wire.ModeProcess, wire.ModeNone, ""}, how.Mode):
		return fmt.Errorf("unknown checkpoint mode %q", how.Mode)
	case how.Mode == wire.ModeCommand && len(how.Save) == 0:
		return errors.New("no save command")
	case how.Mode == wire.ModeSignal && how.Signal == "":
		return errors.New("no signal to send")
	case how.Signal != "":
		_, err := proc.ParseSignal(how.Signal)
		return err
	}
	return nil
}

// start fills the folders from the best checkpoint that works, and starts the program.
func (s *supervisor) start(ctx context.Context) (*program, error) {
	if o, _ := s.current(); o.NeedsGPU {
		if err := findGPU(ctx); err != nil {
			return nil, err
		}
	}
	began := time.Now()
	for {
		if err := s.restore(ctx); err != nil {
			return nil, err
		}
		if err := s.saver.restored(); err != nil {
			return nil, err
		}
		p, err := s.launch(ctx)
		if err == nil {
			s.update(func(status *wire.AttemptStatus) {
				status.Phase, status.RestoreCost = wire.PhaseRunning, s.jobTime(time.Since(began))
			})
			return p, nil
		}
		if !errors.Is(err, errResume) || !s.fallBack(ctx, err) {
			return nil, err
		}
	}
}

// launch starts the program on the folders as they are.
func (s *supervisor) launch(ctx context.Context) (*program, error) {
	o, _ := s.current()
	if err := s.chooseSandbox(o); err != nil {
		return nil, err
	}
	if s.launcher == nil {
		l, err := s.newLauncher(ctx, o.Attempt)
		if err != nil {
			return nil, err
		}
		s.launcher = l
	}
	l := s.launcher
	if (s.lineage.base != "" || o.StartFrom != "") && len(s.how.Restore) > 0 {
		if err := l.run(ctx, l.command(s.how.Restore)); err != nil {
			return nil, s.log.explain(fmt.Errorf("restore command: %w", err))
		}
	}
	if err := s.awaitGroup(ctx); err != nil {
		return nil, err
	}
	var p *program
	var err error
	if s.hasImage() {
		p, err = s.resumeImage(l, l.command(o.Command))
	} else {
		p, err = l.start(l.command(o.Command))
	}
	if err != nil {
		return nil, err
	}
	p.earlierCPU = s.snapshot().CPU
	s.startClock()
	return p, nil
}

func (s *supervisor) newLauncher(ctx context.Context, order wire.Attempt) (*launcher, error) {
	secrets, err := secret.Resolve(ctx, order.Secrets, s.workDir())
	if err != nil {
		return nil, err
	}
	s.log.hide(slices.Collect(maps.Values(secrets)))
	l := &launcher{env: map[string]string{}, secrets: secrets, output: s.log.pipe}
	home := s.dir
	if s.how.Mode == wire.ModeProcess {
		l.sandboxDir, home = s.dir, criu.Home
		l.env["TMPDIR"] = filepath.Join(home, tempFolder) // open files must move with the program
		if os.Getenv(wire.EnvLocalInstance) != "" {
			l.env[wire.EnvLocalInstance] = "" // or this instance's end would kill the program on the next one
		}
	}
	maps.Copy(l.env, order.Env)
	if order.Node != nil {
		maps.Copy(l.env, order.Node.Variables())
	}
	l.dir = filepath.Join(home, workFolder)
	l.env[wire.EnvTaskIndex] = strconv.Itoa(order.TaskIndex)
	l.env[wire.EnvAttempt] = strconv.Itoa(order.Number)
	l.env[wire.EnvCheckpointDir] = dirsIn(home).Checkpoint
	l.env[wire.EnvOutputDir] = dirsIn(home).Output
	l.env[wire.EnvRequest] = requestFileIn(home)
	s.offerPrepared(l, order, home)
	if s.inContainer(order) {
		l.container, err = newContainer(ctx, order, s.dir, l)
		if err != nil {
			return nil, s.log.explain(err)
		}
	}
	return l, nil
}

func (t *attempt) placeInputs(ctx context.Context, dir string, inputs []wire.Input) error {
	work, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer work.Close()
	for _, input := range inputs {
		// The root refuses a folder that is outside, be it through a link in an earlier input.
		err := work.MkdirAll(cmp.Or(input.Dir, "."), 0o777)
		if err == nil {
			_, err = t.fetch(ctx, input.Manifest, checkpoint.Dirs{Output: filepath.Join(dir, input.Dir)})
		}
		if errors.Is(err, checkpoint.ErrCorrupt) {
			t.update(func(s *wire.AttemptStatus) { s.Corrupt = append(s.Corrupt, input.Manifest) })
		}
		if err != nil {
			return fmt.Errorf("placing inputs: %w", err)
		}
	}
	return nil
}
