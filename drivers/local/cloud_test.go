//go:build unix && !nocloud

package local_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers/local"
	"github.com/tenure/tenure/internal/testbucket"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

// Package local does not import these drivers, so only the order of initialization sees to this.
func TestBucketDriversRegisterBeforeTheInstanceStarts(t *testing.T) {
	require.Subset(t, local.SchemesAtInit, []string{"file", "s3", "gs", "azblob"})
}

func TestCloudBuckets(t *testing.T) {
	testbucket.Each(t, func(t *testing.T, bucket testbucket.Bucket) {
		r := newRig(t, "")
		r.bucket.Close()
		r.bucket, r.bucketURL = bucket.Bucket, bucket.URL
		r.launch(r.spec("i"), `head -c 9000000 /dev/urandom | tee "$DIR/want" >"$TENURE_OUTPUT_DIR/got"; echo done`)
		require.Eventually(t, func() bool {
			attempts := r.status("i").Attempts
			return len(attempts) > 0 && attempts[0].Phase == wire.PhaseSucceeded
		}, patience, 10*tick)

		store := checkpoint.NewStore(r.bucket)
		infos, err := store.List(t.Context(), "i/a/")
		require.NoError(t, err)
		_, err = store.Restore(t.Context(), infos[0].Key, checkpoint.Dirs{Output: r.dir})
		require.NoError(t, err)
		want, _ := os.ReadFile(filepath.Join(r.dir, "want"))
		got, _ := os.ReadFile(filepath.Join(r.dir, "got"))
		require.True(t, len(want) == 9_000_000 && string(want) == string(got))

		require.NoError(t, store.Prune(t.Context(), checkpoint.PruneOptions{Prefixes: map[string]int{"i/a/": 1}}))
		_, err = store.Restore(t.Context(), infos[0].Key, checkpoint.Dirs{})
		require.ErrorIs(t, err, checkpoint.ErrCorrupt)
	})
}
