package replay

import (
	"cmp"
	"math"
	"slices"

	"github.com/tenure/tenure/sched/eco"
	"github.com/tenure/tenure/sched/eco/internal/hull"
)

// This file bounds the power of one instant. It chooses a whole number of running hosts of each kind,
// whose CPU and memory must cover the demand in sum, by branch and bound on the Lagrangian dual.
// Any prices give a true bound, so stopping early makes it looser and never wrong.

const (
	// branchBudget is the most branchings times kinds of host that one demand gets.
	branchBudget = 120
	// halvings is how often the range of a price is halved.
	halvings = 18
)

// A demand is what the VMs of an instant need in all.
type demand struct{ milliCPU, memory float64 }

// A kind is the hosts of one class.
type kind struct {
	count    float64
	capacity demand
	curve    hull.Hull
}

func newKind(class *eco.Class) kind {
	var points []hull.Point
	for i, state := range class.States() {
		points = hull.AddCurve(points, class.MilliCPU(i), state.Watts)
	}
	return kind{capacity: demand{float64(class.Capacity().MilliCPU), float64(class.Capacity().Memory)}, curve: hull.Below(points)}
}

// A plane is a bound on watts that is linear in the demand. Its slopes are the prices.
type plane struct{ watts, perMilliCPU, perByte float64 }

func (p plane) at(d demand) float64 { return p.watts + p.perMilliCPU*d.milliCPU + p.perByte*d.memory }

// A branch allows from least to most running hosts of each kind.
type branch struct {
	least, most []float64
	bound       plane
	// running is the relaxation's best number of each, which may be a fraction.
	running []float64
}

// A relaxation is the problem for demands from low to a little more.
type relaxation struct {
	kinds []kind
	low   demand
	// At these prices every host is worth running, for its CPU or for its memory.
	topPerMilliCPU, topPerByte float64
}

// planesFor returns planes of which the lowest bounds the watts of any demand from low to high.
// The hosts together must cover low.
func planesFor(kinds []kind, low, high demand) []plane {
	r := relaxation{kinds: slices.Clone(kinds), low: low}
	root := branch{least: make([]float64, len(kinds))}
	for i, k := range kinds {
		// No host can give more memory than is asked for, which matters for those without a limit.
		memory := min(k.capacity.memory, max(high.memory, 1))
		r.kinds[i].capacity.memory, root.most = memory, append(root.most, k.count)
		full := k.curve[len(k.curve)-1]
		r.topPerMilliCPU = max(r.topPerMilliCPU, 2*full.Watts/full.MilliCPU, 2*hull.Slope(k.curve[len(k.curve)-2], full))
		r.topPerByte = max(r.topPerByte, 2*full.Watts/memory)
	}
	leaves := r.appendSolved(nil, root)
	for range branchBudget / len(kinds) {
		slices.SortFunc(leaves, func(a, b branch) int { return cmp.Compare(b.bound.at(low), a.bound.at(low)) })
		lowest := leaves[len(leaves)-1]
		i := slices.IndexFunc(lowest.running, func(n float64) bool { return math.Abs(n-math.Round(n)) > 1e-3 })
		if i < 0 {
			break
		}
		fewer, more := branch{least: lowest.least, most: slices.Clone(lowest.most)}, branch{least: slices.Clone(lowest.least), most: lowest.most}
		fewer.most[i], more.least[i] = math.Floor(lowest.running[i]), math.Ceil(lowest.running[i])
		leaves = r.appendSolved(r.appendSolved(leaves[:len(leaves)-1], fewer), more)
	}
	planes := make([]plane, len(leaves))
	for i, leaf := range leaves {
		planes[i] = leaf.bound
	}
	return planes
}

// appendSolved leaves out a branch whose hosts cannot cover the demand.
func (r *relaxation) appendSolved(leaves []branch, b branch) []branch {
	var most demand
	for i, k := range r.kinds {
		most.milliCPU += b.most[i] * k.capacity.milliCPU
		most.memory += b.most[i] * k.capacity.memory
	}
	if most.milliCPU < r.low.milliCPU || most.memory < r.low.memory*(1-1e-9) {
		return leaves
	}
	best := r.clear(r.topPerByte, func(d demand) float64 { return d.memory }, func(perByte float64, out *supply) {
		*out = r.clear(r.topPerMilliCPU, func(d demand) float64 { return d.milliCPU }, func(perMilliCPU float64, out *supply) {
			r.supplyAt(&b, plane{0, perMilliCPU, perByte}, out)
		})
	})
	b.bound, b.running = best.bound, best.running
	return append(leaves, b)
}

// A supply is what the hosts would offer if they were paid the prices of its bound.
type supply struct {
	demand
	running []float64
	bound   plane
}

func (r *relaxation) supplyAt(b *branch, prices plane, out *supply) {
	*out = supply{running: out.running[:0], bound: prices}
	for i := range r.kinds {
		k := &r.kinds[i]
		load, loss := 0.0, math.Inf(1)
		for _, p := range k.curve {
			net := p.Watts - prices.perMilliCPU*p.MilliCPU
			if net > loss {
				break
			}
			load, loss = p.MilliCPU, net
		}
		loss -= prices.perByte * k.capacity.memory
		n := b.least[i]
		if loss < 0 {
			n = b.most[i]
		}
		out.running = append(out.running, n)
		out.bound.watts += n * loss
		out.milliCPU += n * load
		out.memory += n * k.capacity.memory
	}
}

// clear finds the price, up to top, at which the supply of a resource meets the demand. Supply
// rises in steps, so the answer mixes the supplies on either side of that price.
func (r *relaxation) clear(top float64, resource func(demand) float64, supplyAt func(price float64, out *supply)) supply {
	var short, enough, trial supply
	wanted := resource(r.low)
	supplyAt(0, &short)
	if resource(short.demand) >= wanted {
		return short
	}
	supplyAt(top, &enough)
	low, high := 0.0, top
	for range halvings {
		price := (low + high) / 2
		supplyAt(price, &trial)
		if resource(trial.demand) < wanted {
			low, short, trial = price, trial, short
		} else {
			high, enough, trial = price, trial, enough
		}
	}
	share := min(ratio(wanted-resource(short.demand), resource(enough.demand)-resource(short.demand)), 1)
	for i, n := range enough.running {
		short.running[i] += share * (n - short.running[i])
	}
	short.milliCPU += share * (enough.milliCPU - short.milliCPU)
	short.memory += share * (enough.memory - short.memory)
	if enough.bound.at(r.low) > short.bound.at(r.low) {
		short.bound = enough.bound
	}
	return short
}
