package eco

import "time"

// asleep is the bit of a key's tie that marks a host as powered off.
const asleep = 1 << 40

// A group is a pool's hosts of one class.
type group struct {
	pool  *Pool
	class *Class
	index index
	// hosts and running count machines; freeCPU and freeRunningCPU sum what they have left.
	hosts, running          int
	freeCPU, freeRunningCPU int64
}

type host struct {
	name     string
	group    *group
	position int64
	// used sums the guests' needs, so its CPU is above the capacity while some are cut.
	used Resources
	// floorCPU is the CPU in use with every guest cut to its floor.
	floorCPU  int64
	guests    []*guest
	state     int
	on, cut   bool
	idleSince time.Time
}

type guest struct {
	VM
	host *host
	// granted is the CPU that it has, and floor the least that it may be left with.
	granted, floor int64
	since          time.Time
	// slot is the guest's position in host.guests.
	slot int
}

func (h *host) key() key {
	k := key{h.group.class.capacity.MilliCPU - h.used.MilliCPU, h.position}
	if !h.on {
		k.tie |= asleep
	}
	return k
}

// room is what a newcomer can have if every guest is cut to its floor.
func (h *host) room() Resources {
	capacity := h.group.class.capacity
	room := capacity.Sub(h.used)
	room.MilliCPU = capacity.MilliCPU - h.floorCPU
	return room
}

// unlist takes h out of its group's index and totals. Every change to used or
// on stands between unlist and list.
func (h *host) unlist() {
	h.group.index.remove(h.key())
	h.count(-1)
}

func (h *host) list() {
	h.group.index.insert(h.key(), h.room())
	h.count(1)
}

func (h *host) count(sign int) {
	free := int64(sign) * max(h.key().freeCPU, 0)
	h.group.hosts += sign
	h.group.freeCPU += free
	if h.on {
		h.group.running += sign
		h.group.freeRunningCPU += free
	}
}

func (h *host) admit(g *guest) {
	g.host, g.slot = h, len(h.guests)
	h.guests = append(h.guests, g)
	h.used = h.used.Add(g.Needs)
	h.floorCPU += g.floor
}

func (h *host) evict(g *guest) {
	last := len(h.guests) - 1
	h.guests[g.slot] = h.guests[last]
	h.guests[g.slot].slot = g.slot
	h.guests[last] = nil
	h.guests = h.guests[:last]
	h.used = h.used.Sub(g.Needs)
	h.floorCPU -= g.floor
}

// watts is the draw of h while it is on, at the cheapest frequency for its load.
func (h *host) watts() float64 {
	_, watts := h.group.class.cheapest(h.used.MilliCPU)
	return watts
}

func (h *host) offer(vm *VM) Offer {
	offer := h.group.class.offer(h.on, h.used.MilliCPU, vm.Needs.MilliCPU)
	offer.Host, offer.AddedIncome = h.name, vm.Customer.Price(vm.Needs.MilliCPU, vm.Needs.MilliCPU)
	return offer
}
