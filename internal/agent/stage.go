package agent

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/tenure/tenure/spot/checkpoint"
)

// copyDirs stages a checkpoint, so that the program can go on during the upload.
func copyDirs(ctx context.Context, from, to checkpoint.Dirs) error {
	if err := emptyFolders(to.Checkpoint, to.Output); err != nil {
		return err
	}
	if err := copyFolder(ctx, from.Checkpoint, to.Checkpoint); err != nil {
		return err
	}
	return copyFolder(ctx, from.Output, to.Output)
}

// copyFolder differs from os.CopyFS in what a checkpoint needs: it keeps
// permissions and times, takes any name, and passes over sockets and pipes.
func copyFolder(ctx context.Context, from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		source, target := filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())
		switch info.Mode().Type() {
		case fs.ModeDir:
			if err = os.Mkdir(target, 0o700); err == nil {
				err = errors.Join(copyFolder(ctx, source, target), os.Chmod(target, info.Mode().Perm()|0o700))
			}
		case fs.ModeSymlink:
			if source, err = os.Readlink(source); err == nil {
				err = os.Symlink(source, target)
			}
		case 0:
			err = copyFile(source, target, info)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// copyFile lets the kernel copy, which shares blocks on XFS and Btrfs.
func copyFile(source, target string, info fs.FileInfo) error {
	in, err := os.Open(source)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(target)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Chmod(info.Mode().Perm()), out.Close(), os.Chtimes(target, time.Time{}, info.ModTime()))
}
