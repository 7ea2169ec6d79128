package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tenure/tenure/internal/secret"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/probe"
)

// defaultStartInterval is Compose's time between checks during a start period.
const defaultStartInterval = 5 * time.Second

// start returns once every container passes its check. Those that already run well are left alone.
func (c *Controller) start(ctx context.Context, s state) error {
	before, err := c.containers(ctx)
	if err != nil {
		return err
	}
	if c.unhealthy || slices.ContainsFunc(before, func(container inspection) bool { return container.State.Status == "paused" }) {
		if err := c.stop(ctx); err != nil {
			return err
		}
	}
	if c.secrets, err = secret.Resolve(ctx, c.opts.Secrets, c.stack.project.Dir); err != nil {
		return err
	}
	s.Earlier = nil
	for _, container := range before {
		s.Earlier = append(s.Earlier, container.run())
	}
	if err := c.save(s, starting); err != nil {
		return err
	}
	// Interrupting Compose could leave a container that starts after the stop that follows.
	limited, cancel := lingering(ctx, 5*time.Second)
	defer cancel()
	var flags []string
	if s.Phase == released && slices.ContainsFunc(before, wedged) {
		flags = []string{"--force-recreate"} // which carries anonymous volumes over
	}
	if err := c.stack.up(limited, c.name, c.secrets, flags...); err != nil {
		return err
	}
	if c.image, err = c.stack.engine.imageID(limited, c.service.Image); err != nil {
		return err
	}
	all, err := c.containers(limited)
	if err != nil {
		return err
	} else if len(all) == 0 {
		return errors.New("its container has been removed")
	}
	if err := c.save(state{Hash: c.service.Hash, Label: all[0].hash(), Image: c.image}, wanted); err != nil {
		return err
	}
	isNew := !slices.ContainsFunc(before, func(container inspection) bool { return container.ID == all[0].ID })
	return c.awaitReady(ctx, all, isNew)
}

// wedged reports whether a container that was stopped is in a state from which the engine may not start it.
func wedged(container inspection) bool {
	return container.State.Status != "exited" && !container.running()
}

// lingering returns a context that ends some time after ctx.
func lingering(ctx context.Context, delay time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(delay, func() { cancel(context.Cause(ctx)) }) })
	return later, func() {
		stop()
		cancel(nil)
	}
}

// awaitReady checks a new container no sooner than the engine would: images that set
// themselves up at their first start, as databases do, can pass a check in the middle of that.
func (c *Controller) awaitReady(ctx context.Context, begun []inspection, isNew bool) error {
	check, config := c.checkOf(begun[0]), begun[0].Config.Healthcheck
	limit := cmp.Or(c.opts.StartLimit, probe.StartLimit(check, config.StartPeriod))
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("not healthy after %s", limit))
	defer cancel()
	began := time.Now()
	checked, failure := began, errors.New("it has only just started")
	pause := func() time.Duration {
		switch {
		case !isNew || !probe.Exists(check):
			return 250 * time.Millisecond
		case checked.Sub(began) < config.StartPeriod:
			return cmp.Or(config.StartInterval, defaultStartInterval)
		}
		return probe.WithDefaults(check).Interval
	}
	clear(c.ready)
	c.tally = probe.Tally{}
	return probe.Await(ctx, 250*time.Millisecond, func() error {
		all, err := c.containers(ctx)
		if err != nil {
			return err
		}
		if err := c.stillRunning(ctx, begun, all); err != nil {
			return backoff.Permanent(err)
		}
		all = slices.DeleteFunc(all, succeeded)
		if len(all) > 0 && time.Since(checked) < pause() {
			return failure
		}
		failure, checked = c.check(ctx, all...), time.Now()
		if failure == nil {
			for _, container := range all {
				c.ready[container.ID] = container.State.StartedAt
			}
		}
		return failure
	})
}

// stillRunning returns an error if a container has failed since it was begun, even if the engine has restarted it.
func (c *Controller) stillRunning(ctx context.Context, begun, all []inspection) error {
	for _, first := range begun {
		switch i := slices.IndexFunc(all, func(container inspection) bool { return container.ID == first.ID }); {
		case i < 0:
			return fmt.Errorf("%s has been removed", first.name())
		case c.opts.Finite && succeeded(all[i]):
		case !all[i].running():
			return errors.New(c.ending(ctx, all[i]))
		case all[i].State.StartedAt != first.State.StartedAt:
			return fmt.Errorf("%s has ended, and the engine has restarted it", first.name())
		}
	}
	return nil
}

// checkOf returns the Controller's check, or else the one that the container has from its image.
func (c *Controller) checkOf(container inspection) heal.Check {
	if c.opts.Awaited {
		return heal.Check{}
	}
	if probe.Exists(c.opts.Check) {
		return c.opts.Check
	}
	h := container.Config.Healthcheck
	return probe.ComposeCheck(h.Test, h.Interval, h.Timeout, h.Retries)
}

// check does not rely on the engine's verdict, which Podman reaches only under systemd.
func (c *Controller) check(ctx context.Context, containers ...inspection) error {
	for _, container := range containers {
		check := c.checkOf(container)
		if len(check.Exec) == 0 {
			if err := probe.Network(ctx, check, c.address(container)); err != nil {
				return err
			}
			continue
		}
		limited, cancel := context.WithTimeout(ctx, probe.WithDefaults(check).Timeout)
		err := c.stack.engine.execute(limited, container.ID, check.Exec)
		late := limited.Err() != nil
		cancel()
		if err != nil && late {
			return errors.New("the check did not finish in time")
		} else if err != nil {
			return err
		}
	}
	return nil
}
