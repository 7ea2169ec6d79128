package artifact

import (
	"bytes"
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
	delivered, err := b.delivered(ctx, result, d.Name)
	if errors.Is(err, errOther) && d.Replace {
		_, err = b.SetAside(ctx, d.Job+"-"+filepath.Base(dir), []string{d.Name})
	}
	if errors.Is(err, errOther) {
		return OccupiedError(b.Place(d.Name))
	} else if err != nil {
		return passing(err)
	}
	return fs.WalkDir(result, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || delivered[name] {
			return err
		}
		if info, err := fs.Stat(result, name); err != nil || info.IsDir() {
			return fmt.Errorf("the output %s is a link to no file of the result, which a bucket cannot hold", name)
		}
		file, err := result.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		kind := mime.TypeByExtension(path.Ext(name))
		if kind == "" {
			kind = "application/octet-stream"
		}
		return passing(b.Upload(ctx, b.prefix+d.Name+"/"+name, file, &blob.WriterOptions{ContentType: kind}))
	})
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
