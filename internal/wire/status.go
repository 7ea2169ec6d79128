package wire

import "time"

// Status is the agent's heartbeat. It is also written at once when anything
// but elapsed work changes. Manifests, not Status, say what exists: an
// instance can die between writing the one and the other.
type Status struct {
	Format int `json:"format"`
	// Beat grows with every write, so liveness needs no agreement of clocks.
	Beat           int64 `json:"beat"`
	ControlVersion int64 `json:"control_version"`
	// Notice is set once the cloud has announced a revocation, or the agent got SIGTERM.
	Notice bool `json:"notice,omitempty"`
	// Exited is set in the last status of an agent that left by itself.
	Exited bool `json:"exited,omitempty"`
	// Queues is set by an agent that obeys Control.Slots.
	Queues bool `json:"queues,omitempty"`
	// Transferred is the bytes of checkpoints, results and inputs that the agent has moved to or from the bucket.
	Transferred int64 `json:"transferred,omitempty"`
	// Attempts leaves out those that are still queued.
	Attempts []AttemptStatus `json:"attempts"`
}

// AttemptStatus is the progress of one attempt.
type AttemptStatus struct {
	ID    string `json:"id"`
	Phase Phase  `json:"phase"`
	// Work is the time the task has computed, restored work included, and time
	// spent restoring or paused for checkpoints excluded.
	Work time.Duration `json:"work"`

	// Restored is the manifest that the attempt started from, if any, and
	// Corrupt those that it had to pass over, or an input that it could not read.
	// Both change, and Work goes back, if the program fails to start from one.
	Restored    string        `json:"restored,omitempty"`
	Corrupt     []string      `json:"corrupt,omitempty"`
	RestoreCost time.Duration `json:"restore_cost,omitempty"`

	// Checkpoints counts the manifests committed, and is the newest one's sequence number.
	Checkpoints    int           `json:"checkpoints,omitempty"`
	CheckpointWork time.Duration `json:"checkpoint_work,omitempty"` // the work that the newest holds
	CheckpointCost time.Duration `json:"checkpoint_cost,omitempty"` // of the newest, from request to manifest
	// These are the bytes in the newest, and those that it added to the bucket.
	CheckpointSize     int64 `json:"checkpoint_size,omitempty"`
	CheckpointUploaded int64 `json:"checkpoint_uploaded,omitempty"`
	// Warning is the latest trouble that did not end the attempt: an ignored
	// request, a full disk, a failing bucket.
	Warning string `json:"warning,omitempty"`

	CPU    time.Duration `json:"cpu,omitempty"`    // wall: processor time used so far
	Memory int64         `json:"memory,omitempty"` // peak resident bytes

	// In mode "process", CPUFeatures are those of the instance, which its
	// checkpoints need in order to be restored. If it lacks some that the newest
	// checkpoint needs, the phase is PhaseStopped and CPUNeeded has all of those.
	CPUFeatures []string `json:"cpu_features,omitempty"`
	CPUNeeded   []string `json:"cpu_needed,omitempty"`

	ExitCode int    `json:"exit_code,omitempty"`
	Error    string `json:"error,omitempty"` // why the phase is PhaseFailed
	// Withdrawn is set with PhaseStopped if the attempt never left the queue.
	Withdrawn bool `json:"withdrawn,omitempty"`
	// Yielded is set with PhaseStopped if a node's program has exited on our signal, and Unsaved if it saved nothing first.
	Yielded bool `json:"yielded,omitempty"`
	Unsaved bool `json:"unsaved,omitempty"`
}

// Phase is where an attempt is in its life.
type Phase string

// The phases of an attempt.
const (
	PhaseStarting  Phase = "starting"
	PhaseRunning   Phase = "running"
	PhaseSucceeded Phase = "succeeded" // the result's manifest is written
	PhaseFailed    Phase = "failed"
	PhaseStopped   Phase = "stopped" // by an order, or by the instance shutting down
)

// Over reports whether the attempt will do nothing more.
func (p Phase) Over() bool { return p == PhaseSucceeded || p == PhaseFailed || p == PhaseStopped }
