package simulation

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
)

// books are the committed records, which the invariants hold against the world.
type books struct {
	jobs   map[string]*core.JobRecord
	tasks  map[record.Key]*core.TaskRecord
	leases map[record.Key]*core.LeaseRecord
	// changed are the rows that have not been checked since they were written.
	changed []record.Key
}

func newBooks() books {
	return books{jobs: map[string]*core.JobRecord{}, tasks: map[record.Key]*core.TaskRecord{}, leases: map[record.Key]*core.LeaseRecord{}}
}

func (b *books) read(k record.Key, body []byte) (err error) {
	row := record.Row{ID: k.ID, Body: body}
	switch {
	case body == nil:
		delete(b.leases, k)
		return nil
	case k.Kind == core.Jobs.Kind:
		b.jobs[k.ID], err = core.Jobs.Decode(row)
	case k.Kind == core.Tasks.Kind:
		b.tasks[k], err = core.Tasks.Decode(row)
	case k.Kind == core.Leases.Kind:
		b.leases[k], err = core.Leases.Decode(row)
	default:
		return nil
	}
	b.changed = append(b.changed, k)
	return err
}

func compareKeys(a, b record.Key) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.ID, b.ID))
}

func (b *books) task(t *task) *core.TaskRecord {
	return cmp.Or(b.tasks[record.Key{Kind: core.Tasks.Kind, Scope: t.job.ID, ID: core.OrderedID(t.index)}], &core.TaskRecord{})
}

// holderOf returns the job that has an instance, and its lease.
func (w *world) holderOf(in *instance) (*job, *core.LeaseRecord) {
	for k, l := range w.books.leases {
		if l.Spec.ID == in.ID && l.Held() {
			return w.job(k.Scope), l
		}
	}
	return nil, nil
}

// checkState follows every step.
func (w *world) checkState() {
	slices.SortFunc(w.books.changed, compareKeys)
	for _, k := range w.books.changed {
		switch k.Kind {
		case core.Jobs.Kind:
			w.checkJob(w.job(k.ID), w.books.jobs[k.ID])
		case core.Tasks.Kind:
			w.checkTask(w.job(k.Scope).tasks[w.books.tasks[k].Index], w.books.tasks[k])
		case core.Leases.Kind:
			w.checkCost(w.books.leases[k])
		}
	}
	w.books.changed = w.books.changed[:0]
}

func (w *world) told(u core.Update) {
	for _, e := range u.Events.Events {
		if e.Kind == core.EventProgress {
			continue
		}
		w.note(e.Kind, u.ID+" "+e.Task+" "+e.Instance+" "+e.Message)
		if e.Kind == core.EventCheckpointed {
			t := w.job(u.ID).named(e.Task)
			t.promised = max(t.promised, e.Work)
		}
	}
}

func (j *job) named(name string) *task {
	if i, err := strconv.Atoi(name); err == nil {
		return j.tasks[i]
	}
	return j.tasks[j.spec.Bag+slices.IndexFunc(j.spec.Graph, func(t core.TaskSpec) bool { return t.Name == name })]
}

// checkNothingDestroyed follows each prune.
func (w *world) checkNothingDestroyed(t *task) {
	stored := w.books.task(t)
	if stored.Result != nil || stored.LostResult != "" {
		w.checkTask(t, stored)
		return
	}
	for _, saved := range stored.Lineage {
		w.checkParts(t, saved)
	}
	keepsPromise := func(m *manifest) bool { return m.Work >= t.promised && (m.lost || w.bucket.exists(m)) }
	if t.promised > 0 && !slices.ContainsFunc(w.bucket.ofTask[t], keepsPromise) {
		w.violate(1, "%v had saved %v, and that is gone", t, t.promised)
	}
}

// checkStart is told of each program that begins.
func (w *world) checkStart(r *run) {
	t, j := r.task, r.task.job
	if stored := w.books.jobs[j.ID]; stored.State != core.JobRunning && !t.unaccountable && w.now.Sub(stored.UpdatedAt) > 2*maxDelay {
		w.violate(3, "%v begins in a job that is %s", t, stored.State)
	}
	if len(r.orders.Inputs) != 1+len(j.spec.Task(t.index).Needs) {
		w.violate(2, "%v begins without all its inputs", t)
	}
	doubtful := r.orders.Checkpoint.Mode == "snapshot" && len(t.failedOn) > 0
	if t.unaccountable || doubtful || j.spec.Replication != nil || r.orders.Node != nil && r.orders.Node.Rank > 0 {
		return
	}
	for _, m := range w.bucket.ofTask[t] {
		if m.Result || m.Work > r.Work {
			w.violate(1, "%v begins at %v, though %s has %v", t, r.Work, m.Key, m.Work)
		}
	}
}

func (w *world) checkTask(t *task, stored *core.TaskRecord) {
	kept := slices.Clone(stored.Lineage)
	for _, saved := range kept {
		w.checkParts(t, saved)
	}
	if stored.Result != nil {
		kept = append(kept, *stored.Result)
	}
	for _, saved := range kept {
		i := slices.IndexFunc(w.bucket.ofTask[t], func(m *manifest) bool { return m.Key == saved.Manifest })
		if i < 0 || w.bucket.ofTask[t][i].Work != saved.Work || !w.bucket.ofTask[t][i].lost && !w.bucket.exists(w.bucket.ofTask[t][i]) {
			w.violate(2, "%v counts on %s, which does not exist", t, saved.Manifest)
		}
	}
	if stored.State == core.TaskSucceeded && (stored.Result == nil || stored.Result.Work < t.work) {
		w.violate(2, "%v has succeeded without a result", t)
	}
	atFault := t.broken || !t.job.outageEnds.IsZero() || t.unaccountable
	if stored.State != core.TaskFailed {
		return
	}
	t.job.blameless = false
	if !atFault && len(slices.Compact(slices.Clone(t.failedOn))) < 2 {
		w.violate(5, "%v is given up after failures only on %v", t, t.failedOn)
	}
}

