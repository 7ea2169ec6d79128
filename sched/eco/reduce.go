package eco

import (
	"cmp"
	"slices"
)

// bestReduced tries, in each class, the host that needs the smallest cuts to
// take vm, and keeps the one that leaves the most income.
func (p *Pool) bestReduced(vm *VM) (best *host, bestOffer Offer) {
	need := p.leastNeeds(vm)
	for _, group := range p.groups {
		h := group.emptiest(need, vm.Constraints)
		if h == nil {
			continue
		}
		offer := h.offer(vm)
		guests := append(slices.Clone(h.guests), &guest{VM: *vm})
		offer.Method, offer.AddedIncome = Reduced, 0
		for i, share := range shares(guests, -offer.SpareMilliCPU) {
			g := guests[i]
			offer.AddedIncome += g.Customer.Price(g.Needs.MilliCPU, share) - g.Customer.Price(g.Needs.MilliCPU, g.granted)
			offer.MilliCPU = share // the newcomer is last
		}
		// CPU that only changes hands at one price must not be refused for rounding.
		if offer.AddedIncome < 0 && offer.AddedIncome > -1e-9 {
			offer.AddedIncome = 0
		}
		if best == nil || offer.Compare(bestOffer) < 0 {
			best, bestOffer = h, offer
		}
	}
	return best, bestOffer
}

// shares returns each guest's CPU once shortfall has been cut from their needs.
// It takes the utility steps that lose the least income per vCPU first, and takes
// each whole, since a VM loses a step's utility for any part of it.
func shares(guests []*guest, shortfall int64) []int64 {
	type cut struct {
		guest int
		keeps int64
		loss  float64
	}
	granted := make([]int64, len(guests))
	var cuts []cut
	for i, g := range guests {
		granted[i] = g.Needs.MilliCPU
		if g.Customer != nil && shortfall > 0 {
			for step, loss := range g.Customer.losses {
				cuts = append(cuts, cut{i, g.Customer.steps[step].keeps(g.Needs.MilliCPU), loss})
			}
		}
	}
	slices.SortStableFunc(cuts, func(a, b cut) int { return cmp.Compare(a.loss, b.loss) })
	for _, c := range cuts {
		taken := min(shortfall, granted[c.guest]-c.keeps)
		granted[c.guest] -= taken
		shortfall -= taken
	}
	return granted
}

// shrinksTo takes a guest whose share is unknown to have all that it needs.
func (g *guest) shrinksTo(milliCPU int64) bool {
	return milliCPU < g.granted || g.granted == unknownShare && milliCPU < g.Needs.MilliCPU
}

// reshare divides the CPU of a host that is, or just was, short of it.
func (p *Pool) reshare(actions []Action, h *host) []Action {
	shortfall := -h.spareCPU()
	if shortfall <= 0 && !h.cut {
		return actions
	}
	h.cut = shortfall > 0
	granted := shares(h.guests, shortfall)
	// Shrinking comes first, so that the host is never over its capacity in between.
	for _, shrinking := range []bool{true, false} {
		for i, g := range h.guests {
			if granted[i] != g.granted && g.shrinksTo(granted[i]) == shrinking {
				g.granted = granted[i]
				actions = p.act(actions, h, Action{Kind: Resize, VM: g.ID, MilliCPU: g.granted})
			}
		}
	}
	return actions
}
