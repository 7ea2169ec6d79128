package checkpoint

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSparseFileStaysSparse(t *testing.T) {
	const size, middle = 8<<30 + 5, 3<<30 + 12345
	s, dirs, target := newStore(t), newDirs(t), newDirs(t)
	file, err := os.Create(filepath.Join(dirs.Checkpoint, "disk"))
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte("data"), middle)
	require.NoError(t, err)
	require.NoError(t, file.Truncate(size))

	_, err = s.Restore(t.Context(), save(t, s, dirs, SaveOptions{}).Key, target)
	require.NoError(t, err)
	copied, err := os.Open(filepath.Join(target.Checkpoint, "disk"))
	require.NoError(t, err)
	defer copied.Close()
	info, err := copied.Stat()
	require.NoError(t, err)
	require.Equal(t, int64(size), info.Size())
	require.Less(t, info.Sys().(*syscall.Stat_t).Blocks*512, int64(chunkSize))
	got := make([]byte, 6)
	_, err = copied.ReadAt(got, middle-1)
	require.NoError(t, err)
	require.Equal(t, "\x00data\x00", string(got))
}
