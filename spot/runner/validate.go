package runner

import (
	"fmt"
	"maps"
	"math"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/sched/workflow"
	"github.com/tenure/tenure/spot"
)

const (
	maxTasks    = 100_000
	maxReplicas = 16
	maxDuration = 366 * 24 * time.Hour
)

var (
	// Names become folder names, on any system.
	validName     = regexp.MustCompile(`^[\pL\pN][\pL\pN_.-]{0,62}$`)
	validVariable = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	validSecret   = regexp.MustCompile(`^(env|file|exec):.`)
	validGPUModel = regexp.MustCompile(`^([A-Za-z0-9]([\w .-]{0,61}[A-Za-z0-9])?)?$`)
	validSignal   = regexp.MustCompile(`^(SIG)?(USR1|USR2|HUP|INT|QUIT|TERM|ALRM)$`)
)

// A fieldError is a fault in one field of a job, named by its path in the job file.
type fieldError struct {
	field, problem string
	line           int
}

func (e *fieldError) Unwrap() error { return ErrInvalid }

func (e *fieldError) Error() string {
	if e.line > 0 {
		return fmt.Sprintf("%v: line %d: %s: %s", ErrInvalid, e.line, e.field, e.problem)
	}
	return fmt.Sprintf("%v: %s: %s", ErrInvalid, e.field, e.problem)
}

func badField(field, format string, args ...any) error {
	return &fieldError{field: field, problem: fmt.Sprintf(format, args...)}
}

// A checker keeps the first fault that it is shown.
type checker struct{ err error }

func (c *checker) require(ok bool, field, format string, args ...any) {
	if !ok && c.err == nil {
		c.err = badField(field, format, args...)
	}
}

func (c *checker) parsed(field string, err error) { c.require(err == nil, field, "%v", err) }

func (c *checker) name(field, name string) {
	c.require(validName.MatchString(name), field,
		"%q must be 1 to 63 letters, digits, '.', '_' and '-', beginning with a letter or digit", name)
}

func (c *checker) duration(field string, d time.Duration) {
	c.require(d >= 0 && d <= maxDuration, field, "%v is not between 0 and a year", d)
}

func (c *checker) amount(field string, x float64) {
	c.require(x >= 0 && !math.IsInf(x, 0), field, "%v is negative or not finite", x)
}

func (c *checker) variables(field string, variables map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		c.require(validVariable.MatchString(name), field+"."+name, "is not a variable name")
	}
}

func (c *checker) resources(field string, r drivers.Resources) {
	c.amount(field+".cpus", r.CPUs)
	c.amount(field+".gpus", float64(r.GPUs))
	c.amount(field+".gpu_memory", float64(r.GPUMemory))
	c.require(validGPUModel.MatchString(r.GPUModel), field+".gpu_model", "%q is not one model's name, such as A100", r.GPUModel)
	c.amount(field+".memory", float64(r.Memory))
	c.amount(field+".disk", float64(r.Disk))
	c.require(slices.Contains([]string{"", "amd64", "arm64"}, r.Arch), field+".arch", "%q is not amd64 or arm64", r.Arch)
}

const modeNames = "request, signal, command, snapshot, process or none"

func (c *checker) mode(field string, mode Mode, k Checkpoint) {
	c.require(slices.Contains([]Mode{"", ModeNone, ModeRequest, ModeSignal, ModeCommand, ModeSnapshot, ModeProcess}, mode), field,
		"%q is not "+modeNames, mode)
	c.require(mode != ModeCommand || len(k.Save) > 0, field, "mode command needs checkpoint.save")
	c.require(mode != ModeSignal || k.Signal != "", field, "mode signal needs checkpoint.signal, such as SIGUSR1")
}

// Validate returns the first fault in the job, wrapping ErrInvalid. It looks
// at no file and no provider; Runner.Plan does.
func (j Job) Validate() error {
	var c checker
	c.name("name", j.Name)
	c.require(j.Tasks >= 0 && max(j.Tasks, len(j.Graph)) <= maxTasks, "tasks", "a job has 1 to %d tasks", maxTasks)
	c.require(j.Tasks == 0 || len(j.Graph) == 0, "tasks", "give a count or a graph, not both")
	c.require(len(j.Graph) > 0 || isCommand(j.Command), "command", "is required")
	c.require(j.StartFrom == "" || len(j.Graph) == 0, "start_from", "cannot be combined with a list of tasks")
	c.duration("work", j.Work)
	c.duration("deadline", j.Deadline)
	c.resources("resources", j.Resources)
	c.variables("env", j.Env)
	c.variables("secrets", j.Secrets)
	for _, name := range slices.Sorted(maps.Keys(j.Secrets)) {
		// The value is left out of the message: it may be the secret itself.
		c.require(validSecret.MatchString(j.Secrets[name]), "secrets."+name, "must be a reference: env:NAME, file:PATH or exec:COMMAND")
	}
	if j.Bid != "" {
		_, err := spot.ParseBid(j.Bid)
		c.parsed("bid", err)
	}
	c.require(j.Deadline == 0 || !j.OnDemand, "deadline", "has no effect with on_demand")
	c.require(j.Share >= ShareAuto, "share", "is negative")
	c.require(j.Limits.Parallel >= 0, "limits.parallel", "is negative")
	c.require(j.Limits.Failures >= 0, "limits.failures", "is negative")
	c.duration("limits.time", j.Limits.Time)
	c.duration("limits.task_time", j.Limits.TaskTime)
	for _, status := range j.RetryOn {
		c.require(status >= 1 && status <= 255, "limits.retry_on", "%d is not an exit status from 1 to 255", status)
	}
	c.amount("limits.spend", j.Limits.Spend)
	j.checkRegistry(&c)
	j.checkCheckpoint(&c)
	j.checkReplication(&c)
	j.checkPreparation(&c)
	j.checkGraph(&c)
	j.checkSweeps(&c)
	j.checkNodes(&c)
	return c.err
}

