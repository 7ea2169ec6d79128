// Package drivertest checks that a drivers.Provider keeps its contract.
//
// The suite uses nothing but the Provider, so it runs against a fake or a real
// account alike. It rents about ten of the cheapest instances, at most three at
// once, each tagged and limited in lifetime, and terminates them even when a
// check fails.
package drivertest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot"
)

// Options adapt the suite to a provider.
type Options struct {
	// Need selects the offers to test with.
	Need drivers.Resources
	// Market is where to launch. The zero value picks the cheapest offer.
	Market spot.Market
	// Boot is given to every instance, with the launch ID and a slash appended
	// to its Prefix. Instances get no orders, and must stay up without them.
	Boot drivers.Boot
	// Revoke makes the cloud take an instance back. Nil skips that check.
	Revoke func(ctx context.Context, instance drivers.Instance) error
	// Timeout bounds each wait for the cloud. The default is 10 minutes.
	Timeout time.Duration
	// MaxLifetime is set on every instance, on the provider's clock, and must
	// outlast a check. The default is an hour of the wall clock.
	MaxLifetime time.Duration
}

// Run checks the providers that open returns. It calls open several times, to
// stand for a restarted program, so all must have the same settings. Those that
// are an io.Closer are closed.
func Run(t *testing.T, open func() (drivers.Provider, error), opts Options) {
	opts.Timeout = cmp.Or(opts.Timeout, 10*time.Minute)
	for _, check := range []struct {
		name string
		run  func(*trial)
	}{
		{"Offers", checkOffers},
		{"SpotLifecycle", func(t *trial) { checkLifecycle(t, false) }},
		{"OnDemandLifecycle", func(t *trial) { checkLifecycle(t, true) }},
		{"IdempotentLaunch", checkIdempotentLaunch},
		{"ListByTags", checkListByTags},
		{"Restart", checkRestart},
		{"Revocation", checkRevocation},
		{"InvalidSpec", checkInvalidSpec},
		{"UnknownInstance", checkUnknownInstance},
		{"History", checkHistory},
		{"InterruptionRates", checkInterruptionRates},
	} {
		t.Run(check.name, func(t *testing.T) { check.run(newTrial(t, open, opts)) })
	}
}

// trialTag marks the instances of one check, so that checks can share an account with anything.
const trialTag = "tenure-drivertest"

// A trial is the setting of one check.
type trial struct {
	*testing.T
	opts     Options
	open     func() (drivers.Provider, error)
	provider drivers.Provider
	offers   []drivers.Offer
	tags     map[string]string
	launched map[string]bool
}

func newTrial(test *testing.T, open func() (drivers.Provider, error), opts Options) *trial {
	t := &trial{T: test, opts: opts, open: open, tags: map[string]string{trialTag: randomID()}, launched: map[string]bool{}}
	t.provider = t.openProvider()
	if opts.MaxLifetime == 0 {
		t.opts.MaxLifetime = time.Hour
		if simulator, ok := drivers.As[drivers.Simulator](t.provider); ok {
			t.opts.MaxLifetime = time.Duration(float64(time.Hour) * simulator.Speed())
		}
	}
	t.Cleanup(t.terminateAll)
	t.await("list offers", func(ctx context.Context) (_ bool, err error) {
		t.offers, err = t.provider.Offers(ctx, opts.Need)
		return true, err
	})
	return t
}

func randomID() string { return "drivertest-" + strings.ToLower(rand.Text()[:12]) }

func (t *trial) openProvider() drivers.Provider {
	provider, err := t.open()
	if err != nil {
		t.Fatalf("opening the provider: %v", err)
	}
	if closer, ok := drivers.As[io.Closer](provider); ok {
		t.Cleanup(func() { closer.Close() })
	}
	return provider
}

// await repeats step until it reports done without error. It waits out the
// errors that the contract calls temporary, and fails the check on any other.
func (t *trial) await(what string, step func(ctx context.Context) (done bool, err error)) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), t.opts.Timeout)
	defer cancel()
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 5*time.Second) {
		done, err := step(ctx)
		if err == nil && done {
			return
		}
		if err != nil && !errors.Is(err, drivers.ErrThrottled) && !errors.Is(err, drivers.ErrOutcomeUnknown) && !errors.Is(err, drivers.ErrNotFound) {
			t.Fatalf("%s: %v", what, err)
		}
		select {
		case <-ctx.Done():
			t.Fatalf("%s: not done after %v (last error: %v)", what, t.opts.Timeout, err)
		case <-time.After(pause):
		}
	}
}

