package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"
)

// SaveOptions name a checkpoint and say what it stands for.
type SaveOptions struct {
	// Prefix starts the key of every object written. It usually ends in a slash.
	Prefix string
	// Sequence orders the checkpoints of one prefix, from 0 to 999,999,999.
	Sequence int
	// Work is how long the task had computed.
	Work time.Duration
	// Result marks the final outputs of a task.
	Result bool
	// Base is the key of an earlier manifest, under any prefix, whose content
	// is not uploaded again. One that is missing or damaged is ignored.
	Base string
}

var encoder = sync.OnceValues(func() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20),
		zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(transfers))
})

var chunkBuffers = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// Save copies the files, folders and symbolic links in dirs, which must not
// change meanwhile, with their permissions and the files' modification times.
// After an error the call may be repeated with the same options.
func (s *Store) Save(ctx context.Context, dirs Dirs, opts SaveOptions) (Info, error) {
	if opts.Sequence < 0 || opts.Sequence > maxSequence {
		return Info{}, fmt.Errorf("sequence number %d is out of range", opts.Sequence)
	}
	w := &writer{
		store: s, opts: opts, known: map[string]location{}, packIndex: map[string]int{},
		manifest: manifest{Sequence: opts.Sequence, Work: opts.Work, Result: opts.Result},
	}
	if err := w.learnBase(ctx); err != nil {
		return Info{}, err
	}
	if err := w.upload(ctx, dirs); err != nil {
		return Info{}, err
	}
	key := ManifestKey(opts.Prefix, opts.Sequence)
	if err := s.writeManifest(ctx, key, &w.manifest); err != nil {
		return Info{}, err
	}
	return w.manifest.info(key), nil
}

type location struct {
	pack   string
	offset int
}

// A writer builds one checkpoint.
type writer struct {
	store     *Store
	opts      SaveOptions
	manifest  manifest
	known     map[string]location // by checksum
	packIndex map[string]int

	pendingKey string
	pending    []byte // the pack being filled
	uploads    *errgroup.Group
	uploaded   atomic.Int64
}

func (w *writer) learnBase(ctx context.Context) error {
	if w.opts.Base == "" {
		return nil
	}
	base, err := w.store.readManifest(ctx, w.opts.Base)
	if errors.Is(err, ErrCorrupt) {
		return nil
	} else if err != nil {
		return err
	}
	for _, e := range slices.Concat(base.Checkpoint, base.Output) {
		for _, c := range e.Chunks {
			w.known[c.SHA256] = location{base.Packs[c.Pack], c.Offset}
		}
	}
	return nil
}

func (w *writer) upload(ctx context.Context, dirs Dirs) (err error) {
	w.uploads, ctx = errgroup.WithContext(ctx)
	w.uploads.SetLimit(transfers)
	if w.manifest.Checkpoint, err = w.addTree(ctx, dirs.Checkpoint); err == nil {
		w.manifest.Output, err = w.addTree(ctx, dirs.Output)
	}
	// A failed upload cancels the walk, so its error is the cause.
	if uploadErr := w.uploads.Wait(); uploadErr != nil {
		return uploadErr
	}
	w.manifest.Uploaded = w.uploaded.Load()
	return err
}

func (w *writer) addTree(ctx context.Context, dir string) ([]entry, error) {
	if dir == "" {
		return nil, nil
	}
	// State is rewritten and outputs accumulate: sharing a pack would keep dead state alive.
	defer w.flush(ctx)
	return w.addFolder(ctx, dir, ".", nil)
}

func (w *writer) addFolder(ctx context.Context, dir, name string, entries []entry) ([]entry, error) {
	children, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, child := range children {
		info, err := child.Info()
		if err != nil {
			return nil, err
		}
		onDisk := filepath.Join(dir, child.Name())
		e := entry{Path: fileName(path.Join(name, child.Name())), Mode: info.Mode().Perm()}
		switch info.Mode().Type() {
		case fs.ModeDir:
			e.Kind = kindDir
			entries, err = w.addFolder(ctx, onDisk, string(e.Path), append(entries, e))
		case fs.ModeSymlink:
			var target string
			target, err = os.Readlink(onDisk)
			entries = append(entries, entry{Path: e.Path, Kind: kindLink, Target: fileName(target)})
		case 0:
			e.Kind, e.Modified = kindFile, info.ModTime().UnixNano()
			e.Chunks, err = w.addFile(ctx, onDisk)
			entries = append(entries, e)
		}
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func (w *writer) addFile(ctx context.Context, name string) ([]chunk, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	buffer := chunkBuffers.Get().(*[chunkSize]byte)
	defer chunkBuffers.Put(buffer)
	var chunks []chunk
	for ctx.Err() == nil {
		n, err := io.ReadFull(f, buffer[:])
		if n > 0 {
			chunks = append(chunks, w.addChunk(ctx, buffer[:n]))
		}
		if err == io.EOF || err == io.ErrUnexpectedEOF {
			return chunks, nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
}

func (w *writer) addChunk(ctx context.Context, data []byte) chunk {
	sum := checksum(data)
	at, ok := w.known[sum]
	if !ok {
		if len(data) > smallChunk {
			w.flush(ctx)
		}
		if w.pending == nil {
			// A fresh name means that a repeated save never overwrites what a manifest refers to.
			id := strings.ReplaceAll(uuid.NewString(), "-", "")
			w.pendingKey = fmt.Sprintf("%s%s%0*d-%s.zst", w.opts.Prefix, packFolder, sequenceDigits, w.opts.Sequence, id)
		}
		at = location{w.pendingKey, len(w.pending)}
		w.known[sum], w.pending = at, append(w.pending, data...)
		if len(w.pending) > smallChunk {
			w.flush(ctx)
		}
	}
	index, ok := w.packIndex[at.pack]
	if !ok {
		index = len(w.manifest.Packs)
		w.packIndex[at.pack], w.manifest.Packs = index, append(w.manifest.Packs, at.pack)
	}
	w.manifest.Size += int64(len(data))
	return chunk{SHA256: sum, Pack: index, Offset: at.offset, Size: len(data)}
}

func (w *writer) flush(ctx context.Context) {
	key, pack := w.pendingKey, w.pending
	if pack == nil {
		return
	}
	w.pending = nil
	w.uploads.Go(func() error {
		zstd, err := encoder()
		if err != nil {
			return err
		}
		compressed := zstd.EncodeAll(pack, make([]byte, 0, zstd.MaxEncodedSize(len(pack))))
		w.uploaded.Add(int64(len(compressed)))
		return w.store.write(ctx, key, "application/zstd", compressed)
	})
}
