package eco

import "math"

// shortlist is how many running hosts of a class one search rates. It takes those
// that have been on longest, which are the likeliest to stay on.
const shortlist = 8

// A choice is the best host seen so far, and its rate. The host is nil before the first.
type choice struct {
	host *host
	rate float64
}

// consider breaks ties as Offer.Compare does.
func (c *choice) consider(h *host, rate float64) {
	if c.host == nil || rate < c.rate || rate == c.rate && h.on && (!c.host.on || h.spareCPU() < c.host.spareCPU()) {
		c.host, c.rate = h, rate
	}
}

func (p *Pool) choose(vm *VM) (*host, Offer, error) {
	var whole choice
	p.considerWhole(&whole, vm, true)
	if whole.host != nil {
		return whole.host, whole.host.offer(vm), nil
	}
	h, offer := p.bestReduced(vm)
	if h == nil {
		return nil, Offer{}, &RejectedError{vm.ID, p.whyNot(vm)}
	}
	if offer.AddedIncome < 0 {
		return nil, Offer{}, &RejectedError{vm.ID, Unprofitable}
	}
	return h, offer, nil
}

// considerWhole looks for a better host for vm with no CPU cut.
func (p *Pool) considerWhole(best *choice, vm *VM, mayWake bool) {
	var s survey
	for _, g := range p.groups {
		if best.host != nil && leastRateShare*g.class.wattsPerCPU > best.rate {
			break
		}
		if g.freeCPU >= vm.Needs.MilliCPU {
			g.consider(best, vm, s.outlook(g, vm.Needs), mayWake)
		}
	}
}

// consider rates a shortlist of running hosts that would stay within their usual
// load, another of those that would go beyond it, and one host that is off.
func (g *group) consider(best *choice, vm *VM, o outlook, mayWake bool) {
	need, left := g.class.space(vm.Needs, vm.Needs.MilliCPU), shortlist
	withinUsual := vm.Needs.MilliCPU + g.class.capacity.MilliCPU - o.usualLoad
	leftWithinUsual := shortlist
	g.awake.root.visit(&need, func(h *host) bool {
		if !vm.Constraints.allow(h) || !mayWake && len(h.guests) == 0 {
			return true
		}
		best.consider(h, o.rate(true, h.used.MilliCPU, h.settled(o.now)))
		if g.class.capacity.MilliCPU-h.used.MilliCPU >= withinUsual {
			leftWithinUsual--
		} else {
			left--
		}
		if left == 0 {
			need = g.class.space(vm.Needs, withinUsual)
		}
		return leftWithinUsual > 0
	})
	if rate := o.rate(false, 0, 0); mayWake && (best.host == nil || rate < best.rate) {
		g.asleep.root.visit(&space{room: vm.Needs}, func(h *host) bool {
			allowed := vm.Constraints.allow(h)
			if allowed {
				best.consider(h, rate)
			}
			return !allowed
		})
	}
}

// emptiest returns the host with the most spare CPU among those that have room after cuts, or nil.
func (g *group) emptiest(room Resources, constraints *Constraints) (found *host) {
	need := space{room: room, spareCPU: math.MinInt64}
	for _, x := range []*index{&g.awake, &g.asleep} {
		x.root.visit(&need, func(h *host) bool {
			if constraints.allow(h) {
				found, need.spareCPU = h, h.spareCPU()+1
			}
			return true
		})
	}
	return found
}

// space is the most of each resource that any one host of g has free.
func (g *group) space() space { return g.awake.root.space().max(g.asleep.root.space()) }

// leastNeeds returns what vm needs if it is cut as far as is allowed.
func (p *Pool) leastNeeds(vm *VM) Resources {
	need := vm.Needs
	if !p.opts.NeverReduce {
		need.MilliCPU = vm.Customer.Floor(need.MilliCPU)
	}
	return need
}

func (p *Pool) whyNot(vm *VM) Reason {
	need, most, fitsOne := p.leastNeeds(vm), Resources{}, false
	for _, g := range p.groups {
		if !g.class.capacity.Covers(need) {
			continue
		}
		if vm.Constraints != nil && g.emptiest(need, nil) != nil {
			return Constrained
		}
		most, fitsOne = most.max(g.space().room), true
	}
	if !fitsOne {
		return TooLarge
	}
	return shortage(most, need)
}

// shortage names what is missing, given the most of each resource that any one host has.
func shortage(most, need Resources) Reason {
	switch {
	case most.MilliCPU < need.MilliCPU:
		return NoCPU
	case most.Memory < need.Memory:
		return NoMemory
	case most.Disk < need.Disk:
		return NoDisk
	case most.Bandwidth < need.Bandwidth:
		return NoBandwidth
	}
	return Fragmented
}
