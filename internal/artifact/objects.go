package artifact

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/spot/checkpoint"
)

// An outputBucket has results as plain objects. Those of one result appear one by one.
type outputBucket struct {
	*blob.Bucket
	shown, prefix string
}

func newOutputBucket(bucket *blob.Bucket, location, prefix string) outputBucket {
	shown, _, _ := strings.Cut(location, "?")
	if prefix != "" {
		prefix = strings.TrimSuffix(prefix, "/") + "/"
	}
	return outputBucket{bucket, strings.TrimSuffix(shown, "/") + "/", prefix}
}

func (b outputBucket) Place(name string) string { return b.shown + name }
func (b outputBucket) Check(ctx context.Context) error {
	return Probe(ctx, b.Bucket, b.prefix+".tenure-")
}

// results returns the objects under the named results, by name and without the prefix.
func (b outputBucket) results(ctx context.Context, names []string) (map[string][]string, error) {
	found := make(map[string][]string, len(names))
	for _, name := range names {
		found[name] = nil
	}
	within := ""
	if len(names) == 1 {
		within = names[0] + "/"
	}
	return found, link.Objects(ctx, b.Bucket, b.prefix+within, func(o *blob.ListObject) error {
		object := strings.TrimPrefix(o.Key, b.prefix)
		for dir := path.Dir(object); dir != "." && dir != "/" && !strings.HasSuffix(object, "/"); dir = path.Dir(dir) {
			if others, named := found[dir]; named {
				found[dir] = append(others, object)
			}
		}
		return nil
	})
}

func (b outputBucket) Occupied(ctx context.Context, names []string) ([]string, error) {
	found, err := b.results(ctx, names)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return found[name] == nil }), err
}

func (b outputBucket) Missing(ctx context.Context, names []string) []bool {
	found, err := b.results(ctx, names)
	missing := make([]bool, len(names))
	for i, name := range names {
		missing[i] = err == nil && found[name] == nil
	}
	return missing
}

func (b outputBucket) SetAside(ctx context.Context, label string, names []string) (aside string, err error) {
	found, err := b.results(ctx, names)
	if err != nil {
		return "", err
	}
	for _, name := range names {
		for _, object := range found[name] {
			aside = b.Place(path.Join(earlierFolder, label))
			if err := b.Copy(ctx, b.prefix+path.Join(earlierFolder, label, object), b.prefix+object, nil); err != nil {
				return "", err
			}
			if err := b.Delete(ctx, b.prefix+object); err != nil {
				return "", err
			}
		}
	}
	return aside, nil
}

// Deliver leaves alone the objects that are already as they should be, as after a crash.
func (b outputBucket) Deliver(ctx context.Context, checkpoints *checkpoint.Store, d Delivery) error {
	dir, err := os.MkdirTemp("", "tenure-result-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if _, err := checkpoints.Restore(ctx, d.Manifest, checkpoint.Dirs{Output: dir}); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	result := root.FS()
	files, err := plainFiles(result, ".", nil)
	if err != nil {
		return err
	}
	delivered, err := b.delivered(ctx, result, d.Name)
	if errors.Is(err, errOther) && d.Replace {
		_, err = b.SetAside(ctx, d.Job+"-"+filepath.Base(dir), []string{d.Name})
	}
	if errors.Is(err, errOther) {
		return OccupiedError(b.Place(d.Name))
	} else if err != nil {
		return passing(err)
	}
	for _, name := range files {
		if delivered[name] {
			continue
		}
		if err := b.upload(ctx, result, name, b.prefix+d.Name+"/"+name); err != nil {
			return err
		}
	}
	return nil
}

// plainFiles lists the files under name, and those behind its links, which a bucket can hold only as copies.
// above has the folders that lead to name.
func plainFiles(result fs.FS, name string, above []fs.FileInfo) (files []string, err error) {
	info, err := fs.Stat(result, name)
	if err != nil || slices.ContainsFunc(above, func(dir fs.FileInfo) bool { return os.SameFile(dir, info) }) {
		return nil, fmt.Errorf("the output %s is a link that leads out of the result or in a circle, which a bucket cannot hold", name)
	} else if !info.IsDir() {
		return []string{name}, nil
	}
	entries, err := fs.ReadDir(result, name)
	for _, entry := range entries {
		inside, err := plainFiles(result, path.Join(name, entry.Name()), append(above, info))
		if err != nil {
			return nil, err
		}
		files = append(files, inside...)
	}
	return files, err
}

func (b outputBucket) upload(ctx context.Context, result fs.FS, name, key string) error {
	file, err := result.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	kind := cmp.Or(mime.TypeByExtension(path.Ext(name)), "application/octet-stream")
	return passing(b.Upload(ctx, key, file, &blob.WriterOptions{ContentType: kind}))
}

var errOther = errors.New("an object is not of this result")

// delivered returns the result's files that are in the bucket, or errOther.
func (b outputBucket) delivered(ctx context.Context, result fs.FS, name string) (map[string]bool, error) {
	found, err := b.results(ctx, []string{name})
	if err != nil {
		return nil, err
	}
	same := map[string]bool{}
	for _, object := range found[name] {
		inResult := strings.TrimPrefix(object, name+"/")
		file, err := result.Open(inResult)
		if err != nil {
			return nil, errOther
		}
		ours, theirs := sha256.New(), sha256.New()
		_, readErr := io.Copy(ours, file)
		file.Close()
		if err := b.Download(ctx, b.prefix+object, theirs, nil); err != nil {
			return nil, err
		} else if readErr != nil || !bytes.Equal(ours.Sum(nil), theirs.Sum(nil)) {
			return nil, errOther
		}
		same[inResult] = true
	}
	return same, nil
}

// passing marks a bucket's error as worth another try, unless it is a refusal.
func passing(err error) error {
	if err == nil || slices.Contains([]gcerrors.ErrorCode{gcerrors.PermissionDenied, gcerrors.InvalidArgument, gcerrors.NotFound}, gcerrors.Code(err)) {
		return err
	}
	return fmt.Errorf("%w: %w", checkpoint.ErrBucket, err)
}
