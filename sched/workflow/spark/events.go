package spark

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// maxTaskTime keeps sums of task times far from overflow.
const maxTaskTime = 365 * 24 * time.Hour

var errSecondRun = fmt.Errorf("%w: a second application starts here; give each log on its own", ErrInvalid)

// An event has the fields that we use from any of Spark's listener events.
type event struct {
	Event           string
	SparkVersion    string       `json:"Spark Version"`
	AppName         string       `json:"App Name"`
	ExecutorID      string       `json:"Executor ID"`
	Executor        executorInfo `json:"Executor Info"`
	Rollover        *int         `json:"Rollover Number"`
	ExitCode        int
	SparkProperties map[string]string                   `json:"Spark Properties"`
	ResourceProfile int                                 `json:"Resource Profile Id"`
	TaskRequests    map[string]struct{ Amount float64 } `json:"Task Resource Requests"`
	JobResult       struct {
		Result    string
		Exception struct{ Message string }
	} `json:"Job Result"`
	JobID      int                     `json:"Job ID"`
	StageInfos []stageInfo             `json:"Stage Infos"`
	StageInfo  *stageInfo              `json:"Stage Info"`
	StageID    int                     `json:"Stage ID"`
	EndReason  struct{ Reason string } `json:"Task End Reason"`
	Task       struct {
		ID     int64 `json:"Task ID"`
		Launch int64 `json:"Launch Time"`
		Finish int64 `json:"Finish Time"`
	} `json:"Task Info"`
	Metrics taskMetrics `json:"Task Metrics"`
}

type stageInfo struct {
	ID              int     `json:"Stage ID"`
	Name            string  `json:"Stage Name"`
	Parents         []int   `json:"Parent IDs"`
	Tasks           int32   `json:"Number of Tasks"`
	Failure         *string `json:"Failure Reason"`
	ResourceProfile int     `json:"Resource Profile Id"`
	RDDs            []struct {
		ID             int `json:"RDD ID"`
		Name, Callsite string
		Parents        []int `json:"Parent IDs"`
		Partitions     int   `json:"Number of Partitions"`
		Storage        struct {
			Disk   bool `json:"Use Disk"`
			Memory bool `json:"Use Memory"`
		} `json:"Storage Level"`
	} `json:"RDD Info"`
}

type taskMetrics struct {
	PeakMemory int64 `json:"Peak Execution Memory"`
	Input      struct {
		Bytes int64 `json:"Bytes Read"`
	} `json:"Input Metrics"`
	Output struct {
		Bytes int64 `json:"Bytes Written"`
	} `json:"Output Metrics"`
	ShuffleRead struct {
		Remote int64 `json:"Remote Bytes Read"`
		Local  int64 `json:"Local Bytes Read"`
	} `json:"Shuffle Read Metrics"`
	ShuffleWrite struct {
		Bytes int64 `json:"Shuffle Bytes Written"`
	} `json:"Shuffle Write Metrics"`
}

var handlers = map[string]func(*builder, *event) error{
	"SparkListenerLogStart":             (*builder).logStarted,
	"DBCEventLoggingListenerMetadata":   (*builder).logStarted,
	"SparkListenerApplicationStart":     (*builder).applicationStarted,
	"SparkListenerApplicationEnd":       (*builder).applicationEnded,
	"SparkListenerEnvironmentUpdate":    (*builder).environmentUpdated,
	"SparkListenerResourceProfileAdded": (*builder).resourceProfileAdded,
	"SparkListenerExecutorAdded":        (*builder).executorChanged,
	"SparkListenerExecutorRemoved":      (*builder).executorChanged,
	"SparkListenerJobStart":             (*builder).jobStarted,
	"SparkListenerJobEnd":               (*builder).jobEnded,
	"SparkListenerStageSubmitted":       (*builder).stageRan,
	"SparkListenerStageCompleted":       (*builder).stageCompleted,
	"SparkListenerTaskEnd":              (*builder).taskEnded,
}

// A builder gathers a Profile from events.
type builder struct {
	profile   Profile
	jobs      map[int]*Job
	stages    map[int]*Stage
	rdds      map[int]RDD
	tasks     map[int][]taskRun // by stage
	executors []executorChange
	needs     taskNeeds
	lastEnded map[int]bool // the ended jobs that no other ended job came after

	completedTasks           map[int]int  // how many tasks each stage that completed says that it ran
	ownResources             map[int]bool // the stages with a resource profile other than the default
	started, ended           bool
	nextRollover, failedJobs int
	events, badLines, items  int
}

type taskRun struct {
	id   int64 // Spark numbers tasks as it launches them
	time time.Duration
}

func newBuilder() *builder {
	return &builder{
		jobs: map[int]*Job{}, stages: map[int]*Stage{}, rdds: map[int]RDD{},
		tasks: map[int][]taskRun{}, needs: taskNeeds{}, lastEnded: map[int]bool{},
		completedTasks: map[int]int{}, ownResources: map[int]bool{},
	}
}

func (b *builder) warnf(format string, args ...any) {
	b.profile.Warnings = append(b.profile.Warnings, fmt.Sprintf(format, args...))
}

func (b *builder) logStarted(e *event) error {
	b.profile.SparkVersion = e.SparkVersion
	if e.Rollover != nil { // Databricks numbers its parts from 0
		if *e.Rollover > b.nextRollover {
			b.partialf("the part before the one with rollover number %d is missing", *e.Rollover)
		}
		b.nextRollover = *e.Rollover + 1
	}
	return nil
}

