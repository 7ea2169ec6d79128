package agent

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

// maxRejected is the number of checkpoints from which a program has to fail
// before the fault is taken to be its own. Starting over would then throw away good work.
const maxRejected = 3

// A lineage is the checkpoints that an attempt can start its program from.
type lineage struct {
	keys []string // of manifests, best first
	// base is the one that the folders were last saved to or restored from.
	base string
	// unproven is whether the program was started from base, and has not saved since.
	unproven bool
	retried  bool // it has failed once from base
	// rejected are those from which it failed twice. They are reported only when
	// an older one has proved to work.
	rejected []string
}

// committed adds a checkpoint, and returns the rejected ones if it shows progress.
func (l *lineage) committed(key string, progress bool) (bad []string) {
	l.keys, l.base = slices.Insert(l.keys, 0, key), key
	if progress {
		bad, l.rejected, l.unproven, l.retried = l.rejected, nil, false, false
	}
	return bad
}

// restore fills the attempt's folders from the first intact manifest.
func (t *attempt) restore(ctx context.Context) error {
	for l := &t.lineage; len(l.keys) > 0; l.keys = l.keys[1:] {
		key := l.keys[0]
		info, err := t.unpack(ctx, key)
		if errors.Is(err, checkpoint.ErrCorrupt) || errors.Is(err, errOtherMode) {
			t.update(func(s *wire.AttemptStatus) { s.Corrupt, s.Warning = append(s.Corrupt, key), err.Error() })
			if t.node != nil {
				return errStopped // the whole group must fall back
			}
			continue
		} else if err != nil {
			return err
		}
		l.base, l.unproven = key, true
		t.update(func(s *wire.AttemptStatus) { s.Restored, s.Work, s.CheckpointWork = key, info.Work, info.Work })
		return nil
	}
	t.lineage.base, t.lineage.unproven = "", false
	t.update(func(s *wire.AttemptStatus) { s.Restored, s.Work, s.CheckpointWork = "", 0, 0 })
	o, _ := t.current()
	_, err := t.unpack(ctx, o.StartFrom)
	return err
}

var errOtherMode = errors.New("a checkpoint holds a saved process, which only mode process can resume")

// unpack lays out the folders afresh, from a manifest unless key is empty.
func (t *attempt) unpack(ctx context.Context, key string) (info checkpoint.Info, err error) {
	dirs := t.dirs()
	if err := emptyFolders(t.dir, t.workDir(), dirs.Checkpoint, dirs.Output, t.requestFolder()); err != nil {
		return info, err
	}
	if t.borrowsCheckpoint() {
		dirs.Output = ""
	}
	if key != "" {
		info, err = t.fetch(ctx, key, dirs)
		if errors.Is(err, checkpoint.ErrCorrupt) {
			return info, err
		} else if err != nil {
			return info, fmt.Errorf("restoring: %w", err)
		}
	}
	switch o, _ := t.current(); {
	case !exists(filepath.Join(dirs.Checkpoint, savedImage)):
		if err := t.placeInputs(ctx, t.workDir(), o.Inputs); err != nil {
			return info, errors.New(err.Error()) // a lost input says nothing against this checkpoint
		}
	case t.how.Mode != wire.ModeProcess:
		return info, errOtherMode
	}
	if err := t.linkData(); err != nil {
		return info, err
	}
	return info, t.placeSavedFolders()
}

func (t *attempt) fetch(ctx context.Context, key string, dirs checkpoint.Dirs) (info checkpoint.Info, err error) {
	err = t.waitOutBucket(ctx, func() error {
		info, err = t.agent.store.Restore(ctx, key, dirs)
		t.agent.moved.Add(info.Size)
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

// blamesCheckpoint reports whether a program's failure may be the fault of what
// it was started from: files that were copied without its word that they were whole.
func (t *attempt) blamesCheckpoint(p *program) bool {
	if o, _ := t.current(); slices.Contains(o.RetryOn, p.exitCode()) || t.node != nil {
		return false
	}
	soon := time.Since(p.began) < max(10*time.Second, t.wallTime(10*time.Minute))
	return t.lineage.unproven && soon && (t.how.Mode == wire.ModeSnapshot || t.how.Signal != "")
}

// fallBack chooses what to start from after a start from the base has failed:
// that once more, then the one before. It reports false to give up.
func (t *attempt) fallBack(ctx context.Context, failure error) bool {
	l := &t.lineage
	switch {
	case l.base == "":
		return false
	case !l.retried:
		l.retried = true
		t.warn("starting from a checkpoint failed (%v); trying it again", failure)
		return retry.Sleep(ctx, t.wallTime(5*time.Second)) == nil
	}
	l.rejected, l.keys, l.retried = append(l.rejected, l.base), l.keys[1:], false
	if len(l.rejected) >= maxRejected {
		return false
	}
	to := "the one before"
	if len(l.keys) == 0 {
		to = "the beginning"
	}
	t.warn("starting from a checkpoint failed twice (%v); falling back to %s", failure, to)
	return true
}
