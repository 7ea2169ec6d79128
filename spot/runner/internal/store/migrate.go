package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/format"
	"github.com/tenure/tenure/spot/internal/record"
)

func (s *Store) isCurrent(ctx context.Context) (bool, error) {
	if s.current.Load() {
		return true, nil
	}
	var version int
	if err := s.db.QueryRowContext(ctx, `SELECT format FROM tenure_state`).Scan(&version); err != nil {
		return false, err
	}
	s.current.Store(version == Format)
	return version == Format, format.Check("the state database", version, Format)
}

// View returns the state's records in this release's format. It changes
// nothing, so a state that is only looked at stays usable by an earlier release.
func (s *Store) View(ctx context.Context) (record.Reader, error) {
	if current, err := s.isCurrent(ctx); current || err != nil {
		return s, err
	}
	var b record.Batch
	if err := convertFormat1(ctx, rows{s.db, "tenure_records"}, &b); err != nil {
		if current, _ := s.isCurrent(ctx); current { // it was migrated meanwhile
			return s, nil
		}
		return nil, err
	}
	view := &record.Memory{}
	return view, view.Apply(&b)
}

// Upgrade migrates the state if need be. It returns ErrLocked while a controller of an earlier release runs.
func (s *Store) Upgrade(ctx context.Context, lease time.Duration) error {
	if current, err := s.isCurrent(ctx); current || err != nil {
		return err
	}
	lock, err := s.Lock(ctx, LockOptions{Lease: lease, Patient: true, Errand: true})
	if err == nil {
		return lock.Release()
	}
	if current, _ := s.isCurrent(ctx); current {
		return nil
	} else if errors.Is(err, ErrLocked) {
		return fmt.Errorf("%w, and it is of an earlier release", err)
	}
	return err
}

// migrate converts the whole state in one transaction.
func (s *Store) migrate(ctx context.Context, lock *Lock) error {
	if current, err := s.isCurrent(ctx); current || err != nil {
		return err
	}
	err := s.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		var b record.Batch
		if err := errors.Join(lock.fence(ctx, tx), convertFormat1(ctx, rows{tx, "tenure_records"}, &b)); err != nil {
			return err
		}
		for _, statement := range []string{createRows, `DROP TABLE tenure_records`, fmt.Sprint(`UPDATE tenure_state SET format = `, Format)} {
			if _, err := tx.ExecContext(ctx, statement); err != nil {
				return err
			}
		}
		return apply(ctx, tx, &b)
	})
	if err != nil {
		return fmt.Errorf("migrating the state: %w", err)
	}
	s.current.Store(true)
	return nil
}

// CancelFormat1 asks a running controller of the first release to cancel a job.
func (s *Store) CancelFormat1(ctx context.Context, job string) error {
	_, err := s.db.ExecContext(ctx, `INSERT INTO tenure_records VALUES ('cancel', $1, $1, '{}') ON CONFLICT DO NOTHING`, job)
	return err
}
