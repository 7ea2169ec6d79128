// Package store keeps a runner's records in SQLite or PostgreSQL, migrates
// those of earlier releases, and sees to it that there is one controller at a time.
package store

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/google/uuid"
	_ "modernc.org/sqlite" // registers "sqlite"

	"github.com/tenure/tenure/internal/format"
)

// Format is the version of the schema and of the records in it.
const Format = 2

// FileName is the SQLite database in a state folder.
const FileName = "state.db"

// The statements mean the same to both databases.
var schema = []string{
	`CREATE TABLE IF NOT EXISTS tenure_state (
		one INTEGER PRIMARY KEY, format INTEGER NOT NULL, id TEXT NOT NULL,
		lease_holder TEXT NOT NULL, lease_expires DOUBLE PRECISION NOT NULL)`,
	createRows,
}

// Format 1 called this table tenure_records. Under a new name, a program of
// that release which still has the state open fails, and misreads nothing.
const createRows = `CREATE TABLE IF NOT EXISTS tenure_rows (
	scope TEXT NOT NULL, kind TEXT NOT NULL, id TEXT NOT NULL, body TEXT NOT NULL,
	PRIMARY KEY (scope, kind, id))`

// A Store is an open state database.
type Store struct {
	db  *sql.DB
	dir string // empty for PostgreSQL
	// file is the SQLite database as it was opened.
	file os.FileInfo
	// current is set once the state is known to have this release's format.
	current atomic.Bool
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
		if s.dir, err = filepath.Abs(location); err == nil {
			s.db, err = openSQLite(s.dir)
		}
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
	if s.dir != "" {
		s.file, _ = os.Stat(filepath.Join(s.dir, FileName)) // without it, Deleted is never true
	}
	return s, nil
}

// Deleted reports whether the state's folder has been removed or replaced since it was opened.
func (s *Store) Deleted() bool {
	if s.file == nil {
		return false
	}
	now, err := os.Stat(filepath.Join(s.dir, FileName))
	return errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(s.file, now)
}

func openSQLite(dir string) (*sql.DB, error) {
	path := filepath.Join(dir, FileName)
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
	s.current.Store(version == Format)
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

// LocalDir returns a folder on this machine that belongs to the state.
func (s *Store) LocalDir() (string, error) {
	if s.dir != "" {
		return s.dir, nil
	}
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "tenure", s.ID), err
}
