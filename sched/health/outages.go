package health

import (
	"maps"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/tenure/tenure/survival"
)

const day = 24 * time.Hour

// An Outage is a time during which a node was down. End is zero if it still is.
type Outage struct {
	Node       string
	Start, End time.Time
}

// A Fleet is a group of similar nodes and their outages, which may overlap and
// come in any order. It counts as watched from the first of them.
type Fleet struct {
	Name string
	// Size is the number of nodes, including those that never failed, or 0 if unknown.
	Size    int
	Outages []Outage
}

// byNode returns each node's outages in order, with those that touch made one.
func (f Fleet) byNode() map[string][]Outage {
	nodes := map[string][]Outage{}
	for _, o := range slices.SortedFunc(slices.Values(f.Outages), func(a, b Outage) int { return a.Start.Compare(b.Start) }) {
		if !o.End.IsZero() && o.End.Before(o.Start) {
			o.End = o.Start
		}
		list := nodes[o.Node]
		if len(list) == 0 || !list[len(list)-1].lastsUntil(o.Start) {
			nodes[o.Node] = append(list, o)
		} else if last := &list[len(list)-1]; !last.End.IsZero() && o.lastsUntil(last.End) {
			last.End = o.End
		}
	}
	return nodes
}

func (o Outage) lastsUntil(t time.Time) bool { return o.End.IsZero() || !o.End.Before(t) }

// firstAfter returns the index of the first outage that starts after t.
func firstAfter(outages []Outage, t time.Time) int {
	return sort.Search(len(outages), func(i int) bool { return outages[i].Start.After(t) })
}

// Span returns the first and last times that the outages mention.
func (f Fleet) Span() (first, last time.Time) {
	for i, o := range f.Outages {
		if i == 0 || o.Start.Before(first) {
			first = o.Start
		}
		for _, t := range []time.Time{o.Start, o.End} {
			if t.After(last) {
				last = t
			}
		}
	}
	return first, last
}

// ageBands are where the bands of time since repair begin, in days. The hazard is constant within each.
var ageBands = [...]float64{0, 0.25, 1, 3, 9, 27, 81}

const (
	// forgetting is the rate, per day, at which the past loses weight: a half-life of 60 days.
	forgetting = math.Ln2 / 60
	// Older outages weigh next to nothing, and leaving them out keeps a backtest linear.
	outageMemory = 720 * day
	// A node's factor starts from 1, and a band's hazard from the fleet's, with the weight of this many failures.
	priorFailures = 2
	fitRounds     = 5
)

// A nodeRecord is one node's past, with older days and failures counting for less.
type nodeRecord struct {
	exposure [len(ageBands)]float64 // days up in each band
	failures float64
	age      float64 // days since the last repair
	down     bool
	factor   float64
}

// An OutageModel predicts each node's next outage. A node's hazard is the
// fleet's hazard at its time since repair, times a factor for how often it has
// failed compared with the others. It is safe for concurrent use.
//
// The time since repair has seven bands, from under 6 hours to over 81 days. The past has a
// half-life of 60 days. Bands and factors start from the fleet's average, with the weight of two
// failures.
type OutageModel struct {
	nodes      map[string]*nodeRecord
	hazard     [len(ageBands)]float64 // per day
	firstFault float64                // the hazard of a node that has never failed
}

// NewOutageModel learns from what was known of the fleet at now.
func NewOutageModel(fleet Fleet, now time.Time) *OutageModel {
	return newTimeline(fleet).fit(now)
}

// A timeline is a fleet made ready to be fitted at many times.
type timeline struct {
	size    int
	first   time.Time
	names   []string
	outages map[string][]Outage
}

func newTimeline(fleet Fleet) timeline {
	first, _ := fleet.Span()
	outages := fleet.byNode()
	return timeline{fleet.Size, first, slices.Sorted(maps.Keys(outages)), outages}
}

// fadedDays is the weight of the days from one time to another, both given as days before now.
func fadedDays(from, to float64) float64 {
	return (math.Exp(-forgetting*to) - math.Exp(-forgetting*from)) / forgetting
}

func (n *nodeRecord) addUptime(from, to float64) {
	for band, begins := range ageBands {
		if from-begins <= to {
			break
		}
		ends := to
		if band+1 < len(ageBands) {
			ends = max(to, from-ageBands[band+1])
		}
		n.exposure[band] += fadedDays(from-begins, ends)
	}
}

func bandOf(age float64) int {
	band, exact := slices.BinarySearch(ageBands[:], age)
	if exact {
		return band
	}
	return band - 1
}

