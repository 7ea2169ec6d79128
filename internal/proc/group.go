//go:build unix

package proc

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tenure/tenure/internal/proc/reaper"
)

// A Group is a program and everything that it starts. None of them outlives
// the program's main process, or this process.
type Group struct {
	cleanup []string
	tree    reaper.Tree
	socket  *os.File
	trap    removalTrap
	close   sync.Once
}

// NewGroup returns an empty group. The cleanup command, if any, runs when the program ends.
func NewGroup(cleanup ...string) (*Group, error) {
	if len(cleanup) == 0 {
		return &Group{}, nil
	}
	path, err := exec.LookPath(cleanup[0])
	return &Group{cleanup: append([]string{path}, cleanup[1:]...)}, err
}

// Start starts the group's program. cmd becomes its reaper: cmd.Wait returns the
// program's status once all its processes are gone, and PID has its number.
func (g *Group) Start(cmd *exec.Cmd) (err error) {
	g.tree, g.socket, err = startReaper(cmd, reaper.Request{Cleanup: g.cleanup})
	return err
}

// PID is the number of the main process.
func (g *Group) PID() int { return g.tree.Main }

// Notify sends sig to the main process or, on Linux, to the nearest process that
// is prepared for it. It reports whether there was one.
func (g *Group) Notify(sig syscall.Signal) bool { return g.tree.Notify(sig) }

// Expects reports whether Notify would find a process.
func (g *Group) Expects(sig syscall.Signal) bool { return g.tree.Expects(sig) }

// Pause returns once no process can write any more.
func (g *Group) Pause() { g.tree.Pause() }

// Resume undoes Pause and PauseOnRemoval.
func (g *Group) Resume() {
	if g.trap.reset() {
		g.tree.Continue()
	}
	g.tree.Resume()
}

// Continue lets processes go on that somebody else has stopped.
func (g *Group) Continue() { g.tree.Continue() }

// Usage samples the processes. Outside Linux it is zero.
func (g *Group) Usage() Usage {
	cpu, memory := g.tree.Usage()
	return Usage{CPU: cpu, Memory: memory}
}

// Terminate sends SIGTERM to every process, paused or not, and reports whether all of them
// exited before ctx ended. Otherwise it kills the rest.
func (g *Group) Terminate(ctx context.Context) bool { return terminate(ctx, g.tree) }

func terminate(ctx context.Context, tree reaper.Tree) bool {
	// A shell in front dies at once, while the program behind it is still saving.
	defer tree.Hold()()
	defer tree.Kill()
	tree.Signal(syscall.SIGTERM)
	tree.Continue()
	tree.Resume()
	return await(ctx, tree.Empty)
}

func await(ctx context.Context, done func() bool) bool {
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if ctx.Err() != nil {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// Close kills the group, and returns when it is gone.
func (g *Group) Close() {
	g.close.Do(func() {
		g.trap.close()
		if g.socket == nil {
			return
		}
		_ = syscall.Shutdown(int(g.socket.Fd()), syscall.SHUT_WR)
		_, _ = io.Copy(io.Discard, g.socket) // until the reaper exits
		g.socket.Close()
		if _, err := os.Stat(g.tree.Cgroup); err == nil { // somebody killed the reaper
			g.tree.Kill()
		}
	})
}

// KillMarked kills, on Linux, every other process that has the entry marker
// (NAME=VALUE) in its environment or is in the given session, and their
// descendants. It returns when they are gone. Session 0 matches none.
func KillMarked(marker string, session int) { reaper.KillMarked(marker, session) }

// ParseSignal returns the signal with a name such as SIGUSR1.
func ParseSignal(name string) (syscall.Signal, error) {
	if sig := unix.SignalNum(name); sig != 0 {
		return sig, nil
	}
	return 0, errors.New("unknown signal " + name)
}

// FinalUsage is what a group has consumed, given the state of its ended command.
func FinalUsage(state *os.ProcessState) Usage {
	usage := Usage{CPU: state.UserTime() + state.SystemTime()}
	// Linux counts the parent's memory from before the exec, so there only samples are used.
	if rusage, ok := state.SysUsage().(*syscall.Rusage); ok && runtime.GOOS == "darwin" {
		usage.Memory = int64(rusage.Maxrss) //nolint:unconvert // 32 bits on some systems
	}
	return usage
}
