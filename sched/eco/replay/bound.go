package replay

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tenure/tenure/sched/eco"
)

// A Bound is energy that no placer can beat while it serves every VM in full.
type Bound struct {
	KWh float64
	// PowerKW is sliced like a Result's.
	PowerKW []float64
}

// LowerBound finds, for each instant, the least power of whole hosts whose CPU and
// memory cover the demand in sum. VMs may be split and moved freely, and a running
// host draws by the convex hull of its power curves. It ignores disk, bandwidth and
// constraints, and leaves out VMs that fit no host and demand beyond the fleet's capacity.
func LowerBound(hosts []eco.Host, requests []Request) (Bound, error) {
	requests = byArrival(requests)
	if err := check(hosts, requests); err != nil {
		return Bound{}, err
	}
	floor := newPowerFloor(hosts)
	type step struct {
		at     time.Duration
		change demand
	}
	var steps []step
	for _, r := range requests {
		if slices.ContainsFunc(floor.classes, func(c *eco.Class) bool { return c.Capacity().Covers(r.VM.Needs) }) {
			cpu, memory := float64(r.VM.Needs.MilliCPU), float64(r.VM.Needs.Memory)
			steps = append(steps, step{r.Arrival, demand{cpu, memory}}, step{r.Arrival + r.Lifetime, demand{-cpu, -memory}})
		}
	}
	slices.SortFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })

	now, end := requests[0].Arrival, requests[len(requests)-1].Arrival
	m := meter{start: now, span: end - now}
	var d demand
	for _, s := range steps {
		if s.at > now && now < end {
			m.draw(now, s.at, floor.watts(d))
		}
		now, d = s.at, demand{d.milliCPU + s.change.milliCPU, d.memory + s.change.memory}
	}
	var bound Bound
	bound.KWh, bound.PowerKW = m.read()
	return bound, nil
}

// cellsPerDoubling makes demands that are within about 2% share one solution.
const cellsPerDoubling = 32

// A powerFloor gives the least watts at which a fleet can meet a demand.
type powerFloor struct {
	classes  []*eco.Class
	kinds    []kind
	capacity demand
	solved   map[demand][]plane // by the low corner of a cell
}

func newPowerFloor(hosts []eco.Host) *powerFloor {
	f := &powerFloor{solved: map[demand][]plane{}}
	// Classes that differ only in name are one kind, which saves branching among equals.
	byClass, byLikeness := map[*eco.Class]int{}, map[string]int{}
	for _, h := range hosts {
		i, seen := byClass[h.Class]
		if !seen {
			k := newKind(h.Class)
			likeness := fmt.Sprint(k, h.Class.Capacity())
			if _, alike := byLikeness[likeness]; !alike {
				byLikeness[likeness], f.kinds, f.classes = len(f.kinds), append(f.kinds, k), append(f.classes, h.Class)
			}
			i = byLikeness[likeness]
			byClass[h.Class] = i
		}
		f.kinds[i].count++
		f.capacity.milliCPU += f.kinds[i].capacity.milliCPU
		f.capacity.memory += f.kinds[i].capacity.memory
	}
	return f
}

func (f *powerFloor) watts(d demand) float64 {
	if d.milliCPU < 1 {
		return 0
	}
	d = demand{min(d.milliCPU, f.capacity.milliCPU), min(max(d.memory, 0), f.capacity.memory)}
	var low, high demand
	low.milliCPU, high.milliCPU = cell(d.milliCPU)
	low.memory, high.memory = cell(d.memory)
	planes := f.solved[low]
	if planes == nil {
		planes = planesFor(f.kinds, low, high)
		f.solved[low] = planes
	}
	watts := math.Inf(1)
	for _, p := range planes {
		watts = min(watts, p.at(d))
	}
	return max(watts, 0)
}

// cell returns the ends of the range of amounts that share a solution with x.
func cell(x float64) (low, high float64) {
	fraction, exponent := math.Frexp(x)
	step := math.Floor(fraction * 2 * cellsPerDoubling)
	return math.Ldexp(step/(2*cellsPerDoubling), exponent), math.Ldexp((step+1)/(2*cellsPerDoubling), exponent)
}
