//go:build unix

package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/tenure/tenure/internal/proc"
	"github.com/tenure/tenure/internal/wire"
)

var errUnsupported error

const (
	// processName, as a process's first argument, makes it an instance. Unlike a
	// variable, it is not passed on to tasks that link this package too.
	processName = "tenure-local-instance"
	// lockDescriptor is where an instance finds its locked pid file.
	lockDescriptor = 3
	killLimit      = 30 * time.Second
)

// marker is in the environment of all that an instance starts, daemons included.
func (r *record) marker() string {
	return fmt.Sprintf("%s=%s-%d", wire.EnvLocalInstance, r.Spec.ID, r.Launched.UnixNano())
}

// spawn starts the instance's process. It inherits a lock that is already
// held, so there is no moment at which it runs and looks dead.
func (r *record) spawn() error {
	program := "/proc/self/exe" // still there after "go run" or an upgrade has removed the file
	if runtime.GOOS != "linux" {
		var err error
		if program, err = os.Executable(); err != nil {
			return err
		}
	}
	lock, err := os.Create(r.path(pidFile))
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	log, err := os.Create(r.path(logFile))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := &exec.Cmd{
		Path: program, Args: []string{processName, r.dir}, Env: append(os.Environ(), r.marker()),
		Stdout: log, Stderr: log, ExtraFiles: []*os.File{lock}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	_ = writePID(lock, cmd.Process.Pid) // the instance writes it too, in case this process dies first
	go func() { _ = cmd.Wait() }()
	return nil
}

func writePID(f *os.File, pid int) error {
	_, err := f.WriteAt([]byte(strconv.Itoa(pid)), 0)
	return err
}

// pid is 0 until it is known. It may be another process's unless the instance is alive.
func (r *record) pid() int {
	text, _ := os.ReadFile(r.path(pidFile))
	pid, _ := strconv.Atoi(string(text))
	return max(0, pid)
}

func (r *record) alive() (bool, error) {
	probe := flock.New(r.path(pidFile), flock.SetFlag(os.O_RDONLY))
	free, err := probe.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return !free, errors.Join(err, probe.Close())
}

// kill ends the agent before its tasks, so that it cannot report their death as a failure.
func (r *record) kill() error {
	session := 0
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		alive, err := r.alive()
		switch {
		case err != nil:
			return err
		case !alive:
			proc.KillMarked(r.marker(), session)
			return nil
		case time.Since(start) > killLimit:
			return fmt.Errorf("instance %s, process %d, does not die", r.Spec.ID, r.pid())
		case session == 0:
			session = r.pid()
			if session != 0 {
				_ = syscall.Kill(session, syscall.SIGKILL) // it may have just exited
			}
		}
	}
}
