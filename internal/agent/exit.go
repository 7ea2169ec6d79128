package agent

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
)

// timeLeft is the wall time for which the attempt may still run.
func (s *supervisor) timeLeft() time.Duration {
	o, _ := s.current()
	if o.TimeLimit <= 0 || o.stopping() {
		return math.MaxInt64
	}
	return s.wallTime(o.TimeLimit) - time.Since(s.firstStart)
}

func (s *supervisor) timeLimitError() error {
	o, _ := s.current()
	return s.log.explain(fmt.Errorf("ended after %v, which is limits.task_time", o.TimeLimit))
}

// memoryKills is the number of processes that Linux has killed for lack of
// memory, in the machine or in any cgroup. Elsewhere it is 0.
func memoryKills() int {
	vmstat, _ := os.ReadFile("/proc/vmstat")
	return countMemoryKills(string(vmstat))
}

func countMemoryKills(vmstat string) int {
	_, rest, _ := strings.Cut(vmstat, "\noom_kill ")
	count, _, _ := strings.Cut(rest, "\n")
	n, _ := strconv.Atoi(count)
	return n
}

// explainMemory adds to a program's failure that the kernel has killed so many processes during its run.
func explainMemory(failure error, exitCode, kills int, peak int64) error {
	switch {
	case kills == 0:
		return failure
	case exitCode != 128+int(syscall.SIGKILL):
		return fmt.Errorf("%w; meanwhile a process on the instance was killed for lack of memory", failure)
	case peak == 0:
		return fmt.Errorf("killed for lack of memory; raise resources.memory: %w", failure)
	}
	return fmt.Errorf("killed for lack of memory, last seen using %s; raise resources.memory: %w", humanize.IBytes(uint64(peak)), failure)
}
