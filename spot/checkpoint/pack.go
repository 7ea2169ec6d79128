package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"
)

// A packBuffer holds a pack, compressed or not.
type packBuffer = [maxStoredPack]byte

var (
	buffers = sync.Pool{New: func() any { return new(packBuffer) }}

	encoder = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20),
			zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(min(transfers, runtime.GOMAXPROCS(0))))
	})
	decoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(chunkSize))
	})
)

type pack struct {
	key  string
	size int // decompressed; 0 if the first release wrote it
	// number is its place in the new manifest, from 1; 0 until a chunk refers to it.
	number int
}

type location struct {
	pack   *pack
	offset int
}

// A packer stores chunks in packs, each content once. It is safe for concurrent use.
type packer struct {
	store *Store
	opts  SaveOptions

	mu       sync.Mutex
	known    map[string]location // by checksum
	used     []*pack
	open     *pack // collects small chunks
	pending  []byte
	uploaded int64
}

func newPacker(s *Store, opts SaveOptions) *packer {
	return &packer{store: s, opts: opts, known: map[string]location{}}
}

// reuse learns what base holds, and returns its packs. One of which base uses
// less than a third is nil, and is stored anew, so that restores do not come to
// download mostly dead data.
func (p *packer) reuse(base *manifest) []*pack {
	chunks := slices.Clone(base.Pages)
	for _, e := range slices.Concat(base.Checkpoint, base.Output) {
		chunks = append(chunks, e.Chunks...)
	}
	live, seen := make([]int, len(base.Packs)), map[[2]int]bool{}
	for _, c := range chunks {
		if at := [2]int{c.Pack, c.Offset}; !seen[at] {
			seen[at] = true
			live[c.Pack] += c.Size
		}
	}
	packs := make([]*pack, len(base.Packs))
	for i, key := range base.Packs {
		if size := base.packSize(i); 3*live[i] >= size {
			packs[i] = &pack{key: key, size: size}
		}
	}
	for _, c := range chunks {
		if packs[c.Pack] != nil {
			p.known[c.SHA256] = location{packs[c.Pack], c.Offset}
		}
	}
	return packs
}

// add returns a chunk with this content, uploading it unless it is known or is stored already.
func (p *packer) add(ctx context.Context, data []byte, sum string, stored *location) (chunk, error) {
	var full *pack
	var content []byte
	p.mu.Lock()
	at, known := p.known[sum]
	switch {
	case known:
	case stored != nil:
		at = *stored
	case len(data) > smallChunk:
		full, content = p.newPack(), data
		full.size, at = len(data), location{pack: full}
	default:
		if p.open == nil {
			p.open = p.newPack()
		}
		at, p.pending = location{p.open, len(p.pending)}, append(p.pending, data...)
		if len(p.pending) > smallChunk {
			full, content = p.seal()
		}
	}
	p.known[sum] = at
	if at.pack.number == 0 {
		p.used = append(p.used, at.pack)
		at.pack.number = len(p.used)
	}
	c := chunk{SHA256: sum, Pack: at.pack.number - 1, Offset: at.offset, Size: len(data)}
	p.mu.Unlock()
	return c, p.write(ctx, full, content)
}

// A fresh name means that a repeated save never overwrites what a manifest refers to.
func (p *packer) newPack() *pack {
	id := strings.ReplaceAll(uuid.NewString(), "-", "")
	return &pack{key: fmt.Sprintf("%s%s%0*d-%s.zst", p.opts.Prefix, packFolder, sequenceDigits, p.opts.Sequence, id)}
}

// seal takes the open pack, which may be nil. The caller holds p.mu.
func (p *packer) seal() (*pack, []byte) {
	full, content := p.open, p.pending
	if full != nil {
		full.size = len(content)
	}
	p.open, p.pending = nil, nil
	return full, content
}

// flush uploads the small chunks that are still waiting.
func (p *packer) flush(ctx context.Context) error {
	p.mu.Lock()
	full, content := p.seal()
	p.mu.Unlock()
	return p.write(ctx, full, content)
}

func (p *packer) write(ctx context.Context, full *pack, content []byte) error {
	if full == nil {
		return nil
	}
	zstd, err := encoder()
	if err != nil {
		return err
	}
	buffer := buffers.Get().(*packBuffer)
	compressed := zstd.EncodeAll(content, buffer[:0])
	tries, err := p.store.writePack(ctx, full.key, compressed)
	if err != nil {
		return err
	}
	if tries == 1 { // a driver that has failed may still be reading the buffer
		buffers.Put(buffer)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.uploaded += int64(len(compressed))
	return nil
}

// writePack repeats a failed upload for about a second, so that one refusal among
// thousands of packs does not undo a save. The GCS client repeats none by itself.
func (s *Store) writePack(ctx context.Context, key string, compressed []byte) (tries int, err error) {
	pauses := &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, Multiplier: 3, RandomizationFactor: 0.5, MaxInterval: time.Second}
	_, err = backoff.Retry(ctx, func() (struct{}, error) {
		tries++
		err := s.write(ctx, key, "application/zstd", compressed)
		if _, ofAFolder := errors.AsType[*fs.PathError](err); ofAFolder {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(4))
	if err != nil && !errors.Is(err, ErrBucket) {
		err = bucketError(err) // ctx ended during a pause
	}
	return tries, err
}

// packs describes the packs that the chunks refer to.
func (p *packer) packs() (keys []string, sizes []int, uploaded int64) {
	for _, used := range p.used {
		keys, sizes = append(keys, used.key), append(sizes, used.size)
	}
	return keys, sizes, p.uploaded
}

// readPack decompresses a pack into buffer.
func (s *Store) readPack(ctx context.Context, key string, buffer *packBuffer) ([]byte, error) {
	scratch := buffers.Get().(*packBuffer)
	defer buffers.Put(scratch)
	compressed, err := s.read(ctx, key, maxStoredPack, scratch[:0])
	if err != nil {
		return nil, err
	}
	zstd, err := decoder()
	if err != nil {
		return nil, err
	}
	content, err := zstd.DecodeAll(compressed, buffer[:0])
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrCorrupt, key, err)
	}
	return content, nil
}

// in returns the chunk's bytes, given those of its pack, or nil if they are damaged.
func (c chunk) in(content []byte) []byte {
	end := c.Offset + c.Size
	if end > len(content) || checksum(content[c.Offset:end]) != c.SHA256 {
		return nil
	}
	return content[c.Offset:end]
}
