package instance

import (
	"context"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/link"
)

// A machine at risk is left as one under notice is, but it may serve for days yet.
// So the program stays until a spare has booted on a machine that is not at risk.

const (
	// spareLaunchTime bounds the launch of a spare when no notice does.
	spareLaunchTime = 5 * time.Minute
	// pollsPerUnfitSpare spaces out the spares where every machine is at risk.
	pollsPerUnfitSpare = 300
)

func (c *Controller) riskOf(ctx context.Context, instance drivers.Instance) string {
	if c.site.Risk == nil || instance.State != drivers.StateRunning {
		return ""
	}
	return c.site.Risk(ctx, instance)
}

// spareIsFit reports whether the program can move from a machine at risk. It marks a spare that never will be.
func (c *Controller) spareIsFit(ctx context.Context) (bool, error) {
	spare, err := c.load(ctx, spareRecord)
	c.leaving.spared, c.leaving.spareUnfit = spare != nil, false
	if spare == nil || spare.Instance == "" {
		return false, err
	}
	status, err := link.ReadStatus(ctx, c.site.Bucket, spare.Launch.Boot.Prefix)
	if err != nil {
		return false, err
	}
	// A provider that does not answer changes nothing: the program stays.
	instance, getErr := c.site.Provider.Get(ctx, spare.Instance)
	known := getErr == nil
	c.leaving.spareUnfit = known && (instance.State == drivers.StateEnded || c.riskOf(ctx, instance) != "")
	return known && instance.State == drivers.StateRunning && status.Beat > 0 && !c.leaving.spareUnfit, nil
}

// dropSpare releases an unfit spare, and puts off the next.
func (c *Controller) dropSpare(ctx context.Context) error {
	spare, err := c.load(ctx, spareRecord)
	if err != nil {
		return err
	}
	c.leaving.spareUnfit, c.leaving.spareAfter = false, time.Now().Add(pollsPerUnfitSpare*c.opts.Poll)
	return c.release(ctx, spare)
}
