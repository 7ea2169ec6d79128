package cloudtest

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/testbucket"
	"github.com/tenure/tenure/spot/checkpoint"
)

func TestCheckpointsInCloudBuckets(t *testing.T) {
	testbucket.Each(t, checkStore)
}

func checkStore(t *testing.T, bucket testbucket.Bucket) {
	ctx, store, dir := t.Context(), checkpoint.NewStore(bucket.Bucket), t.TempDir()
	model := make([]byte, 20<<20) // incompressible, and past the size at which uploads go in parts
	_, _ = rand.NewChaCha8([32]byte{}).Read(model)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "model"), model, 0o600))
	save := func(sequence int, step, base string) checkpoint.Info {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "step ü+1"), []byte(step), 0o600))
		info, err := store.Save(ctx, checkpoint.Dirs{Checkpoint: dir}, checkpoint.SaveOptions{Prefix: "attempt/", Sequence: sequence, Base: base})
		require.NoError(t, err)
		return info
	}
	first := save(1, "one", "")
	second := save(2, "two", first.Key)
	assert.Less(t, second.Uploaded, first.Uploaded/100)

	require.NoError(t, store.Prune(ctx, checkpoint.PruneOptions{Keep: []string{second.Key}, Prefixes: map[string]int{"attempt/": 2}}))
	kept, err := store.List(ctx, "attempt/")
	require.NoError(t, err)
	assert.Equal(t, []checkpoint.Info{second}, kept)
	_, err = store.Restore(ctx, first.Key, checkpoint.Dirs{Checkpoint: t.TempDir()})
	require.ErrorIs(t, err, checkpoint.ErrCorrupt, "a missing object is no passing failure")

	restored := t.TempDir()
	_, err = store.Restore(ctx, second.Key, checkpoint.Dirs{Checkpoint: restored})
	require.NoError(t, err)
	for name, want := range map[string]string{"model": string(model), "step ü+1": "two"} {
		got, err := os.ReadFile(filepath.Join(restored, name))
		require.NoError(t, err)
		assert.True(t, string(got) == want, name)
	}
}
