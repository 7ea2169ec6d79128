package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/retry"
)

// Terminate ends an instance outside any Fleet. It waits out throttling.
func (s *Site) Terminate(ctx context.Context, provider, id string) error {
	err := s.Provider(provider).Terminate(ctx, id)
	for errors.Is(err, drivers.ErrThrottled) && retry.Sleep(ctx, time.Second) == nil {
		err = s.Provider(provider).Terminate(ctx, id)
	}
	if errors.Is(err, drivers.ErrNotFound) {
		return nil
	}
	return err
}

// SweepOnce terminates, outside any Fleet, the instances that have the tags,
// are still billed, and that doomed picks. It returns them, and with dryRun does only that.
func (s *Site) SweepOnce(ctx context.Context, tags map[string]string, doomed func(drivers.Instance) bool, dryRun bool) (swept []drivers.Instance, err error) {
	for _, p := range s.Drivers {
		listed, listErr := p.List(ctx, tags)
		err = errors.Join(err, listErr)
		for _, in := range listed {
			if !Tagged(in, tags) || !billed(in) || !doomed(in) {
				continue
			}
			swept = append(swept, in)
			if !dryRun {
				err = errors.Join(err, s.Terminate(ctx, p.Name(), in.ID))
			}
		}
	}
	return swept, err
}
