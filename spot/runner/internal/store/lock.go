package store

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/tenure/tenure/internal/retry"
)

// ErrLocked says that another controller has the state.
var ErrLocked = errors.New("another controller is using this state")

const (
	// Leases are timed by the database's clock, so that controllers' clocks need not agree.
	databaseNow      = `extract(epoch FROM clock_timestamp())::float8`
	renewalsPerLease = 5
)

// A Lock is the right to control a state's jobs. A folder is locked through
// the operating system, which frees it when the process dies. In PostgreSQL
// the lock is a lease, renewed in the background and checked by every commit.
type Lock struct {
	holder  string // empty for a folder
	lost    chan struct{}
	release func() error
}

// LockOptions say how to take a state.
type LockOptions struct {
	// Lease is how long a PostgreSQL state outlasts its holder.
	Lease time.Duration
	// Patient waits out a lease that is no longer being renewed.
	Patient bool
	// Errand is for a holder that will not run the state's jobs. It does not count as a controller.
	Errand bool
}

// A holder's name begins with errandPrefix if it is on an errand.
const errandPrefix = "errand-"

// Lock takes the state or returns ErrLocked. It migrates a state of an earlier format.
func (s *Store) Lock(ctx context.Context, opts LockOptions) (lock *Lock, err error) {
	if s.dir == "" {
		lock, err = s.takeLease(ctx, opts)
	} else {
		lock, err = s.lockFolder(opts.Errand)
	}
	if err != nil {
		return nil, err
	}
	if err := s.migrate(ctx, lock); err != nil {
		return nil, errors.Join(err, lock.Release())
	}
	return lock, nil
}

// A controller holds two files. The second is there to be tested, since testing the first could turn a controller away.
const lockFile, presenceFile = "controller.lock", "controller.alive"

func (s *Store) lockFolder(errand bool) (*Lock, error) {
	file := flock.New(filepath.Join(s.dir, lockFile))
	if locked, err := file.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, ErrLocked
	}
	if errand {
		return &Lock{release: file.Close}, nil
	}
	presence := flock.New(filepath.Join(s.dir, presenceFile))
	if err := presence.Lock(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Lock{release: func() error { return errors.Join(presence.Close(), file.Close()) }}, nil
}

// Attended reports whether a controller holds the state.
func (s *Store) Attended(ctx context.Context) (bool, error) {
	if s.dir == "" {
		var holder string
		var live bool
		err := s.db.QueryRowContext(ctx, `SELECT lease_holder, lease_expires >= `+databaseNow+` FROM tenure_state`).Scan(&holder, &live)
		return live && !strings.HasPrefix(holder, errandPrefix), err
	}
	name := presenceFile
	if !s.current.Load() {
		name = lockFile // all that a controller of format 1 holds
	}
	file := flock.New(filepath.Join(s.dir, name))
	free, err := file.TryRLock()
	return !free && err == nil, errors.Join(err, file.Close())
}

// Lost is closed once another controller is known to have taken the lease.
func (l *Lock) Lost() <-chan struct{} { return l.lost }

// Release gives the state up.
func (l *Lock) Release() error { return l.release() }

func (s *Store) takeLease(ctx context.Context, opts LockOptions) (*Lock, error) {
	lock, lease := &Lock{holder: NewID(), lost: make(chan struct{})}, opts.Lease
	if opts.Errand {
		lock.holder = errandPrefix + lock.holder
	}
	for firstSeen := 0.0; ; {
		err := changedRow(s.db.ExecContext(ctx, `UPDATE tenure_state SET lease_holder = $1, lease_expires = `+databaseNow+` + $2
			WHERE lease_expires < `+databaseNow, lock.holder, lease.Seconds()))
		if err == nil {
			s.keepRenewing(ctx, lock, lease)
			return lock, nil
		} else if !errors.Is(err, ErrLocked) || !opts.Patient {
			return nil, err
		}
		var expires float64
		if err := s.db.QueryRowContext(ctx, `SELECT lease_expires FROM tenure_state`).Scan(&expires); err != nil {
			return nil, err
		}
		if firstSeen == 0 {
			firstSeen = expires
		} else if expires > firstSeen {
			return nil, ErrLocked
		}
		if retry.Sleep(ctx, lease/renewalsPerLease) != nil {
			return nil, ctx.Err()
		}
	}
}

func (s *Store) keepRenewing(ctx context.Context, lock *Lock, lease time.Duration) {
	ctx = context.WithoutCancel(ctx)
	renewing, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for retry.Sleep(renewing, lease/renewalsPerLease) == nil {
			// After any other error the lease may still be ours; commits find out.
			if errors.Is(changedRow(s.db.ExecContext(renewing, `UPDATE tenure_state SET lease_expires = `+databaseNow+` + $2
				WHERE lease_holder = $1`, lock.holder, lease.Seconds())), ErrLocked) {
				close(lock.lost)
				return
			}
		}
	}()
	lock.release = func() error {
		stop()
		<-stopped
		ctx, cancel := context.WithTimeout(ctx, lease)
		defer cancel()
		_, err := s.db.ExecContext(ctx, `UPDATE tenure_state SET lease_holder = '', lease_expires = 0 WHERE lease_holder = $1`, lock.holder)
		return err
	}
}

// fence holds the lease's row for the rest of tx, so that no takeover falls within it.
func (l *Lock) fence(ctx context.Context, tx *sql.Tx) error {
	if l == nil || l.holder == "" {
		return nil
	}
	// A controller that freezes mid-transaction must not hold the row for ever.
	if _, err := tx.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = '30s'`); err != nil {
		return err
	}
	return changedRow(tx.ExecContext(ctx, `UPDATE tenure_state SET one = one WHERE lease_holder = $1`, l.holder))
}

func changedRow(result sql.Result, err error) error {
	if err != nil {
		return err
	}
	n, err := result.RowsAffected()
	if err == nil && n == 0 {
		return ErrLocked
	}
	return err
}
