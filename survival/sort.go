package survival

import (
	"math"
	"math/bits"
	"slices"
)

const (
	// The first split writes to main memory, which is slow with more streams than this.
	outerBits = 12
	// Later ones stay in the processor's cache, and aim at one row to a part.
	innerBits     = 16
	insertionRows = 32
)

// key orders as a non-negative float does.
func key(t float64) uint64 { return math.Float64bits(t) &^ (1 << 63) }

// A split deals keys into parts by the highest bits in which they differ.
type split struct {
	low   uint64
	shift uint
	// next is first each part's size, and then where its next row goes.
	next []uint32
}

func newSplit(low, high uint64, rows, maxBits int, spare []uint32) split {
	shift := uint(max(0, bits.Len64(high-low)-min(maxBits, bits.Len(uint(rows)))))
	return split{low, shift, append(spare[:0], make([]uint32, (high-low)>>shift+1)...)}
}

func (s split) part(key uint64) *uint32 { return &s.next[(max(key, s.low)-s.low)>>(s.shift&63)] }

// place turns the sizes into positions, and returns the largest size.
func (s split) place() (largest uint32) {
	var total uint32
	for i, size := range s.next {
		s.next[i], total, largest = total, total+size, max(largest, size)
	}
	return largest
}

// tallySorted deals the rows straight into the result, then sorts and sums one part at a time.
func tallySorted(s Sample) []exit {
	low, high := uint64(math.MaxUint64), uint64(1)
	for _, d := range s.Durations {
		// 0 wraps around and is left out: its key is so far from the others that they would share a few parts.
		low, high = min(low, key(d)-1), max(high, key(d))
	}
	parts := newSplit(min(low, high), high, len(s.Durations), outerBits, nil)
	for _, d := range s.Durations {
		*parts.part(key(d))++
	}
	sorted := make([]exit, parts.place())
	rows := make([]exit, len(s.Durations))
	for i, d := range s.Durations {
		next, weight := parts.part(key(d)), s.weight(i)
		events := weight * float64(s.eventBit(i))
		rows[*next] = exit{math.Abs(d), events, weight - events}
		*next++
	}
	exits := rows[:0]
	var start uint32
	var sorter radixSorter
	for _, end := range parts.next {
		sorter.sort(sorted[:end-start], rows[start:end])
		for _, row := range sorted[:end-start] {
			if last := len(exits) - 1; last >= 0 && exits[last].time == row.time {
				exits[last].events += row.events
				exits[last].censored += row.censored
			} else {
				exits = append(exits, row)
			}
		}
		start = end
	}
	if len(exits) < len(rows)/2 {
		return slices.Clone(exits)
	}
	return exits
}

// A radixSorter keeps its working memory from one part to the next.
type radixSorter struct{ next, ranks []uint32 }

// sort sorts src into dst and scrambles src.
func (r *radixSorter) sort(dst, src []exit) {
	low, high := uint64(math.MaxUint64), uint64(0)
	for _, row := range src {
		low, high = min(low, key(row.time)), max(high, key(row.time))
	}
	if len(src) <= insertionRows || low == high {
		copy(dst, src)
		insertionSort(dst)
		return
	}
	parts := newSplit(low, high, len(src), innerBits, r.next)
	r.next = parts.next
	// Noting each row's rank in its part while counting leaves the second pass no counter to wait for.
	r.ranks = slices.Grow(r.ranks[:0], len(src))
	ranks := r.ranks[:len(src)]
	for i, row := range src {
		size := parts.part(key(row.time))
		ranks[i] = *size
		*size++
	}
	largest := parts.place()
	for i, row := range src {
		dst[*parts.part(key(row.time))+ranks[i]] = row
	}
	if largest > insertionRows {
		end := uint32(len(dst))
		var deeper radixSorter
		for _, start := range slices.Backward(parts.next) {
			if part := dst[start:end]; len(part) > insertionRows {
				deeper.sort(src[:len(part)], part)
				copy(part, src)
			}
			end = start
		}
	}
	insertionSort(dst) // no row is far from its place now
}

func insertionSort(rows []exit) {
	for i := 1; i < len(rows); i++ {
		if rows[i-1].time <= rows[i].time {
			continue
		}
		row, j := rows[i], i
		for ; j > 0 && rows[j-1].time > row.time; j-- {
			rows[j] = rows[j-1]
		}
		rows[j] = row
	}
}
