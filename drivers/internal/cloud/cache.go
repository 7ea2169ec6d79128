package cloud

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// How long the answers to slow catalog queries are kept.
const (
	CatalogAge = 6 * time.Hour
	PriceAge   = 5 * time.Minute
)

// A Cache keeps one answer, so that a thousand launches ask for it once. The zero value is empty.
type Cache[T any] struct {
	once    sync.Once
	lock    *semaphore.Weighted // not a mutex, so that waiting ends with the context
	value   T
	fetched time.Time
}

// Get calls fetch if it has no answer younger than maxAge. Errors are not kept.
func (c *Cache[T]) Get(ctx context.Context, maxAge time.Duration, fetch func(context.Context) (T, error)) (T, error) {
	var none T
	c.once.Do(func() { c.lock = semaphore.NewWeighted(1) })
	if err := c.lock.Acquire(ctx, 1); err != nil {
		return none, err
	}
	defer c.lock.Release(1)
	if time.Since(c.fetched) >= maxAge {
		value, err := fetch(ctx)
		if err != nil {
			return none, err
		}
		c.value, c.fetched = value, time.Now()
	}
	return c.value, nil
}
