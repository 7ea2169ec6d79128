package record

import (
	"context"
	"maps"
	"slices"
)

// Memory is a database in memory. The zero value is empty.
type Memory struct {
	tables map[Key]*memoryTable // by kind and scope
}

type memoryTable struct {
	ids    []string // sorted
	bodies map[string][]byte
}

// Rows implements Reader.
func (m *Memory) Rows(_ context.Context, kind, scope, from string, limit int) (rows []Row, err error) {
	t := m.tables[Key{Kind: kind, Scope: scope}]
	if t == nil {
		return nil, nil
	}
	first, _ := slices.BinarySearch(t.ids, from)
	for _, id := range t.ids[first:min(first+limit, len(t.ids))] {
		rows = append(rows, Row{id, t.bodies[id]})
	}
	return rows, nil
}

// Apply makes a batch's changes.
func (m *Memory) Apply(b *Batch) error {
	if m.tables == nil {
		m.tables = map[Key]*memoryTable{}
	}
	if len(b.Dropped) > 0 {
		maps.DeleteFunc(m.tables, func(k Key, _ *memoryTable) bool { return slices.Contains(b.Dropped, k.Scope) })
	}
	return b.Each(func(k Key, body []byte) error {
		name := Key{Kind: k.Kind, Scope: k.Scope}
		if m.tables[name] == nil {
			m.tables[name] = &memoryTable{bodies: map[string][]byte{}}
		}
		m.tables[name].set(k.ID, body)
		return nil
	})
}

func (t *memoryTable) set(id string, body []byte) {
	i, found := slices.BinarySearch(t.ids, id)
	switch {
	case body == nil && found:
		t.ids = slices.Delete(t.ids, i, i+1)
		delete(t.bodies, id)
	case body != nil && !found:
		t.ids = slices.Insert(t.ids, i, id)
		fallthrough
	case body != nil:
		t.bodies[id] = body
	}
}
