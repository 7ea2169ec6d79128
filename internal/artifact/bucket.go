package artifact

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/google/uuid"
	"gocloud.dev/blob"

	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

// Probe writes, reads and deletes an object under prefix. Its error wraps checkpoint.ErrBucket.
func Probe(ctx context.Context, bucket *blob.Bucket, prefix string) error {
	key := prefix + "probe-" + uuid.NewString()
	err := bucket.WriteAll(ctx, key, nil, nil)
	if err == nil {
		_, err = bucket.ReadAll(ctx, key)
		err = errors.Join(err, bucket.Delete(ctx, key))
	}
	if err != nil {
		return fmt.Errorf("%w: %w", checkpoint.ErrBucket, err)
	}
	return nil
}

// Emptied returns the attempts' prefixes under which nothing that pruning removes is left. In doubt it leaves one out.
func Emptied(ctx context.Context, bucket *blob.Bucket, prefixes []string) []string {
	return slices.DeleteFunc(slices.Clone(prefixes), func(prefix string) bool {
		folders := bucket.List(&blob.ListOptions{Prefix: prefix, Delimiter: "/"})
		for {
			folder, err := folders.Next(ctx)
			if err != nil {
				return err != io.EOF //nolint:errorlint // a wrapped EOF is a broken connection, not the listing's end
			} else if folder.Key != wire.LogPrefix(prefix) && folder.Key != wire.LeftoverPrefix(prefix) {
				return true
			}
		}
	})
}

// DeleteExcept removes every object under prefix that is under none of the spared prefixes.
func DeleteExcept(ctx context.Context, bucket *blob.Bucket, prefix string, spared []string) error {
	return link.DeleteIf(ctx, bucket, prefix, func(key string) bool {
		return !slices.ContainsFunc(spared, func(inUse string) bool { return strings.HasPrefix(key, inUse) })
	})
}
