package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/checkpoint"
)

const (
	// A task keeps this many checkpoints, so that a bad one has others to fall back on.
	keptCheckpoints = 3
	// Instances that end unrevoked, with nothing to show, stop the job rather than run up a bill.
	maxBootFailures = 5
	maxBarrenLosses = 25
)

// recover looks into an instance that may have ended, and settles the attempts that have.
func (c *controller) recover(in *instance) {
	if in.Phase == phaseLive && (in.suspect || in.silent || in.exited) && in.confirming.due() && c.lookups.take() {
		c.confirm(in)
	}
	for _, a := range in.attempts {
		if (a.ended || in.End != "") && a.settling.due() {
			c.settle(a)
		}
	}
}

// lost handles the end of an instance that the controller had not given up.
func (c *controller) lost(in *instance, found drivers.Instance) {
	reason := found.End
	if !in.NoticeAt.IsZero() && !in.Spec.OnDemand {
		reason = drivers.EndRevoked
	}
	c.instanceEnded(in, reason, cmp.Or(found.EndedAt, c.now))
	if reason == drivers.EndRevoked {
		c.planner.pools.failed(in.Spec.Market)
		c.emitInstance(EventRevoked, in, fmt.Sprintf("after %v", in.EndedAt.Sub(in.LaunchedAt).Round(time.Second)))
		return
	}
	c.emitInstance(EventLost, in, string(reason))
	// Instances launched together fail together, and count as one.
	if in.RequestedAt.Before(c.lastLossAt) {
		return
	}
	c.lastLossAt = c.now
	if in.beat == 0 && !in.adopted {
		c.countBootFailure(errors.New("the agent never reported; check the image, and the instance's access to the bucket"))
	} else if c.barrenLosses++; c.barrenLosses >= maxBarrenLosses {
		c.halt(JobStopped, fmt.Sprintf("%d instances in a row were lost with no checkpoint or result", c.barrenLosses), nil)
	}
}

func (c *controller) countBootFailure(cause error) {
	if c.bootFailures++; c.bootFailures >= maxBootFailures {
		c.halt(JobStopped, fmt.Sprintf("%d launches in a row failed", c.bootFailures), cause)
	}
}

// instanceEnded closes an instance's account and retains its lifetime as a case.
func (c *controller) instanceEnded(in *instance, reason drivers.EndReason, at time.Time) {
	in.Phase, in.End, in.EndedAt = phaseEnding, cmp.Or(reason, drivers.EndUnknown), at
	c.saveInstance(in)
	if in.LaunchedAt.IsZero() {
		return
	}
	in.Cost = c.markets.cost(in, at)
	if in.Spec.OnDemand {
		return
	}
	// Some clouds leave no trace of an evicted instance, so an unexplained end counts against the market.
	lifetime := spot.Lifetime{Start: in.LaunchedAt, Duration: max(at.Sub(in.LaunchedAt), 0),
		Revoked: in.End == drivers.EndRevoked || in.End == drivers.EndUnknown}
	caseTable.Put(&c.batch, stateScope, in.Spec.ID, &caseRecord{Market: in.Spec.Market, Lifetime: lifetime})
	c.markets.estimator.Retain(in.Spec.Market, lifetime)
}

// settle takes from an ended attempt what its manifests hold. Its last status
// may be out of date, and whatever it writes from now on is ignored.
func (c *controller) settle(a *attempt) {
	in, prefix := a.instance, c.record.attemptPrefix(a.ID)
	id, provider, confirm := in.CloudID, c.site.provider(in.Spec.Market.Provider), a.failure != "" && in.End == ""
	c.call(&a.settling, "listing checkpoints", func(ctx context.Context) outcome {
		manifests, err := c.site.checkpoints.List(ctx, prefix)
		if err != nil {
			return failed(err)
		}
		// An instance on its way down may kill the task before the agent.
		var dying bool
		if confirm {
			found, err := provider.Get(ctx, id)
			dying = err == nil && found.End == drivers.EndRevoked
		}
		return func() error {
			if dying || !in.NoticeAt.IsZero() || in.End == drivers.EndRevoked || a.Stop != "" {
				a.failure = ""
			}
			c.settled(a, manifests)
			return nil
		}
	})
}

func (c *controller) settled(a *attempt, manifests []checkpoint.Info) {
	t, in := a.task, a.instance
	var result *savedWork
	for _, m := range manifests {
		if m.Result {
			result = &savedWork{m.Key, m.Work}
		} else if m.Sequence > a.Checkpoints {
			c.checkpointed(a, m.Sequence, savedWork{m.Key, m.Work})
		}
	}
	a.Over, t.needPrune = true, true
	in.attempts = without(in.attempts, a)
	c.amend(a)
	switch {
	case !t.unfinished():
	case result != nil:
		c.succeeded(a, result)
	case a.failure != "":
		c.failed(a)
	}
	c.updateState(t)
}

