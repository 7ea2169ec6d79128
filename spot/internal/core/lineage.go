package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

// A task keeps this many checkpoints, so that a bad one has others to fall back on.
const keptCheckpoints = 3

func (a *attempt) checkpointed(sequence int, work time.Duration) {
	t, j := a.task, a.task.job
	j.earned.checkpoints += sequence - a.Checkpoints
	a.Checkpoints, a.savedWork, a.replan, j.health.losses = sequence, work, true, 0
	a.noteSave(work)
	t.save()
	j.prunes.add(t, &t.toPrune)
	if t.state == TaskSucceeded {
		return
	}
	if t.spec().Orders.Checkpoint.Mode == wire.ModeProcess {
		t.CPU = cmp.Or(a.lease.cpu, t.CPU)
	}
	if t.spec().Orders.Checkpoint.Mode == wire.ModeSnapshot {
		// Copies of one save would push out the older saves that are there to fall back on.
		t.Lineage = slices.DeleteFunc(t.Lineage, func(saved Saved) bool { return saved.Work == work })
	}
	lineage := append([]Saved{{Manifest: checkpoint.ManifestKey(a.prefix(), sequence), Parts: t.Parts(j.id, a.AttemptRecord, sequence), Work: work}}, t.Lineage...)
	slices.SortStableFunc(lineage, func(a, b Saved) int { return cmp.Compare(b.Work, a.Work) })
	trusted := 0
	t.Lineage = slices.DeleteFunc(lineage, func(saved Saved) bool {
		if saved.Doubted {
			return saved.Work <= work
		}
		trusted++
		return trusted > keptCheckpoints
	})
	t.forgive(work)
	a.emit(EventCheckpointed, work, "")
}

// doubt makes restarts pass over a checkpoint. It is not deleted: what looks
// like damage may be an outage, of the bucket or of something that the program needs.
func (a *attempt) doubt(manifest, why string) bool {
	t := a.task
	i := slices.IndexFunc(t.Lineage, func(saved Saved) bool { return saved.has(manifest) })
	if i >= 0 && !t.Lineage[i].Doubted {
		t.Lineage[i].Doubted, a.replan = true, true
		t.save()
		a.emit(EventWarning, t.Lineage[i].Work, "a checkpoint "+why+"; falling back to the one before")
	}
	return i >= 0
}

func (t *task) trustCheckpoints() {
	for i := range t.Lineage {
		t.Lineage[i].Doubted = false
	}
}

// suspectRestore is told of a failed attempt. A snapshot can catch a program between two writes that belong together.
func (a *attempt) suspectRestore() {
	t := a.task
	switch {
	case t.spec().Orders.Checkpoint.Mode != wire.ModeSnapshot || a.Checkpoints > 0:
		return
	case a.restored == "":
		t.trustCheckpoints() // it fails without them too
	case a.restored == t.Suspect:
		a.doubt(a.restored, "has failed twice")
	}
	t.Suspect = a.restored
}

// foundCorrupt handles a manifest that an agent could not read: a checkpoint, the job's files or another task's result.
func (a *attempt) foundCorrupt(manifest string) {
	t, j := a.task, a.task.job
	if a.doubt(manifest, "is corrupt") || a.lostInput {
		return
	}
	if manifest == j.request.Files {
		a.lostInput, j.record.FilesLost, j.unsaved = true, true, true
		return
	}
	for _, need := range t.needs {
		if need.Result != nil && need.Result.Manifest == manifest {
			need.recompute()
		}
		a.lostInput = a.lostInput || need.LostResult == manifest
	}
}

// recompute runs a task again whose result can no longer be read. That counts as a failure, so that it ends.
func (t *task) recompute() {
	t.job.earned.onDemandCost -= t.OnDemandCost
	t.LostResult, t.Result, t.OnDemandCost = t.Result.Manifest, nil, 0
	t.Replaces, t.Delivered = t.Replaces || t.Delivered, false
	// The result may only seem lost, so what it refers to is left for gc.
	t.Unpruned = nil
	t.Failures++
	t.Error = "its result is lost from the bucket"
	t.job.advise("task %s runs again: %s", t.Name, t.Error)
	t.enter(TaskBlocked)
	if t.triesLeft() < 0 {
		t.enter(TaskFailed)
	}
	t.refresh()
}
