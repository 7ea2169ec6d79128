package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

const (
	parallelReads = 32
	// A cloud is listed at every third poll, to stay well within its rate limits.
	pollsPerListing = 3
)

func (c *controller) liveInstances() []*instance {
	return slices.DeleteFunc(slices.Clone(c.active), func(in *instance) bool { return in.Phase != phaseLive })
}

func (c *controller) monitorHeartbeats(ctx context.Context) {
	for {
		live := ask(ctx, c, c.liveInstances)
		statuses, errs := make([]wire.Status, len(live)), make([]error, len(live))
		reading, cancel := context.WithTimeout(ctx, c.opts.Silence)
		var reads errgroup.Group
		reads.SetLimit(parallelReads)
		for i, in := range live {
			reads.Go(func() error {
				statuses[i], errs[i] = link.ReadStatus(reading, c.site.bucket, in.Spec.Boot.Prefix) // Spec never changes
				return errs[i]
			})
		}
		err := reads.Wait()
		cancel()
		c.post(ctx, func() {
			c.warn("reading heartbeats", err)
			for i, in := range live {
				if errs[i] != nil {
					in.heardAt = time.Now() // the bucket's silence is not the instance's
				} else if in.Phase == phaseLive {
					c.heard(in, statuses[i])
				}
			}
		})
		if !sleep(ctx, c.site.poll) {
			return
		}
	}
}

func (c *controller) heard(in *instance, status wire.Status) {
	if status.Beat == in.beat {
		limit := c.opts.Silence
		if in.beat == 0 {
			limit = max(limit, bootTimeout)
		}
		in.silent = time.Since(in.heardAt) > limit
		return
	}
	in.beat, in.heardAt, in.silent, in.exited = status.Beat, time.Now(), false, status.Exited
	c.bootFailures = 0
	if status.Notice && in.NoticeAt.IsZero() {
		in.NoticeAt = c.now
		c.saveInstance(in)
		c.emitInstance(EventNotice, in, "")
	}
	for _, progress := range status.Attempts {
		if i := slices.IndexFunc(in.attempts, func(a *attempt) bool { return a.ID == progress.ID }); i >= 0 && !in.attempts[i].ended {
			c.progressed(in.attempts[i], progress)
		}
	}
}

func (c *controller) progressed(a *attempt, s wire.AttemptStatus) {
	for _, manifest := range s.Corrupt {
		c.discard(a, manifest, "is corrupt")
	}
	if s.Phase == wire.PhaseStarting {
		return
	}
	a.Work, a.restored = s.Work, s.Restored
	if !a.Started && (s.Phase != wire.PhaseFailed || s.Work > 0) {
		c.started(a, s)
	}
	c.planner.sharing.used(a, s)
	if s.Checkpoints > a.Checkpoints {
		c.measureCheckpoint(s.CheckpointCost)
		c.checkpointed(a, s.Checkpoints, savedWork{checkpoint.ManifestKey(c.record.attemptPrefix(a.ID), s.Checkpoints), s.CheckpointWork})
	}
	if s.Warning != a.warning {
		if a.warning = s.Warning; a.warning != "" {
			c.emitAttempt(EventWarning, a, s.Work, s.Warning)
		}
	}
	if a.ended = s.Phase.Over(); s.Phase == wire.PhaseFailed {
		a.failure = cmp.Or(s.Error, fmt.Sprintf("exit status %d", s.ExitCode))
	}
}

func (c *controller) started(a *attempt, s wire.AttemptStatus) {
	a.Started = true
	c.saveAttempt(a)
	var from time.Duration
	if i := slices.IndexFunc(a.Restore, func(saved savedWork) bool { return saved.Manifest == s.Restored }); i >= 0 {
		from = a.Restore[i].Work
	}
	// Only an attempt that came with its instance, under this controller, has timed a whole restart.
	if a.timesRestart && s.Checkpoints == 0 && s.Phase == wire.PhaseRunning {
		c.record.RestartCost = blend(c.record.RestartCost, max(c.now.Sub(a.instance.LaunchedAt)-(s.Work-from), 0))
	}
	c.emitAttempt(EventStarted, a, from, "")
}

func (c *controller) measureCheckpoint(cost time.Duration) {
	if cost > 0 {
		c.record.CheckpointCost = blend(c.record.CheckpointCost, cost)
	}
}

// blend is a moving average that begins at its first sample.
func blend(average, sample time.Duration) time.Duration {
	if average == 0 {
		return sample
	}
	return (3*average + sample) / 4
}

func (c *controller) checkpointCost() time.Duration {
	return cmp.Or(c.record.CheckpointCost, c.job.Checkpoint.Cost, time.Minute)
}

