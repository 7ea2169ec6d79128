package eco

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// books are one or more pools, locked together for work that may span them.
type books struct {
	pools []*Pool
	// crossed is told of each VM that changes pool, or with a nil to, is dropped.
	crossed func(id string, from, to *Pool)
	// poolFor returns the pool that takes the hosts of a sector.
	poolFor func(sector string) *Pool
}

func (p *Pool) lock() (*books, func()) {
	p.mu.Lock()
	return &books{[]*Pool{p}, func(string, *Pool, *Pool) {}, func(string) *Pool { return p }}, p.mu.Unlock
}

func errNoHost(name string) error { return fmt.Errorf("%w: no host is called %q", ErrInvalid, name) }

// host returns nil if there is none of that name.
func (b *books) host(name string) *host {
	for _, p := range b.pools {
		if h := p.byName[name]; h != nil {
			return h
		}
	}
	return nil
}

// reachable returns the pools that VMs may migrate to from p.
func (b *books) reachable(p *Pool) []*Pool {
	if p.opts.Isolated {
		return []*Pool{p}
	}
	return b.joined()
}

// joined returns the pools that exchange VMs.
func (b *books) joined() []*Pool {
	return slices.DeleteFunc(slices.Clone(b.pools), func(p *Pool) bool { return p.opts.Isolated })
}

// destination returns the best host among pools for all that g needs, or nil.
func destination(pools []*Pool, g *guest, mayWake bool) *host {
	var to choice
	for _, p := range pools {
		p.considerWhole(&to, &g.VM, mayWake)
	}
	return to.host
}

// largestFirst returns the guests of h in the order in which they pack best.
func (h *host) largestFirst() []*guest {
	return slices.SortedFunc(slices.Values(h.guests), func(a, b *guest) int {
		return cmp.Or(cmp.Compare(b.Needs.MilliCPU, a.Needs.MilliCPU), cmp.Compare(a.ID, b.ID))
	})
}

// migrate readies the target, moves g, and lets the source slow down or power off.
func (b *books) migrate(actions []Action, now time.Time, g *guest, to *host) []Action {
	from, stays := g.host, *g
	source, target := from.group.pool, to.group.pool
	from.guests[g.slot] = &stays // holds the room on the source until the move is done
	b.handOver(g, source, target)
	g.granted = g.Needs.MilliCPU
	actions = target.settle(actions, now, to, func() { to.admit(g) })
	actions = target.act(actions, to, Action{Kind: Migrate, VM: g.ID, From: from.name})
	if stays.granted != g.granted {
		actions = target.act(actions, to, Action{Kind: Resize, VM: g.ID, MilliCPU: g.granted})
	}
	return source.settle(actions, now, from, func() { from.evict(&stays) })
}

// handOver enters a guest that is between hosts in the books of its new pool.
func (b *books) handOver(g *guest, source, target *Pool) {
	if source != target {
		delete(source.guests, g.ID)
		target.guests[g.ID], g.floor = g, target.leastNeeds(&g.VM).MilliCPU
		b.crossed(g.ID, source, target)
	}
}

// drop forgets a VM that has lost its host. It has not ended, so it says nothing about lifetimes.
func (b *books) drop(g *guest) VM {
	h := g.host
	h.change(func() { h.evict(g) })
	h.stale = true
	delete(h.group.pool.guests, g.ID)
	b.crossed(g.ID, h.group.pool, nil)
	return g.VM
}

func (b *books) dropAll(h *host) (lost []VM) {
	for _, g := range h.largestFirst() {
		lost = append(lost, b.drop(g))
	}
	return lost
}
