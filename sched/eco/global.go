package eco

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"
)

// A Sector is a Placer that a Global scheduler can delegate to: a Pool, another
// Global, or a client for one that runs elsewhere.
type Sector interface {
	Placer
	// Quote returns the offer that Place would take now, and books nothing.
	Quote(vm VM) (Offer, error)
	// Summary returns the free capacity per level.
	Summary() Summary
}

// A Global scheduler hands each VM to the best of its sectors. Their summaries
// say which are worth asking, and the sector that is chosen checks and books the
// host itself, so a stale summary can cost energy but never overbook.
type Global struct {
	fleet
	sectors   []Sector
	mu        sync.Mutex
	summaries []Summary
	// owners holds each VM's sector, or inFlight while a call works on it.
	owners map[string]int
	// gate is held for reading by calls about one VM, and for writing while VMs may change sector or hosts change.
	gate sync.RWMutex
	// leaves are the sectors at any depth that are not a Global, and nested those that are.
	leaves    []leaf
	nested    []*Global
	lifetimes lifetimes
	// turn is the leaf that Maintain starts with.
	turn int
}

const inFlight = -1

// NewGlobal returns a scheduler over distinct, empty sectors. From then on they
// take VMs only through it.
func NewGlobal(sectors ...Sector) (*Global, error) {
	if len(sectors) == 0 || slices.Contains(sectors, nil) {
		return nil, fmt.Errorf("%w: a global scheduler needs sectors", ErrInvalid)
	}
	g := &Global{sectors: slices.Clone(sectors), summaries: make([]Summary, len(sectors)), owners: map[string]int{}}
	for i := range sectors {
		g.refresh(i)
		g.addLeaves(i)
	}
	g.owner = g
	shared := newCensus()
	for _, l := range g.leaves {
		if p, ok := l.sector.(*Pool); ok {
			p.join(shared)
		}
	}
	return g, nil
}

func (g *Global) refresh(sector int) {
	summary := g.sectors[sector].Summary()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.summaries[sector] = summary
}

// Summary adds up the summaries last seen of the sectors.
func (g *Global) Summary() Summary {
	g.mu.Lock()
	defer g.mu.Unlock()
	var total Summary
	for _, summary := range g.summaries {
		for _, level := range summary.Levels {
			total.add(level)
		}
	}
	return total
}

// A prospect is a sector with the best efficiency that its summary allows a VM.
type prospect struct {
	sector      int
	wattsPerCPU float64
}

// prospects lists all sectors, best first: one whose summary shows no room may still cut CPU.
func (g *Global) prospects(need Resources) []prospect {
	prospects := make([]prospect, len(g.sectors))
	g.mu.Lock()
	for i, summary := range g.summaries {
		prospects[i] = prospect{i, math.Inf(1)}
		for _, level := range summary.Levels {
			if level.Largest.Covers(need) {
				prospects[i].wattsPerCPU = min(prospects[i].wattsPerCPU, level.WattsPerCPU)
			}
		}
	}
	g.mu.Unlock()
	slices.SortStableFunc(prospects, func(a, b prospect) int { return cmp.Compare(a.wattsPerCPU, b.wattsPerCPU) })
	return prospects
}

// best asks the prospects in turn until none that is left can do better, and
// returns the winner's position among them. A sector that fails is passed over.
func (g *Global) best(vm VM, prospects []prospect) (int, Offer, error) {
	winner, best, reason := -1, Offer{}, TooLarge
	var failures error
	for i, p := range prospects {
		if winner >= 0 && best.Method != Reduced && leastRateShare*p.wattsPerCPU > best.rate() {
			break
		}
		offer, err := g.sectors[p.sector].Quote(vm)
		if rejected, ok := errors.AsType[*RejectedError](err); ok {
			reason = mergeReasons(reason, rejected.Reason)
		} else if err != nil {
			failures = errors.Join(failures, err)
		} else if winner < 0 || offer.Compare(best) < 0 {
			winner, best = i, offer
		}
	}
	if winner < 0 {
		return 0, Offer{}, cmp.Or(failures, error(&RejectedError{vm.ID, reason}))
	}
	return winner, best, nil
}

// Quote returns the best of the sectors' offers.
func (g *Global) Quote(vm VM) (Offer, error) {
	if err := vm.check(); err != nil {
		return Offer{}, err
	}
	g.gate.RLock()
	defer g.gate.RUnlock()
	_, offer, err := g.best(vm, g.prospects(vm.Needs))
	return offer, err
}

// Place hands vm to the sector with the best offer, or to the next best if
// another call takes that room first.
func (g *Global) Place(now time.Time, vm VM) (Placement, error) {
	if err := vm.check(); err != nil {
		return Placement{}, err
	}
	g.gate.RLock()
	defer g.gate.RUnlock()
	if !g.claim(vm.ID) {
		return Placement{}, fmt.Errorf("VM %q is %w", vm.ID, ErrPlaced)
	}
	sector, placement, err := g.delegate(now, vm)
	g.setOwner(vm.ID, sector, err == nil)
	return placement, err
}

func (g *Global) delegate(now time.Time, vm VM) (int, Placement, error) {
	prospects := g.prospects(vm.Needs)
	for {
		winner, _, err := g.best(vm, prospects)
		if err != nil {
			return 0, Placement{}, err
		}
		sector := prospects[winner].sector
		placement, err := g.sectors[sector].Place(now, vm)
		g.refresh(sector)
		// After any other error the sector may hold the VM, so no second one is tried.
		if _, rejected := errors.AsType[*RejectedError](err); !rejected || len(prospects) == 1 {
			return sector, placement, err
		}
		prospects = slices.Delete(prospects, winner, winner+1)
	}
}

func (g *Global) claim(id string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, taken := g.owners[id]
	if !taken {
		g.owners[id] = inFlight
	}
	return !taken
}

func (g *Global) setOwner(id string, sector int, placed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if placed {
		g.owners[id] = sector
	} else {
		delete(g.owners, id)
	}
}

// Release passes the call to the sector that holds the VM.
func (g *Global) Release(now time.Time, id string) ([]Action, error) {
	g.gate.RLock()
	defer g.gate.RUnlock()
	g.mu.Lock()
	sector, known := g.owners[id]
	if known {
		g.owners[id] = inFlight
	}
	g.mu.Unlock()
	if !known || sector == inFlight {
		return nil, fmt.Errorf("VM %q is %w", id, ErrNotPlaced)
	}
	actions, err := g.sectors[sector].Release(now, id)
	g.refresh(sector)
	g.setOwner(id, sector, err != nil && !errors.Is(err, ErrNotPlaced))
	return actions, err
}
