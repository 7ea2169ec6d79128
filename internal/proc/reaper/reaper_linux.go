package reaper

import (
	"errors"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Executable is still there after "go run" or an upgrade has removed the file.
func Executable() (string, error) { return "/proc/self/exe", nil }

func start(request Request, attr *syscall.ProcAttr) (tree Tree, err error) {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // some sandboxes refuse; orphans are then lost
	tree = Tree{Reaper: os.Getpid(), ReaperBirth: Birth(os.Getpid())}
	attr.Sys.Cloneflags = request.Namespaces
	if !request.Detached {
		attr.Sys.Pdeathsig = syscall.SIGKILL
	}
	if folder, err := makeCgroup(request.Cgroup); err == nil {
		defer folder.Close()
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, int(folder.Fd())
		tree.Main, err = syscall.ForkExec(request.Path, request.Args, attr)
		if err == nil {
			tree.Cgroup = request.Cgroup
			return tree, nil
		}
		attr.Sys.UseCgroupFD = false // a seccomp filter may forbid clone3
		removeCgroup(request.Cgroup)
	}
	tree.Main, err = syscall.ForkExec(request.Path, request.Args, attr)
	return tree, err
}

// finish ends and collects what the program has left.
func (t Tree) finish() {
	settle(func() bool {
		for {
			pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
			if errors.Is(err, syscall.ECHILD) {
				return true
			} else if pid == 0 {
				t.killOnce()
				return false
			}
		}
	})
	removeCgroup(t.Cgroup)
}

// setDeaf ignores the signals that a shutdown or a terminal sends to everybody, or stops doing so.
func setDeaf(deaf bool) {
	var action [4]uintptr // struct sigaction, which begins with the handler
	if deaf {
		action[0] = 1 // SIG_IGN
	}
	const maskSize = 8
	for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&action)), 0, maskSize, 0, 0)
	}
}
