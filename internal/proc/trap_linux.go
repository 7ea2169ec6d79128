package proc

import (
	"errors"

	"golang.org/x/sys/unix"
)

// A removalTrap is an inotify descriptor whose I/O signal is SIGSTOP, sent to the group.
type removalTrap struct {
	fd   int
	open bool
}

// PauseOnRemoval makes the kernel stop the group during the very system call
// that takes a file out of dir, so that the caller of unlink writes nothing
// more. The returned function turns that off. Every call must name the same folder.
func (g *Group) PauseOnRemoval(dir string) (disarm func(), err error) {
	t := &g.trap
	if !t.open {
		if t.fd, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err != nil {
			return nil, err
		}
		t.open = true
	}
	// An event equal to the last one queued raises no signal.
	for events := make([]byte, 4096); err == nil; {
		_, err = unix.Read(t.fd, events)
	}
	set := func(command, value int) error {
		_, err := unix.FcntlInt(uintptr(t.fd), command, value)
		return err
	}
	disarm = func() { _ = set(unix.F_SETFL, unix.O_NONBLOCK) }
	_, err = unix.InotifyAddWatch(t.fd, dir, unix.IN_DELETE|unix.IN_MOVED_FROM)
	if err = errors.Join(err, set(unix.F_SETSIG, int(unix.SIGSTOP)), set(unix.F_SETOWN, -g.id())); err != nil {
		return nil, err
	}
	return disarm, set(unix.F_SETFL, unix.O_NONBLOCK|unix.O_ASYNC)
}

// close does not wait: the kernel takes many milliseconds to release a watch.
func (t *removalTrap) close() {
	if t.open {
		go unix.Close(t.fd)
	}
}
