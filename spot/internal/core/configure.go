package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/sched/workflow"
)

// grow adds tasks until the job has n.
func (j *job) grow(n int) {
	added := make([]task, max(n-len(j.tasks), 0))
	for i := range added {
		added[i] = task{job: j, index: len(j.tasks), state: TaskBlocked}
		j.tasks = append(j.tasks, &added[i])
	}
}

// configure applies a spec: it links, estimates and orders the tasks, and fills the queues anew.
func (j *job) configure(request *Request, spec Spec) error {
	j.spec, j.request = spec, request
	if request.Run > j.record.Run {
		j.reopen(request.RetryRun > j.record.Run)
	}
	j.classify()
	j.link()
	estimateErr := j.estimateAll()
	rankErr := j.rank()
	err := cmp.Or(estimateErr, rankErr)
	if err == nil {
		err = j.divideDeadline()
	}
	j.requeue()
	if err == nil {
		err = j.planCopies()
	}
	return err
}

// reopen readies the tasks for a new submission, which with retry gives those that failed another try.
func (j *job) reopen(retry bool) {
	j.undeliverable = nil
	for _, t := range j.tasks {
		if t.history == nil {
			continue
		}
		if t.Undeliverable != "" {
			t.Undeliverable = ""
			t.save()
			t.queueTransfers()
		}
		if retry && t.state != TaskSucceeded {
			if t.state.Finished() {
				t.state = TaskBlocked
			}
			t.Failures, t.Forgiven, t.Retries, t.Error, t.Suspect = 0, 0, 0, "", ""
			t.trustCheckpoints()
			t.save()
		}
	}
}

func (j *job) classify() {
	agents := strings.Join(slices.Sorted(maps.Keys(j.request.Agents)), ",")
	known := map[classKey]*class{}
	for _, k := range j.classes {
		known[k.classKey], k.ready, k.unfinished = k, nil, 0
	}
	for _, t := range j.tasks {
		if t.index > 0 && t.index < j.spec.Bag {
			t.class = j.tasks[0].class
			continue
		}
		key := classKey{market.Need{Resources: t.spec().Resources, Agents: agents}, t.spec().Orders.Image, t.spec().Orders.Checkpoint.Mode == wire.ModeProcess, t.spec().Nodes}
		key.need.Memory *= int64(max(min(j.spec.Share, len(j.tasks)), 1))
		if known[key] == nil {
			known[key] = &class{classKey: key}
			j.classes = append(j.classes, known[key])
			j.site.newNeeds = j.site.newNeeds || !j.site.book.Surveyed(key.need)
		}
		t.class = known[key]
	}
}

func (j *job) link() {
	byName := map[string]*task{}
	for _, t := range j.tasks[j.spec.Bag:] {
		t.touch()
		byName[t.Name], t.needs, t.dependents = t, nil, nil
	}
	for _, t := range j.tasks[j.spec.Bag:] {
		for _, name := range t.spec().Needs {
			need := byName[name]
			if need != nil && (len(need.dependents) == 0 || need.dependents[len(need.dependents)-1] != t) {
				t.needs, need.dependents = append(t.needs, need), append(need.dependents, t)
			}
		}
	}
}

// estimateAll gives each task its stated work, or the estimate that it had, or that of similar runs.
func (j *job) estimateAll() (err error) {
	for _, t := range j.tasks {
		known := true
		switch {
		case t.spec().Work > 0:
			t.estimate = t.spec().Work
		case t.estimate > 0:
		case t.index > 0 && t.index < j.spec.Bag:
			t.estimate = j.tasks[0].estimate
		default:
			t.estimate, known = j.core.estimates.of(t.asPastRun())
		}
		if !known && j.spec.Deadline > 0 && err == nil {
			err = &Refusal{"work", fmt.Errorf("task %s has none, nor any earlier run like it, and a deadline needs an estimate", j.spec.TaskName(t.index))}
		}
		if t.history == nil {
			j.record.Estimate = t.estimate
		} else if t.Estimate != t.estimate {
			t.save()
		}
	}
	return err
}

// graph describes the job to package workflow.
func (j *job) graph(work func(*task) time.Duration) (*workflow.Graph, error) {
	tasks := make([]workflow.Task, len(j.tasks))
	for i, t := range j.tasks {
		tasks[i] = workflow.Task{ID: j.spec.TaskName(i), Work: work(t), Needs: t.spec().Needs}
	}
	return workflow.New(tasks)
}

// rank orders the tasks by their critical path: the most work on any way from a task to the job's end.
func (j *job) rank() error {
	for _, t := range j.tasks {
		t.rank = t.index
	}
	if len(j.spec.Graph) == 0 {
		return nil
	}
	graph, err := j.graph(func(t *task) time.Duration { return t.estimate })
	if err != nil {
		return err
	}
	order, path := graph.CriticalOrder(), make([]float64, len(j.tasks))
	for _, i := range slices.Backward(order) {
		for _, child := range graph.Children(i) {
			path[i] = max(path[i], path[child])
		}
		path[i] += j.tasks[i].estimate.Seconds()
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(path[b], path[a]) })
	for rank, i := range order {
		j.tasks[i].rank = rank
	}
	return nil
}

// requeue counts every task afresh, and puts it in the state that it is due.
func (j *job) requeue() {
	j.tally, j.delayed = tally{}, nil
	byRank := make([]*task, len(j.tasks))
	for _, t := range j.tasks {
		byRank[t.rank] = t
		if !t.state.Finished() {
			t.state = TaskBlocked
			t.class.unfinished++
		}
		j.tally.count(t.state, 1)
		t.counted = progress{}
		t.recount()
	}
	for _, t := range j.tasks {
		t.countBlockers()
	}
	// The queues have the first task last, so in this order each is added at the end.
	for _, t := range slices.Backward(byRank) {
		t.refresh()
	}
}
