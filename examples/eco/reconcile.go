package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/sched/eco"
)

// migrationsPerRound is a small budget, so that only moves that save much are made.
const migrationsPerRound = 10

// A spec is what the operator and the users want.
type spec struct {
	hosts []eco.Host
	// maintenance is true of hosts to empty, and false of those to put back in service.
	// A host that it does not name may have been cordoned by a failure, and stays so.
	maintenance map[string]bool
	vms         []eco.VM
}

// A reconciler brings a data centre into line with a spec. It stores nothing.
type reconciler struct {
	scheduler *eco.Global
	dc        *dataCentre
}

// newReconciler rebuilds the scheduler's books from what is running.
func newReconciler(now time.Time, hosts []eco.Host, dc *dataCentre) (*reconciler, error) {
	scheduler, err := eco.NewSectors(hosts, eco.Options{})
	if err != nil {
		return nil, err
	}
	r := &reconciler{scheduler, dc}
	for _, h := range hosts {
		if dc.on[h.Name] {
			err = errors.Join(err, scheduler.AdoptHosts(now, h.Name))
		}
	}
	for _, i := range dc.running {
		// The only actions would share out an overbooked host, and this data centre has none.
		_, adoptErr := scheduler.Adopt(i.since, i.vm, i.host)
		err = errors.Join(err, adoptErr)
	}
	return r, err
}

// reconcile makes one pass. Whatever fails or finds no room is tried again in the next.
func (r *reconciler) reconcile(ctx context.Context, now time.Time, want spec) error {
	for _, pass := range []func(context.Context, time.Time, spec) error{r.syncHosts, r.stopVMs, r.drainHosts, r.startVMs} {
		if err := pass(ctx, now, want); err != nil {
			return err
		}
	}
	_, err := r.carryOut(ctx, now, r.scheduler.Maintain(now, migrationsPerRound))
	return err
}

// carryOut stops at the first failure and tells the scheduler what did not happen.
// It returns the VMs that have lost their place.
func (r *reconciler) carryOut(ctx context.Context, now time.Time, actions []eco.Action) ([]eco.VM, error) {
	for i, action := range actions {
		if err := r.dc.Apply(ctx, action); err != nil {
			r.dc.logf("%s on %s failed: %v", action.Kind, action.Host, err)
			return r.scheduler.Failed(now, actions[i:]...)
		}
	}
	return nil, nil
}

func (r *reconciler) syncHosts(_ context.Context, _ time.Time, want spec) error {
	missing := slices.Clone(want.hosts)
	for _, known := range r.scheduler.Hosts() {
		if i := slices.IndexFunc(missing, func(h eco.Host) bool { return h.Name == known.Name }); i >= 0 {
			missing = slices.Delete(missing, i, i+1)
			continue
		}
		lost, err := r.scheduler.RemoveHost(known.Name)
		if err != nil {
			return err
		}
		r.dc.logf("%s is gone, and %d VMs with it", known.Name, len(lost))
	}
	return r.scheduler.AddHosts(missing...)
}

func (r *reconciler) stopVMs(ctx context.Context, now time.Time, want spec) error {
	for _, id := range slices.Sorted(maps.Keys(r.dc.running)) {
		if slices.ContainsFunc(want.vms, func(vm eco.VM) bool { return vm.ID == id }) {
			continue
		}
		r.dc.stop(id)
		actions, err := r.scheduler.Release(now, id)
		if err != nil {
			return err
		}
		if _, err := r.carryOut(ctx, now, actions); err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) drainHosts(ctx context.Context, now time.Time, want spec) error {
	for _, name := range slices.Sorted(maps.Keys(want.maintenance)) {
		if !want.maintenance[name] {
			if err := r.scheduler.Uncordon(name); err != nil {
				return err
			}
			continue
		}
		actions, drainErr := r.scheduler.Drain(now, name)
		_, err := r.carryOut(ctx, now, actions)
		if err := errors.Join(err, r.unlessRejected(drainErr)); err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) startVMs(ctx context.Context, now time.Time, want spec) error {
	for _, vm := range want.vms {
		if _, running := r.dc.running[vm.ID]; running {
			continue
		}
		if err := r.unlessRejected(r.start(ctx, now, vm)); err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) start(ctx context.Context, now time.Time, vm eco.VM) error {
	placed, err := r.scheduler.Place(now, vm)
	if err != nil {
		return err
	}
	lost, err := r.carryOut(ctx, now, placed.Actions)
	if err == nil && len(lost) == 0 {
		r.dc.start(now, vm, placed.Offer)
	}
	return err
}

// unlessRejected logs a lack of room, which is no fault of the loop's.
func (r *reconciler) unlessRejected(err error) error {
	if errors.As(err, new(*eco.RejectedError)) {
		r.dc.logf("%v", err)
		return nil
	}
	return err
}
