// Package logfile keeps a component's output within bounds, and reads it.
//
// A program appends to its log directly, so that it needs nobody alive to copy
// its output. The log therefore cannot be renamed: rotation moves its content
// to a second file, whose name ends in ".old".
package logfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

const (
	// Name is that of the log in a component's folder.
	Name = "output.log"
	// Limit is the size past which a log is rotated.
	Limit = 16 << 20

	oldSuffix  = ".old"
	lockSuffix = ".lock" // keeps readers out of a rotation
	// block is a multiple of every usual block size.
	block = 64 << 10
)

// Append opens a log for writing, and returns where the new output will begin.
func Append(path string) (log *os.File, offset int64, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, 0, err
	}
	_ = Rotate(path) // a long log is no reason not to run
	log, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, 0, err
	}
	offset, _ = log.Seek(0, io.SeekEnd) // 0 for a device
	return log, offset, nil
}

// Rotate moves the content of a log that has passed Limit to the old log, which keeps at most twice that.
func Rotate(path string) error {
	if size(path) <= Limit {
		return nil
	}
	lock := flock.New(path + lockSuffix)
	defer lock.Close()
	if locked, err := lock.TryLock(); !locked || size(path) <= Limit {
		return err
	}
	log, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer log.Close()
	old, err := os.OpenFile(path+oldSuffix+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer old.Close()
	head := (size(path) - 1) / block * block
	kept := min(head, 2*Limit)
	// The log is cut even if the copy fails, since a full disk is what this is for.
	_, err = io.Copy(old, io.NewSectionReader(log, head-kept, kept))
	if cutHead(log, head) != nil {
		// What is written between these two calls is lost.
		_, rest := io.Copy(old, io.NewSectionReader(log, head, Limit))
		err = errors.Join(err, rest, log.Truncate(0))
	}
	return errors.Join(err, os.Rename(old.Name(), path+oldSuffix))
}

func size(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// A Reader reads the old log and then the log, across rotations. After io.EOF,
// a later call returns what has been written since.
type Reader struct {
	path string
	// offset counts from the beginning of old, which the log continues.
	offset int64
	old    fs.FileInfo // nil if there is none
}

// NewReader returns a Reader of a log, which need not exist yet.
func NewReader(path string) *Reader { return &Reader{path: path} }

func (r *Reader) Read(p []byte) (int, error) {
	lock := flock.New(r.path + lockSuffix)
	defer lock.Close()
	_ = lock.RLock() // it fails in a folder that is absent or read-only, where nothing rotates
	old, _ := os.Stat(r.path + oldSuffix)
	if old != nil && (r.old == nil || !old.ModTime().Equal(r.old.ModTime()) || !os.SameFile(old, r.old)) {
		r.offset = max(r.offset-r.oldSize(), 0)
		r.old = old
	}
	path, offset := r.path, r.offset-r.oldSize()
	if offset < 0 {
		path, offset = r.path+oldSuffix, r.offset
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, io.EOF
	} else if err != nil {
		return 0, err
	}
	defer file.Close()
	if size(path) < offset { // somebody has emptied it
		r.offset, offset = r.offset-offset, 0
	}
	n, err := file.ReadAt(p, offset)
	r.offset += int64(n)
	if n > 0 {
		return n, nil
	}
	return 0, err
}

func (r *Reader) oldSize() int64 {
	if r.old == nil {
		return 0
	}
	return r.old.Size()
}
