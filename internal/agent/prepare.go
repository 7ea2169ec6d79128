package agent

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/tenure/tenure/internal/secret"
	"github.com/tenure/tenure/internal/wire"
)

// itemFolder, in an attempt's own, holds the file at $TENURE_ITEM.
const itemFolder = "item"

// prepare brings an attempt's data to the instance, and runs its set-up there.
func (s *supervisor) prepare(ctx context.Context) error {
	o, _ := s.current()
	if len(o.Data) > 0 {
		err := s.waitOutBucket(ctx, func() (err error) {
			s.data, err = s.agent.cache.Hold(ctx, o.Data, o.SpareData)
			return err
		})
		if err != nil {
			return err
		}
	}
	if o.Setup == nil {
		return nil
	}
	if err := s.setUp(ctx, o.Attempt); err != nil {
		return s.log.explain(fmt.Errorf("setup: %w", err))
	}
	return nil
}

// linkData gives the attempt's folders their data. A saved process brings its working directory along.
func (t *attempt) linkData() error {
	if t.data == nil {
		return nil
	}
	inputs := filepath.Join(workFolder, "inputs")
	if exists(filepath.Join(t.dirs().Checkpoint, savedImage)) {
		inputs = ""
	}
	return t.data.Link(t.dir, inputs, itemFolder)
}

// setupHome holds a set-up's working directory, what it leaves, and the mark that it has succeeded.
func (a *agent) setupHome(order wire.Attempt) string {
	id := sha256.Sum256(fmt.Appendf(nil, "%q %q", order.Setup.ID, order.Image))
	return filepath.Join(a.Dir, fmt.Sprintf("setup-%x", id[:8]))
}

func setupDirIn(home string) string { return filepath.Join(home, "dir") }

// setUp runs the set-up unless it has succeeded on this instance. Other attempts wait meanwhile.
func (s *supervisor) setUp(ctx context.Context, order wire.Attempt) error {
	home := s.agent.setupHome(order)
	done := filepath.Join(home, "done")
	if exists(done) {
		return nil
	}
	select {
	case s.agent.settingUp <- struct{}{}:
		defer func() { <-s.agent.settingUp }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if exists(done) {
		return nil
	}
	l := &launcher{dir: filepath.Join(home, workFolder), env: map[string]string{}, output: s.log.pipe}
	if err := emptyFolders(home, l.dir, setupDirIn(home)); err != nil {
		return err
	}
	jobFiles := slices.DeleteFunc(slices.Clone(order.Inputs), func(in wire.Input) bool { return in.Dir != "" })
	if err := s.placeInputs(ctx, l.dir, jobFiles); err != nil {
		return err
	}
	var err error
	l.secrets, err = secret.Resolve(ctx, order.Secrets, l.dir)
	if err != nil {
		return err
	}
	s.log.hide(slices.Collect(maps.Values(l.secrets)))
	maps.Copy(l.env, order.Setup.Env)
	l.env[wire.EnvSetupDir] = setupDirIn(home)
	if order.Image != "" && order.Image != s.agent.InImage {
		l.container, err = newContainer(ctx, order, home, l)
		if err != nil {
			return err
		}
	}
	if err := l.run(ctx, l.command(order.Setup.Command)); err != nil {
		return err
	}
	return os.WriteFile(done, nil, 0o600)
}

// offerPrepared tells a program where its set-up and its item are. home is the attempt's folder as it sees that.
func (s *supervisor) offerPrepared(l *launcher, order wire.Attempt, home string) {
	if order.Setup != nil {
		l.readable = s.agent.setupHome(order)
		l.env[wire.EnvSetupDir] = setupDirIn(l.readable)
	}
	for _, data := range order.Data {
		if data.Name == "" && data.Inline != nil {
			l.env[wire.EnvItem] = filepath.Join(home, itemFolder, filepath.FromSlash(data.Inline.Files[0].Path))
		}
	}
}
