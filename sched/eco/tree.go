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
		name, _ := cutPath(h.Sector, depth)
		parts[name] = append(parts[name], h)
	}
	goesDeeper := func(h Host) bool {
		_, rest := cutPath(h.Sector, depth)
		return rest != ""
	}
	var sectors []Sector
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		var sector Sector
		var err error
		if slices.ContainsFunc(parts[name], goesDeeper) {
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

// cutPath returns the part of a path at a depth, and what follows it.
func cutPath(path string, depth int) (name, rest string) {
	rest = path
	for range depth + 1 {
		name, rest, _ = strings.Cut(rest, "/")
	}
	return name, rest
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
	return nil, errNoHost(hostName)
}

// Maintain consolidates the tree's Pools as one, but for the Isolated. What is
// left of the budget goes to the other Maintainers, which take turns at being
// first. It refreshes all summaries.
func (g *Global) Maintain(now time.Time, migrations int) []Action {
	defer g.closeGates()()
	b, unlock := g.lockPools()
	b.pools = b.joined()
	actions := (&consolidation{books: b, now: now, lifetimes: &g.lifetimes}).run(migrations)
	unlock()
	migrations -= countMigrations(actions)
	g.turn++
	for i := range g.leaves {
		l, budget := g.leaves[(g.turn+i)%len(g.leaves)], migrations
		if p, ok := l.sector.(*Pool); ok && !p.opts.Isolated {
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

// closeGates waits for the calls about single VMs anywhere in the tree, and holds off new ones.
func (g *Global) closeGates() (open func()) {
	tree := append([]*Global{g}, g.nested...)
	for _, scheduler := range tree {
		scheduler.gate.Lock()
	}
	return func() {
		for _, scheduler := range tree {
			scheduler.gate.Unlock()
		}
	}
}

// lockPools returns the books of the tree's Pools. The gates must be closed.
func (g *Global) lockPools() (*books, func()) {
	b, leaves := &books{}, map[*Pool]leaf{}
	include := func(l leaf) {
		if p, ok := l.sector.(*Pool); ok && leaves[p].sector == nil {
			p.mu.Lock()
			leaves[p], b.pools = l, append(b.pools, p)
		}
	}
	for _, l := range g.leaves {
		include(l)
	}
	b.crossed = func(id string, from, to *Pool) {
		leaves[from].record(id, false)
		leaves[to].record(id, true) // a nil pool has no schedulers above it
	}
	b.poolFor = func(sector string) *Pool {
		if i := slices.IndexFunc(b.pools, func(p *Pool) bool { return p.sector == sector }); i >= 0 {
			return b.pools[i]
		}
		p := newPool(sector, b.pools[0].opts, b.pools[0].census)
		include(g.addSector(p))
		return p
	}
	return b, func() {
		for p := range leaves {
			p.mu.Unlock()
		}
	}
}

// addSector puts p directly below g. The shape of a tree bears only on how many sectors are asked for a quote.
func (g *Global) addSector(p *Pool) leaf {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sectors, g.summaries = append(g.sectors, p), append(g.summaries, Summary{})
	g.addLeaves(len(g.sectors) - 1)
	return g.leaves[len(g.leaves)-1]
}

func (g *Global) lock() (*books, func()) {
	open := g.closeGates()
	b, unlock := g.lockPools()
	return b, func() {
		unlock()
		for _, l := range g.leaves {
			if _, local := l.sector.(*Pool); local {
				l.refresh()
			}
		}
		open()
	}
}

func countMigrations(actions []Action) (n int) {
	for _, action := range actions {
		if action.Kind == Migrate {
			n++
		}
	}
	return n
}
