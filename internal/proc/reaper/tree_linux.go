package reaper

import (
	"slices"
	"syscall"
	"time"
)

func (t Tree) reaperLives() bool { return t.Reaper > 1 && Birth(t.Reaper) == t.ReaperBirth }

// members lists the live processes, parents before their children.
func (t Tree) members() []process {
	if !t.reaperLives() {
		return nil
	}
	return family(func(p process) bool { return p.parent == t.Reaper })
}

// Empty reports whether every process has ended.
func (t Tree) Empty() bool { return len(t.members()) == 0 }

// Signal sends sig to every process.
func (t Tree) Signal(sig syscall.Signal) {
	for _, p := range t.members() {
		_ = syscall.Kill(p.pid, sig) // it may have just exited
	}
}

// Kill returns when every process has ended.
func (t Tree) Kill() {
	settle(func() bool { return !t.killOnce() })
	if !t.reaperLives() {
		removeCgroup(t.Cgroup)
	}
}

// killOnce reports whether it found anything to kill.
func (t Tree) killOnce() (found bool) {
	t.control("cgroup.kill", "1")
	for _, p := range t.members() {
		found = syscall.Kill(p.pid, syscall.SIGKILL) == nil || found
	}
	return found
}

// Pause returns once no process can write any more.
func (t Tree) Pause() {
	if t.control("cgroup.freeze", "1") {
		settle(t.frozen)
		return
	}
	// A child forked during one reading of the table is missing from it, so two must agree.
	var stopped []int
	settle(func() bool {
		before, members, running := stopped, t.members(), false
		stopped = nil
		for _, p := range members {
			if p.stopped(members) {
				stopped = append(stopped, p.pid)
			} else if syscall.Kill(p.pid, syscall.SIGSTOP) == nil {
				running = true
			}
		}
		return !running && slices.Equal(before, stopped)
	})
}

// Resume undoes Pause.
func (t Tree) Resume() {
	if !t.Thaw() {
		t.Continue()
	}
}

// Thaw undoes a Pause by the cgroup, and reports whether there is one. It sends no signal.
func (t Tree) Thaw() bool { return t.control("cgroup.freeze", "0") }

// Continue undoes SIGSTOP. Children go first, so that no shell sees its job stopped.
func (t Tree) Continue() {
	for _, p := range slices.Backward(t.members()) {
		_ = syscall.Kill(p.pid, syscall.SIGCONT)
	}
}

// Groups lists the process groups that the processes are in.
func (t Tree) Groups() []int {
	groups := []int{t.Main}
	for _, p := range t.members() {
		if !slices.Contains(groups, p.group) {
			groups = append(groups, p.group)
		}
	}
	return groups
}

// Usage is the processor time of all processes so far, and the resident bytes of the live ones.
func (t Tree) Usage() (cpu time.Duration, memory int64) {
	// Reading the reaper first cannot count twice a child that it collects meanwhile.
	reaper, _ := readProcess(processDir(t.Reaper))
	members := t.members()
	if len(members) == 0 {
		return 0, 0
	}
	cpu = max(reaper.childCPU-t.EarlierCPU, 0)
	for _, p := range members {
		cpu, memory = cpu+p.cpu+p.childCPU, memory+p.memory
	}
	return cpu, memory
}

// Notify sends sig to the main process or, if that would die of it, to the
// nearest descendant that is prepared for it. It reports whether there was one:
// a program may be behind a shell, or not have set its handler yet.
func (t Tree) Notify(sig syscall.Signal) bool {
	pid := t.receiver(sig)
	return pid != 0 && syscall.Kill(pid, sig) == nil
}

// Expects reports whether Notify would find a process.
func (t Tree) Expects(sig syscall.Signal) bool { return t.receiver(sig) != 0 }

func (t Tree) receiver(sig syscall.Signal) int {
	members := t.members()
	if i := slices.IndexFunc(members, func(p process) bool { return p.pid == t.Main }); i > 0 {
		members[0], members[i] = members[i], members[0]
	}
	for _, p := range members {
		if p.expects(sig) && !p.standsInFront(sig) {
			return p.pid
		}
	}
	return 0
}

// Hold keeps the reaper from killing the others when the main process exits,
// until release is called.
func (t Tree) Hold() (release func()) {
	if !t.reaperLives() {
		return func() {}
	}
	_ = syscall.Kill(t.Reaper, syscall.SIGSTOP)
	settle(func() bool {
		p, ok := readProcess(processDir(t.Reaper))
		return !ok || p.stopped(nil)
	})
	return func() { _ = syscall.Kill(t.Reaper, syscall.SIGCONT) }
}
