package survival

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

// An exit is the weight that leaves the risk set at one time.
type exit struct{ time, events, censored float64 }

// tally sums a valid sample by distinct duration, in ascending order.
func tally(s Sample) []exit {
	if exits, ok := tallyWhole(s); ok {
		return exits
	}
	rows := sortedRows(s)
	exits := make([]exit, 0, len(rows))
	for i, r := range rows {
		if i == 0 || r.key != rows[i-1].key {
			exits = append(exits, exit{time: math.Float64frombits(r.key)})
		}
		last := &exits[len(exits)-1]
		last.events += max(r.weight, 0)
		last.censored += max(-r.weight, 0)
	}
	return exits
}

// tallyWhole needs no sort, but works only if the durations are whole numbers
// that are small beside the number of rows.
func tallyWhole(s Sample) ([]exit, bool) {
	limit := float64(4 * len(s.Durations))
	var sums [][2]float64 // censored, events
	var seen []bool
	for i, d := range s.Durations {
		t := int(min(d, limit))
		if float64(t) != d {
			return nil, false
		}
		if t >= len(sums) {
			sums = append(sums, make([][2]float64, t+1-len(sums))...)
			seen = append(seen, make([]bool, t+1-len(seen))...)
		}
		column := 0
		if s.event(i) {
			column = 1
		}
		sums[t][column] += s.weight(i)
		seen[t] = true
	}
	var exits []exit
	for t, sum := range sums {
		if seen[t] {
			exits = append(exits, exit{float64(t), sum[1], sum[0]})
		}
	}
	return exits, true
}

// A row has its duration as bits, which order as non-negative floats do, and a negative weight if censored.
type row struct {
	key    uint64
	weight float64
}

func sortedRows(s Sample) []row {
	rows := make([]row, len(s.Durations))
	for i, d := range s.Durations {
		sign := -1.0
		if s.event(i) {
			sign = 1
		}
		rows[i] = row{math.Float64bits(math.Abs(d)), sign * s.weight(i)}
	}
	byKey := func(a, b row) int { return cmp.Compare(a.key, b.key) }
	if slices.IsSortedFunc(rows, byKey) {
		return rows
	}
	sorted := make([]row, len(rows))
	radixSort(sorted, rows)
	return sorted
}

const (
	radixBits     = 12
	insertionRows = 24
)

// radixSort sorts src into dst and scrambles src. It splits on the highest bits
// in which the keys differ, so each part soon fits the processor's cache.
func radixSort(dst, src []row) {
	low, high := src[0].key, src[0].key
	for _, r := range src {
		low, high = min(low, r.key), max(high, r.key)
	}
	if low == high {
		copy(dst, src)
		return
	}
	shift := max(0, bits.Len64(high-low)-min(radixBits, bits.Len(uint(len(src)))))
	next := make([]int, (high-low)>>shift+1)
	for _, r := range src {
		next[(r.key-low)>>shift]++
	}
	total := 0
	for digit, count := range next {
		next[digit], total = total, total+count
	}
	for _, r := range src {
		digit := (r.key - low) >> shift
		dst[next[digit]] = r
		next[digit]++
	}
	start := 0
	for _, end := range next {
		if part := dst[start:end]; len(part) > insertionRows {
			radixSort(src[:len(part)], part)
			copy(part, src)
		} else {
			insertionSort(part)
		}
		start = end
	}
}

func insertionSort(rows []row) {
	for i := 1; i < len(rows); i++ {
		r, j := rows[i], i
		for ; j > 0 && rows[j-1].key > r.key; j-- {
			rows[j] = rows[j-1]
		}
		rows[j] = r
	}
}

// survivors returns, for each exit, the weight that is at risk there and has no event there.
// It sums from the end, so that without delayed entry nothing is subtracted.
func survivors(s Sample, exits []exit) []float64 {
	var entries []exit
	if s.Entries != nil {
		entries = tally(Sample{Durations: s.Entries, Weights: s.Weights})
	}
	left := make([]float64, len(exits))
	var later, peak float64
	for i := len(exits) - 1; i >= 0; i-- {
		for ; len(entries) > 0 && entries[len(entries)-1].time >= exits[i].time; entries = entries[:len(entries)-1] {
			peak = max(peak, later)
			// An emptied risk set must come to exactly 0, not to what rounding left.
			if later -= entries[len(entries)-1].events; later < 1e-13*peak {
				later, peak = 0, 0
			}
		}
		left[i] = later + exits[i].censored
		later = left[i] + exits[i].events
	}
	return left
}
