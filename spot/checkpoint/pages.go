package checkpoint

import (
	"context"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/tenure/tenure/internal/sparse"
)

// Memory images and databases change a few pages at a time, and pages move as
// others are added. A checkpoint therefore carries a hash of each page of its
// large files, with which the next one finds the runs that are stored already.
// A run becomes a chunk with its own SHA-256, so a false match cannot go unnoticed.
const (
	pageSize = sparse.Page
	hashSize = 8
	// anchorStride is the distance in pages between those that can be looked up,
	// and thus the shortest run that is sure to be found.
	anchorStride = 4

	minPagedFile = 1 << 20
	// maxPaged bounds the memory for page hashes, to about 300 MiB.
	maxPaged = 32 << 30
	// maxRuns keeps a manifest within its limit, by passing over short runs in large checkpoints.
	maxRuns = 100_000
)

var zeroPageHash = xxhash.Sum64(make([]byte, pageSize))

// hashPages leaves out a last page that is not whole.
func hashPages(data []byte) []uint64 {
	hashes := make([]uint64, len(data)/pageSize)
	for i := range hashes {
		hashes[i] = xxhash.Sum64(data[i*pageSize : (i+1)*pageSize])
	}
	return hashes
}

func appendPages(index []byte, hashes []uint64) []byte {
	for _, hash := range hashes {
		index = binary.LittleEndian.AppendUint64(index, hash)
	}
	return index
}

// A pageIndex finds runs of pages in a checkpoint's packs. The zero value finds none.
type pageIndex struct {
	extents []extent
	anchors map[uint64]anchor
	minRun  int // pages
}

// An extent is pages that follow each other in a pack.
type extent struct {
	location
	hashes []uint64
}

type anchor struct{ extent, page int32 }

// readPageIndex indexes those packs of base that are not nil, for a save of so many paged bytes.
func (s *Store) readPageIndex(ctx context.Context, base *manifest, packs []*pack, paged int64) (pageIndex, error) {
	hashes, err := s.readPageHashes(ctx, base)
	if err != nil {
		return pageIndex{}, err
	}
	index := pageIndex{anchors: map[uint64]anchor{}, minRun: max(anchorStride, int(paged/pageSize/maxRuns))}
	for _, e := range slices.Concat(base.Checkpoint, base.Output) {
		for _, c := range e.Chunks {
			if !e.Paged || c.SHA256 == zeroChecksum() {
				continue
			}
			pages := c.Size / pageSize
			if pages > len(hashes) {
				return pageIndex{}, fmt.Errorf("%w: its page index is too short", ErrCorrupt)
			}
			if packs[c.Pack] != nil {
				index.add(extent{location{packs[c.Pack], c.Offset}, hashes[:pages:pages]})
			}
			hashes = hashes[pages:]
		}
	}
	for i, e := range index.extents {
		for page := 0; page < len(e.hashes); page += anchorStride {
			// Zeros are everywhere, and cost nothing to store again.
			if _, taken := index.anchors[e.hashes[page]]; !taken && e.hashes[page] != zeroPageHash {
				index.anchors[e.hashes[page]] = anchor{int32(i), int32(page)}
			}
		}
	}
	return index, nil
}

func (s *Store) readPageHashes(ctx context.Context, m *manifest) ([]uint64, error) {
	buffer := buffers.Get().(*packBuffer)
	defer buffers.Put(buffer)
	var hashes []uint64
	for _, c := range m.Pages {
		content, err := s.readPack(ctx, m.Packs[c.Pack], buffer)
		if err != nil {
			return nil, err
		}
		data := c.in(content)
		if data == nil || len(data)%hashSize != 0 {
			return nil, fmt.Errorf("%w: its page index is damaged", ErrCorrupt)
		}
		for hash := range slices.Chunk(data, hashSize) {
			hashes = append(hashes, binary.LittleEndian.Uint64(hash))
		}
	}
	return hashes, nil
}

// add joins extents that an earlier save cut apart, or chunks would get smaller with each one.
func (x *pageIndex) add(e extent) {
	if n := len(x.extents); n > 0 {
		last := &x.extents[n-1]
		if last.pack == e.pack && last.offset+len(last.hashes)*pageSize == e.offset {
			last.hashes = append(last.hashes, e.hashes...)
			return
		}
	}
	x.extents = append(x.extents, e)
}

// split cuts data, whose pages have the given hashes, into pieces. Each comes
// with its place in the bucket, or with nil.
func (x *pageIndex) split(data []byte, hashes []uint64) iter.Seq2[[]byte, *location] {
	return func(yield func([]byte, *location) bool) {
		done := 0 // pages
		for page := 0; page < len(hashes); page++ {
			first, end, at := x.runThrough(hashes[done:], page-done)
			if end == first || end-first < x.minRun {
				continue
			}
			first, end = done+first, done+end
			if first > done && !yield(data[done*pageSize:first*pageSize], nil) || !yield(data[first*pageSize:end*pageSize], &at) {
				return
			}
			done, page = end, end-1
		}
		if rest := data[done*pageSize:]; len(rest) > 0 {
			yield(rest, nil)
		}
	}
}

// runThrough returns the stored run that includes the given page, if that is an anchor.
func (x *pageIndex) runThrough(hashes []uint64, page int) (first, end int, at location) {
	found, ok := x.anchors[hashes[page]]
	if !ok {
		return 0, 0, location{}
	}
	e, shift := x.extents[found.extent], int(found.page)-page
	first, end = page, page+1
	for first > 0 && first+shift > 0 && hashes[first-1] == e.hashes[first+shift-1] {
		first--
	}
	for end < len(hashes) && end+shift < len(e.hashes) && hashes[end] == e.hashes[end+shift] {
		end++
	}
	return first, end, location{e.pack, e.offset + (first+shift)*pageSize}
}
