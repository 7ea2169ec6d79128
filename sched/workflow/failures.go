package workflow

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"github.com/tenure/tenure/survival"
)

// Failures says what goes wrong in a simulation. PerRun may be combined with
// one of MTBF, Lifetimes and Trace, which take whole processors down.
type Failures struct {
	// PerRun is the probability that a run of a task fails, at a uniform point of it.
	PerRun float64
	// MTBF is the mean of each processor's exponential time between failures.
	MTBF time.Duration
	// Lifetimes gives the curve of the time between failures: one for all
	// processors, or one each. A draw beyond a curve's last event never fails.
	Lifetimes []*survival.Curve
	// LifetimeUnit is the curves' unit of time. Zero means a second.
	LifetimeUnit time.Duration
	// Repair is how long a processor stays down under MTBF or Lifetimes.
	Repair time.Duration
	// Trace holds the recorded outages of some nodes. Each simulated run starts
	// at a random time of it, with a random node behind each processor, and
	// wraps around at the end of the last outage.
	Trace [][]Outage
}

// An Outage is a period without service, counted from the start of a trace.
type Outage struct{ Start, End time.Duration }

type period struct{ from, to float64 }

// A failureSource is a checked Failures.
type failureSource struct {
	Failures
	nodes [][]period // sorted and disjoint
	span  float64
}

func newFailureSource(f Failures, processors int) (*failureSource, error) {
	switch {
	case !(f.PerRun >= 0 && f.PerRun <= 1):
		return nil, invalid("the failure probability %v is not between 0 and 1", f.PerRun)
	case f.MTBF < 0 || f.Repair < 0 || f.LifetimeUnit < 0:
		return nil, invalid("MTBF, repair time and lifetime unit must not be negative")
	case min(f.MTBF, 1)+time.Duration(min(len(f.Lifetimes), 1)+min(len(f.Trace), 1)) > 1:
		return nil, invalid("give only one of an MTBF, lifetime curves and an outage trace")
	case len(f.Lifetimes) > 1 && len(f.Lifetimes) != processors || slices.Contains(f.Lifetimes, nil):
		return nil, invalid("give one lifetime curve, or one for each of the %d processors", processors)
	}
	s := &failureSource{Failures: f, nodes: make([][]period, len(f.Trace))}
	for node, outages := range f.Trace {
		for _, o := range slices.SortedFunc(slices.Values(outages), func(a, b Outage) int { return cmp.Compare(a.Start, b.Start) }) {
			if o.Start < 0 || o.End < o.Start {
				return nil, invalid("node %d has an outage from %v to %v", node, o.Start, o.End)
			}
			s.nodes[node] = extend(s.nodes[node], period{float64(o.Start), float64(o.End)})
			s.span = max(s.span, float64(o.End))
		}
	}
	return s, nil
}

func extend(periods []period, next period) []period {
	if last := len(periods) - 1; last >= 0 && next.from <= periods[last].to {
		periods[last].to = max(periods[last].to, next.to)
		return periods
	}
	return append(periods, next)
}

// A scenario is what will go wrong in one simulated run. It depends on the seed
// alone, not on what is scheduled, so policies meet the same failures.
type scenario struct {
	perRun float64
	seed   uint64
	// outages yields each processor's outages in order.
	outages []func() period
}

func (s *failureSource) draw(seed uint64, run, processors int) scenario {
	rng := rand.New(rand.NewPCG(seed, uint64(run)))
	f := scenario{perRun: s.PerRun, seed: rng.Uint64(), outages: make([]func() period, processors)}
	offset, nodes := math.Floor(rng.Float64()*s.span), rng.Perm(len(s.nodes))
	for processor := range f.outages {
		if s.span > 0 {
			f.outages[processor] = s.replay(s.nodes[nodes[processor%len(nodes)]], offset)
		} else {
			f.outages[processor] = s.renewals(processor, rand.New(rand.NewPCG(rng.Uint64(), rng.Uint64())))
		}
	}
	return f
}

func (s *failureSource) replay(outages []period, offset float64) func() period {
	next := sort.Search(len(outages), func(i int) bool { return outages[i].to >= offset })
	return func() period {
		if len(outages) == 0 {
			return period{never, never}
		}
		o, shift := outages[next%len(outages)], float64(next/len(outages))*s.span-offset
		next++
		return period{max(0, o.from+shift), o.to + shift}
	}
}

func (s *failureSource) renewals(processor int, rng *rand.Rand) func() period {
	up := 0.0
	return func() period {
		down := up + math.Ceil(s.lifetime(processor, rng))
		up = down + float64(s.Repair)
		return period{down, up}
	}
}

func (s *failureSource) lifetime(processor int, rng *rand.Rand) float64 {
	if s.MTBF > 0 {
		return rng.ExpFloat64() * float64(s.MTBF)
	}
	if len(s.Lifetimes) > 0 {
		if t, ends := s.Lifetimes[processor%len(s.Lifetimes)].Quantile(rng.Float64()); ends {
			return t * float64(cmp.Or(s.LifetimeUnit, time.Second))
		}
	}
	return never
}

// failurePoint says whether the nth run of a task fails, and after what share of its time.
func (f scenario) failurePoint(task, n int) (share float64, fails bool) {
	var source rand.PCG
	source.Seed(f.seed, uint64(task)<<32|uint64(n))
	// Neighbouring seeds are only well apart after a few steps.
	source.Uint64()
	source.Uint64()
	if u := float64(source.Uint64()>>11) / (1 << 53); u < f.perRun {
		return u / f.perRun, true
	}
	return 0, false
}