func (tl timeline) fit(now time.Time) *OutageModel {
	ago := func(t time.Time) float64 { return float64(now.Sub(t)) / float64(day) }
	m := &OutageModel{nodes: make(map[string]*nodeRecord, len(tl.names))}
	var seen []*nodeRecord
	var failures [len(ageBands)]float64
	var firstFailures, firstExposure float64
	for _, name := range tl.names {
		outages := tl.outages[name]
		if outages[0].Start.After(now) {
			continue
		}
		n := &nodeRecord{factor: 1}
		m.nodes[name], seen = n, append(seen, n)
		firstFailures += math.Exp(-forgetting * ago(outages[0].Start))
		firstExposure += fadedDays(ago(tl.first), ago(outages[0].Start))
		outages = outages[max(firstAfter(outages, now.Add(-outageMemory))-1, 0):]
		for i, o := range outages {
			n.down = o.End.IsZero() || o.End.After(now)
			if n.down {
				break
			}
			if i+1 == len(outages) || outages[i+1].Start.After(now) {
				n.age = ago(o.End)
				n.addUptime(n.age, 0)
				break
			}
			repaired, failed := ago(o.End), ago(outages[i+1].Start)
			n.addUptime(repaired, failed)
			weight := math.Exp(-forgetting * failed)
			n.failures += weight
			failures[bandOf(repaired-failed)] += weight
		}
	}
	if len(seen) == 0 {
		return m
	}
	firstExposure += float64(max(tl.size-len(seen), 0)) * fadedDays(ago(tl.first), 0)
	allFailures, allExposure := firstFailures, firstExposure
	for _, n := range seen {
		allFailures += n.failures
		for _, days := range n.exposure {
			allExposure += days
		}
	}
	// Half a failure keeps a long calm from reading as certainty, and a day keeps the first failure from doing so.
	pooled := (allFailures + 0.5) / (allExposure + 1)
	m.fitHazards(seen, failures, pooled)
	m.firstFault = (firstFailures + priorFailures) / (firstExposure + priorFailures/pooled)
	if tl.size == 0 { // only the nodes that failed are known, and they would overstate it
		m.firstFault = m.hazard[len(ageBands)-1]
	}
	return m
}

// fitHazards estimates the bands and the nodes' factors in turn, so that neither is credited with the other's failures.
func (m *OutageModel) fitHazards(nodes []*nodeRecord, failures [len(ageBands)]float64, pooled float64) {
	for range fitRounds {
		for band := range m.hazard {
			exposure := priorFailures / pooled
			for _, n := range nodes {
				exposure += n.factor * n.exposure[band]
			}
			m.hazard[band] = (failures[band] + priorFailures) / exposure
		}
		for _, n := range nodes {
			expected := 0.0
			for band, hazard := range m.hazard {
				expected += hazard * n.exposure[band]
			}
			n.factor = (n.failures + priorFailures) / (expected + priorFailures)
		}
	}
}

// Nodes returns, in order, the names of the nodes that have failed.
func (m *OutageModel) Nodes() []string { return slices.Sorted(maps.Keys(m.nodes)) }

// Probability returns the chance that an outage of node starts within horizon.
// It is 1 for a node that is down. A name that is not among Nodes stands for a node that has never failed.
func (m *OutageModel) Probability(node string, horizon time.Duration) float64 {
	days := float64(max(horizon, 0)) / float64(day)
	n := m.nodes[node]
	if n == nil {
		return -math.Expm1(-m.firstFault * days)
	} else if n.down {
		return 1
	}
	var cumulative float64
	until := n.age + days
	for band := len(ageBands) - 1; until > n.age; band-- {
		if from := max(ageBands[band], n.age); from < until {
			cumulative += m.hazard[band] * (until - from)
			until = from
		}
	}
	return -math.Expm1(-n.factor * cumulative)
}

// Curve returns the survival curve of the seconds until node's next outage,
// in steps 2% apart from one minute to ten years.
func (m *OutageModel) Curve(node string) *survival.Curve {
	var sample survival.Sample
	add := func(t time.Duration, weight float64, fails bool) {
		sample.Durations = append(sample.Durations, t.Seconds())
		sample.Weights = append(sample.Weights, max(weight, 0))
		sample.Events = append(sample.Events, fails)
	}
	const longest = 3650 * day
	failed := 0.0
	for t := time.Duration(0); t < longest; t = max(time.Minute, t+t/50) {
		p := m.Probability(node, t)
		add(t, p-failed, true)
		failed = p
	}
	add(longest, 1-failed, false)
	curve, _ := survival.KaplanMeier(sample) // the sample is valid by construction
	return curve
}
