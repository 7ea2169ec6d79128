package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot"
)

// A Pool lends a lab's idle workstations until their owners want them back.
//
// It keeps the loans in a file, because a Provider must survive its program. A
// service on each workstation is expected to watch that file, and to run
// "tenure-agent --bucket B --prefix P --dir D" with the Boot of its loan for as
// long as the loan lasts.
type Pool struct {
	File  string
	Hosts []string
	Size  drivers.Resources // of each host
}

type loan struct {
	drivers.Instance
	Boot    drivers.Boot
	Expires time.Time `json:",omitzero"`
}

func (l *loan) end(reason drivers.EndReason, at time.Time) {
	if l.State != drivers.StateEnded {
		l.State, l.End, l.EndedAt = drivers.StateEnded, reason, at
	}
}

var market = spot.Market{Provider: "lab", Type: "workstation"}

// Name implements drivers.Provider.
func (Pool) Name() string { return market.Provider }

// HasAgent implements drivers.AgentHost: the workstations have one installed.
func (Pool) HasAgent() bool { return true }

// Offers implements drivers.Provider. The price is the electricity's; nothing is sold on demand.
func (p Pool) Offers(_ context.Context, need drivers.Resources) ([]drivers.Offer, error) {
	if !p.Size.Covers(need) {
		return nil, nil
	}
	return []drivers.Offer{{Market: market, Resources: p.Size, SpotPrice: 0.03}}, nil
}

// Launch implements drivers.Provider. The launch ID is the instance's, which makes it idempotent.
func (p Pool) Launch(ctx context.Context, spec drivers.LaunchSpec) (instance drivers.Instance, err error) {
	if err := spec.Validate(); err != nil {
		return instance, err
	}
	err = p.update(ctx, func(loans map[string]*loan) error {
		if loans[spec.ID] == nil {
			host, err := p.freeHost(loans)
			if err != nil {
				return err
			}
			l := &loan{Boot: spec.Boot, Instance: drivers.Instance{
				ID: spec.ID, LaunchID: spec.ID, Market: market, State: drivers.StateRunning,
				Addresses: []string{host}, Tags: spec.Tags, LaunchedAt: time.Now(),
			}}
			if spec.MaxLifetime > 0 {
				l.Expires = l.LaunchedAt.Add(spec.MaxLifetime)
			}
			loans[spec.ID] = l
		}
		instance = loans[spec.ID].Instance
		return nil
	})
	return instance, err
}

func (p Pool) freeHost(loans map[string]*loan) (string, error) {
	free := slices.Clone(p.Hosts)
	for _, l := range loans {
		// Leave an owner in peace for a while.
		if l.State != drivers.StateEnded || l.End == drivers.EndRevoked && time.Since(l.EndedAt) < time.Hour {
			free = slices.DeleteFunc(free, func(host string) bool { return host == l.Addresses[0] })
		}
	}
	if len(free) == 0 {
		return "", drivers.ErrNoCapacity
	}
	return free[0], nil
}

// Get implements drivers.Provider.
func (p Pool) Get(ctx context.Context, id string) (instance drivers.Instance, err error) {
	err = p.withLoan(ctx, id, func(l *loan) { instance = l.Instance })
	return instance, err
}

// List implements drivers.Provider.
func (p Pool) List(ctx context.Context, tags map[string]string) (found []drivers.Instance, err error) {
	err = p.update(ctx, func(loans map[string]*loan) error {
		for _, l := range loans {
			if hasAll(l.Tags, tags) {
				found = append(found, l.Instance)
			}
		}
		return nil
	})
	return found, err
}

func hasAll(have, want map[string]string) bool {
	for key, value := range want {
		if got, ok := have[key]; !ok || got != value {
			return false
		}
	}
	return true
}

// Terminate implements drivers.Provider.
func (p Pool) Terminate(ctx context.Context, id string) error {
	return p.withLoan(ctx, id, func(l *loan) { l.end(drivers.EndTerminated, time.Now()) })
}

// Reclaim is called when a workstation's owner returns.
func (p Pool) Reclaim(ctx context.Context, instance drivers.Instance) error {
	return p.withLoan(ctx, instance.ID, func(l *loan) { l.end(drivers.EndRevoked, time.Now()) })
}

func (p Pool) withLoan(ctx context.Context, id string, visit func(*loan)) error {
	return p.update(ctx, func(loans map[string]*loan) error {
		if loans[id] == nil {
			return fmt.Errorf("%w: %s", drivers.ErrNotFound, id)
		}
		visit(loans[id])
		return nil
	})
}

// update applies a change to the file, whole or not at all.
func (p Pool) update(ctx context.Context, change func(map[string]*loan) error) error {
	lock := flock.New(p.File + ".lock")
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	loans := map[string]*loan{}
	data, err := os.ReadFile(p.File)
	if err == nil {
		err = json.Unmarshal(data, &loans)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, l := range loans {
		if !l.Expires.IsZero() && time.Now().After(l.Expires) {
			l.end(drivers.EndTerminated, l.Expires)
		}
	}
	if err := change(loans); err != nil {
		return err
	}
	if data, err = json.Marshal(loans); err != nil {
		return err
	}
	if err := os.WriteFile(p.File+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(p.File+".new", p.File)
}
