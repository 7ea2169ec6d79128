//go:build unix && !linux

package proc

import (
	"errors"
	"syscall"
	"time"
)

type removalTrap struct{}

func (removalTrap) close() {}

func (g *Group) strays() []int { return nil }

// awaitStop cannot see other processes, and allows time for writes under way.
func (g *Group) awaitStop() { time.Sleep(20 * time.Millisecond) }

// Usage is known only on Linux until the program ends.
func (g *Group) Usage() Usage { return Usage{} }

// Notify sends sig to the process main.
func (g *Group) Notify(main int, sig syscall.Signal) bool { return syscall.Kill(main, sig) == nil }

// PauseOnRemoval works only on Linux.
func (g *Group) PauseOnRemoval(string) (func(), error) { return nil, errors.ErrUnsupported }

// KillMarked works only on Linux. Elsewhere each group's watchdog kills it.
func KillMarked(string, int) {}

// MachineMemory is known only on Linux.
func MachineMemory() int64 { return 0 }
