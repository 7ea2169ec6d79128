package eco

import (
	"cmp"
	"slices"
)

// A Summary is what a sector tells the scheduler above it. It marshals to JSON.
// It gives capacity per level because an average level would hide the efficient
// hosts of a mixed sector.
type Summary struct {
	// Levels are in order, best first. A host counts at its class's best level.
	Levels []LevelSummary `json:"levels"`
}

// A LevelSummary describes a sector's hosts of one level.
type LevelSummary struct {
	Level Level `json:"level"`
	// WattsPerCPU is that of the most efficient class among them.
	WattsPerCPU float64 `json:"watts_per_cpu"`
	Hosts       int     `json:"hosts"`
	Running     int     `json:"running"`
	// FreeMilliCPU is the total at top frequency, and FreeRunningMilliCPU the part on running hosts.
	// Cordoned hosts have nothing free.
	FreeMilliCPU        int64 `json:"free_milli_cpu"`
	FreeRunningMilliCPU int64 `json:"free_running_milli_cpu"`
	// Largest is the most of each resource that is free on any one host.
	Largest Resources `json:"largest"`
}

func (s *Summary) add(more LevelSummary) {
	i, found := slices.BinarySearchFunc(s.Levels, more.Level, func(l LevelSummary, level Level) int { return cmp.Compare(l.Level, level) })
	if !found {
		s.Levels = slices.Insert(s.Levels, i, more)
		return
	}
	l := &s.Levels[i]
	l.WattsPerCPU = min(l.WattsPerCPU, more.WattsPerCPU)
	l.Hosts += more.Hosts
	l.Running += more.Running
	l.FreeMilliCPU += more.FreeMilliCPU
	l.FreeRunningMilliCPU += more.FreeRunningMilliCPU
	l.Largest = l.Largest.max(more.Largest)
}

// Summary returns the pool's free capacity per level.
func (p *Pool) Summary() Summary {
	p.mu.Lock()
	defer p.mu.Unlock()
	summary := Summary{make([]LevelSummary, 0, min(len(p.groups), 6))}
	for _, g := range p.groups {
		summary.add(LevelSummary{
			Level: levelOf(g.class.wattsPerCPU), WattsPerCPU: g.class.wattsPerCPU, Hosts: g.hosts, Running: g.running,
			FreeMilliCPU: g.freeCPU, FreeRunningMilliCPU: g.freeRunningCPU, Largest: g.largest(),
		})
	}
	return summary
}

// largest returns the most of each resource that a host of g has free without cuts.
func (g *group) largest() Resources {
	most := g.space()
	most.room.MilliCPU = max(most.spareCPU, 0)
	return most.room
}
