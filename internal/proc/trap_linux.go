package proc

import (
	"errors"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// maxTraps keeps one program from using up a user's 128 inotify descriptors.
const maxTraps = 16

// A removalTrap has an inotify descriptor for each process group, whose I/O
// signal is SIGSTOP, sent to that group.
type removalTrap struct {
	mu     sync.Mutex
	fds    []int
	groups []int // those of the first fds, which are armed
}

// PauseOnRemoval makes the kernel stop the processes during the very system
// call that takes a file out of dir, so that the caller of unlink writes nothing
// more. That lasts until Resume. It covers the process groups that exist now:
// call it again to cover new ones, and it reports whether there were any.
// Every call must name the same folder.
func (g *Group) PauseOnRemoval(dir string) (extended bool, err error) {
	t := &g.trap
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, group := range g.tree().Groups() {
		if len(t.groups) < maxTraps && !slices.Contains(t.groups, group) {
			if err := t.arm(dir, group); err != nil {
				return extended, err
			}
			extended = true
		}
	}
	return extended, nil
}

// ResumeUntilRemoval is Resume and PauseOnRemoval, with no moment between them at which a removal goes unnoticed.
// The processes resume even if it fails.
func (g *Group) ResumeUntilRemoval(dir string) error {
	g.trap.reset()
	_, err := g.PauseOnRemoval(dir)
	// Only once, since a second SIGCONT could undo the trap's stop.
	g.tree().Continue()
	g.tree().Thaw()
	return err
}

func (t *removalTrap) arm(dir string, group int) (err error) {
	if len(t.groups) == len(t.fds) {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return err
		}
		t.fds = append(t.fds, fd)
	}
	fd := t.fds[len(t.groups)]
	t.groups = append(t.groups, group)
	// An event equal to the last one queued raises no signal.
	for events := make([]byte, 4096); err == nil; {
		_, err = unix.Read(fd, events)
	}
	_, err = unix.InotifyAddWatch(fd, dir, unix.IN_DELETE|unix.IN_MOVED_FROM)
	if err := errors.Join(err, fcntl(fd, unix.F_SETSIG, int(unix.SIGSTOP)), fcntl(fd, unix.F_SETOWN, -group)); err != nil {
		return err
	}
	return fcntl(fd, unix.F_SETFL, unix.O_NONBLOCK|unix.O_ASYNC)
}

func fcntl(fd, command, value int) error {
	_, err := unix.FcntlInt(uintptr(fd), command, value)
	return err
}

// reset disarms the trap, and reports whether it was armed.
func (t *removalTrap) reset() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	armed := len(t.groups)
	for _, fd := range t.fds[:armed] {
		_ = fcntl(fd, unix.F_SETFL, unix.O_NONBLOCK)
	}
	t.groups = nil
	return armed > 0
}

// close does not wait: the kernel takes many milliseconds to release a watch.
func (t *removalTrap) close() {
	t.reset()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, fd := range t.fds {
		go unix.Close(fd)
	}
	t.fds = nil
}
