package runner

import (
	"cmp"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/wire"
)

// A Job is a command to run as a bag of like tasks, or a graph of tasks.
// ReadJobFile fills one from a file, whose keys are these names in snake_case.
type Job struct {
	// Name identifies the job in its state: running the same name again resumes it.
	Name string
	// Command is a program and its arguments. It is not passed to a shell.
	Command []string
	// Image, if set, is a container image in which Command runs.
	Image string
	// Registry is the login for the images that are private.
	Registry Registry
	// Files are files and folders to place in each task's working directory.
	Files []string
	// Exclude has patterns, as in a .gitignore, of what Files leaves out. A .tenureignore in Dir adds to them.
	Exclude []string
	// StartFrom is a folder as Runner.Fetch writes it. Each task of a bag begins
	// with its checkpoint and outputs in place of empty folders.
	StartFrom string
	// Inputs maps a name to a file, a folder or a bucket URL, which tasks read at inputs/NAME.
	Inputs map[string]string
	// Each is a pattern of files, or a bucket URL that may end in one. There is
	// a task for each match, which it reads at $TENURE_ITEM.
	Each string
	// Matrix maps a variable to its values. There is a task for each combination.
	Matrix map[string][]string
	// Setup runs once on an instance before the job's first task there. What it
	// leaves in $TENURE_SETUP_DIR the tasks can read.
	Setup []string
	// Dir is the folder to which the job's paths are relative; "" is the current one.
	Dir string
	// Tasks is how many times Command runs; 0 means once.
	Tasks int
	// Graph lists named tasks in place of Tasks. In a file it is "tasks" written as a list.
	Graph []Task
	// Nodes is how many instances, of one zone, run each task together. If it is
	// set, they see $TENURE_NODE_RANK, $TENURE_NODES and $TENURE_LEADER.
	Nodes int
	// Work is the estimated run time of one task. If 0, it is estimated from similar earlier runs.
	Work time.Duration
	Env  map[string]string
	// Secrets maps a variable to a reference that is resolved on the instance:
	// "env:NAME", "file:PATH" or "exec:SHELL COMMAND".
	Secrets    map[string]string
	Resources  drivers.Resources
	Checkpoint Checkpoint
	// Deadline is the time from submission within which the job must finish,
	// on on-demand instances if need be. 0 means that it waits for spot.
	Deadline time.Duration
	// OnDemand runs every task on on-demand instances.
	OnDemand bool
	// Bid is a bid strategy as spot.ParseBid reads it. By default only
	// auction markets get a bid, of 1.1 times the price.
	Bid string
	// Share is how many tasks run at once on an instance, as far as its memory
	// allows. 0 means one; ShareAuto finds the fastest number by measuring.
	Share       int
	Replication Replication
	Limits      Limits
	// RetryOn are exit statuses after which a task is tried again without a
	// failure being counted. In a file it is limits.retry_on.
	RetryOn []int
}

// A Registry is a login to a container registry. It is used only for the images on Server.
type Registry struct {
	// Server is the first part of the images' names, such as "ghcr.io"; "docker.io" for Docker Hub.
	Server, Username string
	// Password is a reference, as in Job.Secrets.
	Password string
}

func (r Registry) holds(image string) bool {
	server, _ := wire.SplitImage(image)
	return image != "" && strings.EqualFold(server, r.Server)
}

// ShareAuto as Job.Share lets the over-commit estimator choose.
const ShareAuto = -1

// A Task is one node of a job's graph. Fields left zero are taken from the Job.
type Task struct {
	Name string
	// Needs names the tasks that must succeed first. The outputs of each
	// appear in the working directory under inputs/NAME.
	Needs     []string
	Command   []string
	Image     string
	Work      time.Duration
	Env       map[string]string // added to the job's
	Resources drivers.Resources
	Nodes     int
	// Inputs and Matrix are added to the job's. With a Matrix or an Each, the
	// Task is a stage of many, named NAME/VALUES. Of a stage that it needs, each
	// gets the tasks that agree with it on the variables, or the Each, that the two share.
	Inputs map[string]string
	Matrix map[string][]string
	Each   string
	// CheckpointMode overrides Job.Checkpoint.Mode.
	CheckpointMode Mode
}

// Mode is the way in which a program's state is captured.
type Mode string

// The checkpoint modes.
const (
	// ModeNone restarts a task from the beginning. It is the default.
	ModeNone Mode = "none"
	// ModeRequest creates the file $TENURE_CHECKPOINT_REQUEST; the program
	// saves into $TENURE_CHECKPOINT_DIR and removes the file.
	ModeRequest Mode = "request"
	// ModeCommand runs Checkpoint.Save, and Checkpoint.Restore before a restart.
	ModeCommand Mode = "command"
	// ModeSnapshot pauses the program and copies its folders.
	ModeSnapshot Mode = "snapshot"
	// ModeSignal sends Checkpoint.Signal. The save is complete when the program's
	// writes settle, or when it exits; it is then started again.
	ModeSignal Mode = "signal"
	// ModeProcess has CRIU save the processes themselves, with their memory and
	// any secret in it. It needs Linux and root on the instance.
	ModeProcess Mode = "process"
)

