//go:build unix

package jobtest

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Freeze stops a child process, and returns once every thread of it has stopped.
// Until then, though the signal is sent, one of them may still write.
func Freeze(tb testing.TB, pid int) {
	tb.Helper()
	require.NoError(tb, syscall.Kill(pid, syscall.SIGSTOP))
	var status syscall.WaitStatus
	_, err := syscall.Wait4(pid, &status, syscall.WUNTRACED, nil)
	require.NoError(tb, err)
	require.True(tb, status.Stopped())
}