func (b *builder) applicationStarted(e *event) error {
	if b.started {
		return errSecondRun
	}
	b.profile.Application, b.started = e.AppName, true
	return nil
}

func (b *builder) applicationEnded(e *event) error {
	if e.ExitCode != 0 && !b.ended {
		b.partialf("the run is partial: it ended with exit code %d", e.ExitCode)
	}
	b.ended = true
	return nil
}

func (b *builder) jobStarted(e *event) error {
	if b.jobs[e.JobID] != nil {
		return fmt.Errorf("job %d starts again", e.JobID)
	}
	job := &Job{ID: e.JobID, After: slices.Sorted(maps.Keys(b.lastEnded))}
	for i := range e.StageInfos {
		job.Stages = append(job.Stages, b.describe(&e.StageInfos[i]).ID)
	}
	slices.Sort(job.Stages)
	b.jobs[job.ID] = job
	b.items += 1 + len(job.After) + len(job.Stages)
	return nil
}

func (b *builder) jobEnded(e *event) error {
	if job := b.jobs[e.JobID]; job != nil && !job.Ended {
		job.Ended, b.lastEnded[job.ID] = true, true
		if e.failed() {
			b.failedJobs++
		}
		for _, earlier := range job.After {
			delete(b.lastEnded, earlier)
		}
	}
	return nil
}

func (b *builder) stageRan(e *event) error {
	if e.StageInfo == nil {
		return errors.New(`it has no "Stage Info"`)
	}
	b.describe(e.StageInfo).Skipped = false
	if e.StageInfo.ResourceProfile != 0 {
		b.ownResources[e.StageInfo.ID] = true
	}
	return nil
}

func (b *builder) stageCompleted(e *event) error {
	if info := e.StageInfo; info != nil && info.Failure == nil {
		b.completedTasks[info.ID] = max(b.completedTasks[info.ID], int(info.Tasks))
	}
	return b.stageRan(e)
}

func (b *builder) stage(id int) *Stage {
	if b.stages[id] == nil {
		b.stages[id] = &Stage{ID: id, Skipped: true}
		b.items++
	}
	return b.stages[id]
}

func (b *builder) describe(info *stageInfo) *Stage {
	stage := b.stage(info.ID)
	b.items += len(info.Parents) + len(info.RDDs) - len(stage.Parents) - len(stage.RDDs)
	stage.Name, stage.Parents, stage.RDDs = info.Name, sorted(info.Parents), nil
	for _, rdd := range info.RDDs {
		stage.RDDs = append(stage.RDDs, rdd.ID)
		known, seen := b.rdds[rdd.ID]
		if !seen {
			known = RDD{ID: rdd.ID, Name: rdd.Name, CallSite: rdd.Callsite, Parents: sorted(rdd.Parents), Partitions: rdd.Partitions}
			b.items += 1 + len(rdd.Parents)
		}
		known.Cached = known.Cached || rdd.Storage.Disk || rdd.Storage.Memory
		b.rdds[rdd.ID] = known
	}
	slices.Sort(stage.RDDs)
	return stage
}

func sorted(ids []int) []int { return slices.Compact(slices.Sorted(slices.Values(ids))) }

func (b *builder) taskEnded(e *event) error {
	stage := b.stage(e.StageID)
	stage.Skipped = false
	if !strings.EqualFold(strings.TrimSpace(e.EndReason.Reason), "Success") {
		stage.FailedTasks++
		return nil
	}
	millis := e.Task.Finish - e.Task.Launch
	if millis < 0 || millis > maxTaskTime.Milliseconds() {
		return fmt.Errorf("task %d takes %d ms", e.Task.ID, millis)
	}
	b.tasks[stage.ID] = append(b.tasks[stage.ID], taskRun{e.Task.ID, time.Duration(millis) * time.Millisecond})
	b.items++
	m := e.Metrics
	stage.InputBytes += m.Input.Bytes
	stage.OutputBytes += m.Output.Bytes
	stage.ShuffleReadBytes += m.ShuffleRead.Local + m.ShuffleRead.Remote
	stage.ShuffleWriteBytes += m.ShuffleWrite.Bytes
	stage.PeakMemory = max(stage.PeakMemory, m.PeakMemory)
	return nil
}

func (b *builder) finish() (*Profile, error) {
	if b.events == 0 {
		return nil, b.unreadable()
	}
	p := &b.profile
	for _, id := range slices.Sorted(maps.Keys(b.jobs)) {
		p.Jobs = append(p.Jobs, *b.jobs[id])
	}
	b.checkWhole()
	b.countSlots()
	for _, id := range slices.Sorted(maps.Keys(b.stages)) {
		stage, runs := b.stages[id], b.tasks[id]
		slices.SortStableFunc(runs, func(a, b taskRun) int { return cmp.Compare(a.id, b.id) })
		for _, run := range runs {
			stage.Tasks = append(stage.Tasks, run.time)
		}
		p.Stages = append(p.Stages, *stage)
	}
	for _, id := range slices.Sorted(maps.Keys(b.rdds)) {
		p.RDDs = append(p.RDDs, b.rdds[id])
	}
	profile := *p // a copy lets go of the builder
	return &profile, nil
}