func isCommand(command []string) bool { return len(command) > 0 && command[0] != "" }

func (j Job) checkRegistry(c *checker) {
	r := j.Registry
	if r == (Registry{}) {
		return
	}
	used := r.holds(j.Image) || slices.ContainsFunc(j.Graph, func(t Task) bool { return r.holds(t.Image) })
	c.require(used, "registry.server", "no image is on %q; it is the first part of an image's name, or docker.io", r.Server)
	c.require(r.Username != "", "registry.username", "is required")
	c.require(validSecret.MatchString(r.Password), "registry.password", "must be a reference: env:NAME, file:PATH or exec:COMMAND")
}

func (j Job) checkCheckpoint(c *checker) {
	k := j.Checkpoint
	c.mode("checkpoint.mode", k.Mode, k)
	uses := func(mode Mode) bool {
		return k.Mode == mode || slices.ContainsFunc(j.Graph, func(t Task) bool { return t.CheckpointMode == mode })
	}
	c.require(k.Signal == "" || validSignal.MatchString(k.Signal), "checkpoint.signal", "%q is not a signal such as SIGUSR1", k.Signal)
	c.require(k.Signal == "" || uses(ModeRequest) || uses(ModeSignal), "checkpoint.signal", "applies only to modes request and signal")
	for _, t := range j.distinctTasks() {
		c.require(t.CheckpointMode != ModeProcess || t.Image == "", "checkpoint.mode", "process cannot save a task that has an image")
	}
	c.require(len(k.Paths) == 0 || slices.ContainsFunc([]Mode{ModeRequest, ModeSignal, ModeCommand, ModeSnapshot, ModeProcess}, uses),
		"checkpoint.paths", "needs a checkpoint.mode, such as snapshot")
	for i, pattern := range k.Paths {
		field := fmt.Sprintf("checkpoint.paths.%d", i)
		c.require(filepath.IsLocal(pattern), field, "%q is not inside the working directory", pattern)
		_, err := path.Match(pattern, "")
		c.require(err == nil, field, "%q is not a pattern such as restart.*", pattern)
	}
	c.require(len(k.Save)+len(k.Restore) == 0 || uses(ModeCommand), "checkpoint.mode", "save and restore apply only to mode command")
	c.require(k.Cost == 0 && k.MaxInterval == 0 && k.Policy == "" || k.Mode != "" || len(j.Graph) > 0, "checkpoint.mode",
		"is required: "+modeNames)
	c.duration("checkpoint.cost", k.Cost)
	c.duration("checkpoint.restart", k.Restart)
	c.duration("checkpoint.max_interval", k.MaxInterval)
	if k.Policy != "" {
		_, err := spot.ParseCheckpointPolicy(k.Policy)
		c.parsed("checkpoint.policy", err)
	}
}

func (j Job) checkReplication(c *checker) {
	r := j.Replication
	_, known := replicationPolicies[r.policy()]
	c.require(known, "replication.policy", "%q is not resubmit-only, replicate-all, replicate-last or impact", r.Policy)
	c.require(r.Max >= 0 && r.Max <= maxReplicas, "replication.max", "is not between 1 and %d", maxReplicas)
	c.duration("replication.soft_deadline", r.SoftDeadline)
}

func (j Job) checkGraph(c *checker) {
	if len(j.Graph) == 0 || c.err != nil {
		return
	}
	seen := map[string]string{}
	for i, t := range j.Graph {
		field := fmt.Sprintf("tasks.%d.", i)
		c.name(field+"name", t.Name)
		// Some file systems would give "Fit" and "fit" one output folder.
		other, taken := seen[strings.ToLower(t.Name)]
		c.require(!taken, field+"name", "%q is taken by the task %q", t.Name, other)
		seen[strings.ToLower(t.Name)] = t.Name
		c.require(isCommand(t.Command) || len(t.Command) == 0 && isCommand(j.Command), field+"command", "task %q has none, and nor has the job", t.Name)
		c.duration(field+"work", t.Work)
		c.variables(field+"env", t.Env)
		c.resources(field+"resources", t.Resources)
		c.mode(field+"checkpoint_mode", t.CheckpointMode, j.Checkpoint)
	}
	if c.err == nil {
		var stages []workflow.Task
		for _, t := range j.Graph {
			stages = append(stages, workflow.Task{ID: t.Name, Needs: t.Needs})
		}
		_, err := workflow.New(stages)
		c.parsed("tasks", err)
	}
}
