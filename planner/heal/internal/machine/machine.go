// Package machine runs a component's scripts, here or on an instance.
package machine

import (
	"context"
	"io"
	"time"

	"github.com/tenure/tenure/planner/heal"
)

// A Job is a command that ends, but may leave processes behind, as a script that starts a daemon does.
type Job struct {
	Command []string
	// Script, if set, is a file on this machine, whose path on the other is added to Command.
	Script string
	// Files maps variables to further files, likewise.
	Files map[string]string
	Env   map[string]string
	// Secrets maps variables to references, which are resolved where the job runs.
	Secrets map[string]string
}

// A Result says how far a job is.
type Result struct {
	Ended bool
	// Failure is empty for a job that has succeeded.
	Failure string
}

// A Machine runs the jobs of one component, all in one folder. A slot, which is any name, holds one job.
type Machine interface {
	// Locate identifies the machine, and returns its address without a port. Both are empty while there is none.
	Locate(ctx context.Context) (id, host string, err error)
	// Begin ends what the slot holds, and starts a job in it.
	Begin(ctx context.Context, slot string, job Job) error
	// Poll is for a slot that this value has begun.
	Poll(ctx context.Context, slot string) (Result, error)
	// Lingers reports whether a job that has succeeded may still have processes.
	Lingers(ctx context.Context, slot string) (bool, error)
	// End ends the slot's job, if any, and every process that it has left.
	End(ctx context.Context, slot string) error
	// Check runs a job for up to limit, keeps neither its output nor its processes, and returns an error unless it succeeds.
	Check(ctx context.Context, job Job, limit time.Duration) error
}

// An Instance is a rented machine on which a component's program runs.
type Instance interface {
	// Guest returns the Machine of another component. Its jobs run in a copy of workDir, if that is set.
	Guest(name, workDir, logFile string) Machine
	// CopyLogs copies the output that has not reached a log file yet: a guest's or, for "", the
	// program's. It keeps its place in cursor, so that the next call copies only what is new.
	CopyLogs(ctx context.Context, guest string, cursor map[string]string, w io.Writer) error
}

// InstanceOf returns nil unless the Controller is one of package instance. That package sets
// it, so as to share this with package app without making it part of the public API.
var InstanceOf func(heal.Controller) Instance
