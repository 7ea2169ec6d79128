//go:build unix && !linux

package proc

import (
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

// birth is empty for a process that has ended.
func birth(pid int) string {
	ps := exec.Command("/bin/ps", "-o", "state=", "-o", "lstart=", "-p", strconv.Itoa(pid))
	ps.Env = []string{"LC_ALL=C", "TZ=UTC"}
	line, _ := ps.Output() // ps fails when there is no such process
	fields := strings.Fields(string(line))
	if len(fields) < 2 || fields[0][0] == 'Z' {
		return ""
	}
	return strings.Join(fields[1:], " ")
}

func groupRuns(group int) bool { return syscall.Kill(-group, 0) == nil }