func (c *controller) checkpointed(a *attempt, sequence int, saved savedWork) {
	t := a.task
	a.Checkpoints, a.replan, t.needPrune, c.barrenLosses = sequence, true, true, 0
	a.savedWork = saved.Work
	c.saveAttempt(a)
	if !t.unfinished() {
		return
	}
	t.Lineage = slices.Insert(t.Lineage, 0, saved)
	slices.SortStableFunc(t.Lineage, func(a, b savedWork) int { return cmp.Compare(b.Work, a.Work) })
	t.Lineage = t.Lineage[:min(len(t.Lineage), keptCheckpoints)]
	c.saveTask(t)
	c.emitAttempt(EventCheckpointed, a, saved.Work, "")
}

// discard drops a checkpoint from its task's lineage.
func (c *controller) discard(a *attempt, manifest, why string) {
	t := a.task
	if i := slices.IndexFunc(t.Lineage, func(saved savedWork) bool { return saved.Manifest == manifest }); i >= 0 {
		c.emitAttempt(EventWarning, a, t.Lineage[i].Work, "a checkpoint "+why+"; falling back to the one before")
		t.Lineage, a.replan = slices.Delete(t.Lineage, i, i+1), true
		c.saveTask(t)
	}
}

func (c *controller) succeeded(a *attempt, result *savedWork) {
	t, in := a.task, a.instance
	t.State, t.Result, t.Error, t.Lineage, t.Suspect = TaskSucceeded, result, "", nil, ""
	t.OnDemandCost = in.Offer.OnDemandPrice * result.Work.Hours() / float64(max(in.Slots, 1))
	c.barrenLosses = 0
	// The instance's end dates a result that waited for its controller.
	if late := cmp.Or(in.EndedAt, c.now).Sub(c.record.SubmittedAt.Add(c.job.Deadline)); c.job.Deadline > 0 && late > 0 {
		c.record.Reason = fmt.Sprintf("%v past the deadline", late.Round(time.Second))
		c.saveJob()
	}
	for _, rival := range t.attempts {
		if !rival.Over {
			c.stop(rival, wire.StopNow)
		}
	}
	c.rememberRun(t)
	c.warn("recording a run", c.planner.sharing.succeeded(a))
	c.emitAttempt(EventSucceeded, a, result.Work, "")
}

func (c *controller) failed(a *attempt) {
	t := a.task
	if t.Error = a.failure; t.openAttempts() == 0 { // copies that race each other fail as one
		t.Failures++
	}
	// A snapshot can catch a program between two writes that belong together.
	if t.spec.CheckpointMode == ModeSnapshot && a.restored != "" && a.Checkpoints == 0 {
		if t.Suspect == a.restored {
			c.discard(a, a.restored, "has failed twice")
		}
		t.Suspect = a.restored
	}
	if t.Failures < c.job.Limits.failures() {
		c.emitAttempt(EventRetrying, a, a.Work, a.failure)
		return
	}
	t.State = TaskFailed
	c.emitAttempt(EventFailed, a, a.Work, a.failure)
}

// prune deletes what no checkpoint that counts, or that an attempt builds on, can reach.
func (c *controller) prune(t *task) {
	if !t.needPrune || !t.pruning.due() || !c.transfers.take() {
		return
	}
	t.needPrune = false
	opts := checkpoint.PruneOptions{Prefixes: map[string]int{}}
	kept := slices.Clone(t.Lineage)
	if t.Result != nil {
		kept = append(kept, *t.Result)
	}
	for _, a := range t.attempts {
		switch prefix := c.record.attemptPrefix(a.ID); {
		case a.Over:
			if !a.pruned || a.Checkpoints > 0 {
				opts.Prefixes[prefix] = math.MaxInt
			}
			a.pruned = true
		case a.Checkpoints > 0:
			opts.Prefixes[prefix] = a.Checkpoints
			opts.Keep = append(opts.Keep, checkpoint.ManifestKey(prefix, a.Checkpoints))
		default:
			kept = append(kept, a.Restore...)
		}
	}
	for _, saved := range kept {
		opts.Keep = append(opts.Keep, saved.Manifest)
	}
	c.call(&t.pruning, "pruning checkpoints", func(ctx context.Context) outcome {
		err := c.site.checkpoints.Prune(ctx, opts) // what a failure leaves goes with the next prune, or with gc
		if errors.Is(err, checkpoint.ErrCorrupt) {
			err = nil // a restore will report it, if it ever matters
		}
		return func() error { c.transfers.give(); return err }
	})
}
