package eco

import (
	"fmt"
	"slices"
	"sort"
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
	fleet
	opts Options
	// sector is the path of its first host.
	sector    string
	mu        sync.Mutex
	hosts     []*host
	byName    map[string]*host
	groups    []*group // most efficient first
	byClass   map[*Class]*group
	guests    map[string]*guest
	census    *census
	history   tallies
	lifetimes lifetimes
	// sequence counts actions, and serial the times that a host was added or woken.
	sequence uint64
	serial   int64
}

// NewPool returns a scheduler for hosts, which are empty and have distinct names.
func NewPool(hosts []Host, opts Options) (*Pool, error) {
	if err := checkHosts(hosts); err != nil {
		return nil, err
	}
	if opts.IdleTimeout < 0 || !(opts.MigrationWhPerGiB >= 0) {
		return nil, fmt.Errorf("%w: negative option", ErrInvalid)
	}
	p := newPool(hosts[0].Sector, opts, newCensus())
	for _, h := range hosts {
		p.add(h)
	}
	return p, nil
}

func newPool(sector string, opts Options, c *census) *Pool {
	p := &Pool{opts: opts, sector: sector, byName: map[string]*host{}, byClass: map[*Class]*group{}, guests: map[string]*guest{}, census: c, history: tallies{}}
	p.owner = p
	return p
}

func (p *Pool) add(given Host) {
	p.serial++
	h := &host{name: given.Name, group: p.groupOf(given.Class), position: p.serial}
	p.hosts, p.byName[h.name] = append(p.hosts, h), h
	h.list()
}

func (p *Pool) groupOf(class *Class) *group {
	if g := p.byClass[class]; g != nil {
		return g
	}
	g := &group{pool: p, class: class, count: p.census.countOf(class)}
	if p.opts.TopFrequency {
		g.class, _ = NewClass(class.name, class.capacity, class.states[0]) // part of a valid class
	}
	i := sort.Search(len(p.groups), func(i int) bool { return p.groups[i].class.wattsPerCPU > g.class.wattsPerCPU })
	p.groups, p.byClass[class] = slices.Insert(p.groups, i, g), g
	return g
}

// remove takes out an empty host.
func (p *Pool) remove(h *host) {
	h.unlist()
	delete(p.byName, h.name)
	p.hosts = slices.DeleteFunc(p.hosts, func(other *host) bool { return other == h })
	if h.group.hosts == 0 {
		delete(p.byClass, h.group.count.class)
		p.groups = slices.DeleteFunc(p.groups, func(g *group) bool { return g == h.group })
	}
}

func errSameName(name string) error {
	return fmt.Errorf("%w: two hosts are called %q", ErrInvalid, name)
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
			return errSameName(h.Name)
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
	g := p.book(now, vm, offer.MilliCPU)
	return Placement{offer, p.settle(nil, now, h, func() { h.admit(g) })}, nil
}

// Adopt books a VM that has been running on the named host since the given
// time, whatever its Constraints or a cordon say. A program that restarts uses it
// to rebuild the books. The host counts as on, and its frequency is left for
// Maintain to set once all of its VMs are known.
func (p *Pool) Adopt(since time.Time, vm VM, hostName string) ([]Action, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkNew(vm); err != nil {
		return nil, err
	}
	h := p.byName[hostName]
	if h == nil {
		return nil, errNoHost(hostName)
	}
	if need := p.leastNeeds(&vm); !h.room().Covers(need) {
		return nil, &RejectedError{vm.ID, shortage(h.room(), need)}
	}
	g := p.book(since, vm, vm.Needs.MilliCPU)
	p.census.advance(since)
	h.change(func() {
		h.foundOn(since)
		h.admit(g)
	})
	var actions []Action
	if h.state != unknownState {
		actions = p.setFrequency(actions, h)
	}
	return p.reshare(actions, h), nil
}

func (p *Pool) checkNew(vm VM) error {
	if p.guests[vm.ID] != nil {
		return fmt.Errorf("VM %q is %w", vm.ID, ErrPlaced)
	}
	return vm.check()
}

func (p *Pool) book(since time.Time, vm VM, granted int64) *guest {
	vm.Constraints = vm.Constraints.clone()
	g := &guest{VM: vm, granted: granted, floor: p.leastNeeds(&vm).MilliCPU, since: since}
	p.guests[vm.ID] = g
	p.census.noteSize(granted)
	return g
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

// Maintain implements Maintainer. It also repeats what Failed and Adopt left
// undone. It takes time linear in the number of VMs.
func (p *Pool) Maintain(now time.Time, migrations int) []Action {
	b, unlock := p.lock()
	defer unlock()
	actions := (&consolidation{books: b, now: now, lifetimes: &p.lifetimes}).run(migrations)
	p.census.advance(now)
	for _, h := range p.hosts {
		if h.on && h.stale || p.idledOut(now, h) {
			h.change(func() { actions = p.align(actions, now, h) })
		}
	}
	return actions
}

// settle changes who is on h, and appends the actions that follow from it.
func (p *Pool) settle(actions []Action, now time.Time, h *host, change func()) []Action {
	p.census.advance(now)
	h.unlist()
	defer h.list()
	change()
	if !h.on {
		h.wake(0)
		actions = p.act(actions, h, Action{Kind: PowerOn})
	}
	h.idleSince = now
	return p.align(actions, now, h)
}

// align appends the actions that bring a running host's power, frequency and shares into line with its guests.
func (p *Pool) align(actions []Action, now time.Time, h *host) []Action {
	h.stale = false
	if p.idledOut(now, h) {
		h.on, h.cut = false, false
		return p.act(actions, h, Action{Kind: PowerOff})
	}
	return p.reshare(p.setFrequency(actions, h), h)
}

func (p *Pool) setFrequency(actions []Action, h *host) []Action {
	class := h.group.class
	if len(class.states) == 1 {
		return actions
	}
	state, _ := class.cheapest(h.used.MilliCPU)
	if state == h.state {
		return actions
	}
	h.state = state
	return p.act(actions, h, Action{Kind: SetFrequency, State: state, MHz: class.states[state].MHz, Speed: class.states[state].Speed})
}

func (p *Pool) idledOut(now time.Time, h *host) bool {
	return h.on && !h.cordoned && len(h.guests) == 0 && now.Sub(h.idleSince) >= p.opts.IdleTimeout
}

func (p *Pool) act(actions []Action, h *host, action Action) []Action {
	p.sequence++
	action.Host, action.Sequence = h.name, p.sequence
	return append(actions, action)
}
