package eco

import "time"

// unknownState is that of a host whose frequency has not been set since it was adopted, or since setting it failed.
const unknownState = -1

// A group is a pool's hosts of one class.
type group struct {
	pool  *Pool
	class *Class
	count *classCount
	// awake and asleep index the hosts that are not cordoned.
	awake, asleep index
	// hosts and running count machines; freeCPU and freeRunningCPU sum what they can still give.
	hosts, running          int
	freeCPU, freeRunningCPU int64
}

// A host's first fields are those that rating it reads, which keeps them in one cache line.
type host struct {
	// used sums the guests' needs, so its CPU is above the capacity while some are cut.
	used Resources
	// arrivals sums the guests' start times, in Unix seconds.
	arrivals int64
	guests   []*guest

	name  string
	group *group
	// position counts the pool's hosts as they were added, and woken as they were powered on.
	position, woken int64
	// floorCPU is the CPU in use with every guest cut to its floor.
	floorCPU int64
	// antiAffinity counts the guests of each group.
	antiAffinity      map[string]int
	state             int
	on, cut, cordoned bool
	// stale marks a host whose frequency or shares the next Maintain must set.
	stale     bool
	idleSince time.Time
}

type guest struct {
	VM
	host *host
	// granted is the CPU that it has, and floor the least that it may be left with.
	granted, floor int64
	since          time.Time
	// heldUntil keeps a VM whose migration failed from being tried again at once.
	heldUntil time.Time
	// hoursLeft is how long it was expected to stay at the time estimated.
	hoursLeft float64
	estimated time.Time
	// slot is the guest's position in host.guests.
	slot int
}

// spareCPU is negative by the size of any cuts.
func (h *host) spareCPU() int64 { return h.group.class.capacity.MilliCPU - h.used.MilliCPU }

// room is what a newcomer can have if every guest is cut to its floor.
func (h *host) room() Resources {
	capacity := h.group.class.capacity
	room := capacity.Sub(h.used)
	room.MilliCPU = capacity.MilliCPU - h.floorCPU
	return room
}

// listing returns where h is indexed. Running hosts go by how long they have been on, so
// that the same few are always tried first and the others drain.
func (h *host) listing() (*index, int64) {
	if h.on {
		return &h.group.awake, h.woken
	}
	return &h.group.asleep, h.position
}

// unlist takes h out of its group's index and totals. Every change to used, on
// or cordoned stands between unlist and list.
func (h *host) unlist() {
	if !h.cordoned {
		x, key := h.listing()
		x.remove(key)
	}
	h.count(-1)
}

func (h *host) list() {
	if !h.cordoned {
		x, key := h.listing()
		x.insert(entry{key: key, space: h.group.class.space(h.room(), h.spareCPU()), host: h})
	}
	h.count(1)
}

func (h *host) change(alter func()) {
	h.unlist()
	alter()
	h.list()
}

func (h *host) count(sign int) {
	g, free := h.group, max(h.spareCPU(), 0)
	if h.cordoned {
		free = 0
	}
	g.pool.census.add(int64(sign), g.count, h.used, free)
	g.hosts += sign
	g.freeCPU += int64(sign) * free
	if h.on {
		g.running += sign
		g.freeRunningCPU += int64(sign) * free
	}
}

// wake books h as running, in a state.
func (h *host) wake(state int) {
	h.group.pool.serial++
	h.on, h.woken, h.state = true, h.group.pool.serial, state
}

// foundOn books h as running, though the books had it off, and so at any frequency.
func (h *host) foundOn(now time.Time) {
	if !h.on {
		h.wake(unknownState)
		h.stale, h.idleSince = true, now
	}
}

func (h *host) admit(g *guest) {
	g.host, g.slot = h, len(h.guests)
	h.guests = append(h.guests, g)
	h.used = h.used.Add(g.Needs)
	h.floorCPU += g.floor
	h.arrivals += g.since.Unix()
	g.Constraints.countGroups(h, 1)
}

func (h *host) evict(g *guest) {
	last := len(h.guests) - 1
	h.guests[g.slot] = h.guests[last]
	h.guests[g.slot].slot = g.slot
	h.guests[last] = nil
	h.guests = h.guests[:last]
	h.used = h.used.Sub(g.Needs)
	h.floorCPU -= g.floor
	h.arrivals -= g.since.Unix()
	g.Constraints.countGroups(h, -1)
}

// watts is the draw of h while it is on, at the cheapest frequency for its load.
func (h *host) watts() float64 {
	_, watts := h.group.class.cheapest(h.used.MilliCPU)
	return watts
}

func (h *host) offer(vm *VM) Offer {
	o := new(survey).outlook(h.group, vm.Needs)
	offer := o.offer(h.on, h.used.MilliCPU, h.settled(o.now))
	offer.Host, offer.AddedIncome = h.name, vm.Customer.Price(vm.Needs.MilliCPU, vm.Needs.MilliCPU)
	return offer
}
