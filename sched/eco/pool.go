package eco

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Options tune a Pool. The zero value is a good start.
type Options struct {
	// IdleTimeout is how long an empty host stays on, which saves boots. With 0
	// Release powers it off; otherwise Maintain does.
	IdleTimeout time.Duration
	// TopFrequency keeps every running host at its fastest state.
	TopFrequency bool
	// NeverReduce rejects a VM rather than cut anybody's CPU.
	NeverReduce bool
	// MigrationWhPerGiB is the energy of moving a VM, by its memory. A migration must be expected to repay it.
	MigrationWhPerGiB float64
	// Isolated keeps a Global scheduler from migrating VMs into or out of the pool.
	Isolated bool
}

// A Pool is the local scheduler: it keeps the books of a set of hosts. Placing
// and releasing take time logarithmic in their number.
type Pool struct {
	opts      Options
	mu        sync.Mutex
	hosts     []host
	byName    map[string]*host
	groups    []*group // most efficient first
	guests    map[string]*guest
	history   tallies
	lifetimes lifetimes
	sequence  uint64
}

// NewPool returns a scheduler for hosts, which are empty and have distinct names.
func NewPool(hosts []Host, opts Options) (*Pool, error) {
	if err := checkHosts(hosts); err != nil {
		return nil, err
	}
	if opts.IdleTimeout < 0 || !(opts.MigrationWhPerGiB >= 0) {
		return nil, fmt.Errorf("%w: negative option", ErrInvalid)
	}
	p := &Pool{opts: opts, hosts: make([]host, len(hosts)), byName: make(map[string]*host, len(hosts)), guests: map[string]*guest{}, history: tallies{}}
	groups := map[*Class]*group{}
	for i, given := range hosts {
		g := groups[given.Class]
		if g == nil {
			g = &group{pool: p, class: given.Class}
			if opts.TopFrequency {
				g.class, _ = NewClass(g.class.name, g.class.capacity, g.class.states[0]) // part of a valid class
			}
			groups[given.Class], p.groups = g, append(p.groups, g)
		}
		p.hosts[i] = host{name: given.Name, group: g, position: int64(i)}
		p.hosts[i].list()
		p.byName[given.Name] = &p.hosts[i]
	}
	slices.SortStableFunc(p.groups, func(a, b *group) int { return cmp.Compare(a.class.wattsPerCPU, b.class.wattsPerCPU) })
	return p, nil
}

func checkHosts(hosts []Host) error {
	if len(hosts) == 0 {
		return fmt.Errorf("%w: no hosts", ErrInvalid)
	}
	seen := make(map[string]bool, len(hosts))
	for _, h := range hosts {
		if h.Class == nil || len(h.Class.states) == 0 {
			return fmt.Errorf("%w: host %q has no class from NewClass", ErrInvalid, h.Name)
		}
		if seen[h.Name] {
			return fmt.Errorf("%w: two hosts are called %q", ErrInvalid, h.Name)
		}
		seen[h.Name] = true
	}
	return nil
}

// Quote returns the offer that Place would take, and books nothing.
func (p *Pool) Quote(vm VM) (Offer, error) {
	if err := vm.check(); err != nil {
		return Offer{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	_, offer, err := p.choose(&vm)
	return offer, err
}

// Place books the best offer for vm, in the order of Offer.Compare.
func (p *Pool) Place(now time.Time, vm VM) (Placement, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkNew(vm); err != nil {
		return Placement{}, err
	}
	h, offer, err := p.choose(&vm)
	if err != nil {
		return Placement{}, err
	}
	return Placement{offer, p.book(now, h, vm, offer.MilliCPU)}, nil
}

// Adopt books a VM that has been running on the named host since the given
// time. A program that restarts uses it to rebuild the books.
func (p *Pool) Adopt(since time.Time, vm VM, hostName string) ([]Action, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkNew(vm); err != nil {
		return nil, err
	}
	h := p.byName[hostName]
	if h == nil {
		return nil, fmt.Errorf("%w: no host is called %q", ErrInvalid, hostName)
	}
	if need := p.leastNeeds(&vm); !h.room().Covers(need) {
		return nil, &RejectedError{vm.ID, shortage(h.room(), need)}
	}
	return p.book(since, h, vm, vm.Needs.MilliCPU), nil
}

func (p *Pool) checkNew(vm VM) error {
	if p.guests[vm.ID] != nil {
		return fmt.Errorf("VM %q is %w", vm.ID, ErrPlaced)
	}
	return vm.check()
}

func (p *Pool) book(now time.Time, h *host, vm VM, granted int64) []Action {
	g := &guest{VM: vm, granted: granted, floor: p.leastNeeds(&vm).MilliCPU, since: now}
	p.guests[vm.ID] = g
	return p.settle(nil, now, h, func() { h.admit(g) })
}

// Release frees a VM's resources. Its neighbours get back CPU that was cut, and
// its host slows down or powers off if it can.
func (p *Pool) Release(now time.Time, id string) ([]Action, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	g := p.guests[id]
	if g == nil {
		return nil, fmt.Errorf("VM %q is %w", id, ErrNotPlaced)
	}
	delete(p.guests, id)
	p.history.of(shapeOf(g.Needs)).ended[ageBin(now.Sub(g.since))]++
	return p.settle(nil, now, g.host, func() { g.host.evict(g) }), nil
}

// Maintain implements Maintainer. It takes time linear in the number of VMs.
func (p *Pool) Maintain(now time.Time, migrations int) []Action {
	p.mu.Lock()
	defer p.mu.Unlock()
	actions := (&consolidation{now: now, pools: []*Pool{p}, lifetimes: &p.lifetimes}).run(migrations)
	for i := range p.hosts {
		if h := &p.hosts[i]; p.idledOut(now, h) {
			h.unlist()
			actions = p.powerOff(actions, h)
			h.list()
		}
	}
	return actions
}

// settle changes who is on h, and appends the actions that bring its power,
// shares and frequency into line.
func (p *Pool) settle(actions []Action, now time.Time, h *host, change func()) []Action {
	h.unlist()
	defer h.list()
	change()
	if !h.on {
		h.on = true
		actions = p.act(actions, h, Action{Kind: PowerOn})
	}
	if len(h.guests) == 0 {
		h.idleSince, h.cut = now, false
		if p.idledOut(now, h) {
			return p.powerOff(actions, h)
		}
	}
	class := h.group.class
	if len(class.states) > 1 {
		if state, _ := class.cheapest(h.used.MilliCPU); state != h.state {
			h.state = state
			actions = p.act(actions, h, Action{Kind: SetFrequency, State: state, MHz: class.states[state].MHz, Speed: class.states[state].Speed})
		}
	}
	return p.reshare(actions, h)
}

func (p *Pool) idledOut(now time.Time, h *host) bool {
	return h.on && len(h.guests) == 0 && now.Sub(h.idleSince) >= p.opts.IdleTimeout
}

func (p *Pool) powerOff(actions []Action, h *host) []Action {
	h.on, h.state = false, 0
	return p.act(actions, h, Action{Kind: PowerOff})
}

func (p *Pool) act(actions []Action, h *host, action Action) []Action {
	p.sequence++
	action.Host, action.Sequence = h.name, p.sequence
	return append(actions, action)
}
