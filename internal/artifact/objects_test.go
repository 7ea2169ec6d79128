//go:build unix

package artifact

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"gocloud.dev/blob/memblob"

	"github.com/tenure/tenure/spot/checkpoint"
)

func TestLinksInAResultReachABucketAsCopies(t *testing.T) {
	t.Parallel()
	for target, want := range map[string][]string{
		"run/model": {"0/latest", "0/run/model"},
		"run":       {"0/latest/model", "0/run/model"},
		".":         nil,
		"/etc":      nil,
	} {
		dir, store := t.TempDir(), checkpoint.NewStore(memblob.OpenBucket(nil))
		require.NoError(t, os.Mkdir(filepath.Join(dir, "run"), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "run/model"), []byte("weights"), 0o600))
		require.NoError(t, os.Symlink(target, filepath.Join(dir, "latest")))
		info, err := store.Save(t.Context(), checkpoint.Dirs{Output: dir}, checkpoint.SaveOptions{Result: true})
		require.NoError(t, err)
		output := newOutputBucket(memblob.OpenBucket(nil), "mem://", "")
		for range 2 { // as after a crash
			err = output.Deliver(t.Context(), store, Delivery{Manifest: info.Key, Name: "0"})
			if want == nil {
				require.ErrorContains(t, err, "the output latest is a link")
			} else {
				require.NoError(t, err)
			}
		}
		found, err := output.results(t.Context(), []string{"0"})
		require.NoError(t, err)
		require.Equal(t, want, found["0"], target)
	}
}
