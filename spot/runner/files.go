package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/tenure/tenure/spot/checkpoint"
)

// A jobFileEntry is one file, folder or link to place in the working directory.
type jobFileEntry struct {
	source, name string
	mode         fs.FileMode
}

// listFiles expands Job.Files. A path that leads out of Job.Dir keeps only its
// last element. The skipped folders are those that running the job writes to.
func (j Job) listFiles(skipped ...string) ([]jobFileEntry, error) {
	var entries []jobFileEntry
	var skip []fs.FileInfo
	for _, dir := range skipped {
		if info, err := os.Stat(dir); err == nil {
			skip = append(skip, info)
		}
	}
	sources := map[string]string{}
	for _, file := range j.Files {
		name, root := filepath.Clean(file), file
		if !filepath.IsAbs(file) {
			root = filepath.Join(j.Dir, file)
		}
		root, err := filepath.EvalSymlinks(root)
		if err != nil {
			return nil, badField("files", "%v", err)
		}
		if !filepath.IsLocal(name) {
			if name = filepath.Base(name); !filepath.IsLocal(name) {
				return nil, badField("files", "%q has no name to go by in the working directory", file)
			}
		}
		err = filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			if path != root && slices.ContainsFunc(skip, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
				return fs.SkipDir
			}
			rest, err := filepath.Rel(root, path)
			entry := jobFileEntry{source: path, name: filepath.Join(name, rest), mode: info.Mode()}
			switch other, taken := sources[entry.name]; {
			case info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
				return fmt.Errorf("%s is not a file, folder or link", path)
			case taken && other != path:
				return fmt.Errorf("%s and %s would both be %s", other, path, entry.name)
			case !taken:
				sources[entry.name], entries = path, append(entries, entry)
			}
			return err
		})
		if err != nil {
			return nil, badField("files", "%v", err)
		}
	}
	return entries, nil
}

// writeContent writes a file's bytes or a link's target.
func (e jobFileEntry) writeContent(w io.Writer) error {
	if e.mode.IsDir() {
		return nil
	} else if !e.mode.IsRegular() {
		target, err := os.Readlink(e.source)
		if err == nil {
			_, err = io.WriteString(w, target)
		}
		return err
	}
	f, err := os.Open(e.source)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, f)
	return err
}

func (e jobFileEntry) copyInto(root *os.Root) error {
	if e.mode.IsDir() {
		return root.MkdirAll(e.name, 0o755)
	}
	if err := root.MkdirAll(filepath.Dir(e.name), 0o755); err != nil {
		return err
	}
	if !e.mode.IsRegular() {
		target, err := os.Readlink(e.source)
		if err != nil {
			return err
		}
		return root.Symlink(target, e.name)
	}
	f, err := root.OpenFile(e.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, e.mode.Perm())
	if err != nil {
		return err
	}
	return errors.Join(e.writeContent(f), f.Close())
}

// uploadFiles stores the entries as the output tree of a manifest, and returns its key.
func uploadFiles(ctx context.Context, checkpoints *checkpoint.Store, prefix string, entries []jobFileEntry) (string, error) {
	dir, err := os.MkdirTemp("", "tenure-files-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	for _, entry := range entries {
		if err := entry.copyInto(root); err != nil {
			return "", err
		}
	}
	info, err := checkpoints.Save(ctx, checkpoint.Dirs{Output: dir}, checkpoint.SaveOptions{Prefix: prefix, Result: true})
	return info.Key, err
}
