package checkpoint

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// changeRuns overwrites a tenth of the pages, in runs of the given length.
func changeRuns(random *rand.Rand, image []byte, run int) {
	size := run * pageSize
	for _, slot := range random.Perm(len(image) / size)[:len(image)/size/10] {
		for i := range size / 64 {
			image[slot*size+i*64] += byte(1 + random.IntN(255))
		}
	}
}

func TestSecondMemoryImageUploadsWhatChanged(t *testing.T) {
	t.Parallel()
	for _, run := range []int{1, 4, 16, 64} {
		random, s, dirs := rand.New(rand.NewPCG(1, uint64(run))), newStore(t), newDirs(t)
		image := noise(1, 4*chunkSize)
		put(t, dirs.Checkpoint, "pages-1.img", image)
		first := save(t, s, dirs, SaveOptions{Sequence: 1})

		changeRuns(random, image, run)
		image = slices.Insert(image, 7*pageSize, noise(2, 3*pageSize)...) // the heap has grown
		put(t, dirs.Checkpoint, "pages-1.img", image)
		second := save(t, NewStore(s.bucket), dirs, SaveOptions{Sequence: 2, Base: first.Key})
		require.Less(t, second.Uploaded, first.Uploaded/4, "runs of %d pages", run)
		require.Equal(t, describe(t, dirs), restored(t, s, second.Key))
	}
}

// Each generation is edited at random, builds on the last, and is all that pruning keeps.
func TestGenerationsStayWholeAndCompact(t *testing.T) {
	t.Parallel()
	random, s, dirs := rand.New(rand.NewPCG(3, 4)), newStore(t), newDirs(t)
	image, base := noise(1, chunkSize+chunkSize/2+17), ""
	for i := range 30 {
		changeRuns(random, image, 8)
		at, length := random.IntN(1000)*pageSize, random.IntN(40)*pageSize
		switch i % 4 {
		case 0:
			image = slices.Insert(image, at, bytes.Clone(image[:length])...)
		case 1:
			image = slices.Delete(image, at, at+length)
		case 2:
			clear(image[at : at+length])
		}
		put(t, dirs.Checkpoint, "image", image)
		base = save(t, s, dirs, SaveOptions{Sequence: i, Base: base}).Key
		require.NoError(t, s.Prune(t.Context(), PruneOptions{Keep: []string{base}, Prefixes: map[string]int{"": i}}))
		require.Equal(t, describe(t, dirs), restored(t, s, base))
		m, err := s.readManifest(t.Context(), base)
		require.NoError(t, err)
		stored := 0
		for _, size := range m.PackSizes {
			stored += size
		}
		require.Less(t, stored, 3*len(image), "generation %d", i)
	}
}

func TestDamagedPageIndexIsDoneWithout(t *testing.T) {
	s, dirs := newStore(t), newDirs(t)
	image := noise(1, minPagedFile)
	put(t, dirs.Checkpoint, "image", image)
	first := save(t, s, dirs, SaveOptions{Sequence: 1})
	m, err := s.readManifest(t.Context(), first.Key)
	require.NoError(t, err)
	require.NoError(t, s.bucket.Delete(t.Context(), m.Packs[m.Pages[0].Pack]))
	require.Equal(t, describe(t, dirs), restored(t, s, first.Key))

	image[0]++
	put(t, dirs.Checkpoint, "image", image)
	require.Equal(t, describe(t, dirs), restored(t, s, save(t, s, dirs, SaveOptions{Sequence: 2, Base: first.Key}).Key))
}

func numberedPages(n int) []byte {
	image := make([]byte, n*pageSize)
	for page := range n {
		image[page*pageSize], image[page*pageSize+1] = byte(page), byte(1+page>>8)
	}
	return image
}

// testdata/format1-pages is never written again. Its page index must stay usable.
func TestStoredPageIndexOpens(t *testing.T) {
	bucket, dirs := t.TempDir(), newDirs(t)
	require.NoError(t, os.CopyFS(bucket, os.DirFS("testdata/format1-pages")))
	s, base := folderStore(t, bucket), ManifestKey("", 1)
	_, err := s.Restore(t.Context(), base, dirs)
	require.NoError(t, err)
	image, err := os.ReadFile(filepath.Join(dirs.Checkpoint, "image"))
	require.NoError(t, err)
	require.True(t, bytes.Equal(numberedPages(300), image))

	put(t, dirs.Checkpoint, "image", image[pageSize:])
	m, err := s.readManifest(t.Context(), save(t, s, dirs, SaveOptions{Sequence: 2, Base: base}).Key)
	require.NoError(t, err)
	require.Equal(t, []chunk{{SHA256: checksum(image[pageSize:]), Offset: pageSize, Size: 299 * pageSize}}, m.Checkpoint[0].Chunks)
}