// Checkpoint says how and how often a job's tasks are saved.
type Checkpoint struct {
	Mode Mode
	// Signal, such as "SIGUSR1", is sent in ModeSignal, and accompanies each request in ModeRequest.
	Signal string
	// Paths are further files and folders that belong to a checkpoint, as
	// patterns of path.Match relative to the working directory.
	Paths []string
	// From says whose folders make a checkpoint of several nodes: "leader", the
	// default, after which every node gets those of rank 0, or "all".
	From string
	// Save and Restore are the commands of ModeCommand.
	Save, Restore []string
	// Cost is the first guess at how long a checkpoint takes; measurements replace it.
	// A program that is being stopped gets at least this long to save.
	Cost time.Duration
	// Restart is the time from a launch until a task computes again. A longer measured time replaces it.
	Restart time.Duration
	// MaxInterval is the most work between checkpoints. 0 leaves it to the policy.
	MaxInterval time.Duration
	// Policy names the checkpoint policy, as spot.ParseCheckpointPolicy reads it.
	Policy string
}

// signal is Signal with its "SIG".
func (k Checkpoint) signal() string {
	if k.Signal == "" {
		return ""
	}
	return "SIG" + strings.TrimPrefix(k.Signal, "SIG")
}

// Replication runs copies of the tasks whose loss would delay a job most. The
// first copy to finish wins and the others are stopped.
type Replication struct {
	// Policy is "resubmit-only" (no copies), "replicate-all", "replicate-last" or "impact". It is "impact" if only the other fields are set.
	Policy string
	// Max is the most copies of a task that run at once. 0 means 3.
	Max int
	// SoftDeadline is a time from submission. When the job falls behind it, what remains is replicated more.
	SoftDeadline time.Duration
}

// Limits bound what a job may use.
type Limits struct {
	// Parallel is the most instances at once, not counting one that waits to
	// take over from another. 0 means 32, or the nodes of one task if those are more.
	Parallel int
	// Failures is the number of failed runs at which a task is given up. 0
	// means 3. A lost instance is not a failed run.
	Failures int
	// Time, counted from submission, and Spend, in the provider's currency,
	// stop the job with a last checkpoint. 0 is no limit.
	Time  time.Duration
	Spend float64
	// TaskTime is how long one attempt's program may run before it is ended as a failure. 0 is no limit.
	TaskTime time.Duration
}

func (j Job) parallel() int    { return cmp.Or(j.Limits.Parallel, max(32, j.mostNodes())) }
func (l Limits) failures() int { return cmp.Or(l.Failures, 3) }

func (j Job) startFolder() string {
	if filepath.IsAbs(j.StartFrom) {
		return j.StartFrom
	}
	return filepath.Join(j.Dir, j.StartFrom)
}

// tasks lists the job's tasks with its defaults applied. Those of a bag are named by their index. Sweeps are not expanded.
func (j Job) tasks() []Task {
	tasks := make([]Task, cmp.Or(len(j.Graph), j.Tasks, 1))
	copy(tasks, j.Graph)
	for i := range tasks {
		t := &tasks[i]
		t.Name = cmp.Or(t.Name, strconv.Itoa(i))
		if len(t.Command) == 0 {
			t.Command = j.Command
		}
		t.Image = cmp.Or(t.Image, j.Image)
		t.Work = cmp.Or(t.Work, j.Work)
		t.Nodes = cmp.Or(t.Nodes, j.Nodes)
		t.CheckpointMode = cmp.Or(t.CheckpointMode, j.Checkpoint.Mode, ModeNone)
		t.Resources = drivers.Resources{
			CPUs:   cmp.Or(t.Resources.CPUs, j.Resources.CPUs),
			Memory: cmp.Or(t.Resources.Memory, j.Resources.Memory),
			GPUs:   cmp.Or(t.Resources.GPUs, j.Resources.GPUs),
			Disk:   cmp.Or(t.Resources.Disk, j.Resources.Disk),
			Arch:   cmp.Or(t.Resources.Arch, j.Resources.Arch),

			GPUModel:  cmp.Or(t.Resources.GPUModel, j.Resources.GPUModel),
			GPUMemory: cmp.Or(t.Resources.GPUMemory, j.Resources.GPUMemory),
		}
		if t.Resources.GPUModel != "" || t.Resources.GPUMemory > 0 {
			t.Resources.GPUs = max(t.Resources.GPUs, 1)
		}
		t.Env, t.Inputs, t.Matrix = merged(j.Env, t.Env), merged(j.Inputs, t.Inputs), merged(j.Matrix, t.Matrix)
		t.Each = cmp.Or(t.Each, j.Each)
	}
	return tasks
}

// merged returns the job's map itself if the task adds nothing.
func merged[V any](job, task map[string]V) map[string]V {
	if len(task) == 0 {
		return job
	}
	both := map[string]V{}
	maps.Copy(both, job)
	maps.Copy(both, task)
	return both
}
