package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/sparse"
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

// Save copies the files, folders and symbolic links in dirs, which must not
// change meanwhile, with their permissions and the files' modification times.
// After an error the call may be repeated with the same options.
func (s *Store) Save(ctx context.Context, dirs Dirs, opts SaveOptions) (Info, error) {
	if opts.Sequence < 0 || opts.Sequence > maxSequence {
		return Info{}, fmt.Errorf("sequence number %d is out of range", opts.Sequence)
	}
	w := &writer{
		packer:   newPacker(s, opts),
		manifest: manifest{Sequence: opts.Sequence, Work: opts.Work, Result: opts.Result},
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

// A writer builds one checkpoint.
type writer struct {
	*packer
	manifest  manifest
	basePages pageIndex
	pages     []byte // the new page index
}

// A source is an entry on disk.
type source struct {
	entry
	onDisk string
	size   int64
	blocks []block
}

// A block is up to chunkSize bytes of a file, as stored.
type block struct {
	chunks []chunk
	pages  []uint64
}

func (w *writer) upload(ctx context.Context, dirs Dirs) error {
	state, err := scan(dirs.Checkpoint, ".", nil)
	if err != nil {
		return err
	}
	outputs, err := scan(dirs.Output, ".", nil)
	if err != nil {
		return err
	}
	var paged int64
	for _, file := range slices.Concat(state, outputs) {
		w.manifest.Size += file.size
		if file.size >= minPagedFile && paged+file.size <= maxPaged {
			file.Paged, paged = true, paged+file.size
		}
	}
	if err := w.learnBase(ctx, paged); err != nil {
		return err
	}
	w.manifest.Checkpoint, err = w.addTree(ctx, state)
	if err != nil {
		return err
	}
	w.manifest.Output, err = w.addTree(ctx, outputs)
	if err != nil {
		return err
	}
	for piece := range slices.Chunk(w.pages, chunkSize) {
		c, err := w.add(ctx, piece, checksum(piece), nil)
		if err != nil {
			return err
		}
		w.manifest.Pages = append(w.manifest.Pages, c)
	}
	if err := w.flush(ctx); err != nil {
		return err
	}
	w.manifest.Packs, w.manifest.PackSizes, w.manifest.Uploaded = w.packs()
	return nil
}

// scan appends what is in dir, each folder before its content.
func scan(dir, name string, sources []*source) ([]*source, error) {
	if dir == "" {
		return nil, nil
	}
	children, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, child := range children {
		info, err := child.Info()
		if err != nil {
			return nil, err
		}
		s := &source{onDisk: filepath.Join(dir, child.Name())}
		s.Path = fileName(path.Join(name, child.Name()))
		switch info.Mode().Type() {
		case fs.ModeDir:
			s.Kind, s.Mode = kindDir, info.Mode().Perm()
			sources, err = scan(s.onDisk, string(s.Path), append(sources, s))
		case fs.ModeSymlink:
			var target string
			target, err = os.Readlink(s.onDisk)
			s.Kind, s.Target, sources = kindLink, fileName(target), append(sources, s)
		case 0:
			s.Kind, s.Mode, s.Modified, s.size = kindFile, info.Mode().Perm(), info.ModTime().UnixNano(), info.Size()
			sources = append(sources, s)
		}
		if err != nil {
			return nil, err
		}
	}
	return sources, nil
}

func (w *writer) learnBase(ctx context.Context, paged int64) error {
	if w.opts.Base == "" {
		return nil
	}
	base, err := w.store.readManifest(ctx, w.opts.Base)
	if err == nil {
		reusable := w.reuse(base)
		if paged > 0 {
			w.basePages, err = w.store.readPageIndex(ctx, base, reusable, paged)
		}
	}
	if errors.Is(err, ErrCorrupt) {
		return nil
	}
	return err
}

func (w *writer) addTree(ctx context.Context, sources []*source) ([]entry, error) {
	if err := w.addFiles(ctx, sources); err != nil {
		return nil, err
	}
	var entries []entry
	for _, s := range sources {
		s.Paged = s.Paged && !w.opts.Result // nothing builds on a result
		for _, b := range s.blocks {
			s.Chunks = append(s.Chunks, b.chunks...)
			if s.Paged {
				w.pages = appendPages(w.pages, b.pages)
			}
		}
		entries, s.blocks = append(entries, s.entry), nil
	}
	// State is rewritten and outputs accumulate: sharing a pack would keep dead state alive.
	return entries, w.flush(ctx)
}

func (w *writer) addFiles(ctx context.Context, sources []*source) error {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(transfers)
	for _, s := range sources {
		s.blocks = make([]block, (s.size+chunkSize-1)/chunkSize)
		for i := range s.blocks {
			if ctx.Err() != nil {
				return cmp.Or(workers.Wait(), context.Cause(ctx))
			}
			workers.Go(func() (err error) {
				s.blocks[i], err = w.addBlock(ctx, s, int64(i)*chunkSize)
				return err
			})
		}
	}
	return workers.Wait()
}

var (
	zeroBlock    [chunkSize]byte
	zeroChecksum = sync.OnceValue(func() string { return checksum(zeroBlock[:]) })
)

func (w *writer) addBlock(ctx context.Context, s *source, offset int64) (block, error) {
	buffer := buffers.Get().(*packBuffer)
	defer buffers.Put(buffer)
	data := buffer[:min(chunkSize, s.size-offset)]
	zero, err := readBlock(s, data, offset)
	if err != nil {
		return block{}, err
	}
	if zero {
		c, err := w.add(ctx, zeroBlock[:], zeroChecksum(), nil)
		return block{chunks: []chunk{c}}, err
	}
	var b block
	if s.Paged {
		b.pages = hashPages(data)
	}
	for piece, stored := range w.basePages.split(data, b.pages) {
		c, err := w.add(ctx, piece, checksum(piece), stored)
		if err != nil {
			return block{}, err
		}
		b.chunks = append(b.chunks, c)
	}
	return b, nil
}

// readBlock fills data, unless that would be chunkSize zeros.
func readBlock(s *source, data []byte, offset int64) (zero bool, err error) {
	file, err := os.Open(s.onDisk)
	if err != nil {
		return false, err
	}
	defer file.Close()
	full := len(data) == chunkSize
	if full && sparse.IsHole(file, offset, chunkSize) {
		return true, nil
	}
	if _, err := file.ReadAt(data, offset); err != nil {
		return false, fmt.Errorf("reading %s: %w", s.onDisk, err)
	}
	return full && sparse.IsZero(data), nil
}
