package cbr

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// A store holds the cases of a Base.
type store[C any] struct {
	mu      sync.RWMutex
	shelves map[string]shelf[C]
	count   int
	// newest is the latest Time of a case, where age counts.
	newest time.Time
}

// A shelf is the cases of one key. It is added to or replaced, never changed, so a copy of it stays valid.
type shelf[C any] struct {
	cases   []C
	columns [][]float64 // by attribute; nil for those that are not numbers
}

func (b *Base[C]) store() *store[C] { return &cmp.Or(b.original, b).own }

func (st *store[C]) snapshot(key string) (s shelf[C], newest time.Time) {
	st.mu.RLock()
	defer st.mu.RUnlock()
	s = st.shelves[key]
	s.columns = slices.Clone(s.columns)
	return s, st.newest
}

// Len returns the number of cases.
func (b *Base[C]) Len() int {
	st := b.store()
	st.mu.RLock()
	defer st.mu.RUnlock()
	return st.count
}

// Retain adds cases, which must not be changed afterwards.
func (b *Base[C]) Retain(cases ...C) {
	st := b.store()
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, c := range cases {
		key := b.opts.Key(c)
		s := st.shelves[key]
		s.cases = append(s.cases, c)
		if b.measure != nil {
			if s.columns == nil {
				s.columns = make([][]float64, len(b.measure.attributes))
			}
			for i, a := range b.measure.attributes {
				if a.number != nil {
					s.columns[i] = append(s.columns[i], a.number(c))
				}
			}
		}
		st.shelves[key] = s
		st.newest = b.later(st.newest, c)
	}
	st.count += len(cases)
}

// Remove takes out the cases for which unwanted is true, and returns how many there were.
// It calls unwanted once for each case, with the base locked, so that must not use the base.
// A retrieval that has already begun may still return them.
func (b *Base[C]) Remove(unwanted func(C) bool) (removed int) {
	st := b.store()
	st.mu.Lock()
	defer st.mu.Unlock()
	var newest time.Time
	var kept []int
	for key, s := range st.shelves {
		kept = kept[:0]
		for i, c := range s.cases {
			if !unwanted(c) {
				kept, newest = append(kept, i), b.later(newest, c)
			}
		}
		gone := len(s.cases) - len(kept)
		removed, st.count = removed+gone, st.count-gone
		if len(kept) == 0 {
			delete(st.shelves, key)
		} else if gone > 0 {
			st.shelves[key] = s.only(kept)
		}
	}
	st.newest = newest
	return removed
}

// later returns c's Time if age counts and that is after t, and otherwise t.
func (b *Base[C]) later(t time.Time, c C) time.Time {
	if b.opts.HalfLife == 0 {
		return t
	}
	if at := b.opts.Time(c); at.After(t) {
		return at
	}
	return t
}

// only returns a new shelf with the cases at the indexes.
func (s shelf[C]) only(indexes []int) shelf[C] {
	kept := shelf[C]{pick(s.cases, indexes), slices.Clone(s.columns)}
	for i, column := range s.columns {
		if column != nil {
			kept.columns[i] = pick(column, indexes)
		}
	}
	return kept
}

func pick[T any](from []T, indexes []int) []T {
	picked := make([]T, len(indexes))
	for i, index := range indexes {
		picked[i] = from[index]
	}
	return picked
}
