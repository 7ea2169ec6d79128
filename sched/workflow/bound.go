package workflow

import (
	"math"
	"time"
)

func (m *model) fastestTime(task int) float64 {
	fastest := never
	for processor := range m.speed {
		fastest = min(fastest, m.runTime(task, processor))
	}
	return fastest
}

// LowerBound returns a time that no schedule can beat: the longer of the
// critical path at the highest speed without transfers, and all the work spread evenly.
func LowerBound(g *Graph, p Platform) (time.Duration, error) {
	m, err := newModel(g, p)
	if err != nil {
		return 0, err
	}
	return toDuration(m.lowerBound())
}

func (m *model) lowerBound() float64 {
	bound := math.Floor(m.totalWork() / m.totalSpeed())
	for task, wait := range m.shortestWaits() {
		bound = max(bound, wait+m.fastestTime(task))
	}
	return bound
}

// shortestWaits gives each task's earliest start if processors were plenty and transfers free.
func (m *model) shortestWaits() []float64 {
	waits := make([]float64, m.Len())
	for _, task := range m.sorted {
		end := waits[task] + m.fastestTime(task)
		for _, child := range m.children[task] {
			waits[child.task] = max(waits[child.task], end)
		}
	}
	return waits
}

func (m *model) totalSpeed() (total float64) {
	for _, speed := range m.speed {
		total += speed
	}
	return total
}

func (m *model) totalWork() (total float64) {
	for task := range m.tasks {
		total += m.leastWork(task)
	}
	return total
}

// leastWork is the least share of the platform's capacity, as time at speed 1, that a task can take.
func (m *model) leastWork(task int) float64 {
	least := never
	for processor, speed := range m.speed {
		least = min(least, m.runTime(task, processor)*speed)
	}
	return least
}
