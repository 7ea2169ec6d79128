package runner

import (
	"context"
	"slices"

	"gocloud.dev/blob"

	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
	"github.com/tenure/tenure/spot/runner/internal/store"
)

// borrowed reports whether a job that gc keeps has taken over a job's results or checkpoints.
// Only the latest of a name can be unfinished, so no other matters.
func borrowed(ctx context.Context, view record.Reader, request *core.Request) (bool, error) {
	named, err := store.Names.Get(ctx, view, core.StateScope, request.Name)
	if named == nil || named.Job == request.ID {
		return false, err
	}
	latest, err := core.LoadHeader(ctx, view, named.Job)
	return err == nil && slices.Contains(latest.Request.Borrows, request.ID) && !deletable(latest.Request, latest.Job), err
}

// dataKeys returns the objects that hold a job's data.
func (c *collector) dataKeys(ctx context.Context, job string) (keys []string, err error) {
	if keys, known := c.data[job]; known {
		return keys, nil
	}
	d, err := definitions.Get(ctx, c.store, job, core.Singleton)
	if err != nil {
		return nil, err
	}
	if d != nil {
		for _, set := range d.Data.all() {
			keys = append(keys, set.Keys(d.Data.Prefix)...)
		}
	}
	c.data[job] = keys
	return keys, nil
}

// deleteData removes the data that no other job has.
func (c *collector) deleteData(ctx context.Context, bucket *blob.Bucket, request *core.Request) error {
	keys, _ := c.dataKeys(ctx, request.ID) // a damaged definition leaves its data, and must not keep the job
	if len(keys) == 0 {
		return nil
	}
	doomed := make(map[string]bool, len(keys))
	for _, key := range keys {
		doomed[key] = true
	}
	others, err := core.Requests.All(ctx, c.store, core.StateScope)
	if err != nil {
		return err
	}
	for _, other := range others {
		if other.ID == request.ID {
			continue
		}
		needed, err := c.dataKeys(ctx, other.ID)
		if err != nil {
			return err
		}
		for _, key := range needed {
			delete(doomed, key)
		}
	}
	return link.DeleteIf(ctx, bucket, c.dataPrefix(), func(key string) bool { return doomed[key] })
}
