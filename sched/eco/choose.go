package eco

// A choice is the best offer seen so far. Its host is nil before the first.
type choice struct {
	host  *host
	offer Offer
}

func (c *choice) consider(h *host, offer Offer) {
	if c.host == nil || offer.Compare(c.offer) < 0 {
		c.host, c.offer = h, offer
	}
}

func (p *Pool) hostAt(k key) *host { return &p.hosts[k.tie&^asleep] }

func (p *Pool) choose(vm *VM) (*host, Offer, error) {
	var best choice
	p.considerWhole(&best, vm, true)
	if best.host == nil {
		best = p.bestReduced(vm)
	}
	if best.host == nil {
		return nil, Offer{}, &RejectedError{vm.ID, p.whyNot(vm)}
	}
	if best.offer.AddedIncome < 0 {
		return nil, Offer{}, &RejectedError{vm.ID, Unprofitable}
	}
	return best.host, best.offer, nil
}

// considerWhole looks for a better host for vm with no CPU cut.
func (p *Pool) considerWhole(best *choice, vm *VM, mayWake bool) {
	for _, g := range p.groups {
		if best.host != nil && g.class.wattsPerCPU > best.offer.WattsPerCPU {
			break
		}
		p.considerGroup(best, g, vm, mayWake)
	}
}

// considerGroup goes from the fullest host with room to emptier ones, until an
// offer is not costly. That is nearly always the first.
func (p *Pool) considerGroup(best *choice, g *group, vm *VM, mayWake bool) {
	top := g.class.capacity.MilliCPU
	for freeCPU := vm.Needs.MilliCPU; freeCPU <= top; {
		k, ok := g.index.root.first(freeCPU, &vm.Needs)
		if !ok || !mayWake && k.freeCPU == top {
			return
		}
		h := p.hostAt(k)
		offer := h.offer(vm)
		if best.consider(h, offer); !offer.Costly {
			return
		}
		freeCPU = k.freeCPU + 1
	}
}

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
		if g.class.capacity.Covers(need) {
			most, fitsOne = most.max(g.index.root.room()), true
		}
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
