//go:build unix

package local

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"syscall"
	"time"

	// Go initializes, of the packages whose imports are ready, the first by import
	// path. This one needs net/http, sorts after every bucket driver and SDK, and
	// is used by none of them. Waiting for it thus lets them all register before
	// the init below takes over.
	_ "net/rpc/jsonrpc"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/agent"
	"github.com/tenure/tenure/internal/proc"
	"github.com/tenure/tenure/internal/stage"
)

// init turns the program into an instance when spawn has started it. Then main never runs.
func init() {
	if len(os.Args) != 2 || os.Args[0] != processName {
		return
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	if err := runInstance(os.Args[1], logger); err != nil {
		logger.Error("instance failed", "error", err)
	}
	// Like a machine losing power, it runs no exit hook of the program's.
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}

// pidLock stays reachable, or the garbage collector would close it and release the lock.
var pidLock *os.File

func runInstance(dir string, logger *slog.Logger) error {
	syscall.CloseOnExec(lockDescriptor)
	pidLock = os.NewFile(lockDescriptor, pidFile)
	if err := writePID(pidLock, os.Getpid()); err != nil {
		return err
	}
	r, err := readRecord(dir)
	if err != nil {
		return err
	}
	notice := make(chan struct{})
	opts := agent.Options{Prefix: r.Spec.Boot.Prefix, Dir: r.path(diskFolder), Notice: notice, Logger: logger}
	if !r.Notice.IsZero() {
		time.AfterFunc(time.Until(r.Notice), func() { close(notice) })
	}
	if !r.Expires.IsZero() {
		opts.MaxLifetime = max(time.Nanosecond, time.Until(r.Expires))
	}
	power, cutPower := context.WithCancel(context.Background())
	exited := make(chan error, 1)
	go func() { exited <- agent.Serve(power, r.Spec.Boot.Bucket, opts) }()

	end, err := r.awaitEnd(exited)
	cutPower()
	proc.KillMarked(r.marker(), os.Getpid())
	return errors.Join(err, r.end(end), stage.RemoveAll(r.path(diskFolder)))
}

func (r *record) awaitEnd(exited <-chan error) (ending, error) {
	var due <-chan time.Time
	if at := r.plannedEnd().At; !at.IsZero() {
		due = time.After(time.Until(at))
	}
	for check := time.Tick(time.Second); ; {
		select {
		case <-due:
			return r.plannedEnd(), nil
		case err := <-exited:
			if err != nil {
				return ending{Reason: drivers.EndFailed, At: time.Now()}, err
			}
			return ending{Reason: drivers.EndTerminated, At: time.Now()}, nil
		case <-check:
			// Once its record is deleted, nobody could find the instance to end it.
			if _, err := os.Stat(r.path(recordFile)); errors.Is(err, fs.ErrNotExist) {
				return ending{Reason: drivers.EndTerminated, At: time.Now()}, nil
			}
		}
	}
}
