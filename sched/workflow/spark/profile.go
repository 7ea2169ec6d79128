// Package spark profiles an Apache Spark event log into a graph of jobs, stages
// and RDDs, orders the stages so that the critical ones go first, and replays
// any order on a number of task slots. It works on logs, not inside a live Spark.
package spark

import (
	"slices"
	"time"
)

// A Profile is what one run of an application shows about it. Its lists are in order of ID.
type Profile struct {
	Application  string `json:"application"`
	SparkVersion string `json:"spark_version"`
	// Cores is the most executor cores that the run had at once, or 0 if the log does not say.
	Cores int `json:"cores"`
	// Slots is the most tasks that those executors could run at once, given the cores and GPUs that a task takes.
	Slots  int     `json:"slots,omitempty"`
	Jobs   []Job   `json:"jobs"`
	Stages []Stage `json:"stages"`
	RDDs   []RDD   `json:"rdds"`
	// Partial is true if the run failed or had not ended, or if its log has lost events. Warnings say which.
	Partial bool `json:"partial,omitempty"`
	// Warnings tell what was wrong with the log.
	Warnings []string `json:"warnings,omitempty"`
}

// A Job is the stages that one action needs.
type Job struct {
	ID     int   `json:"id"`
	Stages []int `json:"stages"`
	// After lists the jobs that had ended when this one began, less those implied by the others.
	After []int `json:"after,omitempty"`
	Ended bool  `json:"ended"`
}

// A Stage is a set of tasks that run the same code between two shuffles.
type Stage struct {
	ID      int    `json:"id"`
	Name    string `json:"name"`
	Parents []int  `json:"parents,omitempty"`
	RDDs    []int  `json:"rdds,omitempty"`
	// Skipped is true for a stage that was never submitted, mostly because an earlier one had made its output.
	Skipped bool `json:"skipped,omitempty"`
	// Tasks has the time of each successful task, in order of launch.
	Tasks       []time.Duration `json:"tasks_ns,omitempty"`
	FailedTasks int             `json:"failed_tasks,omitempty"`
	// The byte counts are sums over the successful tasks, and PeakMemory is the most that one used.
	InputBytes        int64 `json:"input_bytes,omitempty"`
	OutputBytes       int64 `json:"output_bytes,omitempty"`
	ShuffleReadBytes  int64 `json:"shuffle_read_bytes,omitempty"`
	ShuffleWriteBytes int64 `json:"shuffle_write_bytes,omitempty"`
	PeakMemory        int64 `json:"peak_memory_bytes,omitempty"`
}

// LongestTask returns the time of the stage's slowest task, or 0 if it has none.
func (s Stage) LongestTask() time.Duration {
	if len(s.Tasks) == 0 {
		return 0
	}
	return slices.Max(s.Tasks)
}

// An RDD is one data set of the application's data flow.
type RDD struct {
	ID         int    `json:"id"`
	Name       string `json:"name"`
	CallSite   string `json:"call_site,omitempty"`
	Parents    []int  `json:"parents,omitempty"`
	Partitions int    `json:"partitions"`
	Cached     bool   `json:"cached,omitempty"`
}
