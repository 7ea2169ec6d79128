package checkpoint

import (
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"
	"gocloud.dev/blob/memblob"
)

func newStore(t testing.TB) *Store {
	bucket := memblob.OpenBucket(nil)
	t.Cleanup(func() { bucket.Close() })
	return NewStore(bucket)
}

func folderStore(t testing.TB, dir string) *Store {
	bucket, err := fileblob.OpenBucket(dir, &fileblob.Options{Metadata: fileblob.MetadataDontWrite, NoTempDir: true})
	require.NoError(t, err)
	t.Cleanup(func() { bucket.Close() })
	return NewStore(bucket)
}

func newDirs(t testing.TB) Dirs { return Dirs{t.TempDir(), t.TempDir()} }

func put(t testing.TB, dir, name string, data []byte) {
	name = filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
	require.NoError(t, os.WriteFile(name, data, 0o644))
}

func noise(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// describe reads folders without the package's own walk.
func describe(t testing.TB, dirs Dirs) map[string]string {
	found := map[string]string{}
	for label, dir := range map[string]string{"checkpoint": dirs.Checkpoint, "output": dirs.Output} {
		require.NoError(t, filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
			require.NoError(t, err)
			text := info.Mode().String()
			if info.Mode().IsRegular() {
				data, err := os.ReadFile(name)
				require.NoError(t, err)
				text += fmt.Sprint(info.ModTime().UnixNano(), checksum(data))
			}
			target, _ := os.Readlink(name)
			found[label+strings.TrimPrefix(name, dir)] = text + target
			return nil
		}))
	}
	return found
}

func keys(t testing.TB, s *Store, prefix string) (found []string) {
	objects := s.bucket.List(&blob.ListOptions{Prefix: prefix})
	for {
		object, err := objects.Next(t.Context())
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a broken connection, not the end
			return found
		}
		require.NoError(t, err)
		found = append(found, object.Key)
	}
}

func save(t testing.TB, s *Store, dirs Dirs, opts SaveOptions) Info {
	info, err := s.Save(t.Context(), dirs, opts)
	require.NoError(t, err)
	return info
}

func restored(t testing.TB, s *Store, key string) map[string]string {
	dirs := newDirs(t)
	_, err := s.Restore(t.Context(), key, dirs)
	require.NoError(t, err)
	return describe(t, dirs)
}

func TestRoundTrip(t *testing.T) {
	s, dirs := newStore(t), newDirs(t)
	for i, size := range []int{0, 1, smallChunk, smallChunk, smallChunk + 1, chunkSize, 2*chunkSize + 7} {
		put(t, dirs.Checkpoint, fmt.Sprint("a/b/", i), noise(byte(i), size))
	}
	put(t, dirs.Output, "100% <é> \xff\n.txt", []byte("odd name"))
	put(t, dirs.Output, "run", []byte("#!/bin/sh"))
	require.NoError(t, os.Chmod(filepath.Join(dirs.Output, "run"), 0o555))
	require.NoError(t, os.Mkdir(filepath.Join(dirs.Output, "empty"), 0o750))
	require.NoError(t, os.Symlink("../nowhere", filepath.Join(dirs.Output, "link")))

	info := save(t, s, dirs, SaveOptions{Prefix: "a/", Sequence: 3, Work: time.Hour, Result: true})
	require.Equal(t, describe(t, dirs), restored(t, s, info.Key))
	require.Equal(t, Info{ManifestKey("a/", 3), 3, time.Hour, true, 3*smallChunk + 3*chunkSize + 26, info.Uploaded}, info)
	listed, err := s.List(t.Context(), "a/")
	require.NoError(t, err)
	require.Equal(t, []Info{info}, listed)
}

func TestOnlyChangesAreUploaded(t *testing.T) {
	s, dirs := newStore(t), newDirs(t)
	state := noise(1, 3*chunkSize)
	put(t, dirs.Checkpoint, "state", state)
	put(t, dirs.Output, "zeros", make([]byte, 2*chunkSize))
	first := save(t, s, dirs, SaveOptions{Prefix: "a/", Sequence: 1})
	require.InEpsilon(t, 3*chunkSize, first.Uploaded, 0.01)

	state[chunkSize+5]++
	put(t, dirs.Checkpoint, "state", state)
	second := save(t, s, dirs, SaveOptions{Prefix: "b/", Sequence: 1, Base: first.Key})
	require.Less(t, second.Uploaded, int64(10*pageSize), "one page, and the page index")
	require.Equal(t, describe(t, dirs), restored(t, s, second.Key))

	require.Zero(t, save(t, s, dirs, SaveOptions{Prefix: "b/", Sequence: 2, Base: second.Key}).Uploaded)
	require.InEpsilon(t, first.Uploaded, save(t, s, dirs, SaveOptions{Prefix: "c/", Base: "missing"}).Uploaded, 0.01)
}

