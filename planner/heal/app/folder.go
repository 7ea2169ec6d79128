package app

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/tenure/tenure/planner/heal/internal/label"
	"github.com/tenure/tenure/planner/heal/internal/record"
)

// The files in an application's folder.
const (
	manifestFile = "app.json"
	statusFile   = "status.json" // the last supervisor's; only its failures count once the lock is free
	lockFile     = "lock"        // held by whoever operates on the application
	downFile     = "down"        // asks the holder of the lock to leave
	turnFile     = "turn"        // locked by a command that wants to borrow the application
	waitingFile  = "waiting"     // locked by the supervisor that has lent it
	filesFolder  = "files"       // unpacked archives
)

const (
	folderPoll = 200 * time.Millisecond
	lockPoll   = 20 * time.Millisecond
)

var (
	// ErrNotDeployed is wrapped by the error for a name that the state folder does not know.
	ErrNotDeployed = errors.New("not deployed")
	// ErrLocked is wrapped by the error for an application that another call or program is running.
	ErrLocked = errors.New("already supervised")
	// ErrOtherFile is wrapped by the error for a name that was deployed from another file.
	ErrOtherFile = errors.New("deployed from another file")
)

func (m *Manager) folder(name string) string     { return filepath.Join(m.dir, "apps", label.For(name)) }
func (m *Manager) path(name, file string) string { return filepath.Join(m.folder(name), file) }

func (m *Manager) load(name string) (manifest, error) {
	stored, found, err := record.Load[manifest](m.path(name, manifestFile))
	if isDamaged(err) {
		err = fmt.Errorf("%w; deploying its file again writes a new one", err)
	} else if err == nil && !found {
		err = fmt.Errorf("application %q is %w in %s", name, ErrNotDeployed, m.dir)
	}
	return stored, err
}

// CheckFile returns an error that wraps ErrOtherFile if the named application is
// deployed with a File other than this one. Compose files in one folder share a
// name by default, so ask before replacing or ending an application on a file's behalf.
func (m *Manager) CheckFile(name, file string) error {
	stored, _, err := record.Load[manifest](m.path(name, manifestFile))
	if isDamaged(err) {
		return nil
	} else if err != nil || stored.File == "" {
		return err
	}
	file, err = filepath.Abs(file)
	if err != nil || file == stored.File {
		return err
	}
	given, givenErr := os.Stat(file)
	deployed, deployedErr := os.Stat(stored.File)
	if givenErr == nil && deployedErr == nil && os.SameFile(given, deployed) {
		return nil
	}
	return fmt.Errorf("application %q is %w, %s", name, ErrOtherFile, stored.File)
}

// Names lists the applications that have been deployed and not taken down.
func (m *Manager) Names() ([]string, error) {
	entries, err := os.ReadDir(filepath.Join(m.dir, "apps"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	names := []string{}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		stored, found, err := record.Load[manifest](filepath.Join(m.dir, "apps", entry.Name(), manifestFile))
		if err != nil { // whoever asks about this one is told why it cannot be read
			names = append(names, entry.Name())
		} else if found {
			names = append(names, stored.Name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// lock waits only for as long as somebody may be merely looking at the lock.
func (m *Manager) lock(ctx context.Context, name string) (*flock.Flock, error) {
	if err := os.MkdirAll(m.folder(name), 0o700); err != nil {
		return nil, err
	}
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	lock := flock.New(m.path(name, lockFile))
	if _, err := lock.TryLockContext(brief, lockPoll); errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return nil, fmt.Errorf("application %q is %w", name, ErrLocked)
	} else if err != nil {
		return nil, err
	}
	if err := errors.Join(record.Remove(m.path(name, downFile)), record.Remove(m.path(name, statusFile))); err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
}

// seize takes the lock from whoever holds it.
func (m *Manager) seize(ctx context.Context, name string) (*flock.Flock, error) {
	for {
		if err := os.WriteFile(m.path(name, downFile), nil, 0o600); err != nil {
			return nil, err
		}
		if lock, err := m.lock(ctx, name); !errors.Is(err, ErrLocked) {
			return lock, err
		}
	}
}

func (d *Deployment) downRequested() bool {
	_, err := os.Stat(filepath.Join(d.dir, downFile))
	return err == nil
}

func isLocked(path string) (bool, error) {
	lock := flock.New(path)
	defer lock.Close()
	free, err := lock.TryRLock()
	return !free && err == nil, err
}
