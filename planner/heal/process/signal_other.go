//go:build !unix

package process

import "syscall"

// signalGroup is never reached, since no process can be started on this system.
func signalGroup(int, syscall.Signal) {}
