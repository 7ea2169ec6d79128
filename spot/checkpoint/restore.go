package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/sparse"
)

// Restore writes the checkpoint whose manifest has the given key into dirs,
// and never outside them. It makes the folders, replaces files of the same
// name and leaves others alone. Pages of zeros become holes.
// After an error they may hold part of the checkpoint.
func (s *Store) Restore(ctx context.Context, key string, dirs Dirs) (Info, error) {
	m, err := s.readManifest(ctx, key)
	if err != nil {
		return Info{}, err
	}
	if err := s.restoreTree(ctx, m.Packs, m.Checkpoint, dirs.Checkpoint); err != nil {
		return Info{}, err
	}
	if err := s.restoreTree(ctx, m.Packs, m.Output, dirs.Output); err != nil {
		return Info{}, err
	}
	return m.info(key), nil
}

// A placement is where one chunk goes.
type placement struct {
	chunk
	file string
	at   int64
}

func (s *Store) restoreTree(ctx context.Context, packs []string, entries []entry, dir string) error {
	if dir == "" {
		return nil
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()

	byPack := make([][]placement, len(packs))
	for _, e := range entries {
		if err := e.create(root); err != nil {
			return err
		}
		var at int64
		for _, c := range e.Chunks {
			byPack[c.Pack] = append(byPack[c.Pack], placement{c, e.localName(), at})
			at += int64(c.Size)
		}
	}
	downloads, ctx := errgroup.WithContext(ctx)
	downloads.SetLimit(transfers)
	for i, placements := range byPack {
		if len(placements) > 0 {
			downloads.Go(func() error { return s.unpack(ctx, packs[i], root, placements) })
		}
	}
	if err := downloads.Wait(); err != nil {
		return err
	}
	for _, e := range entries {
		if err := e.setAttributes(root); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) unpack(ctx context.Context, key string, root *os.Root, placements []placement) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	buffer := buffers.Get().(*packBuffer)
	defer buffers.Put(buffer)
	content, err := s.readPack(ctx, key, buffer)
	if err != nil {
		return err
	}
	var checked chunk // a hole is the same chunk many times over
	var data []byte
	for _, p := range placements {
		if p.chunk != checked {
			checked, data = p.chunk, p.in(content)
			if data == nil {
				return fmt.Errorf("%w: %s in %s does not match its checksum", ErrCorrupt, p.file, key)
			}
			if sparse.IsZero(data) {
				data = nil
			}
		}
		if data == nil {
			continue
		}
		f, err := root.OpenFile(p.file, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		if err := errors.Join(sparse.WriteAt(f, data, p.at), f.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (e entry) localName() string { return filepath.FromSlash(string(e.Path)) }

// create makes e, without content. What had its name is removed, not written through: it may be a link.
func (e entry) create(root *os.Root) error {
	name := e.localName()
	if old, err := root.Lstat(name); err == nil {
		if old.IsDir() && e.Kind == kindDir {
			return nil
		}
		if err := root.Remove(name); err != nil {
			return err
		}
	}
	switch e.Kind {
	case kindDir:
		return root.Mkdir(name, 0o700)
	case kindLink:
		return root.Symlink(string(e.Target), name)
	}
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	var size int64
	for _, c := range e.Chunks {
		size += int64(c.Size)
	}
	return errors.Join(f.Truncate(size), f.Close())
}

func (e entry) setAttributes(root *os.Root) error {
	name, mode := e.localName(), e.Mode&fs.ModePerm
	switch e.Kind {
	case kindDir:
		return root.Chmod(name, mode|0o700) // or its owner could not clear it away
	case kindFile:
		return errors.Join(root.Chtimes(name, time.Time{}, time.Unix(0, e.Modified)), root.Chmod(name, mode))
	}
	return nil
}
