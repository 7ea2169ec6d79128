package eco

import (
	"math"
	"slices"
	"sort"
	"sync"
	"time"
)

// A census sums the load of a fleet. The pools of a tree share one, so that they rate hosts alike.
type census struct {
	mu sync.Mutex
	// now is the latest time seen, in Unix seconds. A quote is given none.
	now int64
	// milliCPU and memory are in use.
	milliCPU int64
	memory   float64
	// largest is the most milli-CPU that a VM has been given.
	largest int64
	classes []*classCount // most efficient first
	byClass map[*Class]*classCount
}

type classCount struct {
	class   *Class
	freeCPU int64
}

func newCensus() *census { return &census{now: time.Time{}.Unix(), byClass: map[*Class]*classCount{}} }

func (c *census) countOf(class *Class) *classCount {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byClass[class] == nil {
		c.byClass[class] = &classCount{class: class}
		i := sort.Search(len(c.classes), func(i int) bool { return c.classes[i].class.wattsPerCPU > class.wattsPerCPU })
		c.classes = slices.Insert(c.classes, i, c.byClass[class])
	}
	return c.byClass[class]
}

// add counts a host in, or with sign -1 out.
func (c *census) add(sign int64, count *classCount, used Resources, freeCPU int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.milliCPU += sign * used.MilliCPU
	c.memory += float64(sign * used.Memory)
	count.freeCPU += sign * freeCPU
}

func (c *census) advance(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = max(c.now, now.Unix())
}

func (c *census) noteSize(milliCPU int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.largest = max(c.largest, milliCPU)
}

// A survey reads a census for groups taken from the most efficient to the least, in one pass over its classes.
type survey struct {
	counted int
	// The free CPU of the classes counted so far, on hosts that could hold the largest VM and on those that could not.
	onLarge, onSmall int64
}

func (s *survey) outlook(g *group, needs Resources) outlook {
	c := g.pool.census
	c.mu.Lock()
	defer c.mu.Unlock()
	for s.counted < len(c.classes) && c.classes[s.counted].class.wattsPerCPU <= alike*g.class.wattsPerCPU {
		next := c.classes[s.counted]
		if next.class.capacity.MilliCPU >= c.largest {
			s.onLarge += next.freeCPU
		} else {
			s.onSmall += next.freeCPU
		}
		s.counted++
	}
	spare := s.onLarge
	if g.class.capacity.MilliCPU < c.largest {
		spare += s.onSmall // small hosts cannot stand in for large ones
	}
	load, memory, capacity := float64(c.milliCPU+needs.MilliCPU), c.memory+float64(needs.Memory), g.class.capacity
	ample := (float64(spare)/load - scarceSpare) / (ampleSpare - scarceSpare)
	reach := min(float64(capacity.MilliCPU), math.Round(float64(capacity.Memory)*load/max(memory, 1)))
	o := g.class.outlook(needs.MilliCPU, int64(reach), c.milliCPU, min(max(ample, 0), 1))
	o.now = c.now
	return o
}

// join moves the pool to the census of a tree.
func (p *Pool) join(shared *census) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, h := range p.hosts {
		h.count(-1)
	}
	p.census = shared
	for _, g := range p.groups {
		g.count = shared.countOf(g.count.class)
	}
	for _, h := range p.hosts {
		h.count(1)
	}
}
