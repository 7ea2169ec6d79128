package eco

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/tenure/tenure/sched/eco/internal/hull"
)

// A Level grades the watts that a vCPU draws on a fully loaded host: "A" is
// below 2 W, and the limit doubles with each letter until "F", from 32 W. The
// scale is fixed so that sectors and providers can be compared.
type Level string

func levelOf(wattsPerCPU float64) Level {
	_, exponent := math.Frexp(wattsPerCPU)
	i := min(max(exponent-1, 0), 5)
	return Level("ABCDEF"[i : i+1])
}

// A PState is one frequency of a host.
type PState struct {
	// MHz is passed on to the Actuator; 0 means unknown.
	MHz int
	// Speed is the share of the host's CPU capacity that this state delivers.
	Speed float64
	// Watts is the draw at evenly spaced loads, from idle to full at this state:
	// eleven values for a SPECpower curve, two for a straight line.
	Watts []float64
}

// A Class is a kind of host. It never changes.
type Class struct {
	name     string
	capacity Resources
	states   []PState // fastest first
	limits   []int64  // each state's CPU capacity
	// wattsPerCPU is that of the state that is most efficient at full load.
	wattsPerCPU float64
	// curve is the draw over all states, smoothed to be convex.
	curve hull.Hull
	// bestRate is the fewest watts per vCPU at any load, and bestLoad that load.
	bestRate float64
	bestLoad int64
}

// NewClass describes hosts with the given capacity and frequencies, the fastest
// of which has Speed 1. A Memory, Disk or Bandwidth of 0 means no limit.
func NewClass(name string, capacity Resources, states ...PState) (*Class, error) {
	if !capacity.valid() {
		return nil, fmt.Errorf("%w: class %q needs some CPU, and no negative or absurd capacity", ErrInvalid, name)
	}
	capacity.Memory = cmp.Or(capacity.Memory, maxAmount)
	capacity.Disk = cmp.Or(capacity.Disk, maxAmount)
	capacity.Bandwidth = cmp.Or(capacity.Bandwidth, maxAmount)
	c := &Class{name: name, capacity: capacity, states: cloneStates(states), wattsPerCPU: math.Inf(1)}
	slices.SortStableFunc(c.states, func(a, b PState) int { return cmp.Compare(b.Speed, a.Speed) })
	if len(c.states) == 0 || c.states[0].Speed != 1 {
		return nil, fmt.Errorf("%w: the fastest P-state of class %q must have speed 1", ErrInvalid, name)
	}
	for i, state := range c.states {
		if !(state.Speed*float64(capacity.MilliCPU) >= 1) || state.MHz < 0 {
			return nil, fmt.Errorf("%w: class %q has a P-state with speed %g at %d MHz", ErrInvalid, name, state.Speed, state.MHz)
		}
		if len(state.Watts) < 2 || !(slices.Min(state.Watts) >= 0) || slices.Max(state.Watts) > 1e9 || state.Watts[len(state.Watts)-1] == 0 {
			return nil, fmt.Errorf("%w: class %q needs watts at idle and at full load, and none negative", ErrInvalid, name)
		}
		if idle, full := state.Watts[0], state.Watts[len(state.Watts)-1]; full < idle {
			return nil, fmt.Errorf("%w: class %q draws %g W idle but %g W at full load; are the two swapped?", ErrInvalid, name, idle, full)
		}
		c.limits = append(c.limits, int64(math.Round(state.Speed*float64(capacity.MilliCPU))))
		c.wattsPerCPU = min(c.wattsPerCPU, c.WattsPerCPU(i))
	}
	c.findBestLoad()
	return c, nil
}

func (c *Class) findBestLoad() {
	var points []hull.Point
	for i, state := range c.states {
		points = hull.AddCurve(points, c.limits[i], state.Watts)
	}
	c.curve, c.bestRate = hull.Below(points), math.Inf(1)
	for _, p := range c.curve[1:] {
		if rate := 1000 * p.Watts / p.MilliCPU; rate <= c.bestRate {
			c.bestRate, c.bestLoad = rate, max(int64(p.MilliCPU), 1)
		}
	}
}

func cloneStates(states []PState) []PState {
	states = slices.Clone(states)
	for i := range states {
		states[i].Watts = slices.Clone(states[i].Watts)
	}
	return states
}

// Name returns the name given to NewClass.
func (c *Class) Name() string { return c.name }

// Capacity returns what a host has at top frequency. What has no limit is very large.
func (c *Class) Capacity() Resources { return c.capacity }

// States returns the frequencies, fastest first. An index into them is the
// state that other methods take.
func (c *Class) States() []PState { return cloneStates(c.states) }

// MilliCPU returns the CPU capacity in a state.
func (c *Class) MilliCPU(state int) int64 { return c.limits[state] }

// Watts returns the draw of a powered host with milliCPU busy in a state.
func (c *Class) Watts(state int, milliCPU int64) float64 {
	curve := c.states[state].Watts
	x := float64(min(max(milliCPU, 0), c.limits[state])) / float64(c.limits[state]) * float64(len(curve)-1)
	i := min(int(x), len(curve)-2)
	return curve[i] + (x-float64(i))*(curve[i+1]-curve[i])
}

// WattsPerCPU returns the draw per vCPU at full load in a state.
func (c *Class) WattsPerCPU(state int) float64 {
	return c.Watts(state, c.limits[state]) / cpus(c.limits[state])
}

// Level returns the energy efficiency level of a state.
func (c *Class) Level(state int) Level { return levelOf(c.WattsPerCPU(state)) }

// cheapest returns the state that carries a load for the fewest watts, and those watts.
func (c *Class) cheapest(milliCPU int64) (state int, watts float64) {
	watts = c.Watts(0, milliCPU)
	for i := 1; i < len(c.limits) && c.limits[i] >= milliCPU; i++ {
		if w := c.Watts(i, milliCPU); w <= watts {
			state, watts = i, w
		}
	}
	return state, watts
}
