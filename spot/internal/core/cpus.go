package core

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
)

// A CPU is an architecture and its instruction sets, separated by spaces. A
// saved process resumes only on one that covers the CPU that it ran on. No
// cloud lists them, so they are learnt from the agents.
type CPU string

func (c CPU) covers(need CPU) bool {
	has := strings.Fields(string(c))
	return !slices.ContainsFunc(strings.Fields(string(need)), func(feature string) bool { return !slices.Contains(has, feature) })
}

func instanceType(m spot.Market) string { return m.Provider + "/" + m.Type }

// noteCPU takes in what an agent says of its instance's CPU.
func (a *attempt) noteCPU(s wire.AttemptStatus) {
	t, l, j := a.task, a.lease, a.task.job
	if len(s.CPUFeatures) == 0 {
		return
	}
	l.cpu = CPU(strings.Join(s.CPUFeatures, " "))
	if kind := instanceType(l.Spec.Market); !slices.Contains(j.record.CPUs[kind], l.cpu) {
		if j.record.CPUs == nil {
			j.record.CPUs = map[string][]CPU{}
		}
		j.record.CPUs[kind], j.unsaved = append(j.record.CPUs[kind], l.cpu), true
	}
	if len(s.CPUNeeded) == 0 {
		return
	}
	t.CPU = CPU(strings.Join(s.CPUNeeded, " "))
	t.save()
	j.health.losses++
	if j.health.losses >= maxLossesWithoutGain {
		j.halt(JobStopped, fmt.Sprintf("%d instances in a row could not resume task %s: %s", j.health.losses, t.Name, s.Warning), nil)
	}
}

// cpuFit is what is known of a market's CPUs, worst first.
type cpuFit int

const (
	cpuLacks cpuFit = iota
	cpuUnknown
	cpuFits // at least some do: one type can have several
)

func (t *task) fitOf(m spot.Market) cpuFit {
	if t.history == nil || t.CPU == "" {
		return cpuFits
	}
	switch seen := t.job.record.CPUs[instanceType(m)]; {
	case len(seen) == 0:
		return cpuUnknown
	case slices.ContainsFunc(seen, func(c CPU) bool { return c.covers(t.CPU) }):
		return cpuFits
	}
	return cpuLacks
}

// resumesOn is false if the instance is known to be unable to resume the task.
func (t *task) resumesOn(l *lease) bool {
	if l.cpu != "" {
		return l.cpu.covers(t.CPU)
	}
	return t.fitOf(l.Spec.Market) != cpuLacks
}

// resumable keeps the placements that are known to fit the task's saved process
// or, if there are none, those that may. It changes open.
func (t *task) resumable(open []market.Placement) []market.Placement {
	best := cpuUnknown
	for _, at := range open {
		best = max(best, t.fitOf(at.Offer.Market))
	}
	return slices.DeleteFunc(open, func(at market.Placement) bool { return t.fitOf(at.Offer.Market) < best })
}
