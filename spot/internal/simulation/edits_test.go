package simulation

import (
	"slices"
	"strconv"

	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
)

// edit replaces a finished job by one in which some tasks have changed. As with
// the runner's Reuse, the others begin with their results, and any may keep its checkpoints.
func (w *world) edit() {
	old := w.jobs[w.random.IntN(len(w.jobs))]
	stored := w.books.jobs[old.ID]
	if old.replaced || stored == nil || stored.Revision < old.Revision || !stored.State.Finished() {
		return
	}
	old.replaced = true
	id := "job" + strconv.Itoa(len(w.jobs))
	j := &job{spec: old.spec, blameless: old.blameless, Request: core.Request{
		ID: id, Name: old.Name, Serial: len(w.jobs), Run: 1, Want: core.WantRun, SubmittedAt: w.now, Output: old.Output,
		Files: core.JobPrefix(id) + "files", Site: old.Site,
	}}
	w.bucket.manifests[j.Files] = &manifest{}
	w.jobs = append(w.jobs, j)
	var b record.Batch
	core.Jobs.Put(&b, core.StateScope, id, &core.JobRecord{ID: id, State: core.JobRunning, UpdatedAt: w.now, Output: stored.Output})
	var rerun []string
	for i, was := range old.tasks {
		t := &task{job: j, index: i, work: was.work, broken: was.broken, unaccountable: was.unaccountable}
		j.tasks, j.blameless = append(j.tasks, t), j.blameless && !was.unaccountable
		before, now := w.books.task(was), &core.TaskRecord{Index: i, Name: j.spec.TaskName(i), State: core.TaskBlocked}
		changed := w.chance(0.3) || slices.ContainsFunc(j.spec.Task(i).Needs, func(need string) bool { return slices.Contains(rerun, need) })
		if changed || before.Result == nil {
			rerun = append(rerun, now.Name)
			for _, saved := range before.Lineage {
				now.Lineage = append(now.Lineage, core.Saved{Manifest: saved.Manifest, Parts: saved.Parts, Work: saved.Work})
				w.handDown(saved, was, t)
			}
		} else {
			now.State, now.Result, now.Delivered, now.Replaces = core.TaskSucceeded, before.Result, before.Delivered, before.Replaces
			t.folder = was.folder
			w.handDown(*before.Result, was, t)
		}
		core.Tasks.Put(&b, id, core.OrderedID(i), now)
	}
	w.commit(&b)
	w.revise(j, "edit")
}

// handDown makes the invariants hold a task to what its earlier self has saved.
func (w *world) handDown(saved core.Saved, from, to *task) {
	for _, key := range saved.Parts {
		w.bucket.parts[key].task, to.unaccountable = to, to.unaccountable || w.bucket.parts[key].lost
	}
	for _, m := range w.bucket.ofTask[from] {
		if m.Key == saved.Manifest {
			m.task, w.bucket.ofTask[to] = to, append(w.bucket.ofTask[to], m)
		}
	}
}
