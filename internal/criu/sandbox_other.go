//go:build !linux

package criu

import (
	"context"
	"errors"
	"os/exec"

	"github.com/tenure/tenure/internal/proc"
)

var errLinux = errors.New("criu needs Linux")

// A Sandbox cannot be made on this system; its methods only let callers compile.
type Sandbox struct{}

func Start(*proc.Group, *exec.Cmd, Folders, string) (*Sandbox, error) { return nil, errLinux }
func Check(context.Context, string) error                             { return errLinux }
func (*Sandbox) Dump(string) ([]string, error)                        { return nil, errLinux }
func (*Sandbox) Close()                                               {}
