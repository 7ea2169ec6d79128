package runner

import (
	"context"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot"
)

// JobState is where a job stands.
type JobState string

// The states of a job. Running it again resumes it from any of them.
const (
	// JobRunning is also the state of a job whose controller has died.
	JobRunning   JobState = "running"
	JobStopped   JobState = "stopped" // interrupted, or at a limit; it has no instances
	JobSucceeded JobState = "succeeded"
	JobFailed    JobState = "failed"
	JobCancelled JobState = "cancelled"
)

func (s JobState) finished() bool { return s != JobRunning && s != JobStopped }

// TaskState is where a task stands.
type TaskState string

// The states of a task.
const (
	TaskWaiting   TaskState = "waiting"
	TaskRunning   TaskState = "running"
	TaskSucceeded TaskState = "succeeded"
	TaskFailed    TaskState = "failed"
	TaskSkipped   TaskState = "skipped" // a task that it needs has failed
)

// A Summary is a job's totals.
type Summary struct {
	Tasks     int `json:"tasks"`
	Running   int `json:"running"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Skipped   int `json:"skipped"`
	// Done is the share of the estimated work that is done, from 0 to 1.
	Done        float64 `json:"done"`
	Revocations int     `json:"revocations"`
	Checkpoints int     `json:"checkpoints"`
	// Cost is instance time at the providers' prices. It leaves out disks,
	// traffic and the bucket, and so is an estimate of the bill.
	Cost float64 `json:"cost"`
	// OnDemandCost is what the succeeded tasks' work would have cost, undisturbed, on demand.
	OnDemandCost float64 `json:"on_demand_cost"`
}

// A Report describes a job as its state records it.
type Report struct {
	Name  string   `json:"name"`
	State JobState `json:"state"`
	// Reason says why a job stopped or failed, or by how much it missed its deadline.
	Reason      string    `json:"reason,omitempty"`
	SubmittedAt time.Time `json:"submitted_at"`
	UpdatedAt   time.Time `json:"updated_at"`
	Summary
	TaskReports []TaskReport     `json:"task_reports"`
	Instances   []InstanceReport `json:"instances"`
}

// A TaskReport describes one task.
type TaskReport struct {
	Name     string    `json:"name"`
	State    TaskState `json:"state"`
	Attempts int       `json:"attempts"`
	Failures int       `json:"failures"`
	// Saved is the work in its newest checkpoint, or in its result.
	Saved    time.Duration `json:"saved_ns"`
	Estimate time.Duration `json:"estimate_ns"`
	Error    string        `json:"error,omitempty"`
}

// An InstanceReport describes an instance that a job has or had.
type InstanceReport struct {
	ID         string            `json:"id"`
	Market     spot.Market       `json:"market"`
	OnDemand   bool              `json:"on_demand"`
	LaunchedAt time.Time         `json:"launched_at,omitzero"`
	EndedAt    time.Time         `json:"ended_at,omitzero"`
	End        drivers.EndReason `json:"end,omitempty"`
	Cost       float64           `json:"cost"`
}

// Status reports on a job, or on the latest if name is empty. It reads only the state, and works while a controller runs.
func (r *Runner) Status(ctx context.Context, name string) (Report, error) {
	job, err := r.findJob(ctx, name)
	if err != nil {
		return Report{}, err
	}
	book, err := loadLedger(ctx, r.store, job)
	if err != nil {
		return Report{}, err
	}
	return book.report(), nil
}

// Jobs lists the names of the jobs in the state, oldest first.
func (r *Runner) Jobs(ctx context.Context) ([]string, error) {
	jobs, err := r.allJobs(ctx)
	var names []string
	for _, job := range jobs {
		names = append(without(names, job.Name), job.Name)
	}
	return names, err
}

func (l *ledger) summary() Summary {
	s := Summary{Tasks: len(l.tasks)}
	var done, total float64
	for _, t := range l.tasks {
		work := t.saved()
		for _, a := range t.attempts {
			s.Checkpoints += a.Checkpoints
			if !a.Over {
				work = max(work, a.Work)
			}
		}
		switch t.State {
		case TaskRunning:
			s.Running++
		case TaskSucceeded:
			s.Succeeded++
			s.OnDemandCost += t.OnDemandCost
			work = t.Estimate
		case TaskFailed:
			s.Failed++
		case TaskSkipped:
			s.Skipped++
		}
		done += min(work, t.Estimate).Seconds()
		total += t.Estimate.Seconds()
	}
	if total > 0 {
		s.Done = done / total
	}
	for _, in := range l.instances {
		s.Cost += in.Cost
		if in.End == drivers.EndRevoked {
			s.Revocations++
		}
	}
	return s
}

func (l *ledger) report() Report {
	report := Report{
		Name: l.record.Name, State: l.record.State, Reason: l.record.Reason,
		SubmittedAt: l.record.SubmittedAt, UpdatedAt: l.record.UpdatedAt,
		Summary: l.summary(), Instances: []InstanceReport{},
	}
	for _, t := range l.tasks {
		saved := t.saved()
		if t.Result != nil {
			saved = t.Result.Work
		}
		report.TaskReports = append(report.TaskReports, TaskReport{
			Name: t.Name, State: t.State, Attempts: len(t.attempts), Failures: t.Failures,
			Saved: saved, Estimate: t.Estimate, Error: t.Error,
		})
	}
	for _, in := range l.instances {
		if in.CloudID != "" {
			report.Instances = append(report.Instances, InstanceReport{
				ID: in.CloudID, Market: in.Spec.Market, OnDemand: in.Spec.OnDemand,
				LaunchedAt: in.LaunchedAt, EndedAt: in.EndedAt, End: in.End, Cost: in.Cost,
			})
		}
	}
	return report
}
