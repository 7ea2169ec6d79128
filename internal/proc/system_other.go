//go:build unix && !linux

package proc

import (
	"errors"
	"syscall"
)

func reaperAttributes(detached bool) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: detached, Setpgid: !detached}
}

func namespaces(*syscall.SysProcAttr) uintptr { return 0 }

// MachineMemory is known only on Linux.
func MachineMemory() int64 { return 0 }

type removalTrap struct{}

func (removalTrap) reset() bool { return false }
func (removalTrap) close()      {}

// PauseOnRemoval works only on Linux.
func (g *Group) PauseOnRemoval(string) (bool, error) { return false, errors.ErrUnsupported }

// ResumeUntilRemoval only resumes, outside Linux.
func (g *Group) ResumeUntilRemoval(string) error {
	g.Resume()
	return errors.ErrUnsupported
}
