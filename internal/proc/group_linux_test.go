package proc

import (
	"crypto/rand"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// A container belongs to its runtime's daemon, so only the cleanup command can end it.
func TestCleanupRunsAfterKillMarked(t *testing.T) {
	mark, cleaned := rand.Text(), filepath.Join(t.TempDir(), "cleaned")
	t.Setenv("PROC_TEST", mark)
	group, err := NewGroup("touch", cleaned)
	require.NoError(t, err)
	member := exec.Command("sh", "-c", "echo; sleep 600; true")
	started, err := member.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, group.Start(member))
	_, err = started.Read(make([]byte, 1))
	require.NoError(t, err)

	KillMarked("PROC_TEST="+mark, 0)
	require.ErrorContains(t, member.Wait(), "killed")
	require.NoFileExists(t, cleaned)
	group.Close()
	require.FileExists(t, cleaned)
}
