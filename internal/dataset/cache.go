package dataset

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"gocloud.dev/blob"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/wire"
)

// fileTime is the time of every cached file. Permissions do not stop root, so another time is what betrays a write.
var fileTime = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// A Cache holds an instance's data. It is safe for concurrent use.
type Cache struct {
	dir     string
	home    *blob.Bucket
	fetched atomic.Int64

	mu      sync.Mutex
	entries map[string]*entry // by path
	buckets map[string]*blob.Bucket
	holds   int
}

type entry struct {
	path string
	size int64
	// users counts the Holds that keep it, and lastHold is the number of the latest.
	users, lastHold int
	// busy is full while it is checked or fetched.
	busy    chan struct{}
	fetches atomic.Int64
}

// NewCache returns a Cache in a folder of its own. home is the jobs' bucket.
func NewCache(dir string, home *blob.Bucket) *Cache {
	return &Cache{dir: dir, home: home, entries: map[string]*entry{}, buckets: map[string]*blob.Bucket{}}
}

// Close removes the folder.
func (c *Cache) Close() error {
	for _, bucket := range c.buckets {
		if bucket != nil {
			bucket.Close()
		}
	}
	return os.RemoveAll(c.dir)
}

// Fetched is the bytes of the files that have come from the jobs' bucket.
func (c *Cache) Fetched() int64 { return c.fetched.Load() }

// A Hold keeps one attempt's data in the Cache.
type Hold struct {
	cache *Cache
	files []heldFile
	// linked has the names that Link made.
	linked map[string]bool
}

type heldFile struct {
	*entry
	file wire.DataFile
	set  *wire.Dataset
	// input is its Data's Name, and place its path from the folder of the inputs or of the item.
	input, place string
	fetch        int64 // the entry's count of fetches when it was held
}

func (f *heldFile) name() string {
	if f.set.Bucket != "" {
		bucket, _, _ := strings.Cut(f.set.Bucket, "?")
		return strings.TrimSuffix(bucket, "/") + "/" + f.set.Key(f.file)
	}
	return f.place
}

// Hold fetches what the Cache lacks of the data. First it evicts the files that
// nothing holds, least recently used first, until spare bytes of them are left.
// Its error wraps checkpoint.ErrBucket if the job's bucket has failed.
func (c *Cache) Hold(ctx context.Context, data []wire.Data, spare int64) (*Hold, error) {
	h := &Hold{cache: c, linked: map[string]bool{}}
	for _, d := range data {
		set, err := c.readListing(ctx, d)
		if err != nil {
			return nil, err
		}
		for _, f := range set.Files {
			held := heldFile{file: f, set: set, input: d.Name, place: path.Join(d.Name, f.Path)}
			if set.Single {
				held.place = d.Name
			}
			h.files = append(h.files, held)
		}
	}
	c.pin(h, spare)
	fetches, fetching := errgroup.WithContext(ctx)
	fetches.SetLimit(parallelFiles)
	err := os.MkdirAll(c.dir, 0o700)
	for i := 0; i < len(h.files) && err == nil && fetching.Err() == nil; i++ {
		fetches.Go(func() error { return c.fill(fetching, &h.files[i]) })
	}
	if err := cmp.Or(err, fetches.Wait(), ctx.Err()); err != nil {
		h.Release()
		return nil, err
	}
	return h, nil
}

func (c *Cache) pin(h *Hold, spare int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holds++
	for i := range h.files {
		f := &h.files[i]
		id := sha256.Sum256(fmt.Appendf(nil, "%q %q %s %d %t", f.set.Bucket, f.set.Key(f.file), f.file.Version, f.file.Size, f.file.Executable))
		name := filepath.Join(c.dir, fmt.Sprintf("%x", id))
		if c.entries[name] == nil {
			c.entries[name] = &entry{path: name, size: f.file.Size, busy: make(chan struct{}, 1)}
		}
		f.entry = c.entries[name]
		f.users++
		f.lastHold = c.holds
	}
	c.evict(spare)
}

// blockSize is the least that a file takes of a disk.
const blockSize = 4096

func (c *Cache) evict(spare int64) {
	var unused []*entry
	for _, e := range c.entries {
		if e.users == 0 {
			unused, spare = append(unused, e), spare-max(e.size, blockSize)
		}
	}
	if spare >= 0 {
		return
	}
	slices.SortFunc(unused, func(a, b *entry) int { return a.lastHold - b.lastHold })
	for i := 0; spare < 0 && i < len(unused); i++ {
		_ = os.Remove(unused[i].path) // it may never have arrived
		delete(c.entries, unused[i].path)
		spare += max(unused[i].size, blockSize)
	}
}

func (e *entry) intact() bool {
	info, err := os.Lstat(e.path)
	return err == nil && info.Size() == e.size && info.ModTime().Equal(fileTime)
}

func (f *heldFile) mode() fs.FileMode {
	if f.file.Executable {
		return 0o555
	}
	return 0o444
}

func (c *Cache) fill(ctx context.Context, f *heldFile) (err error) {
	select {
	case f.busy <- struct{}{}:
		defer func() { <-f.busy }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !f.intact() {
		f.fetches.Add(1)
		partial := f.path + ".partial"
		defer os.Remove(partial)
		err = c.fetch(ctx, f.set, f.file, partial)
		if err == nil {
			err = errors.Join(os.Chtimes(partial, time.Time{}, fileTime), os.Rename(partial, f.path))
		}
		if err == nil && f.set.Bucket == "" {
			c.fetched.Add(f.file.Size)
		}
	}
	f.fetch = f.fetches.Load()
	if errors.Is(err, errChanged) || errors.Is(err, errLost) {
		return fmt.Errorf("the input %s %w", f.name(), err)
	} else if err != nil {
		return fmt.Errorf("fetching the input %s: %w", f.name(), err)
	}
	return os.Chmod(f.path, f.mode())
}

// Link puts the inputs and the item into those folders of dir, which is on the Cache's file system.
func (h *Hold) Link(dir, inputs, item string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for i := range h.files {
		f, folder := &h.files[i], inputs
		if f.input == "" {
			folder = item
		}
		name := filepath.Join(folder, filepath.FromSlash(f.place))
		if err := f.link(root, name); err != nil {
			return err
		}
		h.linked[name] = true
	}
	return nil
}

// Linked reports whether the file of that name in Link's dir is still what Link put there.
func (h *Hold) Linked(name string, info fs.FileInfo) bool {
	return h.linked[name] && info.ModTime().Equal(fileTime)
}

func (f *heldFile) link(root *os.Root, name string) error {
	// The root refuses a folder that is outside, be it through a link among the job's files.
	if err := root.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	_ = root.Remove(name) // the job's files may have one of that name
	err := os.Link(f.path, filepath.Join(root.Name(), name))
	if !errors.Is(err, syscall.EMLINK) {
		return err
	}
	// A dataset can have more equal files than one file can have names.
	content, err := os.ReadFile(f.path)
	if err != nil {
		return err
	}
	return root.WriteFile(name, content, f.mode())
}

// Check names a file that has been written to since it was held.
func (h *Hold) Check() error {
	for i := range h.files {
		if f := &h.files[i]; !f.intact() || f.fetches.Load() != f.fetch {
			return fmt.Errorf("the input %s is read-only, but a task has written to it", f.name())
		}
	}
	return nil
}

// Release lets the files be evicted.
func (h *Hold) Release() {
	h.cache.mu.Lock()
	defer h.cache.mu.Unlock()
	for _, f := range h.files {
		f.users--
	}
}
