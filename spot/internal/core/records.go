package core

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/record"
)

// These tables and those of request.go are format 2 of the state. A JSON key
// keeps its meaning for good. Times and durations are on the providers' clock.
// Only the controller writes them, but for those with which an edited job begins.
var (
	Jobs      = record.Table[JobRecord]{Kind: "job"}
	Totals    = record.Table[TotalsRecord]{Kind: "totals"}
	Lifetimes = record.Table[LifetimeRecord]{Kind: "case"}
	Evidence  = record.Table[market.Evidence]{Kind: "market"}
	PastRuns  = record.Table[PastRun]{Kind: "past-run"}
	Sharings  = record.Table[SharingRecord]{Kind: "sharing"}

	// These are scoped by their job's ID. A task that nothing has happened to may have no record.
	Tasks  = record.Table[TaskRecord]{Kind: "task"}
	Leases = record.Table[LeaseRecord]{Kind: "lease"}
	Events = record.Table[EventBatch]{Kind: "events"}
)

const (
	// StateScope holds what belongs to no one job.
	StateScope = ""
	// Singleton is the ID in a table that has one row.
	Singleton = "state"
)

// Instances carry the IDs of their state, and of the job that launched them.
const (
	StateTag = "tenure-state"
	JobTag   = "tenure-job"
)

// OrderedID is the ID of a numbered row, which sorts as the number does.
func OrderedID(n int) string { return fmt.Sprintf("%010d", n) }

// JobPrefix starts the key of each of a job's objects.
func JobPrefix(job string) string { return "jobs/" + job + "/" }

// AttemptPrefix holds an attempt's logs, checkpoints and result.
func AttemptPrefix(job, attempt string) string { return JobPrefix(job) + "attempts/" + attempt + "/" }

// InstancePrefix holds the orders and heartbeats of an instance that a job has launched.
func InstancePrefix(job, launchID string) string {
	return JobPrefix(job) + "instances/" + launchID + "/"
}

// JobState is where a job stands.
type JobState string

// The states of a job.
const (
	JobRunning   JobState = "running"
	JobStopped   JobState = "stopped"
	JobSucceeded JobState = "succeeded"
	JobFailed    JobState = "failed"
	JobCancelled JobState = "cancelled"
)

// Finished reports whether a job has come to an end, and not just to a stop.
func (s JobState) Finished() bool { return s == JobSucceeded || s == JobFailed || s == JobCancelled }

// A JobRecord is what has become of a Request.
type JobRecord struct {
	ID string `json:"id"`
	// Revision and Run are those of the Request as it was last obeyed.
	Revision  int       `json:"revision"`
	Run       int       `json:"run"`
	State     JobState  `json:"state"`
	Reason    string    `json:"reason,omitempty"`
	UpdatedAt time.Time `json:"updated_at"`
	Summary   Summary   `json:"summary"`
	Waiting   Waiting   `json:"waiting,omitzero"`
	// Warnings are the latest of this Run.
	Warnings []string `json:"warnings,omitempty"`
	// Events is the number of the latest EventBatch.
	Events int `json:"events,omitempty"`

	// Output is the folder that TaskRecord.Delivered is about.
	Output    string `json:"output,omitempty"`
	FilesLost bool   `json:"files_lost,omitempty"`
	// Estimate is the work of a task without a record.
	Estimate       time.Duration `json:"estimate,omitempty"`
	CheckpointCost time.Duration `json:"checkpoint_cost,omitempty"` // measured
	RestartCost    time.Duration `json:"restart_cost,omitempty"`    // measured
	// CPUs has, by provider and instance type, the CPUs that tasks in mode process have met.
	CPUs map[string][]CPU `json:"cpus,omitempty"`
}

// Waiting says what holds a job up. It is zero while nothing does.
type Waiting struct {
	For    string    `json:"for"`
	Detail string    `json:"detail,omitempty"`
	Since  time.Time `json:"since"`
}

