// Package store keeps a runner's records in SQLite or PostgreSQL, and sees to
// it that one controller at a time writes them.
package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"
	_ "modernc.org/sqlite" // registers "sqlite"

	"github.com/tenure/tenure/internal/format"
)

// Format is the version of the schema and of the records in it.
const Format = 1

// FileName is the SQLite database in a state folder.
const FileName = "state.db"

// The statements mean the same to both databases.
var schema = []string{
	`CREATE TABLE IF NOT EXISTS tenure_state (
		one INTEGER PRIMARY KEY, format INTEGER NOT NULL, id TEXT NOT NULL,
		lease_holder TEXT NOT NULL, lease_expires DOUBLE PRECISION NOT NULL)`,
	`CREATE TABLE IF NOT EXISTS tenure_records (
		kind TEXT NOT NULL, scope TEXT NOT NULL, id TEXT NOT NULL, body TEXT NOT NULL,
		PRIMARY KEY (kind, scope, id))`,
}

// A Store is an open state database.
type Store struct {
	db  *sql.DB
	dir string // empty for PostgreSQL
	// ID tells this state's instances from those of any other.
	ID string
}

// IsPostgres reports whether location names a PostgreSQL database rather than a folder.
func IsPostgres(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

// Open opens the state in a folder or at a PostgreSQL URL, and creates it if need be.
func Open(ctx context.Context, location string) (*Store, error) {
	s := &Store{}
	var err error
	switch {
	case !IsPostgres(location) && strings.Contains(location, "://"):
		return nil, errors.New("the state must be a folder or a postgres:// URL")
	case !IsPostgres(location):
		s.dir = location
		s.db, err = openSQLite(location)
	case slices.Contains(sql.Drivers(), "pgx"):
		s.db, err = sql.Open("pgx", location)
	default:
		return nil, errors.New(`for a PostgreSQL state, import _ "github.com/jackc/pgx/v5/stdlib"`)
	}
	if err != nil {
		return nil, err
	}
	if err := s.initialize(ctx); err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	return s, nil
}

func openSQLite(dir string) (*sql.DB, error) {
	path, err := filepath.Abs(filepath.Join(dir, FileName))
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// An intent must be on disk before its launch, hence synchronous=FULL.
	dsn := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: "_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"}
	db, err := sql.Open("sqlite", dsn.String())
	if err == nil {
		db.SetMaxOpenConns(1)
	}
	return db, err
}

func (s *Store) initialize(ctx context.Context) error {
	var version int
	read := func() error {
		return s.db.QueryRowContext(ctx, `SELECT format, id FROM tenure_state`).Scan(&version, &s.ID)
	}
	if read() != nil {
		// Of two programs that create a state at once, one may fail and yet find it made.
		created := s.transact(ctx, createSchema)
		if err := read(); err != nil {
			return errors.Join(created, err)
		}
	}
	return format.Check("the state database", version, Format)
}

func createSchema(ctx context.Context, tx *sql.Tx) error {
	for _, statement := range schema {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO tenure_state VALUES (1, $1, $2, '', 0) ON CONFLICT DO NOTHING`, Format, NewID())
	return err
}

// NewID returns 12 random hexadecimal digits, which fit any cloud's names and tags.
func NewID() string { return uuid.NewString()[24:] }

// Close closes the database.
func (s *Store) Close() error { return s.db.Close() }

func (s *Store) transact(ctx context.Context, do func(context.Context, *sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := do(ctx, tx); err != nil {
		_ = tx.Rollback() // err is the one worth reporting
		return err
	}
	return tx.Commit()
}

// A Table is the records of one kind, which are stored as JSON. A scope groups
// the records that are read together, such as those of one job.
type Table[T any] struct{ Kind string }

// All returns the records in a scope, ordered by ID.
func (t Table[T]) All(ctx context.Context, s *Store, scope string) ([]*T, error) {
	rows, err := s.db.QueryContext(ctx, `SELECT id, body FROM tenure_records WHERE kind = $1 AND scope = $2 ORDER BY id`, t.Kind, scope)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var records []*T
	for rows.Next() {
		var id string
		var body []byte
		if err := rows.Scan(&id, &body); err != nil {
			return nil, err
		}
		record := new(T)
		if err := json.Unmarshal(body, record); err != nil {
			return nil, fmt.Errorf("state: %s %s: %w", t.Kind, id, err)
		}
		records = append(records, record)
	}
	return records, rows.Err()
}

// Put adds to b the writing of a record, as it will stand when b is committed.
func (t Table[T]) Put(b *Batch, scope, id string, record *T) {
	b.set(key{t.Kind, scope, id}, func() ([]byte, error) { return json.Marshal(record) })
}

// Delete adds to b the removal of a record.
func (t Table[T]) Delete(b *Batch, scope, id string) { b.set(key{t.Kind, scope, id}, nil) }

type key struct{ kind, scope, id string }

// A Batch is changes that are committed together. The zero value is empty.
type Batch struct {
	changes map[key]func() ([]byte, error)
	dropped []string
}

func (b *Batch) set(k key, encode func() ([]byte, error)) {
	if b.changes == nil {
		b.changes = map[key]func() ([]byte, error){}
	}
	b.changes[k] = encode
}

// DropScope adds to b the removal of every record in a scope.
func (b *Batch) DropScope(scope string) { b.dropped = append(b.dropped, scope) }

// Commit applies b and empties it. With a lock, it fails with ErrLocked if the
// lock has passed to another controller. A failed batch can be committed again.
func (s *Store) Commit(ctx context.Context, b *Batch, lock *Lock) error {
	if len(b.changes) == 0 && len(b.dropped) == 0 {
		return nil
	}
	err := s.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if err := lock.fence(ctx, tx); err != nil {
			return err
		}
		return b.apply(ctx, tx)
	})
	if err == nil {
		*b = Batch{}
	}
	return err
}

func (b *Batch) apply(ctx context.Context, tx *sql.Tx) error {
	for _, scope := range b.dropped {
		if _, err := tx.ExecContext(ctx, `DELETE FROM tenure_records WHERE scope = $1`, scope); err != nil {
			return err
		}
	}
	put, err := tx.PrepareContext(ctx, `INSERT INTO tenure_records VALUES ($1, $2, $3, $4)
		ON CONFLICT (kind, scope, id) DO UPDATE SET body = excluded.body`)
	if err != nil {
		return err
	}
	defer put.Close()
	for k, encode := range b.changes {
		var body []byte
		if encode == nil {
			_, err = tx.ExecContext(ctx, `DELETE FROM tenure_records WHERE kind = $1 AND scope = $2 AND id = $3`, k.kind, k.scope, k.id)
		} else if body, err = encode(); err == nil {
			_, err = put.ExecContext(ctx, k.kind, k.scope, k.id, string(body))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// LocalDir returns a folder on this machine that belongs to the state.
func (s *Store) LocalDir() (string, error) {
	if s.dir != "" {
		return s.dir, nil
	}
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "tenure", s.ID), err
}
