package core

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/spot/checkpoint"
)

const (
	// parallelTransfers is per job and kind, so that one slow bucket holds up no other job.
	parallelTransfers = 8
	// maxUploads bounds how often a job's files are put back without a task then starting.
	maxUploads = 5
)

// transfers is a queue of tasks whose results are to be delivered, or whose checkpoints are to be pruned.
type transfers struct {
	pending  []*task
	inFlight int
	// failures in a row pause the whole queue.
	failures  int
	err       error
	notBefore time.Time // wall
}

// add queues a task, unless its flag says that it is queued.
func (q *transfers) add(t *task, queued *bool) {
	if !*queued {
		*queued, q.pending = true, append(q.pending, t)
	}
}

// start offers begin the first tasks for which there is room. It returns false for one that must wait.
func (q *transfers) start(now time.Time, begin func(*task) bool) {
	if now.Before(q.notBefore) {
		return
	}
	for range min(len(q.pending), parallelTransfers-q.inFlight) {
		t := q.pending[0]
		q.pending = q.pending[1:]
		if !begin(t) {
			q.pending = append(q.pending, t)
		}
	}
}

func (q *transfers) done(err error, now time.Time, poll time.Duration) {
	q.inFlight--
	q.err = err
	if err == nil {
		q.failures = 0
		return
	}
	q.failures++
	q.notBefore = now.Add(retry.Pause(poll, max(poll, time.Minute), q.failures))
}

func (t *task) undelivered() bool {
	return t.job.delivers && t.Result != nil && !t.Delivered && t.Undeliverable == ""
}

func (t *task) queueTransfers() {
	if t.undelivered() && !t.delivering.Busy() {
		t.job.deliveries.add(t, &t.toDeliver)
	}
	if len(t.Unpruned) > 0 {
		t.job.prunes.add(t, &t.toPrune)
	}
	t.shed()
}

// forgetDeliveries has results delivered again whose folder is missing, and all of them if the output folder is another.
func (j *job) forgetDeliveries(missing []int) {
	moved := j.record.Output != j.request.Output
	j.record.Output = j.request.Output
	for _, t := range j.tasks {
		_, isMissing := slices.BinarySearch(missing, t.index)
		if t.history != nil && (t.Delivered || t.Replaces) && (moved || isMissing) {
			t.Delivered, t.Replaces = false, false
			t.save()
		}
	}
}

func (j *job) transfer() {
	if j.halting == nil || j.deliveries.failures == 0 {
		j.deliveries.start(j.wall(), (*task).deliver)
	}
	j.prunes.start(j.wall(), (*task).prune)
	if (j.record.FilesLost || j.agentsInDoubt) && j.halting == nil && j.uploading.Due(j.wall()) {
		e := Upload{Ref: j.ref(), Files: j.record.FilesLost}
		e.Ticket, j.agentsInDoubt = j.uploading.Begin(&j.core.tickets), false
		j.core.change(e)
	}
}

func (t *task) deliver() bool {
	j := t.job
	if t.delivering.Busy() {
		return false
	}
	t.toDeliver = false
	if t.undelivered() {
		e := Deliver{Ref: j.ref(), Manifest: t.Result.Manifest, Output: j.record.Output, Name: t.Name, Replace: t.Replaces}
		e.Task, e.Ticket = t.index, t.delivering.Begin(&j.core.tickets)
		j.deliveries.inFlight++
		j.core.change(e)
	}
	return true
}

func (r Delivered) apply(c *Core) {
	t := c.task(r.Ref)
	if t == nil || !t.delivering.End(r.Ticket, nil, t.job.wall(), 0) {
		return
	}
	j := t.job
	var passing error
	switch {
	case t.Result == nil || t.Result.Manifest != r.Manifest: // it was found lost meanwhile
		t.Replaces = t.Replaces || r.Err == nil
	case r.Err == nil:
		t.Delivered, t.Replaces = true, false
	case errors.Is(r.Err, checkpoint.ErrBucket):
		passing = r.Err
	case errors.Is(r.Err, checkpoint.ErrCorrupt):
		t.recompute()
	default:
		t.Undeliverable, j.undeliverable = r.Err.Error(), t
	}
	j.warn("fetching outputs", r.Err)
	j.deliveries.done(passing, j.wall(), j.site.Poll)
	t.save()
	if t.undelivered() {
		j.deliveries.add(t, &t.toDeliver)
	}
	t.shed()
}

// prune deletes what no checkpoint that is kept, or that an attempt builds on, can reach.
func (t *task) prune() bool {
	j := t.job
	if t.pruning.Busy() {
		return false
	}
	t.toPrune = false
	e := Prune{Ref: j.ref(), Options: checkpoint.PruneOptions{Prefixes: map[string]int{}}}
	kept := slices.Clone(t.Lineage)
	if t.Result != nil {
		kept = append(kept, *t.Result)
	}
	for _, id := range t.Unpruned {
		prefix := AttemptPrefix(j.id, id)
		e.Options.Prefixes[prefix], e.Over = math.MaxInt, append(e.Over, prefix)
	}
	for _, a := range t.open {
		// A node's part counts only once the leader has committed it.
		newest := a.saver().Checkpoints
		if newest == 0 || a.Follows() && !t.spec().SavesAll {
			kept = append(kept, a.Restore...)
			continue
		}
		e.Options.Prefixes[a.prefix()] = newest
		e.Options.Keep = append(e.Options.Keep, checkpoint.ManifestKey(a.prefix(), newest))
	}
	for _, saved := range kept {
		e.Options.Keep = append(append(e.Options.Keep, saved.Manifest), saved.Parts...)
	}
	e.Task, e.Ticket = t.index, t.pruning.Begin(&j.core.tickets)
	e.Last = t.state == TaskSucceeded && len(t.open) == 0
	j.prunes.inFlight++
	j.core.change(e)
	return true
}

func (r Pruned) apply(c *Core) {
	t := c.task(r.Ref)
	if t == nil || !t.pruning.End(r.Ticket, nil, t.job.wall(), 0) {
		return
	}
	j := t.job
	// What a failure leaves goes with the next prune, or with gc. A restore will report a damaged manifest, if it ever matters.
	if !errors.Is(r.Err, checkpoint.ErrCorrupt) {
		j.warn("pruning checkpoints", r.Err)
	}
	j.prunes.done(nil, j.wall(), 0)
	last := r.Last && r.Err == nil && t.state == TaskSucceeded && !t.toPrune
	if last || len(r.Emptied) > 0 {
		t.Unpruned = slices.DeleteFunc(t.Unpruned, func(id string) bool { return last || slices.Contains(r.Emptied, AttemptPrefix(j.id, id)) })
		t.save()
	}
	t.shed()
}

func (r Uploaded) apply(c *Core) {
	j := c.jobByID[r.Job]
	if j == nil || !j.uploading.End(r.Ticket, r.Err, j.wall(), j.site.Poll) {
		return
	}
	j.warn("uploading again", r.Err)
	if !r.Files || errors.Is(r.Err, checkpoint.ErrBucket) {
		return
	}
	j.uploadsWithoutStart++
	switch {
	case r.Err != nil:
		j.halt(JobStopped, "its files are lost from the bucket; run it again where they are", r.Err)
	case j.uploadsWithoutStart > maxUploads:
		j.halt(JobStopped, fmt.Sprintf("its instances cannot read its files, though they were uploaded %d times", j.uploadsWithoutStart), nil)
	default:
		j.record.FilesLost, j.unsaved = false, true
		j.advise("the job's files were lost from the bucket, and have been uploaded again")
	}
}
