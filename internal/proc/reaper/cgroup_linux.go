package reaper

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// OwnCgroup is the folder of this process's cgroup of version 2, or empty.
var OwnCgroup = sync.OnceValue(func() string {
	memberships, _ := os.ReadFile("/proc/self/cgroup")
	_, path, found := strings.Cut("\n"+string(memberships), "\n0::")
	path, _, _ = strings.Cut(path, "\n")
	for _, mount := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var info unix.Statfs_t
		if found && unix.Statfs(mount+path, &info) == nil && info.Type == unix.CGROUP2_SUPER_MAGIC {
			return strings.TrimSuffix(mount+path, "/")
		}
	}
	return ""
})

func makeCgroup(dir string) (*os.File, error) {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return nil, err
	}
	if _, err := os.Stat(dir + "/cgroup.kill"); err != nil { // before Linux 5.14
		removeCgroup(dir)
		return nil, err
	}
	return os.Open(dir)
}

// removeCgroup also removes those that the program made inside it.
func removeCgroup(dir string) {
	if dir == "" {
		return
	}
	settle(func() bool {
		if !errors.Is(syscall.Rmdir(dir), syscall.EBUSY) {
			return true
		}
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.IsDir() {
				removeCgroup(dir + "/" + entry.Name())
			}
		}
		return false
	})
}

// control writes to a file of the tree's cgroup, and reports whether it could.
func (t Tree) control(file, value string) bool {
	return t.Cgroup != "" && os.WriteFile(t.Cgroup+"/"+file, []byte(value), 0) == nil
}

func (t Tree) frozen() bool {
	events, err := os.ReadFile(t.Cgroup + "/cgroup.events")
	return err != nil || bytes.Contains(events, []byte("frozen 1"))
}
