// Package proc pauses, measures and kills a program together with everything
// that it started. On Linux that is every descendant, found through a subreaper
// and, where one can be had, frozen and killed through a cgroup. On other Unix
// systems it is the program's process group.
package proc

import (
	"errors"
	"time"
)

// ErrUnsupported is returned where there are no process groups.
var ErrUnsupported = errors.New("running tasks needs Linux, macOS or another Unix")

// Usage is what a group has consumed.
type Usage struct {
	CPU    time.Duration
	Memory int64 // resident bytes
}

// An ExitError is the end of a program that has not succeeded.
type ExitError struct {
	// Code follows the shell: the exit status, or 128 plus the number of a fatal signal.
	Code int
	text string
}

func (e *ExitError) Error() string { return e.text }
