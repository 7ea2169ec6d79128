package jobtest

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// ProcessesIn returns the processes whose working directory or arguments lie in dir. It finds them only on Linux.
func ProcessesIn(dir string) (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && runsIn(pid, dir) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func runsIn(pid int, dir string) bool {
	process := "/proc/" + strconv.Itoa(pid)
	cwd, _ := os.Readlink(process + "/cwd")
	arguments, _ := os.ReadFile(process + "/cmdline")
	return strings.HasPrefix(cwd, dir+"/") || strings.Contains(string(arguments), dir+"/")
}

// Agents returns the processes of the live local:// instances of a state folder, by instance.
func Agents(state string) map[string]int {
	agents := map[string]int{}
	files, _ := filepath.Glob(filepath.Join(state, "providers", "local", "instances", "*", "pid"))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		// The process must still be the instance's, and not another that got its number.
		if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && runsIn(pid, state) {
			agents[filepath.Base(filepath.Dir(file))] = pid
		}
	}
	return agents
}
