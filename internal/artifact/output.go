package artifact

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tenure/tenure/spot/checkpoint"
)

// earlierFolder, in an output folder, holds the results that newer ones have displaced.
const earlierFolder = ".earlier"

// Occupied reports whether there is anything at a path but an empty folder.
func Occupied(path string) (bool, error) {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil || !info.IsDir() {
		return true, err
	}
	entries, err := os.ReadDir(path)
	return len(entries) > 0, err
}

// OccupiedError says that a result's place is taken.
func OccupiedError(path string) error {
	return fmt.Errorf("%s holds files that this job did not put there; move them or choose another folder", path)
}

// CheckWritable sees that a folder can be written to, or made. It leaves nothing behind.
func CheckWritable(dir string) error {
	for {
		_, err := os.Lstat(dir)
		if !errors.Is(err, fs.ErrNotExist) || filepath.Dir(dir) == dir {
			break
		}
		dir = filepath.Dir(dir)
	}
	trial, err := os.MkdirTemp(dir, ".tenure-")
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", dir, errors.Unwrap(err))
	}
	return os.Remove(trial)
}

// setAside moves the named results of an output folder to a folder of their
// own. It returns that folder, or "" if there was nothing to move.
func setAside(output, label string, names []string) (aside string, err error) {
	for _, name := range names {
		if occupied, _ := Occupied(filepath.Join(output, name)); !occupied {
			continue
		}
		aside = filepath.Join(output, earlierFolder, label)
		if err := errors.Join(os.MkdirAll(filepath.Dir(filepath.Join(aside, name)), 0o777), os.Rename(filepath.Join(output, name), filepath.Join(aside, name))); err != nil {
			return "", err
		}
	}
	return aside, nil
}

// A Delivery is a result and where it goes.
type Delivery struct {
	Job, Manifest, Name string
	// Replace allows a different folder of that name to be set aside.
	Replace bool
}

// deliver makes a result's folder appear whole or not at all. If the place is
// taken by the very same files, as after a crash, that counts as delivered.
func deliver(ctx context.Context, checkpoints *checkpoint.Store, output string, d Delivery) error {
	if err := os.MkdirAll(output, 0o777); err != nil {
		return err
	}
	work, err := os.MkdirTemp(output, partialPrefix(d.Job))
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	fetched, dir := filepath.Join(work, "result"), filepath.Join(output, d.Name)
	if err := os.Mkdir(fetched, 0o777); err != nil {
		return err
	}
	if _, err := checkpoints.Restore(ctx, d.Manifest, checkpoint.Dirs{Output: fetched}); err != nil {
		return err
	}
	occupied, err := Occupied(dir)
	switch {
	case err != nil:
		return err
	case !occupied:
		_ = removeEmptyFolder(dir) // if it has just been filled, the rename fails
	case holds(dir, fetched):
		return nil
	case !d.Replace:
		return OccupiedError(dir)
	default:
		if _, err := setAside(output, strings.TrimPrefix(filepath.Base(work), ".partial-"), []string{d.Name}); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o777); err != nil { // the folder of a sweep's stage
		return err
	}
	return os.Rename(fetched, dir)
}

// partialPrefix has the job's random ID, which proves whose a folder is.
func partialPrefix(job string) string { return ".partial-" + job + "-" }

// RemovePartial clears away what deliveries of a job left when they were killed.
func RemovePartial(output, job string) {
	entries, _ := os.ReadDir(output) // what stays is only clutter
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), partialPrefix(job)) {
			_ = os.RemoveAll(filepath.Join(output, entry.Name()))
		}
	}
}

// The trailing separator keeps Remove from taking a file.
func removeEmptyFolder(dir string) error { return os.Remove(dir + string(filepath.Separator)) }

// holds reports whether dir has the same names and content as result.
func holds(dir, result string) bool {
	var digests [2][]byte
	for i, root := range []string{dir, result} {
		files, err := ListFiles(root, []string{"."})
		if err == nil {
			digests[i], err = Digest(files)
		}
		if err != nil {
			return false
		}
	}
	return bytes.Equal(digests[0], digests[1])
}
