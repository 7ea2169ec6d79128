package replay

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/tenure/tenure/sched/eco"
)

// A Bound is energy that no placer can beat while it serves every VM in full.
type Bound struct {
	KWh float64
	// PowerKW is sliced like a Result's.
	PowerKW []float64
}

// LowerBound packs the CPU demand of each instant, in fractions of VMs and
// ignoring other resources, on the convex envelopes of the hosts' power curves.
// It leaves out VMs that fit no host, and demand beyond the fleet's capacity.
func LowerBound(hosts []eco.Host, requests []Request) (Bound, error) {
	requests = byArrival(requests)
	if err := check(hosts, requests); err != nil {
		return Bound{}, err
	}
	counts := map[*eco.Class]int{}
	var classes []*eco.Class
	for _, h := range hosts {
		if counts[h.Class]++; counts[h.Class] == 1 {
			classes = append(classes, h.Class)
		}
	}
	type step struct {
		at       time.Duration
		milliCPU int64
	}
	var steps []step
	for _, r := range requests {
		if slices.ContainsFunc(classes, func(c *eco.Class) bool { return c.Capacity().Covers(r.VM.Needs) }) {
			steps = append(steps, step{r.Arrival, r.VM.Needs.MilliCPU}, step{r.Arrival + r.Lifetime, -r.VM.Needs.MilliCPU})
		}
	}
	slices.SortFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })

	least := fleetEnvelope(classes, counts)
	now := requests[0].Arrival
	m := meter{start: now, span: requests[len(requests)-1].Arrival - now}
	var demand int64
	for _, s := range steps {
		m.draw(now, s.at, least.watts(float64(demand)))
		now, demand = s.at, demand+s.milliCPU
	}
	var bound Bound
	bound.KWh, bound.PowerKW = m.read()
	return bound, nil
}

type point struct{ milliCPU, watts float64 }

func slope(from, to point) float64 { return (to.watts - from.watts) / (to.milliCPU - from.milliCPU) }

// An envelope is a convex curve that starts at the origin.
type envelope []point

func (e envelope) watts(milliCPU float64) float64 {
	i := sort.Search(len(e), func(i int) bool { return e[i].milliCPU > milliCPU })
	if i == len(e) {
		return e[i-1].watts
	}
	return e[i-1].watts + (milliCPU-e[i-1].milliCPU)*slope(e[i-1], e[i])
}

// classEnvelope is the lower convex hull of being off and of every state's curve.
func classEnvelope(class *eco.Class) envelope {
	var points []point
	for i, state := range class.States() {
		for j, watts := range state.Watts[1:] {
			points = append(points, point{float64(class.MilliCPU(i)) * float64(j+1) / float64(len(state.Watts)-1), watts})
		}
	}
	slices.SortFunc(points, func(a, b point) int {
		return cmp.Or(cmp.Compare(a.milliCPU, b.milliCPU), cmp.Compare(a.watts, b.watts))
	})
	hull := envelope{{}}
	for _, p := range slices.CompactFunc(points, func(a, b point) bool { return a.milliCPU == b.milliCPU }) {
		for n := len(hull); n > 1 && slope(hull[n-2], hull[n-1]) >= slope(hull[n-2], p); n-- {
			hull = hull[:n-1]
		}
		hull = append(hull, p)
	}
	return hull
}

// fleetEnvelope strings the pieces of all hosts' envelopes together, cheapest first.
func fleetEnvelope(classes []*eco.Class, counts map[*eco.Class]int) envelope {
	var pieces []point
	for _, class := range classes {
		hull, n := classEnvelope(class), float64(counts[class])
		for i := 1; i < len(hull); i++ {
			pieces = append(pieces, point{n * (hull[i].milliCPU - hull[i-1].milliCPU), n * (hull[i].watts - hull[i-1].watts)})
		}
	}
	slices.SortStableFunc(pieces, func(a, b point) int { return cmp.Compare(slope(point{}, a), slope(point{}, b)) })
	fleet := envelope{{}}
	for i, piece := range pieces {
		fleet = append(fleet, point{fleet[i].milliCPU + piece.milliCPU, fleet[i].watts + piece.watts})
	}
	return fleet
}
