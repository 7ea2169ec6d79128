package proc

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // some sandboxes have none
	return string(bytes.TrimSpace(id))
})

// birth is empty for a process that has ended.
func birth(pid int) string {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	const state, threads, startTime = 0, 17, 19 // counted from the field after the name
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startTime || fields[state] == "Z" && fields[threads] == "1" {
		return ""
	}
	return bootID() + "/" + fields[startTime]
}

// groupRuns does not count the dead, whom a container's first process may never collect.
func groupRuns(group int) bool {
	return syscall.Kill(-group, 0) == nil && len(family(func(p process) bool { return p.group == group })) > 0
}
