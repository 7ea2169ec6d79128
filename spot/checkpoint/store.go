// Package checkpoint keeps copies of a task's folders in a bucket, and helps a
// Go program to save its state when asked.
//
// A program that runs under Tenure needs only [Task]. [Store] is the other
// side: it streams folders to and from a bucket in bounded memory, compressed
// and checksummed, and does not upload again what the previous checkpoint
// holds. A checkpoint exists once its manifest does, which is written last.
//
// # Format 1
//
//   - PREFIX/manifests/NNNNNNNNN.json has "format", then "sha256" of the exact text of "manifest":
//     the sequence number, the work done, and each file's percent-encoded path, mode, time and
//     chunks.
//   - PREFIX/chunks/NNNNNNNNN-ID.zst is one zstd frame, with one large chunk or many small ones.
//
// Files are cut into chunks of at most 4 MiB, each with its SHA-256. An optional index of 4 KiB
// pages ("pages") finds what the previous checkpoint holds even where pages have moved. NNNNNNNNN
// is the sequence number of the save that wrote the object, so that the controller can prune up to
// a number while a later save is in flight.
package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"gocloud.dev/blob"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/bucketerr"
)

var (
	// ErrCorrupt is wrapped by the error for a checkpoint that is missing,
	// incomplete or damaged. Trying again will not help; an older one may.
	ErrCorrupt = errors.New("corrupt checkpoint")
	// ErrBucket is wrapped by the error for a request that the bucket failed.
	// The call may be repeated.
	ErrBucket = errors.New("bucket failed")
)

const (
	manifestFolder = "manifests/"
	packFolder     = "chunks/"
	sequenceDigits = 9
	maxSequence    = 999_999_999
	// transfers is how many packs are in flight, which bounds memory.
	transfers = 6
	// deletions is how many objects Prune deletes at once. A GiB of checkpoint is 256 of them.
	deletions = 16
)

// A Store reads and writes checkpoints. It is safe for concurrent use.
type Store struct {
	bucket *blob.Bucket
}

// NewStore returns a Store on the bucket, which the caller still has to close.
func NewStore(bucket *blob.Bucket) *Store { return &Store{bucket: bucket} }

// Dirs are the folders that a checkpoint covers. An empty name is skipped.
type Dirs struct {
	Checkpoint, Output string
}

// Info describes a checkpoint.
type Info struct {
	Key      string        `json:"key"` // of its manifest
	Sequence int           `json:"sequence"`
	Work     time.Duration `json:"work"`
	Result   bool          `json:"result,omitempty"`
	Size     int64         `json:"size"`     // bytes in its files
	Uploaded int64         `json:"uploaded"` // compressed bytes of content that saving it added to the bucket
}

// ManifestKey returns the key of the checkpoint with the given prefix and sequence number.
func ManifestKey(prefix string, sequence int) string {
	return fmt.Sprintf("%s%s%0*d.json", prefix, manifestFolder, sequenceDigits, sequence)
}

// List returns the checkpoints saved with this prefix, oldest first. It leaves
// out those whose manifest is damaged; only Restore checks the content.
func (s *Store) List(ctx context.Context, prefix string) ([]Info, error) {
	objects, err := s.numbered(ctx, prefix+manifestFolder)
	if err != nil {
		return nil, err
	}
	var infos []Info
	for _, object := range objects {
		if object.key != ManifestKey(prefix, object.sequence) {
			continue // a folder bucket lists the temporary files of unfinished writes
		}
		m, err := s.readManifest(ctx, object.key)
		if errors.Is(err, ErrCorrupt) {
			continue
		} else if err != nil {
			return nil, err
		}
		infos = append(infos, m.info(object.key))
	}
	return infos, nil
}

// PruneOptions say what Prune may delete.
type PruneOptions struct {
	// Keep lists the manifests that must stay whole. It has to include the
	// Base of any save in flight, or a checkpoint from which that Base descends.
	Keep []string
	// Prefixes maps each prefix to clean to the highest sequence number that
	// may be touched there. What later saves wrote is left alone.
	Prefixes map[string]int
}

