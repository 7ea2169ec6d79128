package eco

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// maxSectorDepth bounds the parts of a Host's Sector path.
const maxSectorDepth = 32

// NewSectors builds the tree that the hosts' Sector paths describe, with a Pool for each path.
func NewSectors(hosts []Host, opts Options) (*Global, error) {
	if err := checkHosts(hosts); err != nil {
		return nil, err
	}
	return newSubtree(hosts, opts, 0)
}

func newSubtree(hosts []Host, opts Options, depth int) (*Global, error) {
	if depth >= maxSectorDepth {
		return nil, fmt.Errorf("%w: sectors nest more than %d deep", ErrInvalid, maxSectorDepth)
	}
	parts := map[string][]Host{}
	for _, h := range hosts {
		var name string
		name, h.Sector, _ = strings.Cut(h.Sector, "/")
		parts[name] = append(parts[name], h)
	}
	var sectors []Sector
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		var sector Sector
		var err error
		if slices.ContainsFunc(parts[name], func(h Host) bool { return h.Sector != "" }) {
			sector, err = newSubtree(parts[name], opts, depth+1)
		} else {
			sector, err = NewPool(parts[name], opts)
		}
		if err != nil {
			return nil, err
		}
		sectors = append(sectors, sector)
	}
	return NewGlobal(sectors...)
}

// A leaf is a sector at the bottom of a tree, with the way up from it.
type leaf struct {
	sector Sector
	path   []branch
}

type branch struct {
	parent *Global
	sector int
}

func (g *Global) addLeaves(sector int) {
	below := []leaf{{sector: g.sectors[sector]}}
	if child, ok := g.sectors[sector].(*Global); ok {
		below, g.nested = child.leaves, append(append(g.nested, child), child.nested...)
	}
	for _, l := range below {
		g.leaves = append(g.leaves, leaf{l.sector, append(slices.Clone(l.path), branch{g, sector})})
	}
}

// record tells every scheduler above l that a VM has come or gone.
func (l leaf) record(id string, placed bool) {
	for _, b := range l.path {
		b.parent.setOwner(id, b.sector, placed)
	}
}

func (l leaf) refresh() {
	for _, b := range l.path {
		b.parent.refresh(b.sector)
	}
}

// Adopt is Pool.Adopt on whichever Pool in the tree has the host.
func (g *Global) Adopt(since time.Time, vm VM, hostName string) ([]Action, error) {
	g.gate.RLock()
	defer g.gate.RUnlock()
	for _, l := range g.leaves {
		if p, ok := l.sector.(*Pool); ok && p.byName[hostName] != nil {
			if !g.claim(vm.ID) {
				return nil, fmt.Errorf("VM %q is %w", vm.ID, ErrPlaced)
			}
			actions, err := p.Adopt(since, vm, hostName)
			l.record(vm.ID, err == nil)
			l.refresh()
			return actions, err
		}
	}
	return nil, fmt.Errorf("%w: no host is called %q", ErrInvalid, hostName)
}

// Maintain consolidates the tree's Pools as one, but for the Isolated. What is
// left of the budget goes to the other Maintainers, which take turns at being
// first. It refreshes all summaries.
func (g *Global) Maintain(now time.Time, migrations int) []Action {
	for _, scheduler := range append([]*Global{g}, g.nested...) {
		scheduler.gate.Lock()
		defer scheduler.gate.Unlock()
	}
	actions := g.consolidate(now, migrations)
	migrations -= countMigrations(actions)
	g.turn++
	for i := range g.leaves {
		l, budget := g.leaves[(g.turn+i)%len(g.leaves)], migrations
		if l.joined() != nil {
			budget = 0
		}
		if m, ok := l.sector.(Maintainer); ok {
			more := m.Maintain(now, budget)
			actions, migrations = append(actions, more...), migrations-countMigrations(more)
		}
		l.refresh()
	}
	return actions
}

// joined returns the leaf's Pool if VMs may migrate into and out of it.
func (l leaf) joined() *Pool {
	if p, ok := l.sector.(*Pool); ok && !p.opts.Isolated {
		return p
	}
	return nil
}

func (g *Global) consolidate(now time.Time, budget int) []Action {
	leaves := map[*Pool]leaf{}
	c := consolidation{now: now, lifetimes: &g.lifetimes, crossed: func(id string, from, to *Pool) {
		leaves[from].record(id, false)
		leaves[to].record(id, true)
	}}
	for _, l := range g.leaves {
		if p := l.joined(); p != nil && leaves[p].sector == nil {
			p.mu.Lock()
			defer p.mu.Unlock()
			leaves[p], c.pools = l, append(c.pools, p)
		}
	}
	return c.run(budget)
}

func countMigrations(actions []Action) (n int) {
	for _, action := range actions {
		if action.Kind == Migrate {
			n++
		}
	}
	return n
}
