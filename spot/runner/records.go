package runner

import (
	"encoding/json"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/runner/internal/store"
)

// These records are format 1 of the state. A JSON key keeps its meaning for good.
// Times and durations are on the providers' clock.
var (
	jobTable      = store.Table[jobRecord]{Kind: "job"}
	caseTable     = store.Table[caseRecord]{Kind: "case"}
	pastRunTable  = store.Table[pastRun]{Kind: "past-run"}
	sharingTable  = store.Table[sharingRecord]{Kind: "sharing"}
	taskTable     = store.Table[taskRecord]{Kind: "task"}
	attemptTable  = store.Table[attemptRecord]{Kind: "attempt"}
	instanceTable = store.Table[instanceRecord]{Kind: "instance"}
	// Another program than the controller writes a cancellation, so it is not part of jobRecord.
	cancelTable = store.Table[struct{}]{Kind: "cancel"}
)

// Jobs and what is learned from them belong to the state; other records are scoped by their job's ID.
const stateScope = ""

// Instances carry the IDs of their state and job.
const (
	stateTag = "tenure-state"
	jobTag   = "tenure-job"
)

type jobRecord struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Serial orders the jobs of a state. A name stands for the latest job that has it.
	Serial      int       `json:"serial"`
	Fingerprint string    `json:"fingerprint"`
	State       JobState  `json:"state"`
	Reason      string    `json:"reason,omitempty"`
	SubmittedAt time.Time `json:"submitted_at"`
	UpdatedAt   time.Time `json:"updated_at"`

	ProviderURLs []string `json:"provider_urls,omitempty"`
	Bucket       string   `json:"bucket,omitempty"` // empty for the folder inside the state
	Files        string   `json:"files,omitempty"`  // the manifest of the job's files
	Output       string   `json:"output,omitempty"` // the folder that holds this job's outputs

	CheckpointCost time.Duration `json:"checkpoint_cost,omitempty"` // measured
	RestartCost    time.Duration `json:"restart_cost,omitempty"`    // measured
}

func (j *jobRecord) prefix() string { return "jobs/" + j.ID + "/" }

func (j *jobRecord) attemptPrefix(id string) string  { return j.prefix() + "attempts/" + id + "/" }
func (j *jobRecord) instancePrefix(id string) string { return j.prefix() + "instances/" + id + "/" }

type taskRecord struct {
	Index    int           `json:"index"`
	Name     string        `json:"name"`
	State    TaskState     `json:"state"`
	Estimate time.Duration `json:"estimate"`
	Failures int           `json:"failures,omitempty"`
	Error    string        `json:"error,omitempty"`
	// Lineage is the checkpoints that count, newest first.
	Lineage []savedWork `json:"lineage,omitempty"`
	// Suspect is a restored checkpoint after which the program failed.
	Suspect string     `json:"suspect,omitempty"`
	Result  *savedWork `json:"result,omitempty"`
	// Delivered is set once Result is in jobRecord.Output.
	Delivered bool `json:"delivered,omitempty"`
	// OnDemandCost is what Result's work would have cost on demand.
	OnDemandCost float64 `json:"on_demand_cost,omitempty"`
}

type savedWork struct {
	Manifest string        `json:"manifest"`
	Work     time.Duration `json:"work"`
}

// saved is the work that would survive the loss of every instance.
func (t *taskRecord) saved() time.Duration {
	if len(t.Lineage) == 0 {
		return 0
	}
	return t.Lineage[0].Work
}

type attemptRecord struct {
	ID       string    `json:"id"`
	Task     int       `json:"task"`
	Number   int       `json:"number"`
	Instance string    `json:"instance"`
	Created  time.Time `json:"created"`

	Restore       []savedWork   `json:"restore,omitempty"`
	Schedule      wire.Schedule `json:"schedule"`
	CheckpointNow int           `json:"checkpoint_now,omitempty"`
	Stop          wire.Stop     `json:"stop,omitempty"`

	Started     bool          `json:"started,omitempty"`
	Checkpoints int           `json:"checkpoints,omitempty"` // the highest sequence number seen
	Work        time.Duration `json:"work,omitempty"`
	// Over is set once the controller has taken all that it ever will from the attempt.
	Over bool `json:"over,omitempty"`
}

// instancePhase is the controller's view of an instance, which moves only forward.
type instancePhase string

const (
	// The intent is recorded, and the launch may or may not have happened.
	phaseLaunching instancePhase = "launching"
	phaseLive      instancePhase = "live"
	// It is to be terminated, which also frees what an ended instance still holds.
	phaseEnding instancePhase = "ending"
	phaseGone   instancePhase = "gone"
)

type instanceRecord struct {
	Spec    drivers.LaunchSpec `json:"spec"`
	Offer   drivers.Offer      `json:"offer"`
	Phase   instancePhase      `json:"phase"`
	CloudID string             `json:"cloud_id,omitempty"`
	// Slots is how many attempts it may hold at once.
	Slots          int   `json:"slots"`
	ControlVersion int64 `json:"control_version"`

	RequestedAt time.Time         `json:"requested_at"`
	LaunchedAt  time.Time         `json:"launched_at,omitzero"`
	NoticeAt    time.Time         `json:"notice_at,omitzero"`
	EndedAt     time.Time         `json:"ended_at,omitzero"`
	End         drivers.EndReason `json:"end,omitempty"`
	Cost        float64           `json:"cost"`
}

// A caseRecord is the lifetime of one spot instance, retained for later forecasts.
type caseRecord struct {
	Market   spot.Market   `json:"market"`
	Lifetime spot.Lifetime `json:"lifetime"`
}

// A pastRun is a task that succeeded, retained for estimating work.
type pastRun struct {
	Job     string        `json:"job"`
	Task    string        `json:"task"`
	Command []string      `json:"command"`
	CPUs    float64       `json:"cpus,omitempty"`
	Work    time.Duration `json:"work"`
	At      time.Time     `json:"at"`
}

// A sharingRecord is how a job's tasks have fared side by side on one size of instance.
type sharingRecord struct {
	Key     string          `json:"key"`
	History json.RawMessage `json:"history"`
}
