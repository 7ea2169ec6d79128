package simulation

import (
	"fmt"
	"strconv"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/sched/workflow"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
)

// A job is what a user has asked for, and the truth about its programs.
type job struct {
	core.Request
	spec  core.Spec
	tasks []*task
	// orderedAt is when its Request last changed, and workedAt when a task of it last computed.
	orderedAt, workedAt time.Time
	// Every attempt fails until outageEnds, as when something that the program needs is away.
	outageEnds time.Time
	// blameless is true until something happens that may rightly keep the job from succeeding.
	blameless bool
	// replaced is set once an edit has taken its name, after which it gets no order.
	replaced bool
}

type task struct {
	job    *job
	index  int
	work   time.Duration
	broken bool // it fails wherever it runs
	// failedOn has the instance of each failure.
	failedOn []string
	// promised is the most work in a checkpoint that the controller has told of.
	promised time.Duration
	// unaccountable is set once it has run where the controller could not see, or has lost data to a fault.
	unaccountable bool
	// folder is the manifest of what is in its output folder, or "foreign".
	folder string
}

func (t *task) String() string { return fmt.Sprintf("task %d of %s", t.index, t.job.ID) }

func (w *world) submit() {
	id := "job" + strconv.Itoa(len(w.jobs))
	j := &job{blameless: true, Request: core.Request{
		ID: id, Name: id, Serial: len(w.jobs), Run: 1, Want: core.WantRun, SubmittedAt: w.now, Output: id,
		Files: core.JobPrefix(id) + "files", Site: core.SiteAddress{Bucket: []string{"a", "a", "a", "b"}[w.random.IntN(4)]},
	}}
	policy, _ := spot.ParseCheckpointPolicy("fixed-2m")
	j.spec = core.Spec{
		CheckpointPolicy: policy, DeadlinePolicy: spot.KeepSlack{}, CheckpointCost: 2 * poll, Restart: time.Minute,
		Parallel: 1 + w.random.IntN(4), Failures: 3, MaxCopies: 2, Like: w.taskSpec(""),
	}
	switch w.random.IntN(10) {
	case 0, 1, 2: // short tasks, which are queued
		j.spec.Bag, j.spec.Like.Work = 10+w.random.IntN(60), w.upTo(20*time.Second)
	case 3, 4, 5:
		j.spec.Bag = 1 + w.random.IntN(5)
	default:
		w.growGraph(j)
	}
	switch w.random.IntN(12) {
	case 0:
		j.spec.Share = 2
	case 1:
		j.spec.Replication, j.spec.SoftDeadline = workflow.ReplicateAll{MaxReplicas: 1 + w.random.IntN(2)}, w.upTo(time.Hour)
	case 2:
		j.spec.Deadline = time.Hour + w.upTo(2*time.Hour)
	case 3:
		j.spec.SpendLimit, j.blameless = w.random.Float64(), false
	case 4:
		j.spec.TimeLimit, j.blameless = w.upTo(time.Hour), false
	case 5, 6, 7:
		w.addNodes(j)
	}
	w.bucket.manifests[j.Files] = &manifest{}
	w.jobs = append(w.jobs, j)
	w.revise(j, "submit")
}

func (w *world) taskSpec(name string) core.TaskSpec {
	return core.TaskSpec{
		Name: name, Work: w.upTo(25 * time.Minute), Resources: drivers.Resources{GPUs: w.random.IntN(5) / 4},
		Orders: wire.Attempt{Command: []string{"work"}, Checkpoint: wire.Checkpoint{Mode: []string{"request", "request", "snapshot", "none"}[w.random.IntN(4)]}},
	}
}

func (w *world) growGraph(j *job) {
	for range 1 + w.random.IntN(4) {
		t := w.taskSpec("t" + strconv.Itoa(len(j.spec.Graph)))
		for _, earlier := range j.spec.Graph {
			if w.chance(0.4) {
				t.Needs = append(t.Needs, earlier.Name)
			}
		}
		j.spec.Graph = append(j.spec.Graph[:len(j.spec.Graph):len(j.spec.Graph)], t)
	}
}

// revise commits a user's order, as the runner does.
func (w *world) revise(j *job, what string) {
	for i := len(j.tasks); i < j.spec.Len(); i++ {
		// Estimates are wrong by up to a half.
		t := &task{job: j, index: i, work: time.Duration(float64(j.spec.Task(i).Work) * (0.5 + w.random.Float64())), broken: w.chance(0.01)}
		if w.chance(0.01) {
			t.folder = "foreign"
		}
		j.tasks, j.blameless = append(j.tasks, t), j.blameless && !t.broken && t.folder == ""
	}
	j.Tasks, j.orderedAt = len(j.tasks), w.now
	var b record.Batch
	j.Revise(&b)
	w.note(what, j.ID)
	w.commit(&b)
}

func (w *world) order() {
	j := w.jobs[w.random.IntN(len(w.jobs))]
	if j.replaced {
		return
	}
	standing := j.Standing(w.books.jobs[j.ID])
	switch choice := w.random.IntN(5); {
	case standing != core.JobRunning && choice > 0:
		j.Run, j.Want = j.Run+1, core.WantRun
		if standing.Finished() {
			j.RetryRun, j.SubmittedAt = j.Run, w.now
		}
		w.bucket.manifests[j.Files] = &manifest{}
		w.revise(j, "resubmit")
	case choice <= 1 && !standing.Finished() && j.Want != core.WantCancel:
		j.Want = core.WantCancel
		w.revise(j, "cancel")
	case j.Want != core.WantRun:
	case choice == 2:
		j.Want = core.WantStop
		w.revise(j, "stop")
	case choice == 3:
		w.growGraph(j)
		w.revise(j, "add")
	case choice == 4:
		j.outageEnds, j.blameless = w.now.Add(w.upTo(20*time.Minute)), false
		w.note("program outage", j.ID)
	}
}
