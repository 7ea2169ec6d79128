// Package artifact moves what belongs to a job between folders and the bucket:
// its files on the way in, its results on the way out, and the removal of what
// nothing can reach. It deletes no local path that it has not just made.
package artifact

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/tenure/tenure/spot/checkpoint"
)

// A File is one file, folder or link to place in the working directory.
type File struct {
	Source, Name string
	Mode         fs.FileMode
}

// ListFiles expands paths that are relative to dir. One that leads out of dir keeps only its
// last element. The skipped folders are those that running the job writes to.
func ListFiles(dir string, files []string, skipped ...string) ([]File, error) {
	return Exclusions{}.ListFiles(dir, files, skipped...)
}

// ListFiles leaves out what the patterns match inside the given paths.
func (e Exclusions) ListFiles(dir string, files []string, skipped ...string) ([]File, error) {
	var entries []File
	var skip []fs.FileInfo
	for _, dir := range skipped {
		if info, err := os.Stat(dir); err == nil {
			skip = append(skip, info)
		}
	}
	sources := map[string]string{}
	for _, file := range files {
		name, root := filepath.Clean(file), file
		if !filepath.IsAbs(file) {
			root = filepath.Join(dir, file)
		}
		root, err := filepath.EvalSymlinks(root)
		if err != nil {
			return nil, err
		}
		if !filepath.IsLocal(name) {
			name = filepath.Base(name)
		}
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("%q has no name to go by in the working directory", file)
		}
		err = filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			if path != root && slices.ContainsFunc(skip, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
				return fs.SkipDir
			}
			rest, err := filepath.Rel(root, path)
			entry := File{Source: path, Name: filepath.Join(name, rest), Mode: info.Mode()}
			switch other, taken := sources[entry.Name]; {
			case path != root && e.excludes(entry):
				if info.IsDir() {
					return fs.SkipDir
				}
			case info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
				return fmt.Errorf("%s is not a file, folder or link", path)
			case taken && other != path:
				return fmt.Errorf("%s and %s would both be %s", other, path, entry.Name)
			case !taken:
				sources[entry.Name], entries = path, append(entries, entry)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// Digest returns a line for each file, with its name and the hash of its content.
func Digest(files []File) ([]byte, error) {
	var lines []byte
	for _, file := range files {
		content := sha256.New()
		if err := file.writeContent(content); err != nil {
			return nil, err
		}
		lines = fmt.Appendf(lines, "%q %x\n", filepath.ToSlash(file.Name), content.Sum(nil))
	}
	return lines, nil
}

// writeContent writes a file's bytes or a link's target.
func (e File) writeContent(w io.Writer) error {
	if e.Mode.IsDir() {
		return nil
	} else if !e.Mode.IsRegular() {
		target, err := os.Readlink(e.Source)
		if err == nil {
			_, err = io.WriteString(w, target)
		}
		return err
	}
	f, err := os.Open(e.Source)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, f)
	return err
}

func (e File) copyInto(root *os.Root) error {
	if e.Mode.IsDir() {
		return root.MkdirAll(e.Name, 0o755)
	}
	if err := root.MkdirAll(filepath.Dir(e.Name), 0o755); err != nil {
		return err
	}
	if !e.Mode.IsRegular() {
		target, err := os.Readlink(e.Source)
		if err != nil {
			return err
		}
		return root.Symlink(target, e.Name)
	}
	f, err := root.OpenFile(e.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, e.Mode.Perm())
	if err != nil {
		return err
	}
	return errors.Join(e.writeContent(f), f.Close())
}

// UploadFiles stores the entries as the output tree of a manifest, and returns its key.
func UploadFiles(ctx context.Context, checkpoints *checkpoint.Store, prefix string, entries []File) (string, error) {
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
