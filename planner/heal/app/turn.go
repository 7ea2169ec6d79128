package app

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/record"
)

// A command that changes an application borrows it from its supervisor. It locks
// turnFile; the supervisor sees that, lets go of lockFile, and takes it back once
// turnFile is free. Locks end with their programs, so a command that is killed
// leaves the application supervised.

// handoverLimit allows for a supervisor that must first end the operations under way.
const handoverLimit = 2 * time.Minute

// errTurnWanted ends a round of supervision.
var errTurnWanted = errors.New("another command wants the application")

type turn struct {
	asking, lock *flock.Flock
	// borrowed is true if a supervisor is waiting to go on.
	borrowed bool
}

func (t *turn) end() {
	t.lock.Close()
	t.asking.Close()
}

// takeTurn returns the application as it stands once nobody else operates on it.
func (m *Manager) takeTurn(ctx context.Context, name string) (manifest, *turn, error) {
	t := &turn{asking: flock.New(m.path(name, turnFile))}
	if _, err := t.asking.TryLockContext(ctx, lockPoll); err != nil {
		return manifest{}, nil, err
	}
	var err error
	for began := time.Now(); t.lock == nil; {
		t.lock, err = m.lock(ctx, name)
		if err != nil && (!errors.Is(err, ErrLocked) || time.Since(began) > handoverLimit) {
			t.asking.Close()
			return manifest{}, nil, err
		}
	}
	t.borrowed, _ = isLocked(m.path(name, waitingFile))
	stored, err := m.load(name)
	if err != nil {
		t.end()
	}
	return stored, t, err
}

func (d *Deployment) turnWanted() bool {
	wanted, _ := isLocked(d.manager.path(d.stored.Name, turnFile))
	return wanted
}

// lend lets other commands operate on the application, and then takes it back as they have left it.
func (d *Deployment) lend(ctx context.Context) error {
	m, name := d.manager, d.stored.Name
	waiting := flock.New(m.path(name, waitingFile))
	defer waiting.Close()
	if _, err := waiting.TryLockContext(ctx, lockPoll); err != nil {
		return err
	}
	if err := d.Close(); err != nil {
		return err
	}
	var lock *flock.Flock
	for lock == nil {
		if err := retry.Sleep(ctx, lockPoll); err != nil {
			return err
		}
		if d.turnWanted() {
			continue
		}
		var err error
		lock, err = m.lock(ctx, name)
		if err != nil && !errors.Is(err, ErrLocked) {
			return err
		}
	}
	d.lock = lock
	stored, err := m.load(name)
	if errors.Is(err, ErrNotDeployed) {
		return ErrTakenDown
	} else if err != nil {
		return err
	}
	resumed, err := m.connect(ctx, stored)
	if err != nil {
		return err
	}
	*d, d.lock = *resumed, lock
	return nil
}

// awaitRepair returns once the supervisor that has been given the application back has converged, or has given up.
func (m *Manager) awaitRepair(ctx context.Context, name string) error {
	for {
		if err := retry.Sleep(ctx, folderPoll/2); err != nil {
			return err
		}
		posted, _, _ := record.Load[statusRecord](m.path(name, statusFile))
		if posted.Converged {
			return nil
		}
		var reasons []string
		for _, c := range posted.Components {
			if c.GaveUp {
				reasons = append(reasons, c.Name+": "+c.LastFailure)
			}
		}
		if reasons != nil {
			return fmt.Errorf("its supervisor %w on %s", heal.ErrGaveUp, strings.Join(reasons, "; and on "))
		}
		// In this order, a supervisor that is taking the lock back is not missed.
		waiting, _ := isLocked(m.path(name, waitingFile))
		if supervised, err := isLocked(m.path(name, lockFile)); err != nil || !waiting && !supervised {
			return errors.Join(err, errors.New("its supervisor has ended"))
		}
	}
}
