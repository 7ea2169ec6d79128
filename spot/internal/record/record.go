// Package record describes stored records apart from any database: typed
// tables of JSON rows, and batches of changes that are committed together.
package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

// ErrDamaged is wrapped by the error for a row that cannot be decoded.
var ErrDamaged = errors.New("damaged record")

// A Key names a row. A scope groups the rows that are read together, such as those of one job.
type Key struct{ Kind, Scope, ID string }

// A Row is a record as it is stored.
type Row struct {
	ID   string
	Body []byte
}

// A Reader gives the rows of a database.
type Reader interface {
	// Rows returns at most limit rows of a kind and scope in the order of their IDs, from the given ID on.
	Rows(ctx context.Context, kind, scope, from string, limit int) ([]Row, error)
}

// A Table is the records of one kind.
type Table[T any] struct{ Kind string }

// Decode reads a row.
func (t Table[T]) Decode(row Row) (*T, error) {
	record := new(T)
	if err := json.Unmarshal(row.Body, record); err != nil {
		return nil, fmt.Errorf("%w: %s %s: %w", ErrDamaged, t.Kind, row.ID, err)
	}
	return record, nil
}

// Get returns a record, or nil if there is none.
func (t Table[T]) Get(ctx context.Context, r Reader, scope, id string) (*T, error) {
	rows, err := r.Rows(ctx, t.Kind, scope, id, 1)
	if err != nil || len(rows) == 0 || rows[0].ID != id {
		return nil, err
	}
	return t.Decode(rows[0])
}

const pageSize = 1000

// Scan visits the rows of a scope in order, from an ID on, until visit returns an error.
// It holds no query open meanwhile.
func (t Table[T]) Scan(ctx context.Context, r Reader, scope, from string, visit func(Row) error) error {
	for {
		rows, err := r.Rows(ctx, t.Kind, scope, from, pageSize+1)
		if err != nil {
			return err
		}
		for _, row := range rows[:min(len(rows), pageSize)] {
			if err := visit(row); err != nil {
				return err
			}
		}
		if len(rows) <= pageSize {
			return nil
		}
		from = rows[pageSize].ID
	}
}

// All returns the records of a scope in order.
func (t Table[T]) All(ctx context.Context, r Reader, scope string) (records []*T, err error) {
	err = t.Scan(ctx, r, scope, "", func(row Row) error {
		record, err := t.Decode(row)
		records = append(records, record)
		return err
	})
	return records, err
}

// Intact is All without the records that are damaged.
func (t Table[T]) Intact(ctx context.Context, r Reader, scope string) (records []*T, err error) {
	err = t.Scan(ctx, r, scope, "", func(row Row) error {
		if record, err := t.Decode(row); err == nil {
			records = append(records, record)
		}
		return nil
	})
	return records, err
}

// Put adds to b the writing of a record, as it will stand when b is committed.
func (t Table[T]) Put(b *Batch, scope, id string, record *T) {
	b.set(Key{t.Kind, scope, id}, func() ([]byte, error) { return json.Marshal(record) })
}

// Delete adds to b the removal of a record.
func (t Table[T]) Delete(b *Batch, scope, id string) { b.set(Key{t.Kind, scope, id}, nil) }

// A Batch is changes that are committed together. The zero value is empty.
type Batch struct {
	changes map[Key]func() ([]byte, error)
	// Dropped are scopes whose rows are all removed, before the other changes.
	Dropped []string
}

func (b *Batch) set(k Key, encode func() ([]byte, error)) {
	if b.changes == nil {
		b.changes = map[Key]func() ([]byte, error){}
	}
	b.changes[k] = encode
}

// PutRow adds the writing of a row as it is.
func (b *Batch) PutRow(k Key, body []byte) { b.set(k, func() ([]byte, error) { return body, nil }) }

// Empty reports whether b changes nothing.
func (b *Batch) Empty() bool { return len(b.changes) == 0 && len(b.Dropped) == 0 }

// Each visits the changes in no order. A nil body is a removal.
func (b *Batch) Each(visit func(k Key, body []byte) error) error {
	for k, encode := range b.changes {
		var body []byte
		var err error
		if encode != nil {
			body, err = encode()
		}
		if err == nil {
			err = visit(k, body)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
