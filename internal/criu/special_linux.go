package criu

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

func findSpecials(dir string) (found specials, err error) {
	paths := map[[2]uint64][][]byte{} // by device and inode
	err = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		stat := info.Sys().(*syscall.Stat_t)
		if info.Mode().Type() == fs.ModeNamedPipe {
			found.Pipes = append(found.Pipes, namedPipe{[]byte(path), info.Mode().Perm()})
		} else if info.Mode().IsRegular() && stat.Nlink > 1 {
			id := [2]uint64{uint64(stat.Dev), stat.Ino} //nolint:unconvert // 32 bits on some systems
			paths[id] = append(paths[id], []byte(path))
		}
		return nil
	})
	for _, links := range paths {
		if len(links) > 1 {
			found.HardLinks = append(found.HardLinks, links)
		}
	}
	return found, err
}

// remake passes over what was in a folder that has not been restored.
func (s specials) remake() error {
	for _, pipe := range s.Pipes {
		path := string(pipe.Path)
		err := syscall.Mkfifo(path, 0)
		if err == nil {
			err = os.Chmod(path, pipe.Mode)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return &fs.PathError{Op: "mkfifo", Path: path, Err: err}
		}
	}
	for _, links := range s.HardLinks {
		links = slices.DeleteFunc(links, func(path []byte) bool {
			_, err := os.Lstat(string(path))
			return err != nil
		})
		for i := 1; i < len(links); i++ {
			if err := errors.Join(os.Remove(string(links[i])), os.Link(string(links[0]), string(links[i]))); err != nil {
				return err
			}
		}
	}
	return nil
}
