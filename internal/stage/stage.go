// Package stage keeps a copy of a running program's folders, from which a
// checkpoint is uploaded while the program goes on.
//
// The copy is brought up to date while the program is paused. To keep that
// short it is kept between checkpoints, and can be filled ahead of the pause. A
// file is passed over only if its inode, size and ctime are as they were when it
// was copied, that ctime is well before the copy, and nobody has had it open or
// mapped for writing since: a write through a mapping may change no time. Only
// Linux can tell that; elsewhere every file is copied in the pause.
package stage

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/tenure/tenure/internal/sparse"
)

// A Stage is the copy. One goroutine at a time may use it.
type Stage struct {
	dir    string
	staged map[string]*staged // by Entry.Name
	watch  closeWatch
}

type staged struct {
	kind   fs.FileMode
	target string
	source identity
	// current is whether a file's copy can be kept, as long as its source has this identity.
	current bool
	// rewritten is whether somebody has closed the source after writing, since the last Update.
	rewritten bool
	// held is whether the source was open for writing at the last look.
	held bool
}

type identity struct {
	device, inode uint64
	size, changed int64
}

// tick is more than the step of the clock that stamped the file. Another write
// within the same step would leave the time as it is.
func (i identity) tick() time.Duration {
	if i.changed%int64(time.Millisecond) == 0 {
		return 2 * time.Second
	}
	return 25 * time.Millisecond
}

// untilSafe is how long from now a write could still go unnoticed.
func (i identity) untilSafe() time.Duration { return time.Until(time.Unix(0, i.changed).Add(i.tick())) }

// New returns an empty stage, which makes and owns the folder dir.
func New(dir string) *Stage { return &Stage{dir: dir, staged: map[string]*staged{}} }

// Clear frees the disk and all else that the stage holds. It can be used again.
func (s *Stage) Clear() error {
	s.watch.close()
	clear(s.staged)
	return RemoveAll(s.dir)
}

// Crowds reports whether the disk has less room left than a copy of the entries takes.
func (s *Stage) Crowds(entries []Entry) bool {
	return freeSpace(filepath.Dir(s.dir)) < allocated(entries)
}

// Ahead copies what it can while the program runs. What it misses is left to Update.
func (s *Stage) Ahead(ctx context.Context, entries []Entry) {
	// Filling the disk would hurt the program.
	if freeSpace(filepath.Dir(s.dir)) < 2*allocated(entries) {
		return
	}
	s.watch.drain()
	_ = s.place(ctx, entries, func(e Entry, copied *staged) error {
		id := identify(e.Info)
		if copied.held || copied.holds(id) {
			return nil
		}
		time.Sleep(min(id.untilSafe(), 50*time.Millisecond))
		return unlessGone(s.copyFile(e, copied))
	})
}

// Writes names, while the program is paused, the files that are open or mapped
// for writing, and those known to be written since the last Update, whatever their times say.
func (s *Stage) Writes(entries []Entry) (open, written []string) {
	for _, e := range entries {
		if !e.Info.Mode().IsRegular() {
			continue
		}
		writing, known := hasWriter(e.Path)
		if writing {
			open = append(open, e.Name)
		}
		if copied := s.staged[e.Name]; copied != nil {
			copied.held, copied.current = writing, copied.current && known && !writing
			if writing && copied.source == identify(e.Info) && !SameContent(e.Path, filepath.Join(s.dir, e.Name)) {
				copied.rewritten = true
			}
		}
	}
	// A writer that was gone above has left its event by now.
	s.watch.drain()
	for name, copied := range s.staged {
		if copied.rewritten {
			written = append(written, name)
		}
	}
	return open, written
}

// SameContent compares two regular files.
func SameContent(a, b string) bool {
	var files [2]*os.File
	for i, name := range []string{a, b} {
		file, err := os.Open(name)
		if err != nil {
			return false
		}
		defer file.Close()
		files[i] = file
	}
	first, second := make([]byte, 256<<10), make([]byte, 256<<10)
	for {
		n, err := io.ReadFull(files[0], first)
		m, _ := io.ReadFull(files[1], second)
		if same := bytes.Equal(first[:n], second[:m]); !same || err != nil {
			return same
		}
	}
}