func (w *world) checkJob(j *job, stored *core.JobRecord) {
	if stored.State == core.JobRunning {
		return
	}
	w.note("job "+string(stored.State), j.ID)
	for _, in := range w.cloud.running {
		if holder, _ := w.holderOf(in); holder == j {
			w.violate(4, "%s is %s while it has %s", j.ID, stored.State, in.ID)
		}
	}
	if stored.Revision < j.Revision {
		return
	}
	switch {
	case stored.State == core.JobSucceeded:
		for _, t := range j.tasks {
			if result := w.books.task(t).Result; result == nil || t.folder != result.Manifest {
				w.violate(2, "%s has succeeded without the result of %v in its folder", j.ID, t)
			}
		}
	case j.Want == core.WantCancel && !stored.State.Finished(), j.Want == core.WantRun && stored.State == core.JobCancelled:
		w.violate(3, "%s is %s, though its user wants it to %s", j.ID, stored.State, j.Want)
	case j.Want == core.WantRun && j.blameless:
		w.violate(5, "%s is %s through no fault of its own: %s", j.ID, stored.State, stored.Reason)
	}
}

// costTolerance is the time by which an end may be misdated where the cloud does not date it.
const costTolerance = 3 * time.Minute

func (w *world) checkCost(l *core.LeaseRecord) {
	in := w.cloud.instances[l.Spec.ID]
	if in == nil || l.CloudID == "" {
		return
	}
	gap := time.Duration((l.Cost - w.cloud.cost(in)) / in.price * float64(time.Hour))
	// An instance that could not be heard, at a time when nobody asked the cloud, leaves no sign of when it ended.
	// So does one that must be ended while the bucket is down.
	undatable := !in.EndedAt.IsZero() && (!w.cloud.datesEnds || w.cloud.forgets) && (in.EndedAt.Sub(in.beatAt) > time.Minute || w.bucket.down())
	if gap > costTolerance && !l.EndedAt.IsZero() || gap < -costTolerance && l.State == fleet.Gone && !undatable {
		w.violate(4, "%s is charged %v more than it has run", in.ID, gap)
	}
}

// checkTermination is told of each running instance that a controller terminates.
func (w *world) checkTermination(in *instance) {
	j, l := w.holderOf(in)
	if l == nil {
		w.note("stray ended", in.ID)
		return
	}
	if l.State != fleet.Terminating {
		w.violate(3, "%s is terminated, though the state has it as %s", in.ID, l.State)
	}
	needed := func(r *run) bool {
		stored := w.books.task(r.task)
		return r.active() && r.task.job == j && stored.State != core.TaskSucceeded &&
			slices.ContainsFunc(stored.Attempts, func(a *core.AttemptRecord) bool { return a.ID == r.ID && a.Stop == "" })
	}
	if in.cutOffUntil.IsZero() && slices.ContainsFunc(in.runs, needed) {
		w.violate(5, "the healthy instance %s is terminated in the middle of a task", in.ID)
	}
}

// checkOverTime holds a controller to what it should have done, if nothing has disturbed it for long enough.
func (w *world) checkOverTime() {
	undisturbedSince := func(at time.Time) time.Duration { return min(w.now.Sub(at), w.now.Sub(w.disturbedAt)) }
	working := 0
	for _, in := range w.cloud.running {
		if undisturbedSince(in.usefulAt) > 25*time.Minute {
			w.violate(4, "%s has been of no use since %v", in.ID, in.usefulAt.Sub(epoch))
		}
		if in.working() && in.cutOffUntil.IsZero() {
			working++
		}
	}
	if w.limit > 0 && working > w.limit {
		w.violate(3, "%d instances are at work, and the limit is %d", working, w.limit)
	}
	for _, j := range w.jobs {
		stored := cmp.Or(w.books.jobs[j.ID], &core.JobRecord{State: core.JobRunning})
		if j.Standing(stored) != core.JobRunning {
			continue
		}
		if j.Want != core.WantRun && undisturbedSince(j.orderedAt) > 10*time.Minute {
			w.violate(3, "%s was told to %s at %v", j.ID, j.Want, j.orderedAt.Sub(epoch))
		}
		if stored.Waiting.For == "" && min(undisturbedSince(j.workedAt), undisturbedSince(j.orderedAt)) > 2*silence {
			w.violate(6, "%s does nothing, and does not say why", j.ID)
		}
	}
}

func (w *world) checkAtTheEnd() {
	var jobs, leases float64
	for _, j := range w.jobs {
		jobs += w.books.jobs[j.ID].Summary.Cost
	}
	for _, k := range slices.SortedFunc(maps.Keys(w.books.leases), compareKeys) {
		leases += w.books.leases[k].Share()
	}
	totals, err := core.Totals.Get(background, &w.state, core.StateScope, core.Singleton)
	must(err)
	if spent := cmp.Or(totals, &core.TotalsRecord{}).Spent; math.Abs(jobs-leases) > 1e-6 || math.Abs(spent-leases) > 1e-6 {
		w.violate(4, "the jobs have cost %v, their leases %v and the state %v", jobs, leases, spent)
	}
}
