package store

import (
	"context"
	"database/sql"
	"strconv"

	"github.com/tenure/tenure/spot/internal/record"
)

// rows reads a table through a connection or a transaction.
type rows struct {
	querier interface {
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	}
	table string
}

func (r rows) Rows(ctx context.Context, kind, scope, from string, limit int) (found []record.Row, err error) {
	// SQLite compiles a statement a second time when its limit is a parameter.
	query := `SELECT id, body FROM ` + r.table + ` WHERE scope = $1 AND kind = $2 AND id >= $3 ORDER BY id LIMIT ` + strconv.Itoa(limit)
	result, err := r.querier.QueryContext(ctx, query, scope, kind, from)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	for result.Next() {
		var row record.Row
		if err := result.Scan(&row.ID, &row.Body); err != nil {
			return nil, err
		}
		found = append(found, row)
	}
	return found, result.Err()
}

// Rows implements record.Reader for a state that has this release's format, as it does once it has been locked or updated.
func (s *Store) Rows(ctx context.Context, kind, scope, from string, limit int) ([]record.Row, error) {
	return rows{s.db, "tenure_rows"}.Rows(ctx, kind, scope, from, limit)
}

// Commit applies a controller's batch. It fails with ErrLocked if the lock has
// passed to another controller, even if the batch is empty. A failed batch can be committed again.
func (s *Store) Commit(ctx context.Context, b *record.Batch, lock *Lock) error {
	if b.Empty() && lock.holder == "" {
		return nil // a folder's lock cannot pass while its holder lives
	}
	return s.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if err := lock.fence(ctx, tx); err != nil {
			return err
		}
		return apply(ctx, tx, b)
	})
}

// Update commits what a user changes on the strength of what it reads. Users take turns, and need no lock.
func (s *Store) Update(ctx context.Context, change func(record.Reader, *record.Batch) error) error {
	return s.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		// Writing one and the same row makes PostgreSQL's transactions wait for each other.
		var turn, b record.Batch
		turn.PutRow(record.Key{Kind: "turn"}, []byte("{}"))
		if err := apply(ctx, tx, &turn); err != nil {
			return err
		}
		if err := change(rows{tx, "tenure_rows"}, &b); err != nil {
			return err
		}
		return apply(ctx, tx, &b)
	})
}

func apply(ctx context.Context, tx *sql.Tx, b *record.Batch) error {
	if b.Empty() {
		return nil
	}
	for _, scope := range b.Dropped {
		if _, err := tx.ExecContext(ctx, `DELETE FROM tenure_rows WHERE scope = $1`, scope); err != nil {
			return err
		}
	}
	put, err := tx.PrepareContext(ctx, `INSERT INTO tenure_rows VALUES ($1, $2, $3, $4)
		ON CONFLICT (scope, kind, id) DO UPDATE SET body = excluded.body`)
	if err != nil {
		return err
	}
	defer put.Close()
	// The driver starts a goroutine for each statement whose context can end. The transaction's still can.
	ctx = context.WithoutCancel(ctx)
	return b.Each(func(k record.Key, body []byte) (err error) {
		if body == nil {
			_, err = tx.ExecContext(ctx, `DELETE FROM tenure_rows WHERE scope = $1 AND kind = $2 AND id = $3`, k.Scope, k.Kind, k.ID)
		} else {
			_, err = put.ExecContext(ctx, k.Scope, k.Kind, k.ID, string(body))
		}
		return err
	})
}