// Update makes the stage equal to the entries. The program must have been
// paused since before they were scanned, and Writes must have seen them.
func (s *Stage) Update(ctx context.Context, entries []Entry) error {
	return s.place(ctx, entries, func(e Entry, copied *staged) error {
		var err error
		if !copied.holds(identify(e.Info)) {
			err = s.copyFile(e, copied)
		}
		copied.rewritten = false
		return err
	})
}

// Link is Update with hard links, which need no room. The stage then changes with its source.
func (s *Stage) Link(ctx context.Context, entries []Entry) error {
	return s.place(ctx, entries, func(e Entry, copied *staged) error {
		copied.current = false
		name := filepath.Join(s.dir, e.Name)
		if err := unlessGone(os.Remove(name)); err != nil || os.Link(e.Path, name) == nil {
			return err
		}
		return s.copyFile(e, copied) // it is on another file system
	})
}

func (c *staged) holds(source identity) bool { return c.current && c.source == source }

// place gives the stage the entries' folders and links, and has placeFile do the rest.
func (s *Stage) place(ctx context.Context, entries []Entry, placeFile func(Entry, *staged) error) error {
	if err := s.removeOthers(entries); err != nil {
		return err
	}
	for _, e := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		name := filepath.Join(s.dir, e.Name)
		copied, exists := s.staged[e.Name]
		if !exists {
			copied = &staged{kind: e.Info.Mode().Type(), target: e.Target}
		}
		var err error
		switch {
		case e.Info.IsDir():
			err = errors.Join(os.MkdirAll(name, 0o700), os.Chmod(name, e.Info.Mode().Perm()|0o700))
		case e.Info.Mode().IsRegular():
			s.staged[e.Name] = copied // even a part of it has to be removed later
			err = placeFile(e, copied)
		case !exists:
			err = os.Symlink(e.Target, name)
		}
		if err != nil {
			return err
		}
		s.staged[e.Name] = copied
	}
	return nil
}

func (s *Stage) removeOthers(entries []Entry) error {
	wanted := make(map[string]bool, len(entries))
	for _, e := range entries {
		copied := s.staged[e.Name]
		wanted[e.Name] = copied != nil && copied.kind == e.Info.Mode().Type() && copied.target == e.Target
	}
	for name := range s.staged {
		if !wanted[name] {
			if err := unlessGone(os.RemoveAll(filepath.Join(s.dir, name))); err != nil {
				return err
			}
			delete(s.staged, name)
		}
	}
	return nil
}

func (s *Stage) copyFile(e Entry, copied *staged) error {
	copied.current = false
	in, err := os.OpenFile(e.Path, os.O_RDONLY|openFlags, 0)
	if err != nil {
		return err
	}
	defer in.Close()
	s.watch.drain()
	watched := s.watch.add(in, copied)
	info, err := in.Stat()
	if err != nil {
		return err
	}
	copied.source = identify(info)
	safe := copied.source.untilSafe() <= 0

	name := filepath.Join(s.dir, e.Name)
	if err := unlessGone(os.Remove(name)); err != nil {
		return err
	}
	out, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = copyData(out, in, info.Size())
	err = errors.Join(err, out.Chmod(info.Mode().Perm()), out.Close(), os.Chtimes(name, time.Time{}, info.ModTime()))
	copied.current = err == nil && watched && safe
	return err
}

// copyData leaves holes out, and lets the kernel copy, which shares blocks on XFS and Btrfs.
func copyData(out, in *os.File, size int64) error {
	for start, end := sparse.NextData(in, 0, size); start < size; start, end = sparse.NextData(in, end, size) {
		for _, file := range []*os.File{in, out} {
			if _, err := file.Seek(start, io.SeekStart); err != nil {
				return err
			}
		}
		if _, err := io.Copy(out, io.LimitReader(in, end-start)); err != nil {
			return err
		}
	}
	return out.Truncate(size)
}

// RemoveAll is os.RemoveAll, also for folders that a program has made read-only.
func RemoveAll(dir string) error {
	if err := os.RemoveAll(dir); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	_ = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700) // the removal will report what is left
		}
		return nil
	})
	return os.RemoveAll(dir)
}