// A Summary is a job's totals. It converts to the runner's.
type Summary struct {
	Tasks        int     `json:"tasks"`
	Running      int     `json:"running"`
	Succeeded    int     `json:"succeeded"`
	Failed       int     `json:"failed"`
	Skipped      int     `json:"skipped"`
	Done         float64 `json:"done"`
	Revocations  int     `json:"revocations"`
	Checkpoints  int     `json:"checkpoints"`
	Cost         float64 `json:"cost"`
	OnDemandCost float64 `json:"on_demand_cost"`
	OtherCost    float64 `json:"other_cost"`
}

// TaskState is where a task stands. docs/architecture.md has the diagram.
type TaskState string

// The states of a task.
const (
	TaskBlocked   TaskState = "blocked" // by a task that must finish first
	TaskReady     TaskState = "ready"
	TaskDelayed   TaskState = "delayed" // before a retry
	TaskQueued    TaskState = "queued"  // on an instance, behind another
	TaskRunning   TaskState = "running"
	TaskSucceeded TaskState = "succeeded"
	TaskFailed    TaskState = "failed"
	TaskSkipped   TaskState = "skipped"
)

// Finished reports whether a task will run no more.
func (s TaskState) Finished() bool { return s == TaskSucceeded || s == TaskFailed || s == TaskSkipped }

// A TaskRecord is a task and all its attempts.
type TaskRecord struct {
	Index    int              `json:"index"`
	Name     string           `json:"name"`
	State    TaskState        `json:"state"`
	Estimate time.Duration    `json:"estimate"`
	Attempts []*AttemptRecord `json:"attempts,omitempty"`

	// Of the Failures, those Forgiven no longer count against the limit. FailedAt is the work at the latest.
	Failures int           `json:"failures,omitempty"`
	Forgiven int           `json:"forgiven,omitempty"`
	FailedAt time.Duration `json:"failed_at,omitempty"`
	Error    string        `json:"error,omitempty"`
	// Retries counts the exits with a status of limits.retry_on since the last checkpoint.
	Retries int `json:"retries,omitempty"`
	// FailedOn is the launch ID of the instance of the latest failure.
	FailedOn string `json:"failed_on,omitempty"`

	// Lineage is the checkpoints that are kept, most work first.
	Lineage []Saved `json:"lineage,omitempty"`
	// CPU is what an instance needs in order to resume the task's saved process.
	CPU CPU `json:"cpu,omitempty"`
	// Suspect is a restored checkpoint after which the program failed.
	Suspect string `json:"suspect,omitempty"`
	// Unpruned are the attempts that are over and may have left checkpoints in the bucket.
	Unpruned []string `json:"unpruned,omitempty"`

	Result *Saved `json:"result,omitempty"`
	// LostResult is a result that could not be read, and is computed again.
	LostResult string `json:"lost_result,omitempty"`
	// Delivered is set once Result is in JobRecord.Output, and Replaces while an earlier result is.
	Delivered     bool   `json:"delivered,omitempty"`
	Replaces      bool   `json:"replaces,omitempty"`
	Undeliverable string `json:"undeliverable,omitempty"` // why
	// OnDemandCost is what Result's work would have cost on demand.
	OnDemandCost float64 `json:"on_demand_cost,omitempty"`
}

// Saved is a checkpoint or a result.
type Saved struct {
	Manifest string `json:"manifest"`
	// Parts are the manifests of ranks 1 and up, if each node saves its own.
	Parts []string      `json:"parts,omitempty"`
	Work  time.Duration `json:"work"`
	// Doubted makes restarts pass over a checkpoint. It is kept until one with as much work replaces it.
	Doubted bool `json:"doubted,omitempty"`
}

func (s Saved) has(manifest string) bool {
	return s.Manifest == manifest || slices.Contains(s.Parts, manifest)
}

// SavedWork is the work that a restart would keep.
func (t *TaskRecord) SavedWork() time.Duration {
	if t.Result != nil {
		return t.Result.Work
	}
	for _, saved := range t.Lineage {
		if !saved.Doubted {
			return saved.Work
		}
	}
	return 0
}

