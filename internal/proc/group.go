//go:build unix

package proc

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// watchdog leads the group, and kills it when its standard input closes: that
// happens however the owner dies. It also keeps the group's ID from being reused.
const watchdog = `trap '' HUP INT QUIT TERM USR1 USR2; echo; read -r _; "$@"; kill -s KILL 0`

// spared, in a process's environment, exempts it from KillMarked: a watchdog
// that has a cleanup command must live to run it.
const spared = "TENURE_CLEANUP=1"

// A Group is a process group that does not outlive this process.
type Group struct {
	leader *exec.Cmd
	leash  io.Closer
	trap   removalTrap
	close  sync.Once
}

// NewGroup starts an empty group. The cleanup command, if any, runs when the group ends.
func NewGroup(cleanup ...string) (*Group, error) {
	leader := exec.Command("/bin/sh", append([]string{"-c", watchdog, "tenure-watchdog"}, cleanup...)...)
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if len(cleanup) > 0 {
		leader.Env = append(os.Environ(), spared)
	}
	leash, err := leader.StdinPipe()
	if err != nil {
		return nil, err
	}
	ready, err := leader.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := leader.Start(); err != nil {
		return nil, err
	}
	g := &Group{leader: leader, leash: leash}
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		g.Close()
		return nil, fmt.Errorf("starting /bin/sh: %w", err)
	}
	return g, nil
}

func (g *Group) id() int { return g.leader.Process.Pid }

// Start starts cmd in the group.
func (g *Group) Start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.id()}
	return cmd.Start()
}

// Signal sends sig to the group and its descendants.
func (g *Group) Signal(sig syscall.Signal) {
	for _, pid := range g.strays() {
		_ = syscall.Kill(pid, sig) // it may have just exited
	}
	_ = syscall.Kill(-g.id(), sig)
}

// Pause returns once no member can write any more.
func (g *Group) Pause() {
	_ = syscall.Kill(-g.id(), syscall.SIGSTOP)
	g.awaitStop()
}

// Resume undoes Pause.
func (g *Group) Resume() { g.Signal(syscall.SIGCONT) }

// Close kills the group.
func (g *Group) Close() {
	g.close.Do(func() {
		g.trap.close()
		for _, pid := range g.strays() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		g.leash.Close()
		_ = g.leader.Process.Signal(syscall.SIGCONT)
		_ = g.leader.Wait() // it kills itself
		_ = syscall.Kill(-g.id(), syscall.SIGKILL)
	})
}

// ParseSignal returns the signal with a name such as SIGUSR1.
func ParseSignal(name string) (syscall.Signal, error) {
	if sig := unix.SignalNum(name); sig != 0 {
		return sig, nil
	}
	return 0, errors.New("unknown signal " + name)
}

// FinalUsage is what an ended process and the children that it waited for consumed.
func FinalUsage(state *os.ProcessState) Usage {
	usage := Usage{CPU: state.UserTime() + state.SystemTime()}
	// Linux counts the parent's memory from before the exec, so there only samples are used.
	if rusage, ok := state.SysUsage().(*syscall.Rusage); ok && runtime.GOOS == "darwin" {
		usage.Memory = int64(rusage.Maxrss) //nolint:unconvert // 32 bits on some systems
	}
	return usage
}
