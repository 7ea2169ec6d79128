package artifact

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"gocloud.dev/blob"

	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/spot/checkpoint"
)

// A Destination is a folder, or a prefix in a bucket, in which each result lands under its task's name.
type Destination interface {
	// Check sees that it can be written to.
	Check(ctx context.Context) error
	// Occupied returns the names under which there are files.
	Occupied(ctx context.Context, names []string) ([]string, error)
	// Missing reports for each name whether its result has been removed. In doubt it has not.
	Missing(ctx context.Context, names []string) []bool
	// SetAside moves the named results to a place of their own, which it returns unless there was nothing to move.
	SetAside(ctx context.Context, label string, names []string) (string, error)
	// Deliver copies a result. Its error wraps checkpoint.ErrBucket if another try may help.
	Deliver(ctx context.Context, checkpoints *checkpoint.Store, d Delivery) error
	// Place is how a message names a result's place.
	Place(name string) string
	Close() error
}

// OpenDestination opens a folder or a bucket URL.
func OpenDestination(ctx context.Context, location string) (Destination, error) {
	if !link.IsURL(location) {
		return outputFolder(location), nil
	}
	bucketURL, prefix, err := link.SplitURL(location)
	if err != nil {
		return nil, err
	}
	bucket, err := blob.OpenBucket(ctx, bucketURL)
	if err != nil {
		return nil, err
	}
	return newOutputBucket(bucket, location, prefix), nil
}

type outputFolder string

func (f outputFolder) Place(name string) string    { return filepath.Join(string(f), name) }
func (f outputFolder) Check(context.Context) error { return CheckWritable(string(f)) }
func (outputFolder) Close() error                  { return nil }

func (f outputFolder) Occupied(_ context.Context, names []string) (taken []string, err error) {
	if _, err := os.Stat(string(f)); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, name := range names {
		if occupied, err := Occupied(f.Place(name)); err != nil {
			return nil, err
		} else if occupied {
			taken = append(taken, name)
		}
	}
	return taken, nil
}

func (f outputFolder) Missing(_ context.Context, names []string) []bool {
	missing := make([]bool, len(names))
	for i, name := range names {
		_, err := os.Lstat(f.Place(name))
		missing[i] = errors.Is(err, fs.ErrNotExist)
	}
	return missing
}

func (f outputFolder) SetAside(_ context.Context, label string, names []string) (string, error) {
	return setAside(string(f), label, names)
}

func (f outputFolder) Deliver(ctx context.Context, checkpoints *checkpoint.Store, d Delivery) error {
	return deliver(ctx, checkpoints, string(f), d)
}
