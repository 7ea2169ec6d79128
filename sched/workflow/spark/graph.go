package spark

import (
	"fmt"
	"math"
	"slices"

	"github.com/tenure/tenure/sched/workflow"
)

// A stageGraph has a node for each stage that ran, in order of ID, and then
// one without work for the end of each job. A job's stages wait for the jobs
// that had ended when it began, as the driver did.
type stageGraph struct {
	*workflow.Graph
	stages []Stage
}

func stageNode(id int) string { return fmt.Sprint("stage ", id) }
func jobNode(id int) string   { return fmt.Sprint("job ", id) }

func (p *Profile) graph() (stageGraph, error) {
	var g stageGraph
	producers, firstJobs := p.producers(), p.firstJobs()
	needs := func(stages, jobs []int) (nodes []string) {
		for _, id := range stages {
			if producer, ran := producers[id]; ran {
				nodes = append(nodes, stageNode(producer))
			}
		}
		for _, id := range jobs {
			nodes = append(nodes, jobNode(id))
		}
		return nodes
	}
	var nodes []workflow.Task
	var job Job // a stage that no job lists goes with the one before it
	total := 0.0
	for _, stage := range p.Stages {
		if first, listed := firstJobs[stage.ID]; listed {
			job = first
		}
		if stage.Skipped {
			continue
		}
		for _, t := range stage.Tasks {
			total += float64(t)
			if t < 0 || total >= math.MaxInt64 {
				return g, fmt.Errorf("%w: the task times of stage %d are out of range", ErrInvalid, stage.ID)
			}
		}
		g.stages = append(g.stages, stage)
		nodes = append(nodes, workflow.Task{ID: stageNode(stage.ID), Work: stage.LongestTask(), Needs: needs(stage.Parents, job.After)})
	}
	for _, job := range p.Jobs {
		nodes = append(nodes, workflow.Task{ID: jobNode(job.ID), Needs: needs(job.Stages, job.After)})
	}
	var err error
	if g.Graph, err = workflow.New(nodes); err != nil {
		return g, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return g, nil
}

func (p *Profile) firstJobs() map[int]Job {
	first := map[int]Job{}
	for _, job := range slices.Backward(p.Jobs) {
		for _, id := range job.Stages {
			first[id] = job
		}
	}
	return first
}

// producers maps each stage to the one that made its output: itself if it ran,
// or else the latest earlier stage that ends in the same RDD. That joins up
// the many small jobs of an adaptive query.
func (p *Profile) producers() map[int]int {
	producers, byOutput := map[int]int{}, map[int]int{}
	for _, stage := range p.Stages {
		if !stage.Skipped {
			producers[stage.ID] = stage.ID
		}
		if len(stage.RDDs) == 0 {
			continue
		}
		// An RDD is numbered after all that it derives from.
		if output := slices.Max(stage.RDDs); !stage.Skipped {
			byOutput[output] = stage.ID
		} else if producer, found := byOutput[output]; found {
			producers[stage.ID] = producer
		}
	}
	return producers
}

// FIFOOrder returns the IDs of the stages that ran, in the order of Spark's own
// scheduler: by job, then by ID. Spark numbers stages so that this is by ID alone.
func (p *Profile) FIFOOrder() []int {
	var order []int
	for _, stage := range p.Stages {
		if !stage.Skipped {
			order = append(order, stage.ID)
		}
	}
	return order
}

// CriticalOrder returns the IDs of the stages that ran: first those with the
// longest chain of successors, then those with the longest task, then by ID.
func (p *Profile) CriticalOrder() ([]int, error) {
	g, err := p.graph()
	if err != nil {
		return nil, err
	}
	var order []int
	for _, node := range g.CriticalOrder() {
		if node < len(g.stages) {
			order = append(order, g.stages[node].ID)
		}
	}
	return order, nil
}

// Workflow returns the run as a graph of single Spark tasks, for any
// workflow.Scheduler. Tasks without work mark where stages and jobs begin and end.
func (p *Profile) Workflow() (*workflow.Graph, error) {
	g, err := p.graph()
	if err != nil {
		return nil, err
	}
	var tasks []workflow.Task
	for node := range g.Len() {
		end := g.Task(node)
		if node < len(g.stages) && len(g.stages[node].Tasks) > 0 {
			start := workflow.Task{ID: end.ID + " start", Needs: end.Needs}
			tasks, end.Needs, end.Work = append(tasks, start), nil, 0
			for i, work := range g.stages[node].Tasks {
				id := fmt.Sprint(end.ID, " task ", i)
				tasks, end.Needs = append(tasks, workflow.Task{ID: id, Work: work, Needs: []string{start.ID}}), append(end.Needs, id)
			}
		}
		tasks = append(tasks, end)
	}
	return workflow.New(tasks)
}
