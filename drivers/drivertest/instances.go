package drivertest

import (
	"context"
	"errors"
	"maps"
	"sync"

	"github.com/tenure/tenure/drivers"
)

func (t *trial) expectMatch(source string, got drivers.Instance, spec drivers.LaunchSpec) {
	t.Helper()
	if got.ID == "" || got.LaunchID != spec.ID || got.Market != spec.Market || got.OnDemand != spec.OnDemand {
		t.Errorf("%s gave %+v; want an ID, launch ID %s, market %v and OnDemand=%v", source, got, spec.ID, spec.Market, spec.OnDemand)
	}
	if got.State != drivers.StatePending && got.State != drivers.StateRunning || got.End != "" {
		t.Errorf("%s gave state %q and end %q for a live instance", source, got.State, got.End)
	}
	for key, value := range spec.Tags {
		if have, ok := got.Tags[key]; !ok || have != value {
			t.Errorf("%s gave tags %v, without %s=%s", source, got.Tags, key, value)
		}
	}
}

func checkLifecycle(t *trial, onDemand bool) {
	spec := t.spec(onDemand)
	launched := t.launch(t.provider, spec)
	t.expectMatch("Launch", launched, spec)
	running := t.awaitRunning(t.provider, launched.ID)
	t.expectMatch("Get", running, spec)
	if running.ID != launched.ID || running.LaunchedAt.IsZero() {
		t.Errorf("Get(%s) gave ID %s, launched at %v", launched.ID, running.ID, running.LaunchedAt)
	}
	t.expectMatch("List", t.awaitLive(t.provider, t.tags, launched.ID)[launched.ID], spec)

	t.terminate(t.provider, launched.ID, false)
	t.await("see the end", func(ctx context.Context) (bool, error) {
		got, err := t.provider.Get(ctx, launched.ID)
		if errors.Is(err, drivers.ErrNotFound) {
			return true, nil
		}
		if got.State == drivers.StateEnded && got.End != drivers.EndTerminated && got.End != drivers.EndUnknown {
			t.Errorf("a terminated instance has the end reason %q", got.End)
		}
		return got.State == drivers.StateEnded, err
	})
	t.awaitLive(t.provider, t.tags)
	t.terminate(t.provider, launched.ID, true)
}

func checkIdempotentLaunch(t *trial) {
	spec := t.cheapSpec()
	// These may fail, as long as all that succeed agree.
	racers := make([]drivers.Instance, 3)
	ctx, cancel := context.WithTimeout(t.Context(), t.opts.Timeout)
	defer cancel()
	var wg sync.WaitGroup
	for i := range racers {
		wg.Go(func() {
			if instance, err := t.provider.Launch(ctx, spec); err == nil {
				racers[i] = instance
			}
		})
	}
	wg.Wait()
	first := t.launch(t.provider, spec)
	t.awaitRunning(t.provider, first.ID)
	again := t.launch(t.provider, spec)
	t.expectMatch("a repeated Launch", again, spec)
	for _, other := range append(racers, again) {
		if other.ID != "" && other.ID != first.ID {
			t.Fatalf("one spec started both %s and %s", first.ID, other.ID)
		}
	}
	t.awaitLive(t.provider, t.tags, first.ID)
}

func checkListByTags(t *trial) {
	with := func(extra map[string]string) map[string]string {
		maps.Copy(extra, t.tags)
		return extra
	}
	var ids []string
	for _, tags := range []map[string]string{{"color": "red", "size": "s"}, {"color": "red", "size": "xs"}, {"color": "red_2", "blank": ""}} {
		spec := t.cheapSpec()
		spec.Tags = with(tags)
		ids = append(ids, t.launch(t.provider, spec).ID)
	}
	t.awaitLive(t.provider, t.tags, ids...)
	t.awaitLive(t.provider, with(map[string]string{"color": "red"}), ids[0], ids[1])
	t.awaitLive(t.provider, with(map[string]string{"color": "red", "size": "s"}), ids[0])
	t.awaitLive(t.provider, with(map[string]string{"blank": ""}), ids[2])
	t.awaitLive(t.provider, with(map[string]string{"color": "blue"}))
	t.await("list all without tags", func(ctx context.Context) (bool, error) {
		listed, err := t.provider.List(ctx, nil)
		ours := 0
		for _, instance := range listed {
			if t.launched[instance.ID] {
				ours++
			}
		}
		return ours == len(ids), err
	})
}

func checkRestart(t *trial) {
	spec := t.cheapSpec()
	id := t.launch(t.provider, spec).ID
	restarted := t.openProvider()
	if again := t.launch(restarted, spec); again.ID != id {
		t.Fatalf("after a restart the same spec started %s beside %s", again.ID, id)
	}
	t.expectMatch("Get after a restart", t.awaitRunning(restarted, id), spec)
	t.awaitLive(restarted, t.tags, id)
	t.terminate(restarted, id, false)
	t.awaitLive(t.provider, t.tags)
}

func checkRevocation(t *trial) {
	if t.opts.Revoke == nil {
		t.Skip("Options.Revoke is not set")
	}
	victim := t.awaitRunning(t.provider, t.launch(t.provider, t.spec(false)).ID)
	t.await("revoke", func(ctx context.Context) (bool, error) { return true, t.opts.Revoke(ctx, victim) })
	t.await("see the revocation", func(ctx context.Context) (bool, error) {
		got, err := t.provider.Get(ctx, victim.ID)
		if got.End == drivers.EndTerminated || got.End == drivers.EndFailed {
			t.Fatalf("a revoked instance has the end reason %q", got.End)
		}
		return got.State == drivers.StateEnded && got.End == drivers.EndRevoked, err
	})
	t.awaitLive(t.provider, t.tags)
	t.terminate(t.provider, victim.ID, true)
}

func checkInvalidSpec(t *trial) {
	for name, spoil := range map[string]func(*drivers.LaunchSpec){
		"no ID":            func(s *drivers.LaunchSpec) { s.ID = "" },
		"a path as its ID": func(s *drivers.LaunchSpec) { s.ID = "a/../B" },
		"a bad tag":        func(s *drivers.LaunchSpec) { s.Tags["note"] = "two Words" },
		"a negative price": func(s *drivers.LaunchSpec) { s.MaxPrice = -1 },
	} {
		spec := t.cheapSpec()
		spoil(&spec)
		if _, err := t.provider.Launch(t.Context(), spec); !errors.Is(err, drivers.ErrInvalid) {
			t.Errorf("launching a spec with %s: got %v, want ErrInvalid", name, err)
		}
	}
	t.awaitLive(t.provider, t.tags)
}

func checkUnknownInstance(t *trial) {
	id := randomID()
	for name, call := range map[string]func(context.Context) error{
		"Get":       func(ctx context.Context) error { _, err := t.provider.Get(ctx, id); return err },
		"Terminate": func(ctx context.Context) error { return t.provider.Terminate(ctx, id) },
	} {
		t.await(name+" of an unknown instance", func(ctx context.Context) (bool, error) {
			err := call(ctx)
			if err == nil {
				t.Errorf("%s(%q) succeeded; want ErrNotFound", name, id)
			}
			if errors.Is(err, drivers.ErrNotFound) {
				err = nil
			}
			return true, err
		})
	}
}