// An AttemptRecord is one run of a task on one instance.
type AttemptRecord struct {
	ID       string    `json:"id"`
	Number   int       `json:"number"`
	Instance string    `json:"instance"` // its launch ID
	Created  time.Time `json:"created"`
	// Node is set if the task has several.
	Node *NodeRecord `json:"node,omitempty"`

	// These are its orders. They are cleared once it is over.
	Restore       []Saved       `json:"restore,omitempty"`
	Schedule      wire.Schedule `json:"schedule,omitzero"`
	CheckpointNow int           `json:"checkpoint_now,omitempty"`
	Stop          wire.Stop     `json:"stop,omitempty"`
	Withdraw      bool          `json:"withdraw,omitempty"`

	State       AttemptState  `json:"state"`
	Checkpoints int           `json:"checkpoints,omitempty"` // the highest sequence number seen
	Work        time.Duration `json:"work,omitempty"`
	// Started and Ended are of its program's run. Saves are the moments that its
	// checkpoints hold; older ones are thinned out.
	Started time.Time   `json:"started,omitzero"`
	Ended   time.Time   `json:"ended,omitzero"`
	Saves   []time.Time `json:"saves,omitempty"`
	// ExitCode is set if the program exited by itself.
	ExitCode *int `json:"exit_code,omitempty"`
}

// A NodeRecord is an attempt's place in its group.
type NodeRecord struct {
	Rank           int    `json:"rank"`
	Leader         string `json:"leader"` // host and port
	InstancePrefix string `json:"instance_prefix"`
	SavesAll       bool   `json:"saves_all,omitempty"`
}

// AttemptState is where an attempt stands.
type AttemptState string

// The states of an attempt, in order.
const (
	AttemptQueued   AttemptState = "queued"
	AttemptStarting AttemptState = "starting"
	AttemptRunning  AttemptState = "running"
	// AttemptOver: the controller has taken all that it ever will from the attempt.
	AttemptOver AttemptState = "over"
)

// A LeaseRecord is one job's use of an instance, which serves one job at a time.
type LeaseRecord struct {
	fleet.Record
	// Number counts the instance's leases from 0, and CostBefore is what the earlier ones paid.
	Number          int     `json:"number,omitempty"`
	CostBefore      float64 `json:"cost_before,omitempty"`
	OtherCostBefore float64 `json:"other_cost_before,omitempty"`
	// HandedOverAt is when it went to another job, whose record of it is then the current one.
	HandedOverAt time.Time `json:"handed_over_at,omitzero"`
	// Slots is how many attempts it runs at once.
	Slots int `json:"slots"`
}

// ID is the launch ID, a dot and the number.
func (l *LeaseRecord) ID() string { return fmt.Sprintf("%s.%d", l.Spec.ID, l.Number) }

// Held reports whether the job still has the instance.
func (l *LeaseRecord) Held() bool { return l.State != fleet.Gone && l.HandedOverAt.IsZero() }

// Share is the part of the instance's cost that falls to this lease.
func (l *LeaseRecord) Share() float64 { return max(l.Cost-l.CostBefore, 0) }

// Revoked reports whether the instance was taken back during this lease.
func (l *LeaseRecord) Revoked() bool { return l.End == drivers.EndRevoked }

// A TotalsRecord has the cost of all the leases that have ended, also those of deleted jobs.
type TotalsRecord struct {
	Spent float64 `json:"spent"`
}

// A LifetimeRecord is the lifetime of one spot instance, kept for later forecasts.
type LifetimeRecord struct {
	ID       string        `json:"id"` // the launch ID
	Market   spot.Market   `json:"market"`
	Lifetime spot.Lifetime `json:"lifetime"`
}

// A PastRun is a task that succeeded, kept for estimating work.
type PastRun struct {
	ID      string        `json:"id"`
	Job     string        `json:"job"`
	Task    string        `json:"task"`
	Command []string      `json:"command"`
	CPUs    float64       `json:"cpus,omitempty"`
	Work    time.Duration `json:"work"`
	At      time.Time     `json:"at"`
}

// A SharingRecord is how a job's tasks have fared side by side on one size of instance.
type SharingRecord struct {
	Key     string          `json:"key"`
	History json.RawMessage `json:"history"`
}
