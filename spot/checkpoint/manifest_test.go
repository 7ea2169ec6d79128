package checkpoint

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/format"
)

// testdata/format1 must open in every release, and is never written again.
func TestFormat1Opens(t *testing.T) {
	s, dirs := folderStore(t, "testdata/format1"), newDirs(t)
	infos, err := s.List(t.Context(), "a/")
	require.NoError(t, err)
	require.Len(t, infos, 2)
	info, err := s.Restore(t.Context(), infos[1].Key, dirs)
	require.NoError(t, err)
	require.Equal(t, Info{"a/manifests/000000002.json", 2, 90 * time.Minute, true, 5<<20 + 12, info.Uploaded}, info)
	for name, want := range map[string][]byte{
		filepath.Join(dirs.Checkpoint, "state"):      bytes.Repeat([]byte("01234"), 1<<20),
		filepath.Join(dirs.Output, "logs/100% done"): []byte("early\n"),
		filepath.Join(dirs.Output, "latest"):         []byte("later\n"),
	} {
		got, err := os.ReadFile(name)
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, got), name)
	}
	stat, err := os.Stat(filepath.Join(dirs.Output, "late"))
	require.NoError(t, err)
	require.Equal(t, fs.FileMode(0o750), stat.Mode())
	require.Equal(t, int64(1_700_000_000), stat.ModTime().Unix())
}

// Whichever byte is damaged or cut off, a restore gives the original or says so.
func TestDamageNeverGoesUnnoticed(t *testing.T) {
	s, dirs, target := newStore(t), newDirs(t), newDirs(t)
	put(t, dirs.Checkpoint, "state", []byte(strings.Repeat("state ", 20)))
	info := save(t, s, dirs, SaveOptions{Sequence: 1, Work: time.Hour})
	want := describe(t, dirs)
	for _, key := range keys(t, s, "") {
		whole, err := s.bucket.ReadAll(t.Context(), key)
		require.NoError(t, err)
		for i := range whole {
			flipped := bytes.Clone(whole)
			flipped[i] ^= 1
			for _, damaged := range [][]byte{flipped, whole[:i]} {
				require.NoError(t, s.bucket.WriteAll(t.Context(), key, damaged, nil))
				if got, err := s.Restore(t.Context(), info.Key, target); err != nil {
					require.ErrorIs(t, err, ErrCorrupt)
				} else {
					require.Equal(t, info, got)
					require.Equal(t, want, describe(t, target))
				}
			}
		}
		require.NoError(t, s.bucket.WriteAll(t.Context(), key, whole, nil))
	}
}

// restoreText restores a manifest written by hand, with a correct checksum,
// and checks that nothing appears beside the target folder.
func restoreText(t *testing.T, text string) error {
	s, parent := newStore(t), t.TempDir()
	zstd, err := encoder()
	require.NoError(t, err)
	require.NoError(t, s.bucket.WriteAll(t.Context(), "pack", zstd.EncodeAll([]byte("abc"), nil), nil))
	stored := fmt.Sprintf(`{"format": 1, "sha256": %q, "manifest": %s}`, checksum([]byte(text)), text)
	require.NoError(t, s.bucket.WriteAll(t.Context(), "m", []byte(stored), nil))
	_, err = s.Restore(t.Context(), "m", Dirs{Output: filepath.Join(parent, "out")})
	entries, _ := os.ReadDir(parent)
	require.LessOrEqual(t, len(entries), 1)
	return err
}

var badEntries = []string{
	`{"path": "../x", "kind": "file"}`,
	`{"path": "%2E%2E/x", "kind": "file"}`,
	`{"path": "..", "kind": "dir"}`,
	`{"path": "/x", "kind": "file"}`,
	`{"path": "", "kind": "file"}`,
	`{"path": "x%00", "kind": "file"}`,
	`{"path": "up", "kind": "link", "target": ".."}, {"path": "up/x", "kind": "file"}`,
	`{"path": "x", "kind": "link", "target": "../x"}, {"path": "x", "kind": "file"}`,
	`{"path": "x", "kind": "link", "target": "../x", "chunks": [{"size": 3}]}`,
	`{"path": "x", "kind": "device"}`,
	`{"path": "x", "kind": "file", "chunks": [{"pack": 1, "size": 3}]}`,
	`{"path": "x", "kind": "file", "chunks": [{"offset": 9223372036854775807, "size": 3}]}`,
	`{"path": "x", "kind": "file", "chunks": [{"offset": 1, "size": 3}]}`,
}

func withEntries(entries string) string { return `{"packs": ["pack"], "output": [` + entries + `]}` }

var goodEntry = `{"path": "x", "kind": "file", "mode": 420, "chunks": [{"size": 3, "sha256": "` + checksum([]byte("abc")) + `"}]}`

func TestBadManifestsAreRefused(t *testing.T) {
	require.NoError(t, restoreText(t, withEntries(goodEntry)))
	for _, entries := range badEntries {
		require.ErrorIs(t, restoreText(t, withEntries(entries)), ErrCorrupt, entries)
	}
}

func FuzzRestore(f *testing.F) {
	for _, entries := range append(badEntries, goodEntry) {
		f.Add(withEntries(entries))
	}
	f.Fuzz(func(t *testing.T, text string) { _ = restoreText(t, text) })
}

func TestRestoreDoesNotFollowLinksThatAreThere(t *testing.T) {
	s, dirs, target, outside := newStore(t), newDirs(t), newDirs(t), t.TempDir()
	put(t, dirs.Output, "dir/file", []byte("new"))
	put(t, dirs.Output, "file", []byte("new"))
	require.NoError(t, os.Symlink(outside, filepath.Join(target.Output, "dir")))
	require.NoError(t, os.Symlink(filepath.Join(outside, "file"), filepath.Join(target.Output, "file")))
	_, err := s.Restore(t.Context(), save(t, s, dirs, SaveOptions{}).Key, target)
	require.NoError(t, err)
	require.Equal(t, describe(t, dirs), describe(t, target))
	written, err := os.ReadDir(outside)
	require.NoError(t, err)
	require.Empty(t, written)
}

func TestLimits(t *testing.T) {
	dir, dirs := t.TempDir(), newDirs(t)
	s := folderStore(t, dir)
	restore := func(key string) error {
		_, err := s.Restore(t.Context(), key, newDirs(t))
		return err
	}
	put(t, dir, "newer", []byte(`{"format": 2, "manifest": []}`))
	require.ErrorIs(t, restore("newer"), format.ErrNewer)
	require.NotErrorIs(t, restore("newer"), ErrCorrupt)

	put(t, dir, "huge", nil)
	require.NoError(t, os.Truncate(filepath.Join(dir, "huge"), maxManifest+1))
	require.ErrorContains(t, restore("huge"), "the limit is")

	put(t, dirs.Output, "x", []byte{0})
	info := save(t, s, dirs, SaveOptions{})
	compressor, err := encoder()
	require.NoError(t, err)
	put(t, dir, keys(t, s, packFolder)[0], compressor.EncodeAll(make([]byte, 2*chunkSize), nil))
	require.ErrorIs(t, restore(info.Key), zstd.ErrDecoderSizeExceeded)

	put(t, dirs.Output, strings.Repeat("d/", maxDepth)+"x", nil)
	_, err = s.Save(t.Context(), dirs, SaveOptions{})
	require.ErrorContains(t, err, "folders deep")
}
