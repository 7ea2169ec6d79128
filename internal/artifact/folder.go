package artifact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/tenure/tenure/spot/checkpoint"
)

// A fetched folder holds a checkpoint as plain files, in these two folders.
var fetchedFolders = []string{"checkpoint", "output"}

// CheckFetchable refuses a folder in which Fetch would have to replace something.
func CheckFetchable(dir string) error {
	for _, name := range fetchedFolders {
		occupied, err := Occupied(filepath.Join(dir, name))
		if occupied {
			err = cmp.Or(err, fmt.Errorf("%s is not empty; move it or choose another folder", filepath.Join(dir, name)))
		}
		if err != nil {
			return err
		}
	}
	return CheckWritable(dir)
}

// Fetch writes a checkpoint or result into dir, and the parts of nodes 1 and up
// into folders there. Each folder appears whole or not at all.
func Fetch(ctx context.Context, checkpoints *checkpoint.Store, manifest string, parts []string, dir string) (checkpoint.Info, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return checkpoint.Info{}, err
	}
	work, err := os.MkdirTemp(dir, ".partial-")
	if err != nil {
		return checkpoint.Info{}, err
	}
	defer os.RemoveAll(work)
	restore := func(key, dir string) (checkpoint.Info, error) {
		return checkpoints.Restore(ctx, key, checkpoint.Dirs{Checkpoint: filepath.Join(dir, fetchedFolders[0]), Output: filepath.Join(dir, fetchedFolders[1])})
	}
	info, err := restore(manifest, work)
	names := slices.Clone(fetchedFolders)
	for i := 0; i < len(parts) && err == nil; i++ {
		name := fmt.Sprintf("node-%d", i+1)
		names = append(names, name)
		_, err = restore(parts[i], filepath.Join(work, name))
	}
	for _, name := range names {
		if err == nil {
			_ = removeEmptyFolder(filepath.Join(dir, name)) // if it has just been filled, the rename fails
			err = os.Rename(filepath.Join(work, name), filepath.Join(dir, name))
		}
	}
	return info, err
}

// Fetched returns the folders of a checkpoint in dir, of which one may be missing.
func Fetched(dir string) (dirs checkpoint.Dirs, err error) {
	if _, err := os.Stat(dir); err != nil {
		return dirs, err
	}
	for i, found := range []*string{&dirs.Checkpoint, &dirs.Output} {
		name := filepath.Join(dir, fetchedFolders[i])
		if info, err := os.Stat(name); err == nil && info.IsDir() {
			*found = name
		}
	}
	if dirs == (checkpoint.Dirs{}) {
		return dirs, errors.New(dir + ` has no folder "checkpoint" or "output", as "tenure fetch" writes them`)
	}
	return dirs, nil
}

// DigestFetched is Digest for the folders of a checkpoint in dir.
func DigestFetched(dir string) ([]byte, error) {
	dirs, err := Fetched(dir)
	if err != nil {
		return nil, err
	}
	var present []string
	for _, name := range []string{dirs.Checkpoint, dirs.Output} {
		if name != "" {
			present = append(present, filepath.Base(name))
		}
	}
	files, err := ListFiles(dir, present)
	if err != nil {
		return nil, err
	}
	return Digest(files)
}