// Prune deletes the manifests and content that opts.Keep cannot reach. If a
// manifest to keep cannot be read, it deletes nothing and returns that error.
func (s *Store) Prune(ctx context.Context, opts PruneOptions) error {
	reached := map[string]bool{}
	for _, key := range opts.Keep {
		m, err := s.readManifest(ctx, key)
		if err != nil {
			return err
		}
		reached[key] = true
		for _, pack := range m.Packs {
			reached[pack] = true
		}
	}
	// Manifests go first, so that an interrupted Prune leaves none without its content.
	for _, folder := range []string{manifestFolder, packFolder} {
		for prefix, highest := range opts.Prefixes {
			objects, err := s.numbered(ctx, prefix+folder)
			if err != nil {
				return err
			}
			objects = slices.DeleteFunc(objects, func(o numberedObject) bool { return o.sequence > highest || reached[o.key] })
			if err := s.delete(ctx, objects); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) delete(ctx context.Context, objects []numberedObject) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(deletions)
	for _, object := range objects {
		group.Go(func() error {
			if err := s.bucket.Delete(ctx, object.key); err != nil && !bucketerr.Missing(err) {
				return bucketError(err)
			}
			return nil
		})
	}
	return group.Wait()
}

type numberedObject struct {
	key      string
	sequence int
}

// numbered lists the objects in folder whose names start with a sequence number, in order.
func (s *Store) numbered(ctx context.Context, folder string) (objects []numberedObject, err error) {
	// A folder bucket's listing fails when a write under way renames its temporary file.
	for range 5 {
		objects, err = s.listOnce(ctx, folder)
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return objects, err
}

func (s *Store) listOnce(ctx context.Context, folder string) ([]numberedObject, error) {
	var objects []numberedObject
	listing := s.bucket.List(&blob.ListOptions{Prefix: folder})
	for {
		object, err := listing.Next(ctx)
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a broken connection, not the end
			slices.SortFunc(objects, func(a, b numberedObject) int { return strings.Compare(a.key, b.key) })
			return objects, nil
		} else if err != nil {
			return nil, bucketError(err)
		}
		name := strings.TrimPrefix(object.Key, folder)
		if sequence, err := strconv.Atoi(name[:min(len(name), sequenceDigits)]); err == nil && !strings.Contains(name, "/") {
			objects = append(objects, numberedObject{object.Key, sequence})
		}
	}
}

// read returns an object that a checkpoint needs, and that cannot be longer
// than limit. It uses buffer if that is large enough.
func (s *Store) read(ctx context.Context, key string, limit int64, buffer []byte) ([]byte, error) {
	r, err := s.bucket.NewReader(ctx, key, nil)
	if bucketerr.Missing(err) {
		return nil, fmt.Errorf("%w: %s is missing", ErrCorrupt, key)
	} else if err != nil {
		return nil, bucketError(err)
	}
	defer r.Close()
	if r.Size() < 0 || r.Size() > limit {
		return nil, fmt.Errorf("%w: %s has %d bytes; the limit is %d", ErrCorrupt, key, r.Size(), limit)
	}
	data := slices.Grow(buffer[:0], int(r.Size()))[:r.Size()]
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, bucketError(err)
	}
	return data, nil
}

func (s *Store) write(ctx context.Context, key, contentType string, data []byte) error {
	// Cloud drivers otherwise allocate an upload buffer several times the size of a pack.
	opts := &blob.WriterOptions{ContentType: contentType, BufferSize: maxStoredPack}
	// WriteAll would compute an MD5 twice, which takes longer than all else in a save.
	if err := s.bucket.Upload(ctx, key, bytes.NewReader(data), opts); err != nil {
		return bucketError(err)
	}
	return nil
}

func bucketError(err error) error { return fmt.Errorf("%w: %w", ErrBucket, err) }
