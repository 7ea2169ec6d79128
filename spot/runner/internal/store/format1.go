package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
)

// These are the records of format 1, as far as they differ from today's. It
// did not store a job's definition, so a job goes on only when it is run again.
var (
	jobs1      = record.Table[job1]{Kind: "job"}
	attempts1  = record.Table[attempt1]{Kind: "attempt"}
	instances1 = record.Table[instance1]{Kind: "instance"}
	cancels1   = record.Table[struct{}]{Kind: "cancel"}
)

type job1 struct {
	core.JobRecord
	Name         string    `json:"name"`
	Serial       int       `json:"serial"`
	Fingerprint  string    `json:"fingerprint"`
	SubmittedAt  time.Time `json:"submitted_at"`
	ProviderURLs []string  `json:"provider_urls"`
	Bucket       string    `json:"bucket"`
	Files        string    `json:"files"`
}

type attempt1 struct {
	core.AttemptRecord
	Task    int  `json:"task"`
	Started bool `json:"started"`
	Over    bool `json:"over"`
}

type instance1 struct {
	core.LeaseRecord
	Phase string `json:"phase"`
}

func convertFormat1(ctx context.Context, old record.Reader, b *record.Batch) error {
	jobs, err := jobs1.All(ctx, old, core.StateScope)
	if err != nil {
		return err
	}
	slices.SortFunc(jobs, func(a, b *job1) int { return a.Serial - b.Serial })
	var totals core.TotalsRecord
	for _, job := range jobs {
		if err := job.convert(ctx, old, b, &totals); err != nil {
			return err
		}
	}
	core.Totals.Put(b, core.StateScope, core.Singleton, &totals)
	return errors.Join(
		copyEvidence(ctx, old, b, core.Lifetimes, func(r *core.LifetimeRecord, id string) { r.ID = id }),
		copyEvidence(ctx, old, b, core.PastRuns, func(r *core.PastRun, id string) { r.ID = id }),
		copyEvidence(ctx, old, b, core.Sharings, func(r *core.SharingRecord, id string) { r.Key = id }),
	)
}

// copyEvidence passes over a damaged record, as a controller would.
func copyEvidence[T any](ctx context.Context, old record.Reader, b *record.Batch, table record.Table[T], setID func(*T, string)) error {
	return table.Scan(ctx, old, core.StateScope, "", func(row record.Row) error {
		if evidence, err := table.Decode(row); err == nil {
			setID(evidence, row.ID)
			table.Put(b, core.StateScope, row.ID, evidence)
		}
		return nil
	})
}

func (job *job1) convert(ctx context.Context, old record.Reader, b *record.Batch, totals *core.TotalsRecord) error {
	attempts, attemptsErr := attempts1.All(ctx, old, job.ID)
	instances, instancesErr := instances1.All(ctx, old, job.ID)
	tasks, tasksErr := core.Tasks.All(ctx, old, job.ID)
	cancel, cancelErr := cancels1.Get(ctx, old, job.ID, job.ID)
	if err := errors.Join(attemptsErr, instancesErr, tasksErr, cancelErr); err != nil {
		return err
	}
	booted := map[string]bool{}
	for _, a := range attempts {
		booted[a.Instance] = booted[a.Instance] || a.Started
	}
	launched := map[string]bool{}
	for _, in := range instances {
		launched[in.Spec.ID] = true
		in.convert(job, booted[in.Spec.ID], b)
		if !in.Held() {
			totals.Spent += in.Cost
		}
	}
	job.convertTasks(tasks, slices.DeleteFunc(attempts, func(a *attempt1) bool { return !launched[a.Instance] }), b)

	request := &core.Request{
		ID: job.ID, Name: job.Name, Serial: job.Serial, Fingerprint: job.Fingerprint, Tasks: len(tasks),
		Revision: 1, Run: 1, Want: core.WantRun, SubmittedAt: job.SubmittedAt,
		Site: core.SiteAddress{ProviderURLs: job.ProviderURLs, Bucket: job.Bucket}, Files: job.Files, Output: job.Output,
	}
	job.Revision, job.Run = 1, 1
	core.Jobs.Put(b, core.StateScope, job.ID, &job.JobRecord)
	core.Requests.Put(b, core.StateScope, job.ID, request)
	register(b, request)
	if cancel != nil && !job.State.Finished() {
		request.Want = core.WantCancel
		request.Revise(b)
	}
	return nil
}

func (in *instance1) convert(job *job1, booted bool, b *record.Batch) {
	switch {
	case in.Phase == "launching":
		in.State = fleet.Unconfirmed
	case in.Phase == "ending":
		in.State = fleet.Terminating
	case in.Phase == "gone":
		in.State = fleet.Gone
	case !in.NoticeAt.IsZero():
		in.State = fleet.Noticed
	case booted:
		in.State = fleet.Running
	default:
		in.State = fleet.Booting
	}
	if in.State.Live() {
		in.AliveAt = job.UpdatedAt
	}
	job.Summary.Cost += in.Cost
	if in.Revoked() {
		job.Summary.Revocations++
	}
	core.Leases.Put(b, job.ID, in.ID(), &in.LeaseRecord)
}

func (job *job1) convertTasks(tasks []*core.TaskRecord, attempts []*attempt1, b *record.Batch) {
	slices.SortFunc(attempts, func(a, b *attempt1) int { return a.Number - b.Number })
	byTask := map[int][]*attempt1{}
	for _, a := range attempts {
		byTask[a.Task] = append(byTask[a.Task], a)
	}
	s := &job.Summary
	var done, total float64
	for _, t := range tasks {
		work := t.SavedWork()
		for _, a := range byTask[t.Index] {
			a.convert(t)
			s.Checkpoints += a.Checkpoints
			if !a.Over {
				work = max(work, a.Work)
			}
		}
		switch t.State {
		case "waiting":
			t.State = core.TaskReady
		case core.TaskRunning:
			s.Running++
		case core.TaskSucceeded:
			s.Succeeded++
			s.OnDemandCost += t.OnDemandCost
			work = t.Estimate
		case core.TaskFailed:
			s.Failed++
		case core.TaskSkipped:
			s.Skipped++
		}
		done, total = done+min(work, t.Estimate).Seconds(), total+t.Estimate.Seconds()
		core.Tasks.Put(b, job.ID, core.OrderedID(t.Index), t)
	}
	s.Tasks = len(tasks)
	if total > 0 {
		s.Done = done / total
	}
}

func (a *attempt1) convert(t *core.TaskRecord) {
	switch {
	case a.Over:
		a.State = core.AttemptOver
		if a.Checkpoints > 0 && t.Result == nil {
			t.Unpruned = append(t.Unpruned, a.ID)
		}
	case a.Started:
		a.State = core.AttemptRunning
	default:
		a.State = core.AttemptStarting
	}
	t.Attempts = append(t.Attempts, &a.AttemptRecord)
}
