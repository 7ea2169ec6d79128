package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tenure/tenure/internal/artifact"
	"github.com/tenure/tenure/internal/dataset"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/spot/checkpoint"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
	"github.com/tenure/tenure/spot/runner/internal/store"
)

// JobOptions are the settings of one submission.
type JobOptions struct {
	// Output replaces Options.Output.
	Output string
	// Detach is Options.Detach for this job: the end of the context of this
	// Runner's Wait or Serve leaves it running, and does not stop it.
	Detach bool
	// Reuse and KeepCheckpoints are those of Options, for this job.
	Reuse, KeepCheckpoints bool
}

// Submit checks a job, uploads its files and records it, for whichever
// controller holds the state now or next. It resumes a job of that name as Run
// does, and gives one that is running the new limits and policies. The Report
// has no tasks or instances.
//
// Options that hold Go values, such as Providers, cannot be passed to another
// process: while one is the controller, Submit refuses them with ErrLocked.
func (r *Runner) Submit(ctx context.Context, job Job, opts JobOptions) (Report, error) {
	if err := job.Validate(); err != nil {
		return Report{}, err
	}
	if err := r.checkHandOver(ctx); err != nil {
		return Report{}, err
	}
	w, err := r.submit(ctx, job, opts)
	if err != nil {
		return Report{}, err
	}
	return r.brief(ctx, w.id)
}

func (r *Runner) checkHandOver(ctx context.Context) error {
	if err := r.store.Upgrade(ctx, r.opts.Lease); err != nil {
		return err
	}
	names := r.inMemory()
	if len(r.opts.Providers) > 0 {
		names = append(names, "Providers")
	}
	if len(names) == 0 || r.currentSession() != nil {
		return nil
	}
	attended, err := r.store.Attended(ctx)
	if attended && r.currentSession() == nil {
		return fmt.Errorf("%w, and cannot be given options that exist only in memory: %s", ErrLocked, strings.Join(names, ", "))
	}
	return err
}

// errRaced says that somebody else changed a job while it was being submitted.
var errRaced = errors.New("the job was changed meanwhile; submit it again")

func (r *Runner) submit(ctx context.Context, job Job, opts JobOptions) (w *watch, err error) {
	for range 3 {
		w, err = r.submitOnce(ctx, job, opts)
		if !errors.Is(err, errRaced) {
			break
		}
	}
	return w, err
}

func (r *Runner) submitOnce(ctx context.Context, job Job, opts JobOptions) (*watch, error) {
	s, err := r.verify(ctx, job, opts)
	if err != nil {
		return nil, err
	}
	defer s.site.Close()
	// The draft takes the stored records over, so what is needed of them is read first.
	placed, published, filesLost := s.placed(), 0, false
	if !s.fresh && s.latest.Job != nil {
		published, filesLost = s.latest.Job.Events, s.latest.Job.FilesLost
	}
	if _, err := s.draft(ctx, false); err != nil {
		return nil, err
	}
	if err := s.upload(ctx, filesLost); err != nil {
		return nil, err
	}
	if s.fresh {
		if err := s.setAside(ctx, placed); err != nil {
			return nil, err
		}
	}
	// The watch comes first, so that no event is missed.
	w := r.watch(s.request, published)
	r.signal(w, nil, nil) // what ended or blocked an earlier submission no longer holds
	if err := r.store.Update(ctx, func(now record.Reader, b *record.Batch) error { return s.commit(ctx, now, b) }); err != nil {
		r.unwatch(w)
		return nil, err
	}
	r.own(w, s.request.Run, !opts.Detach && !r.opts.Detach)
	r.nudge()
	return w, nil
}

// upload puts in the bucket what instances will need.
func (s *submission) upload(ctx context.Context, filesLost bool) (err error) {
	if len(s.request.AgentFiles) > 0 {
		if s.request.Agents, err = link.PublishAgents(ctx, s.site.Bucket, s.request.AgentFiles); err != nil {
			return err
		}
	}
	if len(s.files) > 0 && (s.request.Files == "" || filesLost) {
		if s.request.Files, err = artifact.UploadFiles(ctx, s.site.Checkpoints, filesPrefix(s.request.ID), s.files); err != nil {
			return fmt.Errorf("uploading the job's files: %w", err)
		}
	}
	if data := s.definition.Data; data.Prefix != "" {
		if err := dataset.Upload(ctx, s.site.Bucket, data.Prefix, data.all()); err != nil {
			return fmt.Errorf("uploading the job's data: %w", err)
		}
	}
	if job := s.definition.Job; job.StartFrom != "" {
		dirs, err := artifact.Fetched(job.startFolder())
		if err != nil {
			return err
		}
		opts := checkpoint.SaveOptions{Prefix: core.JobPrefix(s.request.ID) + "start/", Base: s.request.StartFrom}
		info, err := s.site.Checkpoints.Save(ctx, dirs, opts)
		if err != nil {
			return fmt.Errorf("uploading start_from: %w", err)
		}
		s.request.StartFrom = info.Key
	}
	return nil
}

func filesPrefix(job string) string { return core.JobPrefix(job) + "files/" }

