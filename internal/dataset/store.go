package dataset

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"gocloud.dev/blob"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/wire"
)

// parallelFiles is how many files are in transit at once.
const parallelFiles = 8

// Whole is the order for all of a Set, whose listing is kept under prefix.
func (s *Set) Whole(prefix string) wire.Data {
	data := describe(&s.Dataset)
	data.Listing, _ = s.listing(prefix)
	return data
}

// Item is the order for one of its files.
func (s *Set) Item(i int) wire.Data {
	item := &wire.Dataset{Bucket: s.Bucket, Prefix: s.Prefix, Files: s.Files[i : i+1]}
	data := describe(item)
	data.Inline = item
	return data
}

func describe(d *wire.Dataset) (data wire.Data) {
	sum := sha256.New()
	fmt.Fprintln(sum, d.Single)
	for _, f := range d.Files {
		data.Size += f.Size
		fmt.Fprintf(sum, "%q %d %s %t\n", f.Path, f.Size, f.Version, f.Executable)
		if strings.HasPrefix(f.Version, "time-") { // a time identifies content only together with a place
			fmt.Fprintf(sum, "%q %q\n", d.Bucket, d.Prefix)
		}
	}
	data.Digest = fmt.Sprintf("%x", sum.Sum(nil))
	return data
}

func (s *Set) listing(prefix string) (key string, text []byte) {
	text, _ = json.Marshal(s.Dataset) // it has only strings, numbers and booleans
	sum := sha256.Sum256(text)
	return prefix + contentVersion(sum[:]), text
}

// Keys lists the objects that Upload makes of a Set.
func (s *Set) Keys(prefix string) []string {
	key, _ := s.listing(prefix)
	keys := []string{key}
	for _, f := range s.Files {
		if s.Bucket == "" {
			keys = append(keys, s.Key(f))
		}
	}
	return keys
}

// Upload stores under prefix the sets' listings and local files, other than those that are there.
func Upload(ctx context.Context, bucket *blob.Bucket, prefix string, sets []*Set) error {
	stored := map[string]int64{}
	err := link.Objects(ctx, bucket, prefix, func(o *blob.ListObject) error {
		stored[o.Key] = o.Size
		return nil
	})
	if err != nil {
		return err
	}
	uploads, uploading := errgroup.WithContext(ctx)
	uploads.SetLimit(parallelFiles)
	ensure := func(key string, size int64, upload func() error) {
		if has, found := stored[key]; (!found || has != size) && uploading.Err() == nil {
			stored[key] = size
			uploads.Go(upload)
		}
	}
	for _, set := range sets {
		key, text := set.listing(prefix)
		ensure(key, int64(len(text)), func() error { return bucket.WriteAll(uploading, key, text, nil) })
		for _, f := range set.Files {
			if set.Bucket == "" {
				ensure(set.Key(f), f.Size, func() error { return set.upload(uploading, bucket, f) })
			}
		}
	}
	if err := uploads.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

func (s *Set) upload(ctx context.Context, bucket *blob.Bucket, f wire.DataFile) error {
	file, err := os.Open(s.localPath(f))
	if err != nil {
		return err
	}
	defer file.Close()
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	object, err := bucket.NewWriter(ctx, s.Key(f), &blob.WriterOptions{ContentType: "application/octet-stream"})
	if err != nil {
		return err
	}
	sum := sha256.New()
	_, err = io.Copy(io.MultiWriter(object, sum), file)
	if err == nil && contentVersion(sum.Sum(nil)) != f.Version {
		err = fmt.Errorf("%s changed while it was being uploaded", s.localPath(f))
	}
	if err != nil {
		abort() // so that Close makes no object
		_ = object.Close()
		return err
	}
	return object.Close()
}

// FirstChange names the first file that differs between two sets, or returns "".
func FirstChange(before, after *Set) string {
	a, b := before.Files, after.Files
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	switch {
	case len(a) > 0 && (len(b) == 0 || a[0].Path < b[0].Path):
		return a[0].Path
	case len(b) > 0:
		return b[0].Path
	}
	return ""
}
