package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/runner/internal/store"
)

const (
	// maxLaunchRepeats bounds the attempts to learn a launch's outcome. What it started is then left to the sweep.
	maxLaunchRepeats = 20
	// bootTimeout is the wall time allowed from a launch to the first heartbeat, or to the first listing.
	bootTimeout = 15 * time.Minute
	// idleTimeout is the wall time for which an agent with nothing to do waits for its controller.
	idleTimeout = 5 * time.Minute
)

// adopt takes over the instances that an earlier controller left.
func (c *controller) adopt() {
	c.now = c.site.now()
	for _, in := range c.active {
		in.adopted = true
		switch in.Phase {
		case phaseLaunching:
			in.ambiguous = true
		case phaseLive:
			// The last Control may have been recorded and never written.
			in.stale, in.suspect = true, true
			c.emitInstance(EventAdopted, in, "")
		}
	}
}

// request records the intent to launch an instance. manage carries it out.
func (c *controller) request(p placement, t *task) *instance {
	id := "tenure-" + store.NewID()
	in := c.addInstance(&instanceRecord{
		Spec: drivers.LaunchSpec{
			ID: id, Market: p.offer.Market, OnDemand: p.onDemand, MaxPrice: p.choice.Forecast.BidPrice, Resources: c.need(t),
			Tags: c.tags(), MaxLifetime: c.maxLifetime(p.price()),
			Boot: drivers.Boot{Bucket: c.site.bucketURL, Prefix: c.record.instancePrefix(id), Agents: c.agents, Image: t.spec.Image, CRIU: t.spec.CheckpointMode == ModeProcess},
		},
		Offer: p.offer, Phase: phaseLaunching, RequestedAt: c.now,
	})
	c.saveInstance(in)
	return in
}

// assign gives an instance a new attempt at a task.
func (c *controller) assign(t *task, in *instance) *attempt {
	number := 1
	if len(t.attempts) > 0 {
		number = t.attempts[len(t.attempts)-1].Number + 1
	}
	a := c.addAttempt(&attemptRecord{
		ID: store.NewID(), Task: t.Index, Number: number, Instance: in.Spec.ID, Created: c.now,
		Restore: slices.Clone(t.Lineage), Work: t.saved(),
	}, in)
	a.timesRestart = in.Phase == phaseLaunching
	c.amend(a)
	c.updateState(t)
	return a
}

// amend records a change to an attempt's orders, for its instance to be told.
func (c *controller) amend(a *attempt) {
	a.instance.stale = true
	c.saveAttempt(a)
}

func (c *controller) stop(a *attempt, order wire.Stop) {
	if a.Stop != order && a.Stop != wire.StopNow {
		a.Stop = order
		c.amend(a)
	}
}

// manage moves an instance toward what the ledger wants of it.
func (c *controller) manage(in *instance) {
	if in.Phase == phaseLive && !c.wants(in) {
		c.retire(in)
	}
	switch {
	case in.Phase == phaseLaunching && in.launching.due():
		if c.halting != nil && !in.ambiguous {
			c.forget(in)
		} else {
			c.launch(in)
		}
	case in.Phase == phaseLive && in.stale && in.instructing.due():
		control, prefix := c.control(in), in.Spec.Boot.Prefix
		c.call(&in.instructing, "instructing an instance", func(ctx context.Context) outcome {
			err := link.WriteControl(ctx, c.site.bucket, prefix, control)
			return func() error {
				in.stale = in.stale || err != nil
				return err
			}
		})
	case in.Phase == phaseEnding && in.terminating.due() && !in.instructing.busy:
		c.terminate(in)
	}
}

func (c *controller) wants(in *instance) bool {
	if c.halting == nil {
		return len(in.attempts) > 0 || in.heirOf != nil
	}
	hasWorkToSave := slices.ContainsFunc(in.attempts, func(a *attempt) bool { return a.Started })
	return hasWorkToSave && time.Now().Before(c.halting.graceEnds)
}

// control returns the next version of an instance's orders.
func (c *controller) control(in *instance) wire.Control {
	in.ControlVersion++
	in.stale = false
	c.saveInstance(in)
	control := wire.Control{
		Version: in.ControlVersion, Speed: c.site.speed, Poll: c.site.poll,
		Heartbeat: min(max(3*c.site.poll, 100*time.Millisecond), c.opts.Silence/5), Idle: idleTimeout + c.site.wall(c.windDown()),
	}
	for _, a := range in.attempts {
		control.Attempts = append(control.Attempts, c.orders(a))
	}
	return control
}

func (c *controller) orders(a *attempt) wire.Attempt {
	t, k := a.task, c.job.Checkpoint
	orders := wire.Attempt{
		ID: a.ID, Prefix: c.record.attemptPrefix(a.ID), TaskIndex: t.Index, Number: a.Number,
		Command: t.spec.Command, Image: t.spec.Image, Env: t.spec.Env, Secrets: c.job.Secrets,
		Checkpoint: wire.Checkpoint{Mode: string(t.spec.CheckpointMode), Cost: c.checkpointCost(), Allowed: k.Cost, Paths: k.Paths},
		Schedule:   a.Schedule, CheckpointNow: a.CheckpointNow, Stop: a.Stop,
	}
	switch t.spec.CheckpointMode {
	case ModeRequest, ModeSignal:
		orders.Checkpoint.Signal = k.signal()
	case ModeCommand:
		orders.Checkpoint.Save, orders.Checkpoint.Restore = k.Save, k.Restore
	}
	if c.record.Files != "" {
		orders.Inputs = append(orders.Inputs, wire.Input{Manifest: c.record.Files})
	}
	for _, need := range t.needs {
		if need.Result != nil {
			orders.Inputs = append(orders.Inputs, wire.Input{Manifest: need.Result.Manifest, Dir: "inputs/" + need.Name})
		}
	}
	for _, saved := range a.Restore {
		orders.Restore = append(orders.Restore, saved.Manifest)
	}
	return orders
}

