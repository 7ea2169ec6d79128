package reaper

import (
	"os/exec"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

// While its parent collects it, a process is briefly in a state other than a zombie's.
func TestAnEndedProcessStaysEndedWhileItIsCollected(t *testing.T) {
	for range 200 {
		cmd := exec.Command("true")
		require.NoError(t, cmd.Start())
		pid := cmd.Process.Pid
		for Birth(pid) != "" {
			runtime.Gosched()
		}
		collected := make(chan error, 1)
		go func() { collected <- cmd.Wait() }()
		for len(collected) == 0 {
			require.Empty(t, Birth(pid))
		}
		require.NoError(t, <-collected)
	}
}
