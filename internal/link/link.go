// Package link is the controller's end of its conversation with agents through a bucket.
package link

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gocloud.dev/blob"
	_ "gocloud.dev/blob/fileblob" // a folder is the default bucket

	"github.com/tenure/tenure/internal/bucketerr"
	"github.com/tenure/tenure/internal/format"
	"github.com/tenure/tenure/internal/wire"
)

// BucketURL returns location if it is a URL. Otherwise it makes that folder and returns its URL.
func BucketURL(location string) (string, error) {
	if strings.Contains(location, "://") {
		return location, nil
	}
	dir, err := filepath.Abs(location)
	if err != nil {
		return "", err
	}
	// Writing beside the target keeps the final rename atomic when the
	// temporary folder is on another file system.
	u := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(dir), "/"), RawQuery: "metadata=skip&no_tmp_dir=true"}
	return u.String(), os.MkdirAll(dir, 0o700)
}

// WriteControl replaces an instance's orders.
func WriteControl(ctx context.Context, bucket *blob.Bucket, instancePrefix string, control wire.Control) error {
	control.Format = control.LeastFormat()
	data, err := json.Marshal(control)
	if err != nil {
		return err
	}
	return bucket.WriteAll(ctx, wire.ControlKey(instancePrefix), data, &blob.WriterOptions{ContentType: "application/json"})
}

// ErrDamaged is wrapped by the error for a status that was read and makes no sense.
var ErrDamaged = errors.New("unreadable status")

// ReadStatus returns an instance's latest heartbeat, which has Beat 0 if there is none yet.
func ReadStatus(ctx context.Context, bucket *blob.Bucket, instancePrefix string) (wire.Status, error) {
	status, _, err := Mailbox{bucket}.ReadStatus(ctx, instancePrefix)
	return status, err
}

// A Mailbox is a bucket as the place where instances get their orders and leave their heartbeats.
type Mailbox struct{ Bucket *blob.Bucket }

// WriteControl replaces an instance's orders.
func (m Mailbox) WriteControl(ctx context.Context, instancePrefix string, control wire.Control) error {
	return WriteControl(ctx, m.Bucket, instancePrefix, control)
}

// ReadStatus returns an instance's latest heartbeat and when it was written, or zero values if there is none.
func (m Mailbox) ReadStatus(ctx context.Context, instancePrefix string) (wire.Status, time.Time, error) {
	key := wire.StatusKey(instancePrefix)
	object, err := m.Bucket.NewReader(ctx, key, nil)
	if bucketerr.Missing(err) {
		return wire.Status{}, time.Time{}, nil
	} else if err != nil {
		return wire.Status{}, time.Time{}, err
	}
	defer object.Close()
	data, err := io.ReadAll(object)
	if err != nil {
		return wire.Status{}, time.Time{}, err
	}
	var status wire.Status
	err = json.Unmarshal(data, &status)
	if err := cmp.Or(err, format.Check("it", status.Format, wire.Format)); err != nil {
		return wire.Status{}, time.Time{}, fmt.Errorf("%w: %s: %w", ErrDamaged, key, err)
	}
	return status, object.ModTime(), nil
}

// Clear deletes an instance's objects, but for the log of a failed boot.
func (m Mailbox) Clear(ctx context.Context, instancePrefix string) error {
	return DeleteIf(ctx, m.Bucket, instancePrefix, func(key string) bool { return !isBootLog(key) })
}

// CopyLog writes to w the pieces of an attempt's log whose keys come after
// the given one, and returns the key from which to go on.
func CopyLog(ctx context.Context, bucket *blob.Bucket, attemptPrefix, after string, w io.Writer) (string, error) {
	err := each(ctx, bucket, wire.LogPrefix(attemptPrefix), func(key string) error {
		// A folder bucket lists the temporary files of unfinished writes.
		if key <= after || strings.HasSuffix(key, ".tmp") {
			return nil
		}
		if err := bucket.Download(ctx, key, w, nil); err != nil {
			return err
		}
		after = key
		return nil
	})
	return after, err
}

// DeleteAll removes every object under prefix.
func DeleteAll(ctx context.Context, bucket *blob.Bucket, prefix string) error {
	return DeleteIf(ctx, bucket, prefix, func(string) bool { return true })
}

// DeleteIf removes the objects under prefix that doomed picks.
func DeleteIf(ctx context.Context, bucket *blob.Bucket, prefix string, doomed func(key string) bool) error {
	return each(ctx, bucket, prefix, func(key string) error {
		if !doomed(key) {
			return nil
		}
		if err := bucket.Delete(ctx, key); !bucketerr.Missing(err) {
			return err
		}
		return nil
	})
}

// Listing a folder fails if a file in it is renamed meanwhile, as each write's is.
const maxRestarts = 10

// each may visit a key more than once.
func each(ctx context.Context, bucket *blob.Bucket, prefix string, visit func(key string) error) error {
	objects := bucket.List(&blob.ListOptions{Prefix: prefix})
	for restarts := 0; ; {
		object, err := objects.Next(ctx)
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a broken connection, not the listing's end
			return nil
		} else if errors.Is(err, fs.ErrNotExist) && restarts < maxRestarts {
			objects, restarts = bucket.List(&blob.ListOptions{Prefix: prefix}), restarts+1
			continue
		} else if err != nil {
			return err
		}
		if err := visit(object.Key); err != nil {
			return err
		}
	}
}
