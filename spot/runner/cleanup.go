package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/spot/runner/internal/store"
)

// sweep terminates the instances with the given tags that orphaned picks, and returns them.
func (s *site) sweep(ctx context.Context, tags map[string]string, orphaned func(drivers.Instance) bool, dryRun bool) (swept []drivers.Instance, err error) {
	for _, p := range s.providers {
		listed, listErr := p.List(ctx, tags)
		err = errors.Join(err, listErr)
		for _, in := range listed {
			// A provider that ignored the filter must not cost someone else an instance.
			if in.Tags[stateTag] != tags[stateTag] || !orphaned(in) {
				continue
			}
			if swept = append(swept, in); !dryRun {
				err = errors.Join(err, terminate(ctx, p, in.ID))
			}
		}
	}
	return swept, err
}

func terminate(ctx context.Context, p drivers.Provider, id string) error {
	err := p.Terminate(ctx, id)
	for errors.Is(err, drivers.ErrThrottled) && sleep(ctx, time.Second) {
		err = p.Terminate(ctx, id)
	}
	if errors.Is(err, drivers.ErrNotFound) {
		return nil
	}
	return err
}

// orphans picks the instances that still cost money and that no controller of this job will adopt.
func (l *ledger) orphans() func(drivers.Instance) bool {
	byLaunch := map[string]*instance{}
	for _, in := range l.instances {
		byLaunch[in.Spec.ID] = in
	}
	return func(found drivers.Instance) bool {
		in, ended := byLaunch[found.LaunchID], found.State == drivers.StateEnded
		if in != nil && in.Phase == phaseGone && in.CloudID == found.ID {
			return !ended
		}
		return in == nil || in.Phase == phaseGone || ended && l.record.State != JobRunning
	}
}

// Cancel ends a job and terminates its instances, without a last checkpoint. A
// controller that is running the job is asked to do that; Cancel waits for it.
// An empty name is the latest job.
func (r *Runner) Cancel(ctx context.Context, name string) (Report, error) {
	job, err := r.findJob(ctx, name)
	if err != nil {
		return Report{}, err
	}
	if !job.State.finished() {
		var request store.Batch
		cancelTable.Put(&request, job.ID, job.ID, &struct{}{})
		if err := r.store.Commit(ctx, &request, nil); err != nil {
			return Report{}, err
		}
	}
	for began := time.Now(); !job.State.finished(); {
		err = r.cancelUnattended(ctx, job.Name)
		if err != nil && (!errors.Is(err, ErrLocked) || time.Since(began) > patience/4 || !sleep(ctx, 100*time.Millisecond)) {
			return Report{}, err
		}
		if job, err = r.findJob(ctx, job.Name); err != nil {
			return Report{}, err
		}
	}
	return r.Status(ctx, job.Name)
}

func (r *Runner) cancelUnattended(ctx context.Context, name string) error {
	lock, err := r.lock(ctx, false)
	if err != nil {
		return err
	}
	defer r.release(lock)
	job, err := r.findJob(ctx, name)
	if err != nil || job.State.finished() {
		return err
	}
	l, err := loadLedger(ctx, r.store, job)
	if err != nil {
		return err
	}
	s, err := r.openSite(ctx, job)
	if err != nil {
		return err
	}
	defer s.close()
	for _, in := range l.active {
		p := s.provider(in.Spec.Market.Provider)
		if p == nil {
			return fmt.Errorf("the job has instances on the provider %q, which is not given", in.Spec.Market.Provider)
		}
		if err := l.closeUnattended(ctx, p, in, s.now()); err != nil {
			return err
		}
	}
	if _, err := s.sweep(ctx, map[string]string{stateTag: r.store.ID, jobTag: job.ID}, l.orphans(), false); err != nil {
		return err
	}
	job.State, job.Reason, job.UpdatedAt = JobCancelled, "cancelled", s.now()
	l.saveJob()
	return r.store.Commit(ctx, &l.batch, lock)
}

