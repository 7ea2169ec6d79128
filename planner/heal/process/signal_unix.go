//go:build unix

package process

import "syscall"

func signalGroup(leader int, signal syscall.Signal) {
	_ = syscall.Kill(-leader, signal) // it may have just exited
}
