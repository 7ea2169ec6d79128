package heal

import (
	"slices"
	"time"

	"github.com/tenure/tenure/internal/lts"
	"github.com/tenure/tenure/protocol"
)

// A MonkeyReport says how an application fared. Its times count from the faults
// themselves, not from their detection.
type MonkeyReport struct {
	Strategy Strategy
	// Faults were injected. Of them, Crashes took a host, and DuringRecovery came while a component was down.
	Faults, Crashes, DuringRecovery int
	// Converged says that every component ran again whenever the faults left time for it, and at the end.
	Converged bool
	// GaveUp counts, by component, the times that its restarts were spent.
	GaveUp map[string]int
	// UnsafeStarts counts the starts on a dependency that the supervisor knew to be down.
	UnsafeStarts int
	Operations   int

	Elapsed time.Duration
	// Instability is the time for which some component ran while one that it depends on did not.
	Instability time.Duration
	// Downtime is the time for which some component did not run.
	Downtime time.Duration
	// Recovery is the mean time from a fault until every component runs again.
	Recovery time.Duration
}

// A meter fills in a MonkeyReport. It shares no state with the engine that it judges.
type meter struct {
	MonkeyReport
	sys          *lts.System
	began, clock time.Time

	running    []bool // in truth
	knownUp    []bool // according to the supervisor's events
	down       int    // components not running
	exposed    int    // cascading links and quorums of running components whose providers are not running
	unrepaired int    // faults since everything last ran
	waited     float64
}

// newMeter starts with every component running.
func newMeter(topology *protocol.Topology, strategy Strategy, now time.Time) *meter {
	sys := lts.Of(topology)
	all := slices.Repeat([]bool{true}, len(sys.Nodes))
	return &meter{
		MonkeyReport: MonkeyReport{Strategy: strategy, GaveUp: map[string]int{}},
		sys:          sys, began: now, clock: now, running: all, knownUp: slices.Clone(all),
	}
}

func (m *meter) advance(now time.Time) {
	passed := max(0, now.Sub(m.clock))
	m.clock = m.clock.Add(passed)
	if m.down > 0 {
		m.Downtime += passed
	}
	if m.exposed > 0 {
		m.Instability += passed
	}
	m.waited += float64(m.unrepaired) * float64(passed)
}

func (m *meter) setRunning(now time.Time, n int, running bool) {
	if m.running[n] == running {
		return
	}
	m.advance(now)
	m.exposed -= m.exposure(n)
	m.running[n] = running
	m.exposed += m.exposure(n)
	if !running {
		m.down++
		return
	}
	m.down--
	if m.down == 0 {
		m.unrepaired = 0
	}
}

func (m *meter) exposure(n int) (links int) {
	for _, side := range [][]*lts.Link{m.sys.Nodes[n].Needs, m.sys.Nodes[n].Users} {
		for _, l := range side {
			if l.Kind == lts.Cascading && !l.InQuorum && m.running[l.Dependent] && !m.running[l.Provider] {
				links++
			}
		}
	}
	quorums := slices.Clone(m.sys.Nodes[n].Quorums)
	for _, member := range m.sys.Nodes[n].Memberships {
		quorums = append(quorums, member.Group)
	}
	for _, g := range quorums {
		if g.NeedStates != 0 && m.running[g.Dependent] && tooFew(g, m.running) {
			links++
		}
	}
	return links
}

// tooFew reports whether fewer of a quorum's members are up than it needs.
func tooFew(quorum *lts.Group, up []bool) bool {
	count := 0
	for _, member := range quorum.Members {
		if up[member.Node] {
			count++
		}
	}
	return count < quorum.Bound
}

// knownUnsupplied reports whether the supervisor knows n to lack a dependency.
func (m *meter) knownUnsupplied(n int) bool {
	node := &m.sys.Nodes[n]
	return slices.ContainsFunc(node.Needs, func(l *lts.Link) bool { return !l.InQuorum && !m.knownUp[l.Provider] }) ||
		slices.ContainsFunc(node.Quorums, func(g *lts.Group) bool { return tooFew(g, m.knownUp) })
}

func (m *meter) fault(now time.Time, n int, crash bool) {
	m.advance(now)
	m.Faults++
	m.unrepaired++
	if crash {
		m.Crashes++
	}
	if m.down > 0 {
		m.DuringRecovery++
	}
	m.setRunning(now, n, false)
}

func (m *meter) witness(event Event) {
	n := m.sys.ByName[event.Component]
	switch event.Kind {
	case EventConverged:
	case EventGaveUp:
		m.GaveUp[event.Component]++
	case EventBegan:
		m.Operations++
		m.knownUp[n] = false
		starts := event.Operation == protocol.Start || event.Operation == protocol.Restart
		if starts && m.knownUnsupplied(n) {
			m.UnsafeStarts++
		}
	default:
		m.knownUp[n] = event.State == protocol.Started && event.Kind != EventFailed
	}
}

func (m *meter) report(now time.Time) MonkeyReport {
	m.advance(now)
	m.Elapsed = m.clock.Sub(m.began)
	m.Recovery = time.Duration(m.waited / float64(max(1, m.Faults)))
	return m.MonkeyReport
}