// closeUnattended terminates an instance and charges the time since its controller last did.
func (l *ledger) closeUnattended(ctx context.Context, p drivers.Provider, in *instance, now time.Time) error {
	if in.End == "" {
		in.End, in.EndedAt = drivers.EndTerminated, now
		if in.CloudID != "" {
			if found, err := p.Get(ctx, in.CloudID); err == nil && !found.EndedAt.IsZero() {
				in.End, in.EndedAt = found.End, found.EndedAt
			}
			in.Cost += new(markets).price(in, now) * max(in.EndedAt.Sub(l.record.UpdatedAt), 0).Hours()
		}
	}
	if in.CloudID != "" {
		if err := terminate(ctx, p, in.CloudID); err != nil {
			return err
		}
	}
	in.Phase = phaseGone
	l.saveInstance(in)
	for _, a := range in.attempts {
		a.Over = true
		l.saveAttempt(a)
		l.updateState(a.task)
	}
	return nil
}

// GCOptions say what GC removes beside orphaned instances.
type GCOptions struct {
	// Data also deletes finished jobs: their records, and their logs,
	// checkpoints and results in the bucket. Output folders stay.
	Data bool
	// DryRun reports, and removes nothing.
	DryRun bool
}

// A GCReport lists what GC removed.
type GCReport struct {
	Instances []drivers.Instance `json:"instances"`
	Jobs      []string           `json:"jobs"`
	// Unattended names the jobs whose controller has died. Their instances
	// are left for Run to adopt or Cancel to end.
	Unattended []string `json:"unattended"`
}

// GC terminates the instances that carry this state's tag and that no job is
// using. It touches no other instance, and returns ErrLocked while a job runs.
func (r *Runner) GC(ctx context.Context, opts GCOptions) (GCReport, error) {
	report := GCReport{Instances: []drivers.Instance{}, Jobs: []string{}, Unattended: []string{}}
	lock, err := r.lock(ctx, false)
	if err != nil {
		return report, err
	}
	defer r.release(lock)
	jobs, err := r.allJobs(ctx)
	if err != nil {
		return report, err
	}
	orphans := map[string]func(drivers.Instance) bool{}
	for _, job := range jobs {
		l, err := loadLedger(ctx, r.store, job)
		if err != nil {
			return report, err
		}
		if orphans[job.ID] = l.orphans(); job.State == JobRunning {
			report.Unattended = append(report.Unattended, job.Name)
		}
	}
	orphaned := func(in drivers.Instance) bool {
		if slices.ContainsFunc(report.Instances, func(seen drivers.Instance) bool { return seen.ID == in.ID }) {
			return false
		} else if ofJob := orphans[in.Tags[jobTag]]; ofJob != nil {
			return ofJob(in)
		}
		return in.State != drivers.StateEnded
	}
	if len(jobs) == 0 && !store.IsPostgres(r.state) {
		jobs = []*jobRecord{{State: JobStopped}} // the given providers are still worth a look
	}
	swept := map[string]bool{}
	for _, job := range jobs {
		providers, remove := fmt.Sprint(r.providerURLs(job)), opts.Data && job.State.finished()
		if swept[providers] && !remove {
			continue
		}
		s, err := r.openSite(ctx, job)
		if err != nil {
			return report, err
		}
		if !swept[providers] {
			var found []drivers.Instance
			found, err = s.sweep(ctx, map[string]string{stateTag: r.store.ID}, orphaned, opts.DryRun)
			report.Instances, swept[providers] = append(report.Instances, found...), true
		}
		if err == nil && remove {
			if report.Jobs = append(report.Jobs, job.Name); !opts.DryRun {
				err = r.deleteJob(ctx, s, job, lock)
			}
		}
		if s.close(); err != nil {
			return report, err
		}
	}
	return report, nil
}

func (r *Runner) deleteJob(ctx context.Context, s *site, job *jobRecord, lock *store.Lock) error {
	if err := link.DeleteAll(ctx, s.bucket, job.prefix()); err != nil {
		return err
	}
	var batch store.Batch
	batch.DropScope(job.ID)
	jobTable.Delete(&batch, stateScope, job.ID)
	return r.store.Commit(ctx, &batch, lock)
}
