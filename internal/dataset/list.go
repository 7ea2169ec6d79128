// Package dataset takes the data that tasks read from where a user has it to
// the instances. A dataset is listed when its job is submitted. Local files are
// stored in the job's bucket by their content, and objects stay where they are.
// An instance fetches each file once, into a cache, and links it into its tasks' folders.
package dataset

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"gocloud.dev/blob"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/wire"
)

// MaxFiles is the most files in one dataset.
const MaxFiles = 100_000

var errTooMany = fmt.Errorf("it has more than %d files", MaxFiles)

// A Set is a dataset as it is stored with its job.
type Set struct {
	wire.Dataset
	// Root is the folder that local files are in.
	Root string `json:"root,omitempty"`
}

// A Lister finds datasets.
type Lister struct {
	// Dir is the folder to which paths are relative.
	Dir string
	// Prefix is where in the job's bucket local files are kept.
	Prefix string
	// Skipped are the folders that running the job writes to.
	Skipped []string
}

// Input lists a file or folder, or an object or all that are under a prefix.
func (l Lister) Input(ctx context.Context, source string) (*Set, error) {
	return l.list(ctx, source, false)
}

// Each is Input with a pattern, which as in a shell passes over hidden names unless it has one itself.
func (l Lister) Each(ctx context.Context, pattern string) (*Set, error) {
	return l.list(ctx, pattern, true)
}

// A selection is the paths under base that match a pattern.
type selection struct {
	base, pattern string
	hidden        bool
}

func selectionOf(name string, glob bool) selection {
	if !glob || !strings.ContainsAny(name, "*?[{") {
		return selection{name, "**", !glob}
	}
	base, pattern := doublestar.SplitPattern(name)
	return selection{base, pattern, isHidden(pattern)}
}

func isHidden(name string) bool { return strings.Contains("/"+name, "/.") }

func (s selection) has(name string) bool {
	return (s.hidden || !isHidden(name)) && doublestar.MatchUnvalidated(s.pattern, name)
}

func (l Lister) list(ctx context.Context, source string, glob bool) (set *Set, err error) {
	if link.IsURL(source) {
		set, err = listObjects(ctx, source, glob)
	} else {
		set, err = l.listFiles(ctx, selectionOf(filepath.ToSlash(source), glob))
	}
	if err == nil && len(set.Files) == 0 {
		err = errors.New("no file is there")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	slices.SortFunc(set.Files, func(a, b wire.DataFile) int { return strings.Compare(a.Path, b.Path) })
	return set, nil
}

func (s *Set) add(f wire.DataFile) error {
	if !fs.ValidPath(f.Path) || !utf8.ValidString(f.Path) {
		return fmt.Errorf("%q cannot be the name of a file", f.Path)
	} else if len(s.Files) == MaxFiles {
		return errTooMany
	}
	s.Files = append(s.Files, f)
	return nil
}

func (l Lister) listFiles(ctx context.Context, chosen selection) (*Set, error) {
	set := &Set{Dataset: wire.Dataset{Prefix: l.Prefix}, Root: filepath.FromSlash(chosen.base)}
	if !filepath.IsAbs(set.Root) {
		set.Root = filepath.Join(l.Dir, set.Root)
	}
	info, err := os.Stat(set.Root)
	switch {
	case err != nil:
	case info.IsDir():
		err = l.walk(set, chosen)
	case chosen.pattern == "**":
		set.Root, set.Single = filepath.Dir(set.Root), true
		err = set.add(wire.DataFile{Path: info.Name()})
	}
	if err != nil {
		return nil, err
	}
	hashing, ctx := errgroup.WithContext(ctx)
	hashing.SetLimit(runtime.GOMAXPROCS(0))
	for i := 0; i < len(set.Files) && ctx.Err() == nil; i++ {
		hashing.Go(func() error { return set.hash(&set.Files[i]) })
	}
	stopped := ctx.Err()
	if err := hashing.Wait(); err != nil {
		return nil, err
	}
	return set, stopped
}

// walk follows links.
func (l Lister) walk(set *Set, chosen selection) error {
	var skipped []string
	for _, dir := range l.Skipped {
		absolute, _ := filepath.Abs(dir)
		if inside, err := filepath.Rel(set.Root, absolute); err == nil && dir != "" {
			skipped = append(skipped, filepath.ToSlash(inside)+"/")
		}
	}
	return doublestar.GlobWalk(os.DirFS(set.Root), chosen.pattern, func(name string, _ fs.DirEntry) error {
		if !chosen.has(name) || slices.ContainsFunc(skipped, func(dir string) bool { return strings.HasPrefix(name, dir) }) {
			return nil
		}
		return set.add(wire.DataFile{Path: name})
	}, doublestar.WithFilesOnly(), doublestar.WithFailOnIOErrors())
}

func (s *Set) localPath(f wire.DataFile) string {
	return filepath.Join(s.Root, filepath.FromSlash(f.Path))
}

func (s *Set) hash(f *wire.DataFile) error {
	name := s.localPath(*f)
	info, err := os.Stat(name)
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file or folder", name)
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	sum := sha256.New()
	f.Size, err = io.Copy(sum, file)
	f.Version, f.Executable = contentVersion(sum.Sum(nil)), info.Mode()&0o100 != 0
	return err
}

func contentVersion(sum []byte) string { return fmt.Sprintf("sha256-%x", sum) }

// objectVersion prefers the MD5, which stays the same when an object is written again as it was.
func objectVersion(bucketURL string, md5 []byte, modified time.Time) string {
	// A folder bucket's MD5 is a note beside the file, which other programs do not keep up.
	if len(md5) > 0 && !strings.HasPrefix(bucketURL, "file:") {
		return fmt.Sprintf("md5-%x", md5)
	}
	return fmt.Sprintf("time-%d", modified.UnixNano())
}

func listObjects(ctx context.Context, source string, glob bool) (*Set, error) {
	bucketURL, key, err := link.SplitURL(source)
	if err != nil {
		return nil, err
	}
	bucket, err := blob.OpenBucket(ctx, bucketURL)
	if err != nil {
		return nil, err
	}
	defer bucket.Close()
	chosen := selectionOf(key, glob)
	set := &Set{Dataset: wire.Dataset{Bucket: bucketURL}}
	if chosen.base != "" && chosen.base != "." {
		set.Prefix = strings.TrimSuffix(chosen.base, "/") + "/"
	}
	// What comes before the first wildcard narrows the listing.
	literal := chosen.pattern[:max(strings.IndexAny(chosen.pattern, `*?[{\`), 0)]
	err = link.Objects(ctx, bucket, set.Prefix+literal, func(o *blob.ListObject) error {
		name := strings.TrimPrefix(o.Key, set.Prefix)
		if strings.HasSuffix(o.Key, "/") || !chosen.has(name) { // consoles make such objects to stand for folders
			return nil
		}
		return set.add(wire.DataFile{Path: name, Size: o.Size, Version: objectVersion(bucketURL, o.MD5, o.ModTime)})
	})
	if err != nil || len(set.Files) > 0 || chosen.base != key || key == "" || strings.HasSuffix(key, "/") {
		return set, err
	}
	object, err := bucket.Attributes(ctx, key)
	if err != nil {
		return nil, err
	}
	prefix, name := path.Split(key)
	set.Prefix, set.Single = prefix, true
	return set, set.add(wire.DataFile{Path: name, Size: object.Size, Version: objectVersion(bucketURL, object.MD5, object.ModTime)})
}
