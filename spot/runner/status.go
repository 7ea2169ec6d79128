package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
	"github.com/tenure/tenure/spot/runner/internal/store"
)

// endReused is the End of an instance that went on to another job.
const endReused drivers.EndReason = "reused"

// find returns the header of the latest job of that name, or of any name if it is empty.
func (r *Runner) find(ctx context.Context, name string) (record.Reader, core.Stored, error) {
	view, err := r.store.View(ctx)
	if err != nil {
		return nil, core.Stored{}, err
	}
	var named *store.Name
	if name != "" {
		named, err = store.Names.Get(ctx, view, core.StateScope, name)
	} else if names, namesErr := store.AllNames(ctx, view); namesErr != nil || len(names) == 0 {
		err = cmp.Or(namesErr, fmt.Errorf("%w: the state is empty", ErrNoJob))
	} else {
		named = names[len(names)-1]
	}
	if named == nil {
		return nil, core.Stored{}, cmp.Or(err, fmt.Errorf("%w: %q", ErrNoJob, name))
	}
	job, err := core.LoadHeader(ctx, view, named.Job)
	return view, job, err
}

// reload returns a job's header as it is now.
func (r *Runner) reload(ctx context.Context, id string) (record.Reader, core.Stored, error) {
	view, err := r.store.View(ctx)
	if err != nil {
		return nil, core.Stored{}, err
	}
	job, err := core.LoadHeader(ctx, view, id)
	return view, job, err
}

// Status reports on a job, or on the latest if name is empty. It reads only the
// state, and works while a controller runs. For a large job, see List and Tasks.
func (r *Runner) Status(ctx context.Context, name string) (Report, error) {
	_, job, err := r.find(ctx, name)
	if err != nil {
		return Report{}, err
	}
	return r.report(ctx, job.Request.ID)
}

// Jobs lists the names of the jobs in the state, oldest first.
func (r *Runner) Jobs(ctx context.Context) (names []string, err error) {
	view, err := r.store.View(ctx)
	if err != nil {
		return nil, err
	}
	all, err := store.AllNames(ctx, view)
	for _, named := range all {
		names = append(names, named.Name)
	}
	return names, err
}

// List reports on every job, oldest first, without its tasks and instances.
// A job whose records are damaged has no State, and the error as its Reason.
func (r *Runner) List(ctx context.Context) ([]Report, error) {
	view, err := r.store.View(ctx)
	if err != nil {
		return nil, err
	}
	// In this order no job is ahead of its request, and no name of its job.
	names, namesErr := store.AllNames(ctx, view)
	jobs, jobsErr := core.Jobs.Intact(ctx, view, core.StateScope)
	requests, requestsErr := core.Requests.Intact(ctx, view, core.StateScope)
	attended, attendedErr := r.store.Attended(ctx)
	if err := errors.Join(namesErr, jobsErr, requestsErr, attendedErr); err != nil {
		return nil, err
	}
	byID := map[string]core.Stored{}
	for _, request := range requests {
		byID[request.ID] = core.Stored{Request: request}
	}
	for _, job := range jobs {
		byID[job.ID] = core.Stored{Request: byID[job.ID].Request, Job: job}
	}
	reports := make([]Report, len(names))
	for i, named := range names {
		job := byID[named.Job]
		var err error
		if job.Request == nil || job.Job == nil {
			job, err = core.LoadHeader(ctx, view, named.Job)
		}
		if err != nil {
			reports[i] = Report{Name: named.Name, Reason: err.Error()}
		} else {
			reports[i] = describe(job, attended)
		}
	}
	return reports, nil
}

func (r *Runner) brief(ctx context.Context, id string) (Report, error) {
	_, job, err := r.reload(ctx, id)
	if err != nil {
		return Report{}, err
	}
	attended, err := r.store.Attended(ctx)
	return describe(job, attended), err
}

func describe(stored core.Stored, attended bool) Report {
	request := stored.Request
	job := cmp.Or(stored.Job, &core.JobRecord{UpdatedAt: request.SubmittedAt})
	state := request.Standing(stored.Job)
	report := Report{
		Name: request.Name, State: JobState(state), SubmittedAt: request.SubmittedAt, UpdatedAt: job.UpdatedAt,
		Output: request.Output, Warnings: request.Advice, Summary: Summary(job.Summary),
	}
	report.Tasks = request.Tasks
	for _, warning := range job.Warnings {
		if job.Run == request.Run && !slices.Contains(request.Advice, warning) {
			report.Warnings = append(slices.Clip(report.Warnings), warning)
		}
	}
	switch state {
	case job.State:
		report.Reason = job.Reason
	case core.JobCancelled:
		report.Reason, report.Running = "cancelled", 0
	}
	switch waiting := job.Waiting; {
	case state != core.JobRunning:
	case !attended:
		report.Unattended, report.WaitingSince = true, job.UpdatedAt
		report.Waiting = "a controller: no controller holds the state, and what is shown may be out of date"
	case waiting.For != "" && waiting.Detail != "":
		report.Waiting, report.WaitingSince = waiting.For+": "+waiting.Detail, waiting.Since
	case waiting.For != "":
		report.Waiting, report.WaitingSince = waiting.For, waiting.Since
	case job.Revision < request.Revision:
		report.Waiting, report.WaitingSince = "the controller to read the latest order", job.UpdatedAt
	}
	return report
}

