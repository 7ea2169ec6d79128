package runner

import (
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
	// Cost is instance time at the providers' prices. Spending limits apply to it.
	Cost float64 `json:"cost"`
	// OnDemandCost is what the succeeded tasks' work would have cost, undisturbed, on demand.
	OnDemandCost float64 `json:"on_demand_cost"`
	// OtherCost estimates what is billed beside Cost: disks, addresses, and the
	// instances' requests to the bucket and transfer from its region. It leaves out storage.
	OtherCost float64 `json:"other_cost"`
}

// A Report describes a job as its state records it.
type Report struct {
	Name  string   `json:"name"`
	State JobState `json:"state"`
	// Reason says why a job stopped or failed, or by how much it missed its deadline.
	Reason      string    `json:"reason,omitempty"`
	SubmittedAt time.Time `json:"submitted_at"`
	UpdatedAt   time.Time `json:"updated_at"`
	// Waiting says what holds a running job up, if anything does, and WaitingSince since when.
	Waiting      string    `json:"waiting,omitempty"`
	WaitingSince time.Time `json:"waiting_since,omitzero"`
	// Unattended is set for a running job while no controller holds the state.
	Unattended bool `json:"unattended,omitempty"`
	// Output is the folder for the job's results.
	Output string `json:"output,omitempty"`
	// Warnings are what looked like a mistake at the latest submission, and the last ten warnings since.
	Warnings []string `json:"warnings,omitempty"`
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

// A TaskStatus is a TaskReport and more.
type TaskStatus struct {
	TaskReport
	Index int `json:"index"`
	// ExitCode is the exit status of the last attempt whose program exited by itself, or nil.
	ExitCode *int `json:"exit_code,omitempty"`
}

// An InstanceReport describes an instance that a job has or had. For one that
// went on to another job, End is "reused". The costs are this job's share.
type InstanceReport struct {
	ID         string            `json:"id"`
	Market     spot.Market       `json:"market"`
	OnDemand   bool              `json:"on_demand"`
	LaunchedAt time.Time         `json:"launched_at,omitzero"`
	EndedAt    time.Time         `json:"ended_at,omitzero"`
	End        drivers.EndReason `json:"end,omitempty"`
	Cost       float64           `json:"cost"`
	OtherCost  float64           `json:"other_cost"`
}