func TestSmallFilesShareObjects(t *testing.T) {
	s, dirs := newStore(t), newDirs(t)
	for i := range 200 {
		put(t, dirs.Output, fmt.Sprint(i), noise(byte(i), 100))
	}
	info := save(t, s, dirs, SaveOptions{})
	require.Len(t, keys(t, s, packFolder), 1)
	require.Equal(t, describe(t, dirs), restored(t, s, info.Key))
}

// Pruning lags behind saving by a random number of checkpoints, as a controller's does.
func TestPruneKeepsWhatIsReachableOrLater(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	s, dirs := newStore(t), newDirs(t)
	var infos []Info
	var contents []map[string]string
	base, seen := "", 0
	for i := range 30 {
		put(t, dirs.Checkpoint, fmt.Sprint(random.IntN(3)), noise(byte(random.IntN(4)), 1000))
		put(t, dirs.Output, fmt.Sprint(random.IntN(3)), noise(byte(random.IntN(9)), 500))
		infos = append(infos, save(t, s, dirs, SaveOptions{Prefix: "a/", Sequence: i, Base: base}))
		contents, base = append(contents, describe(t, dirs)), infos[i].Key
		seen = max(seen, i-random.IntN(4))
		require.NoError(t, s.Prune(t.Context(), PruneOptions{Keep: []string{infos[seen].Key}, Prefixes: map[string]int{"a/": seen}}))
		listed, err := s.List(t.Context(), "a/")
		require.NoError(t, err)
		require.Equal(t, infos[seen:], listed)
		for j := seen; j <= i; j++ {
			require.Equal(t, contents[j], restored(t, s, infos[j].Key))
		}
	}
	everything := map[string]int{"a/": math.MaxInt}
	before := keys(t, s, "")
	require.ErrorIs(t, s.Prune(t.Context(), PruneOptions{Keep: []string{"missing"}, Prefixes: everything}), ErrCorrupt)
	require.Equal(t, before, keys(t, s, ""))

	require.NoError(t, s.Prune(t.Context(), PruneOptions{Keep: []string{base}, Prefixes: everything}))
	last, err := s.readManifest(t.Context(), base)
	require.NoError(t, err)
	require.ElementsMatch(t, append(last.Packs, base), keys(t, s, ""))
}

func TestUnfinishedWritesAreNotListedButPruned(t *testing.T) {
	dir := t.TempDir()
	s := folderStore(t, dir)
	info := save(t, s, Dirs{}, SaveOptions{Prefix: "a/", Sequence: 1})
	whole, err := s.bucket.ReadAll(t.Context(), info.Key)
	require.NoError(t, err)
	put(t, dir, ManifestKey("a/", 2)+".17f3.tmp", whole)
	put(t, dir, ManifestKey("a/", 3), whole[:len(whole)/2])
	listed, err := s.List(t.Context(), "a/")
	require.NoError(t, err)
	require.Equal(t, []Info{info}, listed)
	require.NoError(t, s.Prune(t.Context(), PruneOptions{Keep: []string{info.Key}, Prefixes: map[string]int{"a/": 3}}))
	require.Equal(t, []string{info.Key}, keys(t, s, ""))
}

func TestBucketFailureIsNotCorruption(t *testing.T) {
	dir, dirs := t.TempDir(), newDirs(t)
	s := folderStore(t, dir)
	put(t, dirs.Output, "x", []byte("x"))
	put(t, dir, "a/chunks", nil) // a file where a folder is needed
	_, err := s.Save(t.Context(), dirs, SaveOptions{Prefix: "a/"})
	require.ErrorIs(t, err, ErrBucket)
	require.NoFileExists(t, filepath.Join(dir, ManifestKey("a/", 0)))

	_, err = s.Restore(t.Context(), "a/chunks/x", dirs)
	require.ErrorIs(t, err, ErrBucket)
	require.NotErrorIs(t, err, ErrCorrupt)
}