func (c *controller) restartCost() time.Duration {
	return cmp.Or(max(c.record.RestartCost, c.job.Checkpoint.Restart), c.job.Checkpoint.restart())
}

func (c *controller) monitorProvider(ctx context.Context, provider drivers.Provider) {
	tags, pause := c.tags(), pollsPerListing*c.site.poll
	if c.site.simulated {
		pause = c.site.poll
	}
	for {
		// An instance that went live during the listing could be missing from it.
		expected := ask(ctx, c, c.liveInstances)
		listing, cancel := context.WithTimeout(ctx, callTimeout)
		listed, err := provider.List(listing, tags)
		risks := map[string]string{}
		for _, in := range listed {
			if c.opts.Risk != nil && in.State == drivers.StateRunning {
				risks[in.ID] = c.opts.Risk(listing, in)
			}
		}
		cancel()
		c.post(ctx, func() {
			if c.warn("listing "+provider.Name(), err); err == nil {
				c.listed(provider, expected, listed, risks)
			}
		})
		if !sleep(ctx, pause) {
			return
		}
	}
}

func (c *controller) listed(provider drivers.Provider, expected []*instance, listed []drivers.Instance, risks map[string]string) {
	byID := make(map[string]drivers.Instance, len(listed))
	for _, found := range listed {
		byID[found.ID] = found
	}
	for _, in := range expected {
		if in.Phase != phaseLive || in.Spec.Market.Provider != provider.Name() {
			continue
		}
		switch found, ok := byID[in.CloudID]; {
		case !ok:
			// Listings lag behind launches, so the absence of a new instance says little.
			in.suspect = in.suspect || in.seen || time.Since(in.heardAt) > 2*pollsPerListing*c.site.poll
		case found.State != drivers.StateEnded:
			in.seen, in.suspect = true, false
			c.assess(in, risks[found.ID])
		case found.End == drivers.EndUnknown:
			in.seen, in.suspect = true, true
		default:
			c.lost(in, found)
		}
	}
	c.terminateStrays(provider, listed)
}

// assess has an instance's tasks checkpoint when it first comes to be at risk.
func (c *controller) assess(in *instance, risk string) {
	if risk != "" && !in.risky {
		c.emitInstance(EventWarning, in, "at risk: "+risk)
		for _, a := range in.attempts {
			a.CheckpointNow++
			c.amend(a)
		}
	}
	in.risky = risk != ""
}

// terminateStrays ends what carries the job's tags and is not the job's: the
// instance of a launch that was given up as unanswered.
func (c *controller) terminateStrays(provider drivers.Provider, listed []drivers.Instance) {
	accounted := make(map[string]bool, len(c.instances))
	for _, in := range c.instances {
		accounted[in.Spec.ID] = in.Phase != phaseGone || in.CloudID != ""
	}
	for _, found := range listed {
		if !accounted[found.LaunchID] && found.State != drivers.StateEnded && c.sweeping.due() {
			c.call(&c.sweeping, "terminating a stray instance", func(ctx context.Context) outcome {
				return failed(provider.Terminate(ctx, found.ID))
			})
		}
	}
}

// confirm asks the provider about an instance that may have ended. Only the
// provider, or a long silence, makes it so.
func (c *controller) confirm(in *instance) {
	id, provider := in.CloudID, c.site.provider(in.Spec.Market.Provider)
	c.call(&in.confirming, "asking after an instance", func(ctx context.Context) outcome {
		found, err := provider.Get(ctx, id)
		return func() error {
			c.lookups.give()
			in.confirming.notBefore = time.Now().Add(pollsPerListing * c.site.poll)
			switch {
			case in.Phase != phaseLive:
			case errors.Is(err, drivers.ErrNotFound):
				if in.seen || in.silent || in.exited || time.Since(in.heardAt) > c.opts.Silence {
					c.lost(in, drivers.Instance{End: drivers.EndUnknown})
				}
			case err != nil:
				return err
			case found.State == drivers.StateEnded:
				c.lost(in, found)
			case in.exited:
				c.lost(in, drivers.Instance{End: drivers.EndTerminated})
			case in.silent:
				c.lost(in, drivers.Instance{End: drivers.EndFailed})
			default:
				in.seen, in.suspect = true, false
			}
			return nil
		}
	})
}

func (c *controller) monitorCancellation(ctx context.Context) {
	for id := c.record.ID; sleep(ctx, max(c.site.poll, 200*time.Millisecond)); {
		if requests, _ := cancelTable.All(ctx, c.store, id); len(requests) > 0 { // a failing database shows at the next commit
			c.post(ctx, func() { c.halt(JobCancelled, "cancelled", nil) })
			return
		}
	}
}
