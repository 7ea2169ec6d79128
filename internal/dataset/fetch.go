package dataset

import (
	"context"
	"crypto/md5" //nolint:gosec // it is what buckets report
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

// fetchTries is for a user's bucket, which unlike the job's may be out of an instance's reach for good.
const fetchTries = 4

var (
	errChanged = errors.New("has changed since the job was submitted")
	errLost    = errors.New("is missing or damaged in the job's bucket; run the job again to upload it")
)

// homeError classifies a failure to read the job's bucket.
func homeError(err error) error {
	_, local := errors.AsType[*fs.PathError](err)
	switch {
	case gcerrors.Code(err) == gcerrors.NotFound:
		return errLost
	case err == nil || local:
		return err
	}
	return fmt.Errorf("%w: %w", checkpoint.ErrBucket, err)
}

func (c *Cache) readListing(ctx context.Context, data wire.Data) (*wire.Dataset, error) {
	if data.Inline != nil {
		return data.Inline, nil
	}
	text, err := c.home.ReadAll(ctx, data.Listing)
	err = homeError(err)
	if sum := sha256.Sum256(text); err == nil && !strings.HasSuffix(data.Listing, contentVersion(sum[:])) {
		err = errLost
	}
	if err != nil {
		return nil, fmt.Errorf("the listing of the input %s %w", data.Name, err)
	}
	set := new(wire.Dataset)
	return set, json.Unmarshal(text, set)
}

// fetch writes a file to a new path, and verifies it.
func (c *Cache) fetch(ctx context.Context, set *wire.Dataset, f wire.DataFile, to string) error {
	if set.Bucket == "" {
		sum := sha256.New()
		_, err := download(ctx, c.home, set.Key(f), to, sum)
		if err == nil && contentVersion(sum.Sum(nil)) != f.Version {
			_ = c.home.Delete(ctx, set.Key(f)) // or the next submission would take it for uploaded
			return errLost
		}
		return homeError(err)
	}
	bucket, err := c.open(ctx, set.Bucket)
	if err != nil {
		return err
	}
	_, err = backoff.Retry(ctx, func() (struct{}, error) {
		err := fetchObject(ctx, bucket, set, f, to)
		if gcerrors.Code(err) == gcerrors.NotFound || errors.Is(err, errChanged) {
			err = backoff.Permanent(errChanged)
		}
		return struct{}{}, err
	}, backoff.WithMaxTries(fetchTries), backoff.WithMaxElapsedTime(0))
	return err
}

func fetchObject(ctx context.Context, bucket *blob.Bucket, set *wire.Dataset, f wire.DataFile, to string) error {
	sum := md5.New() //nolint:gosec // as above
	size, err := download(ctx, bucket, set.Key(f), to, sum)
	if err != nil || size == f.Size && f.Version == fmt.Sprintf("md5-%x", sum.Sum(nil)) {
		return err
	}
	// An object has no MD5 if it was uploaded in parts, and a false one if S3 encrypts it with a managed key.
	now, err := bucket.Attributes(ctx, set.Key(f))
	if err != nil {
		return err
	}
	var listed int64
	_, timeErr := fmt.Sscanf(f.Version, "time-%d", &listed)
	// Some servers give a listing finer times than they give a single object.
	sameTime := timeErr == nil && (now.ModTime.UnixNano() == listed || now.ModTime.Equal(time.Unix(0, listed).Truncate(time.Second)))
	if size != f.Size || !sameTime && objectVersion(set.Bucket, now.MD5, now.ModTime) != f.Version {
		return errChanged
	}
	return nil
}

func download(ctx context.Context, bucket *blob.Bucket, key, to string, sum io.Writer) (int64, error) {
	object, err := bucket.NewReader(ctx, key, nil)
	if err != nil {
		return 0, err
	}
	defer object.Close()
	file, err := os.Create(to)
	if err != nil {
		return 0, err
	}
	size, err := io.Copy(io.MultiWriter(file, sum), object)
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	return size, err
}

func (c *Cache) open(ctx context.Context, url string) (bucket *blob.Bucket, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.buckets[url] == nil {
		// A bucket's credentials keep the context, and serve later attempts.
		c.buckets[url], err = blob.OpenBucket(context.WithoutCancel(ctx), url)
	}
	return c.buckets[url], err
}
