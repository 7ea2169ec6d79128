// Package timeline indexes a market's past as one step function, its level: the
// price, or infinity while no instance can be had. An instance lives until the
// level passes its bid.
package timeline

import (
	"math"
	"sort"
	"time"
)

// An Instant is the time since the Unix epoch. It is cheaper to compare and store than a time.Time.
type Instant = time.Duration

// Never is later than every other Instant.
const Never = Instant(math.MaxInt64)

// NoBid is a bid that only a lack of capacity defeats.
const NoBid = math.MaxFloat64

// At converts t, which must lie between the years 1678 and 2262.
func At(t time.Time) Instant { return Instant(t.UnixNano()) }

// Time is the inverse of At.
func Time(t Instant) time.Time { return time.Unix(0, int64(t)).UTC() }

// fanout is how many entries of one row of peaks an entry of the next covers.
const fanout = 16

// A Line grows at its end. The zero value is empty.
type Line struct {
	times  []Instant
	prices []float64
	paid   []float64   // the integral of the price up to each time, in price-hours
	peaks  [][]float64 // peaks[0] is the levels; each further row has the maxima of the one before
}

// Append adds a step, which must be later than the last.
func (l *Line) Append(t Instant, price float64, available bool) {
	level, paid := price, 0.0
	if !available {
		level = math.Inf(1)
	}
	i := len(l.times)
	if i == 0 {
		l.peaks = make([][]float64, 6)
	} else if l.prices[i-1] == price && l.peaks[0][i-1] == level {
		return
	} else {
		paid = l.paid[i-1] + l.prices[i-1]*(t-l.times[i-1]).Hours()
	}
	l.times, l.prices, l.paid = append(l.times, t), append(l.prices, price), append(l.paid, paid)
	for row, peaks := range l.peaks {
		if i == len(peaks) {
			l.peaks[row] = append(peaks, level)
		} else if level > peaks[i] {
			peaks[i] = level
		}
		i /= fanout
	}
}

// Len returns the number of steps.
func (l *Line) Len() int { return len(l.times) }

// Index returns the step in force at t, or -1 before the first.
func (l *Line) Index(t Instant) int {
	return sort.Search(len(l.times), func(i int) bool { return l.times[i] > t }) - 1
}

// Start returns when step i begins, or Never if there is no such step.
func (l *Line) Start(i int) Instant {
	if i >= len(l.times) {
		return Never
	}
	return l.times[i]
}

// Price returns step i's price, which is 0 in a market without prices.
func (l *Line) Price(i int) float64 { return l.prices[i] }

// Level returns step i's price, or infinity if no instance can be had.
func (l *Line) Level(i int) float64 { return l.peaks[0][i] }

// Levels returns the levels of the steps from first to last. They must not be changed.
func (l *Line) Levels(first, last int) []float64 { return l.peaks[0][first : last+1] }

// Paid returns the price of one instance from from to to. Neither may precede the first step.
func (l *Line) Paid(from, to Instant) float64 {
	upTo := func(t Instant) float64 {
		i := l.Index(t)
		return l.paid[i] + l.prices[i]*(t-l.times[i]).Hours()
	}
	return upTo(to) - upTo(from)
}

// NextAbove returns the first step from i on whose level is above bid, or Len if there is none.
func (l *Line) NextAbove(i int, bid float64) int {
	for row := 0; i < len(l.peaks[row]); {
		switch above := l.peaks[row][i] > bid; {
		case above && row == 0:
			return i
		case above:
			row, i = row-1, i*fanout
		case (i+1)%fanout == 0 && row+1 < len(l.peaks):
			row, i = row+1, (i+1)/fanout
		default:
			i++
		}
	}
	return len(l.times)
}

// LastAbove returns the last step up to i whose level is above bid, or -1 if there is none.
func (l *Line) LastAbove(i int, bid float64) int {
	for row := 0; i >= 0; {
		switch above := l.peaks[row][i] > bid; {
		case above && row == 0:
			return i
		case above:
			row, i = row-1, i*fanout+fanout-1
		case i%fanout == 0 && row+1 < len(l.peaks):
			row, i = row+1, i/fanout-1
		default:
			i--
		}
	}
	return -1
}

// Peak returns the highest level of the steps from first to last, or 0 if there are none.
func (l *Line) Peak(first, last int) float64 {
	var peak float64
	for row := 0; first <= last; row++ {
		peaks := l.peaks[row]
		for ; first <= last && (first%fanout != 0 || row+1 == len(l.peaks)); first++ {
			peak = max(peak, peaks[first])
		}
		for ; first <= last && (last+1)%fanout != 0; last-- {
			peak = max(peak, peaks[last])
		}
		first, last = first/fanout, (last+1)/fanout-1
	}
	return peak
}
