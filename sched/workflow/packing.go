package workflow

import (
	"cmp"
	"slices"
)

// A job is a task as a bound sees it. It cannot start before its head, and its
// tail must pass after it ends. Its work is in time at speed 1.
type job struct{ head, work, tail float64 }

const (
	// maxThresholds is how many heads, and how many tails, a packer tries as the limits of a window.
	maxThresholds = 12
	// roundingSlack keeps the error of summing floats from ruling out a time that is just enough.
	roundingSlack = 1 + 1e-12
)

// A packer proves that jobs cannot all be done by a time, whatever their order.
type packer struct {
	speeds []float64 // fastest first
	// budget is how many more jobs it may look at.
	budget int

	window             []job
	heads, tails, sums []float64
	// left counts, by processor, the largest jobs that do not fit beside the smaller ones.
	left []int
}

func newPacker(speeds []float64, budget int) *packer {
	return &packer{speeds: slices.SortedFunc(slices.Values(speeds), func(a, b float64) int { return cmp.Compare(b, a) }), budget: budget}
}

// raise returns a bound, no lower than the one given, on when the last tail of
// the jobs ends. It looks at the window of jobs whose heads and tails reach each
// pair of thresholds. It reorders jobs.
func (p *packer) raise(bound float64, jobs []job, headLimits, tailLimits []float64) float64 {
	slices.SortFunc(jobs, func(a, b job) int { return cmp.Compare(b.work, a.work) })
	for _, head := range headLimits {
		size := 0
		for _, tail := range tailLimits {
			if p.budget <= 0 {
				return bound
			}
			p.budget -= len(jobs)
			p.window = p.window[:0]
			for _, j := range jobs {
				if j.head >= head && j.tail >= tail && j.work > 0 {
					p.window = append(p.window, j)
				}
			}
			if len(p.window) > 1 && len(p.window) != size {
				bound = p.earliestEnd(bound)
			}
			size = len(p.window)
		}
	}
	return bound
}

// earliestEnd bisects, to a nanosecond, for the latest time that is ruled out. It returns low if that is not.
func (p *packer) earliestEnd(low float64) float64 {
	if p.mayFit(low) {
		return low
	}
	step := max(low/64, 1)
	for !p.mayFit(low + step) {
		low, step = low+step, 2*step
	}
	for step > max(low*1e-12, 0.25) {
		step /= 2
		if !p.mayFit(low + step) {
			low += step
		}
	}
	return low
}

// mayFit tests the window on all processors. It then tests, on each group of the fastest,
// the jobs that are too long for the others. With the budget spent it rules nothing out.
func (p *packer) mayFit(end float64) bool {
	for n := len(p.speeds); n > 0 && p.budget > 0; n-- {
		next := 0.0
		if n < len(p.speeds) {
			next = p.speeds[n]
		}
		if next == p.speeds[n-1] {
			continue
		}
		p.budget -= len(p.window)
		p.heads, p.tails, p.sums = p.heads[:0], p.tails[:0], append(p.sums[:0], 0)
		for _, j := range p.window {
			if next == 0 || j.head+j.work/next+j.tail > end*roundingSlack {
				p.heads, p.tails = keepLeast(p.heads, j.head, n), keepLeast(p.tails, j.tail, n)
				p.sums = append(p.sums, p.sums[len(p.sums)-1]+j.work)
			}
		}
		if len(p.heads) == 0 {
			break
		}
		if !p.hasRoom(end * roundingSlack) {
			return false
		}
	}
	return true
}

// keepLeast adds x to a sorted list of at most n values.
func keepLeast(least []float64, x float64, n int) []float64 {
	if len(least) == n {
		if x >= least[n-1] {
			return least
		}
		least = least[:n-1]
	}
	i, _ := slices.BinarySearch(least, x)
	return slices.Insert(least, i, x)
}

// hasRoom takes sums, the running totals of the jobs' work from the largest down,
// and their least heads and tails, one for each processor that they can use.
func (p *packer) hasRoom(end float64) bool {
	// Each processor idles for the head of its first job and the tail of its last.
	// They do most if the fastest idle least.
	jobs, capacity := len(p.sums)-1, 0.0
	for k := range p.heads {
		capacity += p.speeds[k] * max(end-p.heads[k]-p.tails[k], 0)
		if p.sums[k+1] > capacity {
			return false // the k+1 largest jobs can use only as many processors
		}
	}
	if p.sums[jobs] > capacity {
		return false
	}
	// Jobs cannot be split. Of the n largest, a processor holds at most as many as fit of the smallest among them.
	span := end - p.heads[0] - p.tails[0]
	left := p.left[:0]
	for range p.heads {
		left = append(left, 0)
	}
	p.left = left
	p.budget -= jobs * len(left) / 4
	for n := 1; n <= jobs; n++ {
		held := 0
		for k := range left {
			for left[k] < n && p.sums[n]-p.sums[left[k]] > p.speeds[k]*span {
				left[k]++
			}
			held += n - left[k]
		}
		if held < n {
			return false
		}
	}
	return true
}
