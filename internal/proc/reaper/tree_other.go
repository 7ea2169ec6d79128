//go:build unix && !linux

package reaper

import (
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Executable is the path of the running program.
func Executable() (string, error) { return os.Executable() }

// OwnCgroup is empty: only Linux has cgroups.
func OwnCgroup() string { return "" }

func start(request Request, attr *syscall.ProcAttr) (Tree, error) {
	main, err := syscall.ForkExec(request.Path, request.Args, attr)
	tree := Tree{Main: main, Reaper: os.Getpid()}
	tree.ReaperBirth = Birth(tree.Reaper)
	return tree, err
}

func (t Tree) finish() { t.Kill() }

func setDeaf(deaf bool) {
	if deaf {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	}
}

// Birth tells a process from a later one with the same number. It is empty for one that has ended.
func Birth(pid int) string {
	ps := exec.Command("/bin/ps", "-o", "state=", "-o", "lstart=", "-p", strconv.Itoa(pid))
	ps.Env = []string{"LC_ALL=C", "TZ=UTC"}
	line, _ := ps.Output() // ps fails when there is no such process
	fields := strings.Fields(string(line))
	if len(fields) < 2 || fields[0][0] == 'Z' {
		return ""
	}
	return strings.Join(fields[1:], " ")
}

// Once the reaper is gone, the group's number may be somebody else's.
func (t Tree) reaperLives() bool { return t.Reaper > 1 && Birth(t.Reaper) == t.ReaperBirth }

// Empty reports whether every process has ended.
func (t Tree) Empty() bool { return !GroupRuns(t.Main) }

// Signal sends sig to every process.
func (t Tree) Signal(sig syscall.Signal) {
	if t.reaperLives() {
		_ = syscall.Kill(-t.Main, sig)
	}
}

// Kill ends every process.
func (t Tree) Kill() { t.Signal(syscall.SIGKILL) }

// Pause cannot see other processes, and allows time for writes under way.
func (t Tree) Pause() {
	t.Signal(syscall.SIGSTOP)
	time.Sleep(20 * time.Millisecond)
}

// Resume undoes Pause.
func (t Tree) Resume() { t.Continue() }

// Continue undoes SIGSTOP.
func (t Tree) Continue() { t.Signal(syscall.SIGCONT) }

// Usage is known only on Linux until the program ends.
func (Tree) Usage() (cpu time.Duration, memory int64) { return 0, 0 }

// Notify sends sig to the main process.
func (t Tree) Notify(sig syscall.Signal) bool {
	return t.Reaper > 1 && syscall.Kill(t.Main, sig) == nil
}

// Expects is true: only Linux tells which signals a process catches.
func (Tree) Expects(syscall.Signal) bool { return true }

// Hold keeps the reaper from killing the others when the main process exits,
// until release is called.
func (t Tree) Hold() (release func()) {
	if !t.reaperLives() {
		return func() {}
	}
	_ = syscall.Kill(t.Reaper, syscall.SIGSTOP)
	return func() { _ = syscall.Kill(t.Reaper, syscall.SIGCONT) }
}

// GroupRuns reports whether a process group has a member.
func GroupRuns(group int) bool { return syscall.Kill(-group, 0) == nil }

// KillMarked works only on Linux. Elsewhere each reaper kills its group.
func KillMarked(string, int) {}
