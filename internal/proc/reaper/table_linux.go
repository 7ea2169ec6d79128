package reaper

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const clockTick = 10 * time.Millisecond // USER_HZ is 100 wherever Go runs

// A process is a row of the kernel's process table.
type process struct {
	pid, parent, group, session int
	state                       byte
	threads                     int
	blocked, caught             uint64 // signal masks
	name                        string
	started                     int64 // ticks since boot
	cpu, childCPU               time.Duration
	memory                      int64
}

func processDir(pid int) string { return "/proc/" + strconv.Itoa(pid) }

// ended holds for a zombie without other threads, and for one that its parent is collecting.
func (p process) ended() bool { return p.state == 'Z' && p.threads <= 1 || p.state == 'X' }

func readProcess(dir string) (process, bool) {
	stat, err := os.ReadFile(dir + "/stat")
	if err != nil {
		return process{}, false
	}
	// The second field, the name, is in brackets and may hold anything.
	nameEnd := bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[nameEnd+1:]))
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
		name: string(stat[bytes.IndexByte(stat, '(')+1 : nameEnd]), started: field(22), memory: field(24) * int64(os.Getpagesize()),
		cpu: time.Duration(field(14)+field(15)) * clockTick, childCPU: time.Duration(field(16)+field(17)) * clockTick,
	}, true
}

func readAll(dir string) []process {
	entries, _ := os.ReadDir(dir) // a process may have ended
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
		case p.ended():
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

func (p process) stopped(members []process) bool {
	threads := []process{p}
	if p.threads > 1 {
		threads = readAll(processDir(p.pid) + "/task")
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
	mine, _ := os.Readlink(processDir(p.pid) + "/exe")
	theirs, _ := os.Readlink(processDir(other.pid) + "/exe")
	return mine == theirs
}

// expects reports whether p catches sig, or blocks it in order to read it. A
// shell also blocks every signal while it forks, which SIGILL gives away.
func (p process) expects(sig syscall.Signal) bool {
	has := func(mask uint64, sig syscall.Signal) bool { return mask&(1<<(sig-1)) != 0 }
	return has(p.caught, sig) || has(p.blocked, sig) && !has(p.blocked, syscall.SIGILL)
}

// standsInFront reports whether p has a handler for sig only in order to end
// its child: timeout(1) starts its countdown to SIGKILL, and every "sh -c"
// catches SIGINT.
func (p process) standsInFront(sig syscall.Signal) bool {
	shell := p.name == "sh" || p.name == "dash" || p.name == "bash"
	return p.name == "timeout" || shell && sig == syscall.SIGINT && len(family(func(child process) bool {
		return child.parent == p.pid && child.expects(sig) && child.name != p.name
	})) > 0
}

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // some sandboxes have none
	return string(bytes.TrimSpace(id))
})

// Birth tells a process from a later one with the same number. It is empty for one that has ended.
func Birth(pid int) string {
	p, ok := readProcess(processDir(pid))
	if !ok || p.ended() {
		return ""
	}
	return bootID() + "/" + strconv.FormatInt(p.started, 10)
}

// GroupRuns does not count the dead, whom a container's first process may never collect.
func GroupRuns(group int) bool {
	return syscall.Kill(-group, 0) == nil && len(family(func(p process) bool { return p.group == group })) > 0
}

// KillMarked kills, apart from this process and reapers, every process that has the entry
// marker (NAME=VALUE) in its environment or is in the given session, and their
// descendants. It returns when they are gone. Session 0 matches none.
func KillMarked(marker string, session int) {
	marked := func(p process) bool { return session != 0 && p.session == session || p.hasVariable(marker) }
	settle(func() bool {
		killed := false
		for _, p := range family(marked) {
			if p.pid != os.Getpid() && !p.isReaper() && !p.hasVariable(spared) && syscall.Kill(p.pid, syscall.SIGKILL) == nil {
				killed = true
			}
		}
		return !killed
	})
}

// A reaper must live to run its cleanup command and remove its cgroup.
func (p process) isReaper() bool {
	arguments, _ := os.ReadFile(processDir(p.pid) + "/cmdline")
	return string(arguments) == Name+"\x00"
}

func (p process) hasVariable(entry string) bool {
	environment, _ := os.ReadFile(processDir(p.pid) + "/environ")
	return strings.Contains("\x00"+string(environment), "\x00"+entry+"\x00")
}