// offer returns the cheapest offer that is sold the given way.
func (t *trial) offer(onDemand bool) (best drivers.Offer, found bool) {
	price := func(o drivers.Offer) float64 {
		if onDemand {
			return o.OnDemandPrice
		}
		return o.SpotPrice
	}
	for _, o := range t.offers {
		wanted := t.opts.Market == spot.Market{} || t.opts.Market == o.Market
		if wanted && price(o) > 0 && (!found || price(o) < price(best)) {
			best, found = o, true
		}
	}
	return best, found
}

// spec describes a new instance, or skips the check if none is sold that way.
func (t *trial) spec(onDemand bool) drivers.LaunchSpec {
	offer, found := t.offer(onDemand)
	if !found {
		t.Skipf("nothing is offered with OnDemand=%v", onDemand)
	}
	spec := drivers.LaunchSpec{
		ID: randomID(), Market: offer.Market, OnDemand: onDemand, Resources: t.opts.Need,
		Tags: maps.Clone(t.tags), MaxLifetime: t.opts.MaxLifetime, Boot: t.opts.Boot,
	}
	spec.Boot.Prefix += spec.ID + "/"
	if offer.Auction && !onDemand {
		spec.MaxPrice = max(10*offer.SpotPrice, offer.OnDemandPrice)
	}
	return spec
}

// cheapSpec describes a spot instance if there are any.
func (t *trial) cheapSpec() drivers.LaunchSpec {
	_, hasSpot := t.offer(false)
	return t.spec(!hasSpot)
}

func (t *trial) launch(provider drivers.Provider, spec drivers.LaunchSpec) (instance drivers.Instance) {
	t.Helper()
	t.await("launch "+spec.ID, func(ctx context.Context) (_ bool, err error) {
		instance, err = provider.Launch(ctx, spec)
		return true, err
	})
	t.launched[instance.ID] = true
	return instance
}

func (t *trial) awaitRunning(provider drivers.Provider, id string) (instance drivers.Instance) {
	t.Helper()
	t.await("see "+id+" running", func(ctx context.Context) (_ bool, err error) {
		instance, err = provider.Get(ctx, id)
		if err == nil && instance.State == drivers.StateEnded {
			t.Fatalf("%s ended (%s) before it was seen running", id, instance.End)
		}
		return instance.State == drivers.StateRunning, err
	})
	return instance
}

// awaitLive waits until List shows exactly the given instances as not ended.
func (t *trial) awaitLive(provider drivers.Provider, tags map[string]string, ids ...string) map[string]drivers.Instance {
	t.Helper()
	live := map[string]drivers.Instance{}
	t.await("list exactly ["+strings.Join(ids, " ")+"]", func(ctx context.Context) (bool, error) {
		listed, err := provider.List(ctx, tags)
		clear(live)
		for _, instance := range listed {
			if _, twice := live[instance.ID]; twice {
				t.Fatalf("List returned %s twice", instance.ID)
			}
			if instance.State != drivers.StateEnded {
				live[instance.ID] = instance
			}
		}
		done := len(live) == len(ids)
		for _, id := range ids {
			done = done && live[id].ID == id
		}
		return done, err
	})
	return live
}

// terminate accepts ErrNotFound only if the instance may be gone already.
func (t *trial) terminate(provider drivers.Provider, id string, mayBeGone bool) {
	t.Helper()
	t.await("terminate "+id, func(ctx context.Context) (bool, error) {
		err := provider.Terminate(ctx, id)
		if mayBeGone && errors.Is(err, drivers.ErrNotFound) {
			err = nil
		}
		return true, err
	})
}

// terminateAll also lists, to catch what a faulty or interrupted Launch did not return.
func (t *trial) terminateAll() {
	ctx, cancel := context.WithTimeout(context.Background(), t.opts.Timeout)
	defer cancel()
	listed, _ := t.provider.List(ctx, t.tags)
	for _, instance := range listed {
		// A List that ignores its tags must not make the suite end others' instances.
		if instance.Tags[trialTag] == t.tags[trialTag] {
			t.launched[instance.ID] = true
		}
	}
	for id := range t.launched {
		t.terminate(t.provider, id, true)
	}
}
