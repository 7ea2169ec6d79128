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

	"github.com/tenure/tenure/internal/proc"
	"github.com/tenure/tenure/internal/secret"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

// start prepares the folders and starts the program.
func (t *attempt) start(ctx context.Context, log *taskLog) (*program, error) {
	began := time.Now()
	o, _ := t.current()
	if err := cmp.Or(ctx.Err(), validate(o.Attempt, t.agent.InImage)); err != nil {
		return nil, err
	}
	if err := emptyFolders(t.dir, t.workDir(), filepath.Dir(t.requestFile())); err != nil {
		return nil, err
	}
	if err := t.placeInputs(ctx, o.Inputs); err != nil {
		return nil, err
	}
	if err := t.restore(ctx, o.Restore); err != nil {
		return nil, err
	}
	secrets, err := secret.Resolve(ctx, o.Secrets, t.workDir())
	if err != nil {
		return nil, err
	}
	log.hide(slices.Collect(maps.Values(secrets)))
	l := &launcher{dir: t.workDir(), env: t.environment(o.Attempt), secrets: secrets, output: log.pipe}
	if o.Image != "" && o.Image != t.agent.InImage {
		if l.container, err = newContainer(ctx, o.Image, t.dir, l); err != nil {
			return nil, log.explain(err)
		}
	}
	if t.base != "" && len(o.Checkpoint.Restore) > 0 {
		if err := l.run(ctx, l.command(o.Checkpoint.Restore)); err != nil {
			return nil, log.explain(fmt.Errorf("restore command: %w", err))
		}
	}
	p, err := l.start(l.command(o.Command))
	if err != nil {
		return nil, err
	}
	t.startClock()
	t.update(func(s *wire.AttemptStatus) { s.Phase, s.RestoreCost = wire.PhaseRunning, t.jobTime(time.Since(began)) })
	return p, nil
}

func validate(order wire.Attempt, inImage string) error {
	how := order.Checkpoint
	switch {
	case inImage != "" && order.Image != "" && order.Image != inImage:
		return fmt.Errorf("the task needs the image %s, but this instance is a container of %s", order.Image, inImage)
	case len(order.Command) == 0 && (order.Image == "" || inImage != ""):
		return errors.New("no command")
	case !slices.Contains([]string{modeRequest, modeCommand, modeSnapshot, modeNone, ""}, how.Mode):
		return fmt.Errorf("unknown checkpoint mode %q", how.Mode)
	case how.Mode == modeCommand && len(how.Save) == 0:
		return errors.New("no save command")
	case how.Signal != "":
		_, err := proc.ParseSignal(how.Signal)
		return err
	}
	return nil
}

func (t *attempt) environment(order wire.Attempt) map[string]string {
	env := map[string]string{}
	maps.Copy(env, order.Env)
	env[wire.EnvTaskIndex] = strconv.Itoa(order.TaskIndex)
	env[wire.EnvAttempt] = strconv.Itoa(order.Number)
	env[wire.EnvCheckpointDir] = t.dirs().Checkpoint
	env[wire.EnvOutputDir] = t.dirs().Output
	env[wire.EnvRequest] = t.requestFile()
	return env
}

func (t *attempt) placeInputs(ctx context.Context, inputs []wire.Input) error {
	work, err := os.OpenRoot(t.workDir())
	if err != nil {
		return err
	}
	defer work.Close()
	for _, input := range inputs {
		// The root refuses a folder that is outside, be it through a link in an earlier input.
		err := work.MkdirAll(cmp.Or(input.Dir, "."), 0o777)
		if err == nil {
			_, err = t.fetch(ctx, input.Manifest, checkpoint.Dirs{Output: filepath.Join(t.workDir(), input.Dir)})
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

// restore fills the checkpoint and output folders from the first intact manifest.
func (t *attempt) restore(ctx context.Context, keys []string) error {
	dirs := t.dirs()
	for _, key := range keys {
		if err := emptyFolders(dirs.Checkpoint, dirs.Output); err != nil {
			return err
		}
		info, err := t.fetch(ctx, key, dirs)
		if errors.Is(err, checkpoint.ErrCorrupt) {
			t.update(func(s *wire.AttemptStatus) { s.Corrupt, s.Warning = append(s.Corrupt, key), err.Error() })
			continue
		} else if err != nil {
			return fmt.Errorf("restoring: %w", err)
		}
		t.base = key
		t.update(func(s *wire.AttemptStatus) { s.Restored, s.Work, s.CheckpointWork = key, info.Work, info.Work })
		return nil
	}
	return emptyFolders(dirs.Checkpoint, dirs.Output)
}

func (t *attempt) fetch(ctx context.Context, key string, dirs checkpoint.Dirs) (info checkpoint.Info, err error) {
	err = t.waitOutBucket(ctx, func() error {
		info, err = t.agent.store.Restore(ctx, key, dirs)
		if errors.Is(err, checkpoint.ErrCorrupt) {
			// Everything looks missing in a bucket that is gone for now, like an unmounted folder.
			if _, err := t.agent.bucket.Attributes(ctx, wire.ControlKey(t.agent.Prefix)); err != nil {
				return fmt.Errorf("%w: %w", checkpoint.ErrBucket, err)
			}
		}
		return err
	})
	return info, err
}

func emptyFolders(dirs ...string) error {
	for _, dir := range dirs {
		if err := cmp.Or(os.RemoveAll(dir), os.MkdirAll(dir, 0o777)); err != nil {
			return err
		}
	}
	return nil
}
