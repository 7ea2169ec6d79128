//go:build !unix

package proc

import (
	"context"
	"os/exec"
	"time"
)

func StartDetached(*exec.Cmd, func(Detached) error) error { return ErrUnsupported }
func (Detached) Alive() bool                              { return false }
func (Detached) End(context.Context, time.Duration)       {}
func (Detached) Kill()                                    {}
