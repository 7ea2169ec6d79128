//go:build !unix

package proc

import (
	"context"
	"os/exec"
	"syscall"
)

// A Group cannot be made on this system; its methods only let callers compile.
type Group struct{}

func NewGroup(...string) (*Group, error)           { return nil, ErrUnsupported }
func (*Group) Start(*exec.Cmd) error               { return ErrUnsupported }
func (*Group) PID() int                            { return 0 }
func (*Group) Terminate(context.Context) bool      { return false }
func (*Group) Continue()                           {}
func (*Group) Notify(syscall.Signal) bool          { return false }
func (*Group) Expects(syscall.Signal) bool         { return false }
func (*Group) Pause()                              {}
func (*Group) PauseOnRemoval(string) (bool, error) { return false, ErrUnsupported }
func (*Group) Resume()                             {}
func (*Group) ResumeUntilRemoval(string) error     { return ErrUnsupported }
func (*Group) Usage() Usage                        { return Usage{} }
func (*Group) Close()                              {}
func ParseSignal(string) (syscall.Signal, error)   { return 0, ErrUnsupported }
func (*Group) Wait() error                         { return ErrUnsupported }
func KillMarked(string, int)                       {}
func MachineMemory() int64                         { return 0 }
