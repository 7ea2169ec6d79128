package dataset

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"gocloud.dev/blob"
	"gocloud.dev/blob/memblob"

	"github.com/tenure/tenure/internal/wire"
)

const prefix = "data/"

func folder(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func uploaded(t *testing.T, files map[string]string) (*Set, *blob.Bucket, *Cache) {
	set, err := Lister{Dir: folder(t, files), Prefix: prefix}.Input(t.Context(), ".")
	require.NoError(t, err)
	bucket := memblob.OpenBucket(nil)
	require.NoError(t, Upload(t.Context(), bucket, prefix, []*Set{set}))
	return set, bucket, NewCache(t.TempDir(), bucket)
}

func TestFoldersAndBucketsMatchAlike(t *testing.T) {
	t.Parallel()
	dir := folder(t, map[string]string{"a.txt": "", "b c.md": "", ".h.txt": "", "sub/d.txt": "", "sub2/e.txt": ""})
	for pattern, want := range map[string]string{
		"*.txt": "a.txt", "**/*.txt": "a.txt sub/d.txt sub2/e.txt", ".*": ".h.txt", "sub": "d.txt", "sub/": "d.txt",
		"su*/d.*": "sub/d.txt", "*.{md,txt}": "a.txt b c.md", "a.txt": "a.txt", "*.none": "", "missing": "",
	} {
		for _, source := range []string{pattern, "file://" + filepath.ToSlash(dir) + "/" + pattern} {
			set, err := Lister{Dir: dir}.Each(t.Context(), source)
			if want == "" {
				require.ErrorContains(t, err, source)
				continue
			}
			require.NoError(t, err)
			var names []string
			for _, f := range set.Files {
				names = append(names, f.Path)
			}
			require.Equal(t, want, strings.Join(names, " "), source)
		}
	}
}

func TestALoopOfLinksIsRefused(t *testing.T) {
	t.Parallel()
	dir := folder(t, map[string]string{"sub/a": ""})
	require.NoError(t, os.Symlink("..", filepath.Join(dir, "sub/up")))
	_, err := Lister{Dir: dir}.Input(t.Context(), ".")
	require.Error(t, err)
}

func TestAFileIsFetchedOnceAndEvictedOnlyWhenUnused(t *testing.T) {
	t.Parallel()
	set, bucket, cache := uploaded(t, map[string]string{"a": "1", "b": "2", "c": "3", "d": "4"})
	hold := func(item int, spare int64) (*Hold, error) {
		return cache.Hold(t.Context(), []wire.Data{set.Item(item)}, spare)
	}
	holds, errs := make([]*Hold, 8), make([]error, 8)
	var holding sync.WaitGroup
	for i := range holds {
		holding.Go(func() { holds[i], errs[i] = hold(0, 0) })
	}
	holding.Wait()
	require.Equal(t, make([]error, 8), errs)
	require.EqualValues(t, 1, holds[0].files[0].fetches.Load())
	for item := 1; item < 4; item++ {
		h, err := hold(item, blockSize)
		require.NoError(t, err)
		h.Release()
	}
	for _, key := range set.Keys(prefix) {
		require.NoError(t, bucket.Delete(t.Context(), key))
	}
	for item, cached := range []bool{true, false, true, true} {
		_, err := hold(item, 1<<20)
		require.Equal(t, cached, err == nil, "item %d: %v", item, err)
	}
}

func TestDamageIsNamedAndMendedByTheNextUpload(t *testing.T) {
	t.Parallel()
	set, bucket, cache := uploaded(t, map[string]string{"sub/a": "good"})
	data := set.Whole(prefix)
	data.Name = "in"
	require.NoError(t, bucket.WriteAll(t.Context(), set.Key(set.Files[0]), []byte("evil"), nil))
	_, err := cache.Hold(t.Context(), []wire.Data{data}, 0)
	require.ErrorContains(t, err, "the input in/sub/a is missing or damaged")

	require.NoError(t, Upload(t.Context(), bucket, prefix, []*Set{set}))
	h, err := cache.Hold(t.Context(), []wire.Data{data}, 0)
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, h.Link(dir, "inputs", "item"))
	require.NoError(t, h.Check())
	placed := filepath.Join(dir, "inputs/in/sub/a")
	require.NoError(t, os.Chmod(placed, 0o600))
	require.NoError(t, os.WriteFile(placed, []byte("oops"), 0))
	next, err := cache.Hold(t.Context(), []wire.Data{data}, 0)
	require.NoError(t, err)
	require.ErrorContains(t, h.Check(), "in/sub/a is read-only")
	require.NoError(t, next.Check())
}

func TestAChangeAfterTheListingIsNamed(t *testing.T) {
	t.Parallel()
	dir := folder(t, map[string]string{"a": "old", "b": "old"})
	local, err := Lister{Dir: dir, Prefix: prefix}.Input(t.Context(), "a")
	require.NoError(t, err)
	objects, err := Lister{}.Each(t.Context(), "file://"+filepath.ToSlash(dir))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "a"), []byte("new"), 0))
	require.NoError(t, os.Chtimes(filepath.Join(dir, "a"), fileTime, fileTime))
	require.NoError(t, os.Remove(filepath.Join(dir, "b")))

	bucket := memblob.OpenBucket(nil)
	require.ErrorContains(t, Upload(t.Context(), bucket, prefix, []*Set{local}), "changed while it was being uploaded")
	stored, _ := bucket.Exists(t.Context(), local.Key(local.Files[0]))
	require.False(t, stored)
	for i, f := range objects.Files {
		_, err := NewCache(t.TempDir(), bucket).Hold(t.Context(), []wire.Data{objects.Item(i)}, 0)
		require.ErrorContains(t, err, "/"+f.Path+" has changed since the job was submitted")
	}
}