func (s *submission) commit(ctx context.Context, now record.Reader, b *record.Batch) error {
	var latest *core.Request
	named, err := store.Names.Get(ctx, now, core.StateScope, s.request.Name)
	if named != nil {
		latest, err = core.Requests.Get(ctx, now, core.StateScope, named.Job)
	}
	if err != nil {
		return err
	}
	if seen := s.latest.Request; (latest == nil) != (seen == nil) || latest != nil && (latest.ID != seen.ID || latest.Revision != seen.Revision) {
		return errRaced
	}
	if s.fresh {
		if err := s.commitLegacy(ctx, now, b); err != nil {
			return err
		}
		if err := store.Register(ctx, now, b, s.request); err != nil {
			return err
		}
	}
	definitions.Put(b, s.request.ID, core.Singleton, &s.definition)
	s.request.Revise(b)
	return nil
}

// revise commits a change to a job's Request. change reports whether it has made one.
func (r *Runner) revise(ctx context.Context, id string, change func(core.Stored, record.Reader, *record.Batch) (bool, error)) error {
	defer r.nudge()
	return r.store.Update(ctx, func(now record.Reader, b *record.Batch) error {
		job, err := core.LoadHeader(ctx, now, id)
		if err != nil {
			return err
		}
		changed, err := change(job, now, b)
		if changed && err == nil {
			job.Request.Revise(b)
		}
		return err
	})
}

// Add gives a job more tasks, which may need each other and those of its Graph.
// One without a name is named by its index. A job that has succeeded or failed
// goes on with them; one that was cancelled or interrupted is refused.
// The time that it takes grows with the job, so add many at once.
func (r *Runner) Add(ctx context.Context, name string, tasks ...Task) error {
	if err := r.store.Upgrade(ctx, r.opts.Lease); err != nil {
		return err
	}
	_, job, err := r.find(ctx, name)
	if err != nil || len(tasks) == 0 {
		return err
	}
	return r.revise(ctx, job.Request.ID, func(job core.Stored, now record.Reader, b *record.Batch) (bool, error) {
		if job.Request.Want != core.WantRun {
			return false, fmt.Errorf("%w: job %q was cancelled or interrupted; submit it again first", ErrInvalid, job.Request.Name)
		}
		d, err := loadDefinition(ctx, now, job.Request)
		if err == nil {
			err = d.add(tasks)
		}
		if err != nil {
			return false, err
		}
		definitions.Put(b, job.Request.ID, core.Singleton, d)
		job.Request.Tasks, err = d.len()
		return true, err
	})
}

func (d *definition) add(tasks []Task) error {
	first, err := d.len()
	if err != nil {
		return err
	}
	for i, t := range tasks {
		t.Name = cmp.Or(t.Name, strconv.Itoa(first+i))
		if d.Job.sweeps() || t.sweeps() || len(t.Inputs) > 0 {
			return badField("tasks", "an added task cannot have a matrix or an each, be it the job's, or inputs of its own")
		}
		ofBag := func(need string) bool {
			i, err := strconv.Atoi(need)
			return err == nil && i < d.bag() && need == strconv.Itoa(i)
		}
		if slices.ContainsFunc(t.Needs, ofBag) {
			return badField("needs", "task %s needs one of a bag, which only a task of a graph can be", t.Name)
		}
		d.Added = append(d.Added, t)
	}
	whole := d.whole()
	whole.StartFrom = "" // it is for the bag alone
	return whole.Validate()
}

// Job returns a job as it was last submitted, with the tasks that were added
// and an absolute Dir. An empty name is the latest job.
func (r *Runner) Job(ctx context.Context, name string) (Job, error) {
	view, job, err := r.find(ctx, name)
	if err != nil {
		return Job{}, err
	}
	d, err := loadDefinition(ctx, view, job.Request)
	if err != nil {
		return Job{}, err
	}
	return d.whole(), nil
}

var errNoDefinition = errors.New("it was submitted by an earlier release, which did not store it; run or submit it again")

func loadDefinition(ctx context.Context, view record.Reader, request *core.Request) (*definition, error) {
	d, err := definitions.Get(ctx, view, request.ID, core.Singleton)
	if err == nil && d == nil {
		return nil, fmt.Errorf("job %q: %w", request.Name, errNoDefinition)
	}
	return d, err
}

// StateLimits bound what all the jobs of a state use together, beside each job's own Limits. 0 is no limit.
type StateLimits struct {
	// Parallel is the most instances at once, not counting one that waits to
	// take over from another. Jobs that want more get equal shares.
	Parallel int `json:"parallel,omitempty"`
	// Spend is the cost of all the state's jobs so far, deleted ones included,
	// at which they stop with a last checkpoint.
	Spend float64 `json:"spend,omitempty"`
}

// Limits returns the state's limits.
func (r *Runner) Limits(ctx context.Context) (StateLimits, error) {
	view, err := r.store.View(ctx)
	if err != nil {
		return StateLimits{}, err
	}
	limits, err := core.StateLimits.Get(ctx, view, core.StateScope, core.Singleton)
	if limits == nil {
		return StateLimits{}, err
	}
	return StateLimits(*limits), nil
}

// SetLimits stores the state's limits, which every controller then keeps.
func (r *Runner) SetLimits(ctx context.Context, limits StateLimits) error {
	if limits.Parallel < 0 || !(limits.Spend >= 0) || math.IsInf(limits.Spend, 0) {
		return fmt.Errorf("%w: a limit of the state is negative or not finite", ErrInvalid)
	}
	if err := r.store.Upgrade(ctx, r.opts.Lease); err != nil {
		return err
	}
	defer r.nudge()
	return r.store.Update(ctx, func(_ record.Reader, b *record.Batch) error {
		core.StateLimits.Put(b, core.StateScope, core.Singleton, new(core.Limits(limits)))
		return nil
	})
}
