package proc

import "syscall"

func reaperAttributes(detached bool) *syscall.SysProcAttr {
	if detached {
		return &syscall.SysProcAttr{Setsid: true}
	}
	// A reaper that is being held must wake to see that its owner has died.
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGCONT}
}

func namespaces(attr *syscall.SysProcAttr) uintptr {
	if attr == nil {
		return 0
	}
	return attr.Cloneflags
}

// MachineMemory is this machine's memory in bytes.
func MachineMemory() int64 {
	var info syscall.Sysinfo_t
	_ = syscall.Sysinfo(&info) // fails only on a bad pointer
	return int64(info.Totalram) * int64(info.Unit)
}
