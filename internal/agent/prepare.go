package agent

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/tenure/tenure/internal/criu"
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

// linkData gives the attempt's folders their data.
func (t *attempt) linkData() error {
	if t.data == nil {
		return nil
	}
	return t.data.Link(t.dir, filepath.Join(workFolder, "inputs"), itemFolder)
}

// setupHome holds a set-up's working directory, what it leaves, and the mark that it has succeeded.
// What it leaves may hold its own path, which is another in a sandbox.
func (a *agent) setupHome(order wire.Attempt, sandboxed bool) string {
	id := sha256.Sum256(fmt.Appendf(nil, "%q %q %t", order.Setup.ID, order.Image, sandboxed))
	return filepath.Join(a.Dir, fmt.Sprintf("setup-%x", id[:8]))
}

func setupDirIn(home string) string { return filepath.Join(home, "dir") }

// setUp runs the set-up unless it has succeeded on this instance. Other attempts wait meanwhile.
func (s *supervisor) setUp(ctx context.Context, order wire.Attempt) error {
	sandboxed := s.how.Mode == wire.ModeProcess && !s.inContainer(order) && s.agent.checkCRIU() == nil
	home := s.agent.setupHome(order, sandboxed)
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
	if sandboxed {
		l.sandboxDir, l.readable = home, home
		l.dir, l.env[wire.EnvSetupDir] = filepath.Join(criu.SetupHome, workFolder), setupDirIn(criu.SetupHome)
	} else if s.inContainer(order) {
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
		sandboxed := l.sandboxDir != ""
		l.readable = s.agent.setupHome(order, sandboxed)
		l.env[wire.EnvSetupDir] = setupDirIn(l.readable)
		if sandboxed {
			l.env[wire.EnvSetupDir] = setupDirIn(criu.SetupHome)
		}
	}
	for _, data := range order.Data {
		if data.Name == "" && data.Inline != nil {
			l.env[wire.EnvItem] = filepath.Join(home, itemFolder, filepath.FromSlash(data.Inline.Files[0].Path))
		}
	}
}