// errRanUnlisted says that an instance has given a heartbeat, but its provider does not show it.
var errRanUnlisted = fmt.Errorf("%w: the instance has run but is not listed", drivers.ErrOutcomeUnknown)

func (c *controller) launch(in *instance) {
	spec, control, ambiguous := in.Spec, c.control(in), in.ambiguous
	provider := c.site.provider(spec.Market.Provider)
	c.call(&in.launching, "launching", func(ctx context.Context) outcome {
		var launched drivers.Instance
		err := link.WriteControl(ctx, c.site.bucket, spec.Boot.Prefix, control)
		if err == nil && ambiguous {
			launched, err = c.site.findLaunched(ctx, provider, spec)
		}
		if err != nil {
			return func() error { return c.launchPutOff(in, err) }
		}
		if launched.ID == "" {
			launched, err = provider.Launch(ctx, spec)
		}
		if err != nil && ctx.Err() != nil {
			err = errors.Join(drivers.ErrOutcomeUnknown, err)
		} else if refusal(err) {
			_ = c.site.bucket.Delete(ctx, wire.ControlKey(spec.Boot.Prefix)) // at worst a small object stays until gc
		}
		return func() error { return c.launchAnswered(in, launched, err) }
	})
}

// findLaunched looks for the instance of an ambiguous launch. It returns a zero
// Instance if the launch is safe to repeat. That is not so once the instance has
// run, since it may have vanished, and a second would write over its checkpoints.
func (s *site) findLaunched(ctx context.Context, provider drivers.Provider, spec drivers.LaunchSpec) (drivers.Instance, error) {
	status, err := link.ReadStatus(ctx, s.bucket, spec.Boot.Prefix)
	if err != nil || status.Beat == 0 {
		return drivers.Instance{}, err
	}
	listed, err := provider.List(ctx, spec.Tags)
	if i := slices.IndexFunc(listed, func(in drivers.Instance) bool { return in.LaunchID == spec.ID }); i >= 0 {
		return listed[i], nil
	}
	return drivers.Instance{}, cmp.Or(err, errRanUnlisted)
}

func refusal(err error) bool {
	return errors.Is(err, drivers.ErrNoCapacity) || errors.Is(err, drivers.ErrPriceTooLow) || errors.Is(err, drivers.ErrQuota)
}

// launchPutOff handles a failure that came before the call to Launch.
func (c *controller) launchPutOff(in *instance, err error) error {
	in.stale = true
	// A cloud's listing may only be late; a simulator's never is.
	if errors.Is(err, errRanUnlisted) && (c.site.simulated || time.Since(in.heardAt) > c.opts.Silence) {
		c.instanceEnded(in, drivers.EndUnknown, c.now)
		return nil
	}
	return err
}

func (c *controller) launchAnswered(in *instance, launched drivers.Instance, err error) error {
	switch {
	case err == nil:
		in.Phase, in.CloudID, in.LaunchedAt = phaseLive, launched.ID, cmp.Or(launched.LaunchedAt, c.now)
		in.heardAt, in.suspect = time.Now(), launched.State == drivers.StateEnded
		c.saveInstance(in)
		c.planner.launched(in)
		c.emitInstance(EventLaunched, in, "")
		return nil
	case errors.Is(err, drivers.ErrOutcomeUnknown):
		in.ambiguous = true
	case refusal(err):
		c.planner.refused(in, err)
		c.forget(in)
		return nil
	case errors.Is(err, drivers.ErrThrottled):
		return err
	case errors.Is(err, drivers.ErrNotFound): // an earlier call started it, and it is long gone
		c.abandonLaunch(in)
		return nil
	case errors.Is(err, drivers.ErrInvalid):
		c.halt(JobStopped, "a launch was rejected", err)
		c.abandonLaunch(in)
		return nil
	}
	if in.launching.failures >= maxLaunchRepeats || !in.ambiguous {
		c.planner.refused(in, err)
		c.abandonLaunch(in)
		c.countBootFailure(err)
	}
	return err
}

func (c *controller) abandonLaunch(in *instance) {
	if in.ambiguous {
		c.instanceEnded(in, drivers.EndUnknown, c.now)
	} else {
		c.forget(in)
	}
}

// retire gives up an instance that is still running.
func (c *controller) retire(in *instance) {
	in.Phase = phaseEnding
	c.saveInstance(in)
}

func (c *controller) terminate(in *instance) {
	id, prefix, provider := in.CloudID, in.Spec.Boot.Prefix, c.site.provider(in.Spec.Market.Provider)
	// A cloud may not yet know a new instance, and yet go on to run it.
	mayLag := !in.seen && in.End == "" && time.Since(in.heardAt) < c.opts.Silence
	c.call(&in.terminating, "terminating an instance", func(ctx context.Context) outcome {
		if id != "" {
			if err := provider.Terminate(ctx, id); err != nil && (mayLag || !errors.Is(err, drivers.ErrNotFound)) {
				return failed(err)
			}
		}
		_ = link.DeleteAll(ctx, c.site.bucket, prefix) // at worst two small objects stay until gc
		return func() error {
			if in.End == "" && !in.NoticeAt.IsZero() {
				c.lost(in, drivers.Instance{End: drivers.EndTerminated}) // its tasks had only left ahead of the end
			} else if in.End == "" {
				c.instanceEnded(in, drivers.EndTerminated, c.now)
			}
			in.Phase = phaseGone
			c.saveInstance(in)
			return nil
		}
	})
}
