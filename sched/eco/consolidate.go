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

// A consolidation is one round of migration.
type consolidation struct {
	*books
	now       time.Time
	lifetimes *lifetimes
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
			actions, moved[g] = c.migrate(actions, c.now, g, targets[i]), true
		}
		budget -= len(plan.guests)
	}
	return actions
}

func (c *consolidation) proposals(p *Pool, budget int) []proposal {
	var worthwhile []proposal
	least := minSavingWh(budget)
	propose := func(from *host, guests []*guest) bool {
		before := len(worthwhile)
		for _, mayWake := range []bool{true, false} {
			plan := proposal{from: from, guests: guests, mayWake: mayWake}
			var targets []*host
			targets, plan.savingWh = c.weigh(plan)
			if plan.savingWh >= least {
				worthwhile = append(worthwhile, plan)
			}
			if !slices.ContainsFunc(targets, func(h *host) bool { return len(h.guests) == 0 }) {
				break // forbidding what was not done changes nothing
			}
		}
		return len(worthwhile) > before
	}
	for _, h := range p.hosts {
		if len(h.guests) == 0 || h.cut || h.cordoned {
			continue
		}
		// No plan saves more than the source stops drawing, which rules most out cheaply.
		if len(h.guests) <= budget && h.watts()*savingHorizon >= least*float64(len(h.guests)) {
			propose(h, h.largestFirst())
		}
		// If a guest is not worth moving, nor is one of the same size that will end sooner.
		var refused []Resources
		for _, g := range c.singles(h, least) {
			if !slices.Contains(refused, g.Needs) && !propose(h, []*guest{g}) && g.Constraints == nil {
				refused = append(refused, g.Needs)
			}
		}
	}
	return worthwhile
}

// singles returns the guests of h that might save leastWh by moving alone, those that will stay longest first.
func (c *consolidation) singles(h *host, leastWh float64) []*guest {
	if len(h.guests) == 1 {
		return nil // moving it empties the host, which is a plan already
	}
	var guests []*guest
	watts := h.watts()
	for _, g := range h.guests {
		_, without := h.group.class.cheapest(h.used.MilliCPU - g.Needs.MilliCPU)
		if (watts-without)*savingHorizon >= leastWh && (watts-without)*c.lifetimes.remaining(c.now, g) >= leastWh && !c.now.Before(g.heldUntil) {
			guests = append(guests, g)
		}
	}
	slices.SortStableFunc(guests, func(a, b *guest) int { return cmp.Compare(b.hoursLeft, a.hoursLeft) })
	return guests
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
		to := destination(c.pools, g, plan.mayWake)
		if to == nil || c.now.Before(g.heldUntil) {
			return nil, 0
		}
		_, loaded := to.group.class.cheapest(to.used.MilliCPU + g.Needs.MilliCPU)
		added := loaded - to.watts()
		if !to.on {
			idleSaved -= to.watts()
		}
		_, before := from.group.class.cheapest(load)
		load -= g.Needs.MilliCPU
		_, after := from.group.class.cheapest(load)
		hours := c.lifetimes.remaining(c.now, g)
		savingWh += (before-after-added)*hours - from.group.pool.opts.MigrationWhPerGiB*float64(g.Needs.Memory)/GiB
		longest, targets = max(longest, hours), append(targets, to)
		if len(targets) < len(plan.guests) {
			defer to.reserve(*g)()
		}
	}
	if load == 0 {
		_, idle := from.group.class.cheapest(0)
		idleSaved += idle
	}
	return targets, (savingWh + idleSaved*longest) / float64(len(targets))
}

// reserve holds room on h for a copy of a guest until undo is called.
func (h *host) reserve(g guest) (undo func()) {
	wasOn := h.on
	h.unlist()
	h.admit(&g)
	if !wasOn {
		h.wake(0)
	}
	h.list()
	return func() {
		h.unlist()
		h.evict(&g)
		h.on = wasOn
		h.list()
	}
}
