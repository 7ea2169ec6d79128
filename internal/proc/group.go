//go:build unix

package proc

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tenure/tenure/internal/proc/reaper"
	"github.com/tenure/tenure/internal/retry"
)

// A Group is a program and everything that it starts. None of them outlives
// the program's main process, or this process.
type Group struct {
	cleanup []string
	link    *reaperLink
	trap    removalTrap
	close   sync.Once
	started reaper.Tree

	// over is closed once the processes are gone, and the fields below are set.
	over       chan struct{}
	exit       reaper.Exit
	reaperLost bool
}

// NewGroup returns an empty group. The cleanup command, if any, runs when the program ends.
func NewGroup(cleanup ...string) (*Group, error) {
	if len(cleanup) == 0 {
		return &Group{}, nil
	}
	path, err := exec.LookPath(cleanup[0])
	return &Group{cleanup: append([]string{path}, cleanup[1:]...)}, err
}

// Start starts the program that cmd describes, whose streams must be files or nil. cmd itself is not started.
func (g *Group) Start(cmd *exec.Cmd) (err error) {
	request := newRequest(cmd)
	request.Cleanup = g.cleanup
	request.Dir, err = filepath.Abs(cmd.Dir)
	if err != nil || cmd.Err != nil {
		return cmp.Or(cmd.Err, err)
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	stdin, _ := cmd.Stdin.(*os.File)
	stdout, _ := cmd.Stdout.(*os.File)
	stderr, _ := cmd.Stderr.(*os.File)
	link, tree, err := startAttached(request, append([]*os.File{cmp.Or(stdin, null), cmp.Or(stdout, null), cmp.Or(stderr, null)}, cmd.ExtraFiles...))
	if err != nil {
		return err
	}
	g.link, g.started, g.over = link, tree, make(chan struct{})
	go func() {
		defer close(g.over)
		if link.decoder.Decode(&g.exit) != nil {
			g.exit.Status, g.reaperLost = syscall.WaitStatus(syscall.SIGKILL), true
			tree.Kill()
		}
	}()
	return nil
}

// Wait returns nil or an *ExitError, once all the processes are gone.
func (g *Group) Wait() error {
	<-g.over
	if status := g.exit.Status; status.Signaled() {
		return &ExitError{Code: 128 + int(status.Signal()), text: "signal: " + status.Signal().String()}
	} else if code := status.ExitStatus(); code != 0 {
		return &ExitError{Code: code, text: "exit status " + strconv.Itoa(code)}
	}
	return nil
}

func (g *Group) isOver() bool {
	select {
	case <-g.over:
		return true
	default:
		return false
	}
}

// tree has no processes once the group is over, since its reaper may go on to another's.
func (g *Group) tree() reaper.Tree {
	if g.isOver() {
		return reaper.Tree{Main: g.started.Main}
	}
	return g.started
}

// PID is the number of the main process.
func (g *Group) PID() int { return g.started.Main }

// Notify sends sig to the main process or, on Linux, to the nearest process that
// is prepared for it. It reports whether there was one.
func (g *Group) Notify(sig syscall.Signal) bool { return g.tree().Notify(sig) }

// Expects reports whether Notify would find a process.
func (g *Group) Expects(sig syscall.Signal) bool { return g.tree().Expects(sig) }

// Pause returns once no process can write any more.
func (g *Group) Pause() { g.tree().Pause() }

// Resume undoes Pause and PauseOnRemoval.
func (g *Group) Resume() {
	if g.trap.reset() {
		g.tree().Continue()
	}
	g.tree().Resume()
}

// Continue lets processes go on that somebody else has stopped.
func (g *Group) Continue() { g.tree().Continue() }

// Usage samples the processes. Outside Linux it is zero until they have ended.
func (g *Group) Usage() Usage {
	switch {
	case !g.isOver():
		cpu, memory := g.started.Usage()
		return Usage{CPU: cpu, Memory: memory}
	case runtime.GOOS == "darwin": // Linux counts the parent's memory from before the exec
		return Usage{CPU: g.exit.CPU, Memory: g.exit.MaxRSS}
	}
	return Usage{CPU: g.exit.CPU}
}

// Terminate sends SIGTERM to every process, paused or not, and reports whether all of them
// exited before ctx ended. Otherwise it kills the rest.
func (g *Group) Terminate(ctx context.Context) bool { return terminate(ctx, g.tree()) }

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
	for n := 1; !done(); n++ {
		if retry.Sleep(ctx, retry.Pause(time.Millisecond, 50*time.Millisecond, n)) != nil {
			return done()
		}
	}
	return true
}

// Close kills the group, and returns when it is gone.
func (g *Group) Close() {
	g.close.Do(func() {
		g.trap.close()
		switch {
		case g.link == nil:
		case g.isOver() && !g.reaperLost:
			go g.link.offer()
		default:
			_ = syscall.Shutdown(int(g.link.socket.Fd()), syscall.SHUT_WR)
			<-g.over
			g.link.socket.Close()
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
