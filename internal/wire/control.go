// Package wire defines the objects through which a controller and the agent on
// an instance talk. They never connect: the controller writes a Control to the
// bucket and the agent writes a Status.
//
// Durations are on the job's clock, which runs Control.Speed times faster than
// the wall clock, unless a field says "wall".
package wire

import "time"

// Format is the version of Status, and the first of Control.
const Format = 1

// ControlKey is the key of the Control under an instance's prefix.
func ControlKey(instancePrefix string) string { return instancePrefix + "control.json" }

// StatusKey is the key of the Status under an instance's prefix.
func StatusKey(instancePrefix string) string { return instancePrefix + "status.json" }

// BootLogKey is where, under its prefix, an instance leaves the output of a boot that has failed.
func BootLogKey(instancePrefix string) string { return instancePrefix + "boot.log" }

// LogPrefix holds an attempt's output, in pieces whose keys sort in order.
func LogPrefix(attemptPrefix string) string { return attemptPrefix + "log/" }

// LeftoverPrefix holds, as checkpoint 0, the folders of an attempt that failed
// without having any checkpoint. Nothing starts from them.
func LeftoverPrefix(attemptPrefix string) string { return attemptPrefix + "leftover/" }

// Control is everything the controller wants of one instance. It is written
// before the launch and replaced whole.
type Control struct {
	Format int `json:"format"`
	// Version grows with every write. The agent ignores a lower one than it has seen.
	Version   int64         `json:"version"`
	Speed     float64       `json:"speed"`
	Poll      time.Duration `json:"poll"`      // wall: between reads of this object
	Heartbeat time.Duration `json:"heartbeat"` // wall: the longest time between writes of Status
	// Idle is the wall time with nothing to run after which the agent exits,
	// which ends the instance. 0 is never.
	Idle time.Duration `json:"idle"`
	// Slots is how many attempts run at once; the others are queued in order.
	// 0 is no limit. Only an agent that sets Status.Queues obeys it.
	Slots int `json:"slots,omitempty"`
	// Attempts each run at most once. One that is dropped from the list is
	// killed if need be, and its folders and status are removed.
	Attempts []Attempt `json:"attempts"`
}

// An Attempt is one run of one task.
type Attempt struct {
	ID        string `json:"id"`
	Prefix    string `json:"prefix"` // of its logs, checkpoints and result; ends in a slash
	TaskIndex int    `json:"task_index"`
	Number    int    `json:"number"` // TENURE_ATTEMPT, from 1

	Command []string `json:"command"`
	Image   string   `json:"image,omitempty"` // run Command in this container image
	Login   Login    `json:"login,omitzero"`  // to Image's registry
	// NeedsGPU fails the attempt on an instance that shows none, and gives a container those that it has.
	NeedsGPU bool              `json:"needs_gpu,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
	// Secrets maps a variable to a reference that is resolved on the instance:
	// "env:NAME", "file:PATH" or "exec:SHELL COMMAND".
	Secrets map[string]string `json:"secrets,omitempty"`
	Inputs  []Input           `json:"inputs,omitempty"`
	Setup   *Setup            `json:"setup,omitempty"`
	Data    []Data            `json:"data,omitempty"`
	Node    *Node             `json:"node,omitempty"`
	// SpareData is how many bytes the instance may keep of data that no attempt is using.
	SpareData int64 `json:"spare_data,omitempty"`

	// Restore lists manifest keys, best first. The agent starts from the first
	// that is intact, or from the beginning if all are corrupt. It waits out a
	// bucket that merely fails.
	Restore []string `json:"restore,omitempty"`
	// StartFrom is a manifest that stands for the beginning, in place of empty folders.
	StartFrom  string     `json:"start_from,omitempty"`
	Checkpoint Checkpoint `json:"checkpoint"`

	// The fields below may change while the attempt runs.

	// TimeLimit is the time from the program's first start at which the attempt fails. 0 is no limit.
	TimeLimit time.Duration `json:"time_limit,omitempty"`
	// RetryOn are exit statuses that say nothing against a checkpoint.
	RetryOn  []int    `json:"retry_on,omitempty"`
	Schedule Schedule `json:"schedule"`
	// CheckpointNow asks for one checkpoint each time it grows.
	CheckpointNow int  `json:"checkpoint_now,omitempty"`
	Stop          Stop `json:"stop,omitempty"`
	// Withdraw stops the attempt if it is still queued, and otherwise does nothing.
	Withdraw bool `json:"withdraw,omitempty"`
}

// An Input is a manifest whose output tree is placed in the working directory.
type Input struct {
	Manifest string `json:"manifest"`
	Dir      string `json:"dir,omitempty"` // relative to the working directory
}

// The values of Checkpoint.Mode, which runner.Mode explains.
const (
	ModeRequest  = "request"
	ModeSignal   = "signal"
	ModeCommand  = "command"
	ModeSnapshot = "snapshot"
	ModeProcess  = "process"
	ModeNone     = "none"
)

// Checkpoint says how a program's state is saved.
type Checkpoint struct {
	Mode    string   `json:"mode"`
	Signal  string   `json:"signal,omitempty"` // such as "SIGUSR1"
	Save    []string `json:"save,omitempty"`
	Restore []string `json:"restore,omitempty"`
	// Cost is the expected time from asking for a checkpoint to its manifest.
	Cost time.Duration `json:"cost,omitempty"`
	// Allowed is the time that the job grants a save, however quick the earlier ones were.
	Allowed time.Duration `json:"allowed,omitempty"`
	// Paths are patterns of what, in the working directory, belongs to a checkpoint.
	Paths []string `json:"paths,omitempty"`
}

// A Schedule says when to checkpoint, in work done by the task, restored work included.
type Schedule struct {
	At []time.Duration `json:"at,omitempty"` // ascending; marks that a checkpoint has passed are ignored
	// Every is the work between checkpoints once At is used up. 0 is never.
	Every time.Duration `json:"every,omitempty"`
}

// Stop is an order to end an attempt.
type Stop string

// The orders to stop.
const (
	StopNow             Stop = "now"              // SIGTERM, and SIGKILL after a short grace
	StopAfterCheckpoint Stop = "after-checkpoint" // take one more checkpoint first
)