func (r *Runner) report(ctx context.Context, id string) (Report, error) {
	view, job, err := r.reload(ctx, id)
	if err != nil {
		return Report{}, err
	}
	attended, attendedErr := r.store.Attended(ctx)
	tasks, tasksErr := readTasks(ctx, view, job.Request, job.Job, 0, job.Request.Tasks)
	leases, leasesErr := core.Leases.Intact(ctx, view, id)
	if err := errors.Join(attendedErr, tasksErr, leasesErr); err != nil {
		return Report{}, err
	}
	report := describe(job, attended)
	report.TaskReports, report.Instances = make([]TaskReport, len(tasks)), describeInstances(leases)
	for i, t := range tasks {
		report.TaskReports[i] = t.TaskReport
	}
	return report, nil
}

func describeInstances(leases []*core.LeaseRecord) []InstanceReport {
	slices.SortStableFunc(leases, func(a, b *core.LeaseRecord) int {
		return cmp.Or(a.RequestedAt.Compare(b.RequestedAt), cmp.Compare(a.Spec.ID, b.Spec.ID), cmp.Compare(a.Number, b.Number))
	})
	instances := []InstanceReport{}
	for _, l := range leases {
		if l.CloudID == "" {
			continue
		}
		in := InstanceReport{ID: l.CloudID, Market: l.Spec.Market, OnDemand: l.Spec.OnDemand, LaunchedAt: l.LaunchedAt, EndedAt: l.EndedAt, End: l.End, Cost: l.Share()}
		in.OtherCost = l.OtherShare()
		if !l.HandedOverAt.IsZero() {
			in.EndedAt, in.End = l.HandedOverAt, endReused
		}
		if last := len(instances) - 1; last >= 0 && instances[last].ID == in.ID { // the job had it before
			in.Cost += instances[last].Cost
			in.OtherCost += instances[last].OtherCost
			instances = instances[:last]
		}
		instances = append(instances, in)
	}
	return instances
}

// Tasks returns at most limit of a job's tasks, from the index first on. An empty name is the latest job.
func (r *Runner) Tasks(ctx context.Context, name string, first, limit int) ([]TaskStatus, error) {
	if first < 0 || limit < 0 {
		return nil, fmt.Errorf("%w: a page of tasks has a negative bound", ErrInvalid)
	}
	view, job, err := r.find(ctx, name)
	if err != nil {
		return nil, err
	}
	return readTasks(ctx, view, job.Request, job.Job, first, limit)
}

var errPageFull = errors.New("the page is full")

func readTasks(ctx context.Context, view record.Reader, request *core.Request, job *core.JobRecord, first, limit int) ([]TaskStatus, error) {
	tasks := make([]TaskStatus, max(min(limit, request.Tasks-first), 0))
	err := core.Tasks.Scan(ctx, view, request.ID, core.OrderedID(first), func(row record.Row) error {
		index, _ := strconv.Atoi(row.ID)
		if index < first || index-first >= len(tasks) {
			return errPageFull
		}
		if t, err := core.Tasks.Decode(row); err == nil {
			tasks[index-first] = describeTask(t)
		} else {
			tasks[index-first].Error = err.Error()
		}
		return nil
	})
	if err != nil && !errors.Is(err, errPageFull) {
		return nil, err
	}
	if !slices.ContainsFunc(tasks, func(t TaskStatus) bool { return t.Name == "" }) {
		return tasks, nil
	}
	// The others have no record, since nothing has happened to them yet.
	d, err := definitions.Get(ctx, view, request.ID, core.Singleton)
	d = cmp.Or(d, &definition{})
	named, namesErr := d.named()
	for i := range tasks {
		t := &tasks[i]
		if t.Name != "" {
			continue
		}
		t.Index, t.State = first+i, TaskWaiting
		t.Name, t.Estimate = strconv.Itoa(t.Index), cmp.Or(d.Job.Work, cmp.Or(job, &core.JobRecord{}).Estimate)
		if n := t.Index - d.bag(); n >= 0 && n < len(named) {
			t.Name, t.Estimate = named[n].Name, cmp.Or(named[n].Work, d.Job.Work)
		}
	}
	return tasks, cmp.Or(err, namesErr)
}

func describeTask(t *core.TaskRecord) TaskStatus {
	status := TaskStatus{Index: t.Index, TaskReport: TaskReport{
		Name: t.Name, State: TaskWaiting, Failures: t.Failures, Saved: t.SavedWork(), Estimate: t.Estimate, Error: t.Error,
	}}
	if t.State == core.TaskRunning || t.State.Finished() {
		status.State = TaskState(t.State)
	}
	for _, a := range t.Attempts {
		if a.State != core.AttemptQueued && !a.Follows() {
			status.Attempts++
		}
		// A rival of the attempt that succeeded may have failed later, and one node's success is not the task's.
		if a.ExitCode != nil && (t.State == core.TaskSucceeded) == (*a.ExitCode == 0) {
			status.ExitCode = a.ExitCode
		}
	}
	return status
}
