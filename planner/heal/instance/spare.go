package instance

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tenure/tenure/internal/link"
)

// A spare is an instance launched after a revocation notice. The program goes
// on serving from the old one while the spare boots, and a restart moves it over.

// Prepare launches a spare if the last Observe found the program serving under a revocation notice, or at risk.
// Otherwise it looks, now and then, for instances of the component that have no record.
func (c *Controller) Prepare(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.staying {
		return c.tidy(ctx)
	} else if time.Since(c.leaving.spareTried) < pollsPerListing*c.opts.Poll {
		return nil
	}
	c.leaving.spareTried = time.Now()
	switch underNotice := !c.leaving.leaveBy.IsZero(); {
	case underNotice:
	case c.leaving.spareUnfit:
		return c.dropSpare(ctx)
	case time.Now().Before(c.leaving.spareAfter):
		return nil
	}
	ctx, cancel := context.WithDeadline(ctx, cmp.Or(c.leaving.leaveBy, time.Now().Add(spareLaunchTime)))
	defer cancel()
	if spare, err := c.load(ctx, spareRecord); spare != nil || err != nil {
		return err
	}
	_, err := c.launchBest(ctx, spareRecord)
	c.leaving.spared = err == nil
	return err
}

// prospects reports whether a lost instance has a spare, and whether the
// program should stay where it is for the time being.
func (c *Controller) prospects(ctx context.Context, s *state, lost lostError) (spared, stay bool, err error) {
	spare, err := c.load(ctx, spareRecord)
	stay = lost.notice && s.Ready && time.Now().Before(c.leaving.leaveBy)
	if spare == nil || spare.Launch.ID == s.Launch.ID {
		return false, stay, err
	}
	status, err := link.ReadStatus(ctx, c.site.Bucket, spare.Launch.Boot.Prefix)
	return true, stay && status.Beat == 0, err
}

// promote puts the spare, if there is one, in the place of s. At every moment
// each instance that may exist has a record.
func (c *Controller) promote(ctx context.Context, s *state) (*state, error) {
	spare, err := c.load(ctx, spareRecord)
	if spare == nil || err != nil {
		return s, err
	}
	if s == nil || s.Launch.ID != spare.Launch.ID {
		if err := c.release(ctx, s); err != nil {
			return nil, err
		}
		s, spare.record = spare, mainRecord
		if err := c.save(ctx, s); err != nil {
			return nil, err
		}
	}
	return s, c.site.Bucket.Delete(ctx, c.prefix+spareRecord)
}

// releaseAll releases s last, so that Observe shows it until nothing is left.
func (c *Controller) releaseAll(ctx context.Context, s *state) error {
	spare, err := c.load(ctx, spareRecord)
	if err := errors.Join(err, c.release(ctx, spare)); err != nil {
		return err
	}
	return c.release(ctx, s)
}
