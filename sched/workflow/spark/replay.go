package spark

import (
	"container/heap"
	"fmt"
	"slices"
	"time"
)

// Replay returns how long the recorded tasks would take on a number of equal
// slots if a free slot always took a task of the ready stage that comes first
// in order. The order lists every stage that ran. Time in the driver is left out.
func (p *Profile) Replay(order []int, slots int) (time.Duration, error) {
	g, err := p.graph()
	if err != nil {
		return 0, err
	}
	if slots < 1 {
		return 0, fmt.Errorf("%d slots are too few", slots)
	}
	if !slices.Equal(slices.Sorted(slices.Values(order)), p.FIFOOrder()) {
		return 0, fmt.Errorf("the order must list each of the %d stages that ran once", len(g.stages))
	}
	r := replay{stageGraph: g, states: make([]nodeState, g.Len())}
	for position, id := range order {
		node, _ := g.Index(stageNode(id))
		r.states[node].position = int64(position)
	}
	for node := range r.states {
		r.states[node].waitingFor = len(g.Parents(node))
	}
	for node := range r.states {
		if len(g.Parents(node)) == 0 {
			r.open(node)
		}
	}
	return r.run(slots), nil
}

type replay struct {
	stageGraph
	states         []nodeState
	ready, running queue // by position in the order, and by finish time
}

type nodeState struct {
	position                       int64
	waitingFor, launched, finished int
}

func (r *replay) run(slots int) time.Duration {
	var now int64
	for len(r.ready)+len(r.running) > 0 {
		for len(r.ready) > 0 && len(r.running) < slots {
			node := r.ready[0].node
			state, tasks := &r.states[node], r.stages[node].Tasks
			heap.Push(&r.running, entry{now + int64(tasks[state.launched]), node})
			state.launched++
			if state.launched == len(tasks) {
				heap.Pop(&r.ready)
			}
		}
		for now = r.running[0].key; len(r.running) > 0 && r.running[0].key == now; {
			node := heap.Pop(&r.running).(entry).node
			r.states[node].finished++
			if r.states[node].finished == len(r.stages[node].Tasks) {
				r.close(node)
			}
		}
	}
	return time.Duration(now)
}

func (r *replay) open(node int) {
	if node < len(r.stages) && len(r.stages[node].Tasks) > 0 {
		heap.Push(&r.ready, entry{r.states[node].position, node})
	} else {
		r.close(node)
	}
}

func (r *replay) close(node int) {
	for _, child := range r.Children(node) {
		r.states[child].waitingFor--
		if r.states[child].waitingFor == 0 {
			r.open(child)
		}
	}
}

type entry struct {
	key  int64
	node int
}

// A queue is a heap.Interface with the lowest key first.
type queue []entry

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].key < q[j].key }
func (q queue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(x any)        { *q = append(*q, x.(entry)) }

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
