package replay

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tenure/tenure/sched/eco"
)

// A Baseline is a well-known way to place VMs. All of them run hosts at top
// frequency, power empty ones off, and scan every host for each VM.
type Baseline string

const (
	// Spread takes the host with the least share of its CPU in use.
	Spread Baseline = "spread"
	// MostAllocated takes the host with the greatest share of its CPU in use.
	MostAllocated Baseline = "most-allocated"
	// FirstFit takes the first host with room, in a shuffled order.
	FirstFit Baseline = "first-fit"
	// EfficientFirst takes the first host with room, by rising watts per vCPU at full load.
	EfficientFirst Baseline = "efficient-first"
	// PABFD is power-aware best fit: it takes the host whose draw rises least.
	PABFD Baseline = "pabfd"
)

// BaselineOptions tune NewBaseline.
type BaselineOptions struct {
	// Seed shuffles the hosts, so that the order of a fleet file gives no hint of efficiency.
	Seed uint64
}

// NewBaseline returns a baseline's placer for hosts. It is not safe for concurrent use.
func NewBaseline(baseline Baseline, hosts []eco.Host, opts BaselineOptions) (eco.Placer, error) {
	s := &scanner{hosts: slices.Clone(hosts), used: make([]eco.Resources, len(hosts)), groups: make([]antiAffinity, len(hosts)), bookings: map[string]booking{}}
	switch baseline {
	case Spread:
		s.cost = func(class *eco.Class, busy, _ int64) float64 { return share(class, busy) }
	case MostAllocated:
		s.cost = func(class *eco.Class, busy, more int64) float64 { return -share(class, busy+more) }
	case FirstFit:
		s.cost = func(*eco.Class, int64, int64) float64 { return 0 }
	case EfficientFirst:
		s.cost = func(class *eco.Class, _, _ int64) float64 { return class.WattsPerCPU(0) }
	case PABFD:
		s.cost = addedWatts
	}
	if s.cost == nil || slices.ContainsFunc(hosts, func(h eco.Host) bool { return h.Class == nil }) {
		return nil, fmt.Errorf("%w: %q is no baseline, or a host has no class", eco.ErrInvalid, baseline)
	}
	rand.New(rand.NewPCG(opts.Seed, 0)).Shuffle(len(hosts), func(i, j int) { s.hosts[i], s.hosts[j] = s.hosts[j], s.hosts[i] })
	return s, nil
}

func share(class *eco.Class, milliCPU int64) float64 {
	return float64(milliCPU) / float64(class.MilliCPU(0))
}

func addedWatts(class *eco.Class, busy, more int64) float64 {
	if busy == 0 {
		return class.Watts(0, more)
	}
	return class.Watts(0, busy+more) - class.Watts(0, busy)
}

// A scanner places each VM on the first of the hosts with the least cost.
type scanner struct {
	hosts    []eco.Host
	used     []eco.Resources
	groups   []antiAffinity
	bookings map[string]booking
	cost     func(class *eco.Class, busy, more int64) float64
}

type booking struct {
	host int
	vm   eco.VM
}

func (s *scanner) Place(_ time.Time, vm eco.VM) (eco.Placement, error) {
	if _, placed := s.bookings[vm.ID]; placed {
		return eco.Placement{}, fmt.Errorf("VM %q is %w", vm.ID, eco.ErrPlaced)
	}
	best, least, reason := -1, math.Inf(1), eco.TooLarge
	for i, h := range s.hosts {
		capacity := h.Class.Capacity()
		fits := capacity.Covers(s.used[i].Add(vm.Needs))
		if fits && !s.groups[i].admits(h.Name, vm) {
			reason = eco.Constrained
		} else if fits {
			// Rounding must not break the ties between hosts on one straight piece of a curve.
			if cost := s.cost(h.Class, s.used[i].MilliCPU, vm.Needs.MilliCPU); cost < least-1e-9 {
				best, least = i, cost
			}
		} else if capacity.Covers(vm.Needs) && reason != eco.Fragmented && reason != eco.Constrained {
			reason = eco.NoCPU
			if capacity.MilliCPU-s.used[i].MilliCPU >= vm.Needs.MilliCPU {
				reason = eco.Fragmented
			}
		}
	}
	if best < 0 {
		return eco.Placement{}, &eco.RejectedError{VM: vm.ID, Reason: reason}
	}
	placement := eco.Placement{Offer: eco.Offer{Host: s.hosts[best].Name, Method: eco.Direct, MilliCPU: vm.Needs.MilliCPU}}
	if s.used[best].MilliCPU == 0 {
		placement.Method, placement.Actions = eco.Woken, []eco.Action{{Kind: eco.PowerOn, Host: placement.Host}}
	}
	s.used[best], s.bookings[vm.ID] = s.used[best].Add(vm.Needs), booking{best, vm}
	s.groups[best].add(vm)
	return placement, nil
}

func (s *scanner) Release(_ time.Time, id string) ([]eco.Action, error) {
	b, placed := s.bookings[id]
	if !placed {
		return nil, fmt.Errorf("VM %q is %w", id, eco.ErrNotPlaced)
	}
	delete(s.bookings, id)
	s.groups[b.host].remove(b.vm)
	s.used[b.host] = s.used[b.host].Sub(b.vm.Needs)
	if s.used[b.host].MilliCPU > 0 {
		return nil, nil
	}
	return []eco.Action{{Kind: eco.PowerOff, Host: s.hosts[b.host].Name}}, nil
}
