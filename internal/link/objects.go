package link

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"strings"

	"gocloud.dev/blob"
)

// IsURL tells a place in a bucket from a local path.
func IsURL(location string) bool { return strings.Contains(location, "://") }

// SplitURL parts a URL such as s3://bucket/some/key?region=R into that of its bucket, and the key.
func SplitURL(location string) (bucketURL, key string, err error) {
	u, err := url.Parse(location)
	if err != nil {
		return "", "", errors.Unwrap(err)
	}
	if u.Scheme == "file" {
		return "file:///?metadata=skip&no_tmp_dir=true", strings.TrimPrefix(u.Path, "/"), nil
	}
	bucket := url.URL{Scheme: u.Scheme, Host: u.Host, RawQuery: u.RawQuery}
	return bucket.String(), strings.TrimPrefix(u.Path, "/"), nil
}

// A folder bucket walks all its files for each page, and a cloud shortens a page that is too long.
const longPage = 1 << 20

// Objects visits the objects under prefix in the order of their keys, until visit returns an error.
func Objects(ctx context.Context, bucket *blob.Bucket, prefix string, visit func(*blob.ListObject) error) error {
	for token, restarts := blob.FirstPageToken, 0; len(token) > 0; {
		page, next, err := bucket.ListPage(ctx, token, longPage, &blob.ListOptions{Prefix: prefix})
		if errors.Is(err, fs.ErrNotExist) && restarts < maxRestarts {
			restarts++
			continue
		} else if err != nil {
			return err
		}
		for _, object := range page {
			if err := visit(object); err != nil {
				return err
			}
		}
		token = next
	}
	return nil
}
