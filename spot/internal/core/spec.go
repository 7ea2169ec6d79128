package core

import (
	"strconv"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/sched/workflow"
	"github.com/tenure/tenure/spot"
)

// ShareAuto as Spec.Share lets the over-commit estimator choose.
const ShareAuto = -1

// A Spec is a valid job with its defaults applied and its policies chosen.
// The runner's Job documents the settings.
type Spec struct {
	// The first Bag tasks are all Like one, and named by their index. Graph follows them, and needs none of them.
	Bag   int
	Like  TaskSpec
	Graph []TaskSpec

	Deadline       time.Duration
	DeadlinePolicy spot.DeadlinePolicy
	OnDemand       bool
	Bidding        market.Bidding
	Share          int

	// CheckpointCost and Restart are as stated, and may be 0.
	CheckpointCost, Restart, MaxInterval time.Duration
	CheckpointPolicy                     spot.CheckpointPolicy

	Replication  workflow.ReplicationPolicy // nil if no task is ever copied
	MaxCopies    int
	SoftDeadline time.Duration

	Parallel, Failures int
	TimeLimit          time.Duration
	SpendLimit         float64
}

// A TaskSpec is what one task does.
type TaskSpec struct {
	Name  string
	Needs []string
	// NeedDirs has the folder under inputs/ of each need that does not go by its name.
	NeedDirs  map[string]string
	Work      time.Duration // 0 if it is not stated
	Resources drivers.Resources
	// Nodes is the size of the task's group, or 0 if it runs on one instance and is told of no rank.
	Nodes int
	// SavesAll is set if each node has a part of a checkpoint, and not the leader alone.
	SavesAll bool
	// Orders has the fields that are the same for every attempt.
	Orders wire.Attempt
}

// Len is the number of tasks.
func (s *Spec) Len() int { return s.Bag + len(s.Graph) }

// Task returns task i, whose Name is empty in the bag.
func (s *Spec) Task(i int) *TaskSpec {
	if i < s.Bag {
		return &s.Like
	}
	return &s.Graph[i-s.Bag]
}

// TaskName is the name of task i.
func (s *Spec) TaskName(i int) string {
	if i < s.Bag {
		return strconv.Itoa(i)
	}
	return s.Task(i).Name
}

func (t *TaskSpec) saves() bool { return t.Orders.Checkpoint.Mode != wire.ModeNone }

// A Refusal says which key of a job keeps it from running.
type Refusal struct {
	Field string
	Err   error
}

func (r *Refusal) Error() string { return r.Field + ": " + r.Err.Error() }
func (r *Refusal) Unwrap() error { return r.Err }
