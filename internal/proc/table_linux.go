package proc

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	clockTick = 10 * time.Millisecond // USER_HZ is 100 wherever Go runs
	// settleLimit bounds the wait for a process that is stuck in the kernel.
	settleLimit = 5 * time.Second
)

type process struct {
	pid, parent, group, session int
	state                       byte
	threads                     int
	blocked, caught             uint64 // signal masks
	usage                       Usage
}

func readProcess(dir string) (process, bool) {
	stat, err := os.ReadFile(dir + "/stat")
	if err != nil {
		return process{}, false
	}
	// The second field, the name, is in brackets and may hold anything.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 32 {
		return process{}, false
	}
	field := func(number int) int64 { // numbered as in proc(5)
		n, _ := strconv.ParseInt(fields[number-3], 10, 64)
		return n
	}
	pid, _ := strconv.Atoi(dir[strings.LastIndexByte(dir, '/')+1:])
	return process{
		pid: pid, state: fields[0][0], parent: int(field(4)), group: int(field(5)), session: int(field(6)),
		threads: int(field(20)), blocked: uint64(field(32)), caught: uint64(field(34)),
		usage: Usage{
			CPU:    time.Duration(field(14)+field(15)+field(16)+field(17)) * clockTick,
			Memory: field(24) * int64(os.Getpagesize()),
		},
	}, true
}

func readAll(dir string) []process {
	entries, _ := os.ReadDir(dir) // without /proc, only process groups are reached
	var all []process
	for _, entry := range entries {
		if name := entry.Name(); name[0] >= '1' && name[0] <= '9' {
			if p, ok := readProcess(dir + "/" + name); ok {
				all = append(all, p)
			}
		}
	}
	return all
}

// family returns the live processes that match, then their descendants.
func family(match func(process) bool) []process {
	var found []process
	children := map[int][]process{}
	for _, p := range readAll("/proc") {
		switch {
		case p.state == 'Z' && p.threads <= 1:
		case match(p):
			found = append(found, p)
		default:
			children[p.parent] = append(children[p.parent], p)
		}
	}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].pid]...)
	}
	return found
}

func (g *Group) members() []process {
	all := family(func(p process) bool { return p.group == g.id() })
	return slices.DeleteFunc(all, func(p process) bool { return p.pid == g.id() })
}

// strays are descendants in other groups, as timeout(1) and shells with job control make.
func (g *Group) strays() []int {
	var pids []int
	for _, p := range g.members() {
		if p.group != g.id() {
			pids = append(pids, p.pid)
		}
	}
	return pids
}

func (g *Group) awaitStop() {
	for start := time.Now(); time.Since(start) < settleLimit; time.Sleep(time.Millisecond) {
		members, settled := g.members(), true
		for _, p := range members {
			if !p.stopped(members) {
				settled = syscall.Kill(p.pid, syscall.SIGSTOP) != nil && settled
			}
		}
		if settled {
			return
		}
	}
}

func (p process) stopped(members []process) bool {
	threads := []process{p}
	if p.threads > 1 {
		threads = readAll("/proc/" + strconv.Itoa(p.pid) + "/task")
	}
	return !slices.ContainsFunc(threads, func(thread process) bool {
		if thread.state == 'D' {
			// A parent in vfork cannot stop until its child has run.
			return !slices.ContainsFunc(members, func(child process) bool { return child.parent == p.pid && child.sameProgram(p) })
		}
		return !strings.ContainsRune("TtZX", rune(thread.state))
	})
}

func (p process) sameProgram(other process) bool {
	mine, _ := os.Readlink("/proc/" + strconv.Itoa(p.pid) + "/exe")
	theirs, _ := os.Readlink("/proc/" + strconv.Itoa(other.pid) + "/exe")
	return mine == theirs
}

// Usage samples the live members, with the children that they have waited for.
func (g *Group) Usage() Usage {
	var total Usage
	for _, p := range g.members() {
		total.CPU += p.usage.CPU
		total.Memory += p.usage.Memory
	}
	return total
}

// Notify sends sig to the process main or, if that would die of it, to its
// nearest descendant that is prepared for it. It reports whether there was one:
// a program may be behind a shell, or not have set its handler yet.
func (g *Group) Notify(main int, sig syscall.Signal) bool {
	for _, p := range family(func(p process) bool { return p.pid == main && p.group == g.id() }) {
		if p.expects(sig) {
			return syscall.Kill(p.pid, sig) == nil
		}
	}
	return false
}

// expects reports whether p catches sig, or blocks it in order to read it. A
// shell also blocks every signal while it forks, which SIGILL gives away.
func (p process) expects(sig syscall.Signal) bool {
	has := func(mask uint64, sig syscall.Signal) bool { return mask&(1<<(sig-1)) != 0 }
	return has(p.caught, sig) || has(p.blocked, sig) && !has(p.blocked, syscall.SIGILL)
}

// MachineMemory is this machine's memory in bytes.
func MachineMemory() int64 {
	var info syscall.Sysinfo_t
	_ = syscall.Sysinfo(&info) // fails only on a bad pointer
	return int64(info.Totalram) * int64(info.Unit)
}

// KillMarked kills, apart from this process, every process that has the entry
// marker (NAME=VALUE) in its environment or is in the given session, and their
// descendants. It returns when they are gone. Session 0 matches none.
func KillMarked(marker string, session int) {
	marked := func(p process) bool { return session != 0 && p.session == session || p.hasVariable(marker) }
	for start := time.Now(); time.Since(start) < settleLimit; time.Sleep(time.Millisecond) {
		killed := false
		for _, p := range family(marked) {
			if p.pid != os.Getpid() && !p.hasVariable(spared) && syscall.Kill(p.pid, syscall.SIGKILL) == nil {
				killed = true
			}
		}
		if !killed {
			return
		}
	}
}

func (p process) hasVariable(entry string) bool {
	environment, _ := os.ReadFile("/proc/" + strconv.Itoa(p.pid) + "/environ")
	return strings.Contains("\x00"+string(environment), "\x00"+entry+"\x00")
}
