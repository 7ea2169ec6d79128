package workflow

import (
	"math"
	"time"
)

// A Processor runs one task at a time.
type Processor struct {
	Name string
	// Speed divides a task's work to give its run time. Zero means 1.
	Speed float64
	// Risk is the probability of a failure within the platform's RiskHorizon.
	// Schedulers charge a processor the time that it is expected to lose, and
	// use one of risk 1 only when they have no other.
	Risk float64
}

// A Platform is a set of processors, any two of which exchange data at one rate, without contention.
type Platform struct {
	Processors []Processor
	// Bandwidth is in bytes per second. Zero makes transfers free, as they always are within one processor.
	Bandwidth float64
	// RiskHorizon is the period that each Risk refers to. Zero means one run of a task, however long.
	RiskHorizon time.Duration
}

// A model is a graph on a platform. Its times are whole nanoseconds in a
// float64: sums are exact up to 104 days and cannot wrap around beyond that.
type model struct {
	*Graph
	platform Platform
	speed    []float64
	// stretched is a task whose run time is multiplied by stretch, or nowhere.
	stretched int
	stretch   float64
	perByte   float64
	risky     bool
	// barred is nil, or has for each task its barred processors, each once.
	barred [][]int
	// When part of a run is planned again, freeAt is when each processor can
	// begin (never if it is down), and settled holds the tasks that have ended or are under way.
	usable  int
	freeAt  []float64
	settled []placement
	// stranded marks the tasks that must wait for a processor that is down, if there are any.
	stranded []bool
}

// A placement is one copy of a task on a processor.
type placement struct {
	task, processor int
	start, end      float64
}

func (p placement) slot() Slot {
	return Slot{p.task, p.processor, time.Duration(p.start), time.Duration(p.end)}
}

const nowhere = -1

var never = math.Inf(1)

func newModel(g *Graph, p Platform) (*model, error) {
	switch {
	case g == nil:
		return nil, invalid("no graph")
	case len(p.Processors) == 0:
		return nil, invalid("the platform has no processor")
	case !(p.Bandwidth == 0 || p.Bandwidth >= 1e-9):
		return nil, invalid("the bandwidth %v is not a positive number", p.Bandwidth)
	case p.RiskHorizon < 0:
		return nil, invalid("the risk horizon is negative")
	}
	m := &model{Graph: g, platform: p, stretched: nowhere, usable: len(p.Processors)}
	if p.Bandwidth > 0 {
		m.perByte = float64(time.Second) / p.Bandwidth
	}
	for i, processor := range p.Processors {
		if processor.Speed == 0 {
			processor.Speed = 1
		}
		if !(processor.Speed >= 1e-18 && processor.Speed < never) {
			return nil, invalid("processor %d has the speed %v, which is not a positive number", i, processor.Speed)
		}
		if !(processor.Risk >= 0 && processor.Risk <= 1) {
			return nil, invalid("processor %d has the risk %v, which is not between 0 and 1", i, processor.Risk)
		}
		m.speed = append(m.speed, processor.Speed)
		m.risky = m.risky || processor.Risk > 0
	}
	for _, task := range g.tasks {
		if len(task.Times) > 0 && len(task.Times) != len(p.Processors) {
			return nil, invalid("task %q has %d run times for %d processors", task.ID, len(task.Times), len(p.Processors))
		}
	}
	return m, m.readBars()
}

func (m *model) runTime(task, processor int) float64 {
	t := &m.tasks[task]
	length := float64(t.Work) / m.speed[processor]
	if len(t.Times) > 0 {
		length = float64(t.Times[processor])
	}
	if task == m.stretched {
		length *= m.stretch
	}
	return math.RoundToEven(length)
}

func (m *model) transfer(e edge) float64 { return math.RoundToEven(e.bytes * m.perByte) }

func (m *model) isSettled(task int) bool {
	return m.settled != nil && m.settled[task].processor != nowhere
}

// expectedLoss is the time that failures are expected to add to a run that starts over after each.
func (m *model) expectedLoss(processor int, runTime float64) float64 {
	const prohibitive = 1e22 // beyond any schedule, yet small enough to leave finish times comparable
	risk := m.platform.Processors[processor].Risk
	switch {
	case risk == 0:
		return 0
	case risk == 1:
		return prohibitive
	case m.platform.RiskHorizon == 0:
		return risk / (1 - risk) * runTime / 2 // a failed run lasts half its time on average
	}
	hazard := -math.Log1p(-risk) / float64(m.platform.RiskHorizon)
	return min(max(math.Expm1(hazard*runTime)/hazard-runTime, 0), prohibitive)
}

func toDuration(t float64) (time.Duration, error) {
	if !(t < math.MaxInt64) {
		return 0, invalid("it would run for more than 292 years")
	}
	return time.Duration(t), nil
}
