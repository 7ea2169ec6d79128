package instance

import (
	"context"
	"errors"
	"time"

	"github.com/tenure/tenure/drivers"
)

// pollsPerSweep is how often a running supervisor looks for a component's strays.
const pollsPerSweep = 300

// Sweep terminates the application's instances that no record in the bucket
// accounts for, as after a launch whose answer was lost, and returns them. With
// dryRun it only returns them. It is safe while the application is supervised.
func (site Site) Sweep(ctx context.Context, dryRun bool) ([]drivers.Instance, error) {
	return site.sweep(ctx, site.tags(), dryRun)
}

func (site Site) sweep(ctx context.Context, tags map[string]string, dryRun bool) ([]drivers.Instance, error) {
	opened, err := site.open(Options{})
	if err != nil {
		return nil, err
	}
	// A record is written before its launch, so an instance that was listed before its record is read has one.
	var doubt error
	swept, err := opened.SweepOnce(ctx, tags, func(in drivers.Instance) bool {
		// A spare's record becomes the main one before it goes, so in this order it cannot be missed.
		for _, name := range []string{spareRecord, mainRecord} {
			s, err := site.load(ctx, site.prefix(in.Tags[componentTag]), name)
			doubt = errors.Join(doubt, err)
			if err != nil || s != nil && s.Launch.ID == in.LaunchID {
				return false
			}
		}
		return true
	}, dryRun)
	return swept, errors.Join(err, doubt)
}

// tidy ends the component's strays now and then, and writes its instance's orders again if they seem lost.
func (c *Controller) tidy(ctx context.Context) error {
	if time.Since(c.sweptAt) >= pollsPerSweep*c.opts.Poll {
		c.sweptAt = time.Now()
		if _, err := c.site.sweep(ctx, c.tags, false); err != nil {
			return err
		}
	}
	for _, in := range c.fleet.Instances() {
		if !in.State.Live() || in.Instructed() {
			continue
		}
		if s, err := c.load(ctx, mainRecord); s != nil && s.Launch.ID == in.Spec.ID {
			return c.act(ctx, c.fleet.track(s))
		} else if err != nil {
			return err
		}
	}
	return nil
}
