package eco

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// savingHorizon is how many hours ahead a migration's saving counts. Beyond
	// it, arrivals and departures will have rearranged the hosts anyway.
	savingHorizon = 12
	// lastMigrationWh is what the only migration left in a budget must save.
	lastMigrationWh = 700
)

// minSavingWh rises as the budget runs low, which keeps some of it for the moves that matter most.
func minSavingWh(budget int) float64 { return lastMigrationWh / math.Sqrt(float64(budget)) }

// A proposal is a set of guests to move off one host: one guest, or all of them.
type proposal struct {
	from    *host
	guests  []*guest
	mayWake bool
	// savingWh is expected per migration.
	savingWh float64
}

// A consolidation is one round of migration among pools, which the caller has locked.
type consolidation struct {
	now       time.Time
	pools     []*Pool
	lifetimes *lifetimes
	// crossed is told of each VM that changes pool.
	crossed func(id string, from, to *Pool)
}

// run makes the migrations that are expected to save the most energy each.
func (c *consolidation) run(budget int) []Action {
	if budget <= 0 {
		return nil
	}
	c.lifetimes.refit(c.now, c.pools)
	var proposals []proposal
	for _, p := range c.pools {
		proposals = append(proposals, c.proposals(p, budget)...)
	}
	slices.SortStableFunc(proposals, func(a, b proposal) int { return cmp.Compare(b.savingWh, a.savingWh) })
	var actions []Action
	moved := map[*guest]bool{}
	for _, plan := range proposals {
		if len(plan.guests) > budget || slices.ContainsFunc(plan.guests, func(g *guest) bool { return moved[g] }) {
			continue
		}
		// Earlier moves have changed the hosts, so the plan is weighed again.
		targets, savingWh := c.weigh(plan)
		if savingWh < minSavingWh(budget) {
			continue
		}
		for i, g := range plan.guests {
			actions, moved[g] = c.migrate(actions, g, targets[i]), true
		}
		budget -= len(plan.guests)
	}
	return actions
}

func (c *consolidation) proposals(p *Pool, budget int) []proposal {
	var worthwhile []proposal
	bestClass := math.Inf(1)
	for _, other := range c.pools {
		bestClass = min(bestClass, other.groups[0].class.wattsPerCPU)
	}
	propose := func(from *host, guests []*guest) {
		for _, mayWake := range []bool{false, true} {
			plan := proposal{from: from, guests: guests, mayWake: mayWake}
			if _, plan.savingWh = c.weigh(plan); plan.savingWh >= minSavingWh(budget) {
				worthwhile = append(worthwhile, plan)
			}
		}
	}
	for i := range p.hosts {
		h := &p.hosts[i]
		if len(h.guests) == 0 || h.cut {
			continue
		}
		guests := slices.Clone(h.guests)
		slices.SortFunc(guests, func(a, b *guest) int {
			return cmp.Or(cmp.Compare(b.Needs.MilliCPU, a.Needs.MilliCPU), cmp.Compare(a.ID, b.ID))
		})
		watts := h.watts()
		// No plan saves more than the source stops drawing, which rules most out cheaply.
		if len(guests) <= budget && watts*savingHorizon >= minSavingWh(budget)*float64(len(guests)) {
			propose(h, guests)
		}
		if len(guests) == 1 || h.group.class.wattsPerCPU == bestClass {
			continue
		}
		for i, g := range guests {
			_, without := h.group.class.cheapest(h.used.MilliCPU - g.Needs.MilliCPU)
			if (watts-without)*c.lifetimes.remaining(c.now, g) >= minSavingWh(budget) {
				propose(h, guests[i:i+1])
			}
		}
	}
	return worthwhile
}

// weigh finds a host for each of a plan's guests and returns the expected saving
// per migration, or 0 if one has nowhere to go. It leaves the books as they were.
func (c *consolidation) weigh(plan proposal) (targets []*host, savingWh float64) {
	from := plan.from
	from.unlist()
	defer from.list()
	// A host's idle draw goes on for as long as any of the guests stays, so it is counted apart.
	load, longest, idleSaved := from.used.MilliCPU, 0.0, 0.0
	for _, g := range plan.guests {
		var to choice
		for _, p := range c.pools {
			p.considerWhole(&to, &g.VM, plan.mayWake)
		}
		if to.host == nil || !plan.leadsDownhill(to.host) {
			return nil, 0
		}
		if !to.host.on {
			_, idle := to.host.group.class.cheapest(0)
			idleSaved, to.offer.AddedWatts = idleSaved-idle, to.offer.AddedWatts-idle
		}
		_, before := from.group.class.cheapest(load)
		load -= g.Needs.MilliCPU
		_, after := from.group.class.cheapest(load)
		hours := c.lifetimes.remaining(c.now, g)
		savingWh += (before-after-to.offer.AddedWatts)*hours - from.group.pool.opts.MigrationWhPerGiB*float64(g.Needs.Memory)/GiB
		longest, targets = max(longest, hours), append(targets, to.host)
		if len(targets) < len(plan.guests) {
			defer to.host.reserve(*g)()
		}
	}
	if load == 0 {
		_, idle := from.group.class.cheapest(0)
		idleSaved += idle
	}
	return targets, (savingWh + idleSaved*longest) / float64(len(targets))
}

// leadsDownhill keeps VMs from going back and forth: they move to a more
// efficient class, or within their own if that empties a host.
func (plan proposal) leadsDownhill(to *host) bool {
	here, there := plan.from.group.class.wattsPerCPU, to.group.class.wattsPerCPU
	return there < here || there == here && len(plan.guests) == len(plan.from.guests)
}

// reserve holds room on h for a copy of a guest until undo is called.
func (h *host) reserve(g guest) (undo func()) {
	wasOn := h.on
	h.unlist()
	h.admit(&g)
	h.on = true
	h.list()
	return func() {
		h.unlist()
		h.evict(&g)
		h.on = wasOn
		h.list()
	}
}

// migrate readies the target, moves g, and lets the source slow down or power off.
func (c *consolidation) migrate(actions []Action, g *guest, to *host) []Action {
	from, stays := g.host, *g
	source, target := from.group.pool, to.group.pool
	from.guests[g.slot] = &stays // holds the room on the source until the move is done
	if source != target {
		delete(source.guests, g.ID)
		target.guests[g.ID], g.floor = g, target.leastNeeds(&g.VM).MilliCPU
		c.crossed(g.ID, source, target)
	}
	actions = target.settle(actions, c.now, to, func() { to.admit(g) })
	actions = target.act(actions, to, Action{Kind: Migrate, VM: g.ID, From: from.name})
	return source.settle(actions, c.now, from, func() { from.evict(&stays) })
}
