// Package workflowcmd holds "tenure workflow" and "tenure stages".
package workflowcmd

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/cmd/tenure/internal/jobcmd"
	"github.com/tenure/tenure/internal/units"
	"github.com/tenure/tenure/sched/workflow"
	"github.com/tenure/tenure/sched/workflow/spark"
	"github.com/tenure/tenure/spot/runner"
)

// Commands returns the commands of this package.
func Commands() []*cobra.Command {
	group := &cobra.Command{Use: "workflow", Short: "Plan, simulate and run graphs of tasks"}
	group.AddCommand(planCommand(), simulateCommand(), jobcmd.Run())
	return []*cobra.Command{group, stagesCommand()}
}

// A setup holds the flags that plan and simulate share.
type setup struct {
	speeds, risks, bars  []string
	riskHorizon          time.Duration
	bandwidth, algorithm string
	repmax, resmax       int
	exactImpact          bool
}

func (s *setup) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVar(&s.speeds, "speeds", []string{"1", "1", "1", "1"}, "the speed of each processor, as `numbers` with commas between")
	flags.Lookup("speeds").DefValue = "1,1,1,1"
	flags.StringVar(&s.bandwidth, "bandwidth", "125MB", "bytes per second between processors; 0 makes transfers free")
	flags.StringSliceVar(&s.risks, "risks", nil, "each processor's probability of failing, as `numbers`, which steers placement")
	cli.DurationFlag(cmd, &s.riskHorizon, "risk-horizon", 0, "the period that --risks refer to (default: one run of a task)")
	flags.StringArrayVar(&s.bars, "bar", nil, "keep tasks off processors, which count from 0: `TASK=0,2`, where TASK may be a glob; may be repeated")
	flags.StringVar(&s.algorithm, "algorithm", "refined", "the scheduler: refined or heft")
	flags.IntVar(&s.repmax, "repmax", 3, "the most copies of a task at once")
	flags.IntVar(&s.resmax, "resmax", 3, "the most resubmissions of a task")
	flags.BoolVar(&s.exactImpact, "exact-impact", false, "measure Resubmission Impact with one HEFT run per task")
}

// A problem is what the shared flags and the file describe.
type problem struct {
	graph     *workflow.Graph
	platform  workflow.Platform
	scheduler workflow.Scheduler
}

func (s *setup) load(cmd *cobra.Command, path string) (p problem, err error) {
	switch strings.ToLower(s.algorithm) {
	case "refined", "default":
		p.scheduler = workflow.Refined{}
	case "heft":
		p.scheduler = workflow.HEFT{}
	default:
		return p, fmt.Errorf("--algorithm must be refined or heft, not %q", s.algorithm)
	}
	if s.repmax < 1 || s.resmax < 0 {
		return p, errors.New("--repmax must be at least 1, and --resmax at least 0")
	}
	if p.platform, err = s.platform(); err != nil {
		return p, err
	}
	if p.graph, err = readGraph(cmd, path); err != nil {
		return p, err
	}
	for _, warning := range p.graph.Warnings() {
		cli.Warnf(cmd, "%s: %s", path, warning)
	}
	p.graph, err = withBars(p.graph, s.bars)
	if err != nil {
		return p, err
	}
	if len(s.risks) == 0 {
		cli.WarnUnused(cmd, "without --risks", "risk-horizon")
	}
	return p, nil
}

func (s *setup) platform() (workflow.Platform, error) {
	p := workflow.Platform{RiskHorizon: s.riskHorizon}
	bandwidth, err := units.ParseBytes(strings.TrimSuffix(s.bandwidth, "/s"))
	if err != nil {
		return p, fmt.Errorf("--bandwidth: %w", err)
	}
	p.Bandwidth = float64(bandwidth)
	speeds, err := numbers("--speeds", s.speeds)
	if err != nil {
		return p, err
	}
	risks, err := numbers("--risks", s.risks)
	if err != nil {
		return p, err
	}
	if len(risks) > 0 && len(risks) != len(speeds) {
		return p, fmt.Errorf("--risks has %d values for %d processors", len(risks), len(speeds))
	}
	for i, speed := range speeds {
		if speed <= 0 {
			return p, fmt.Errorf("--speeds must be positive, not %v", speed)
		}
		p.Processors = append(p.Processors, workflow.Processor{Speed: speed})
		if len(risks) > 0 {
			p.Processors[i].Risk = risks[i]
		}
	}
	return p, nil
}

// numbers allows spaces around each item, which pflag's own list of numbers does not.
func numbers(flag string, items []string) ([]float64, error) {
	values := make([]float64, len(items))
	for i, item := range items {
		var err error
		if values[i], err = strconv.ParseFloat(strings.TrimSpace(item), 64); err != nil {
			return nil, fmt.Errorf("%s takes numbers with commas between, and %q is not a number", flag, item)
		}
	}
	return values, nil
}

func readGraph(cmd *cobra.Command, path string) (*workflow.Graph, error) {
	g, err := workflow.ReadFile(path)
	extension := strings.ToLower(filepath.Ext(path))
	if (extension == ".yaml" || extension == ".yml") && !errors.Is(err, workflow.ErrInvalid) {
		return readJob(cmd, path)
	}
	if !errors.Is(err, workflow.ErrUnknownFormat) {
		return g, err
	}
	g, jobErr := readJob(cmd, path)
	if jobErr != nil {
		return nil, fmt.Errorf("%w; as a job file: %w", err, jobErr)
	}
	return g, nil
}

func readJob(cmd *cobra.Command, path string) (*workflow.Graph, error) {
	job, err := runner.ReadJobFile(path)
	if err != nil {
		return nil, err
	}
	g, err := job.Workflow()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for i := range g.Len() {
		if task := g.Task(i); task.Work == 0 {
			return nil, fmt.Errorf("%s: task %q has no work; planning needs an estimate such as work: 10m", path, task.ID)
		}
	}
	if job.Nodes > 1 || slices.ContainsFunc(job.Graph, func(t runner.Task) bool { return t.Nodes > 1 }) {
		cli.Warnf(cmd, "%s: a task of several nodes is planned on one processor", path)
	}
	return g, nil
}

const policyNames = "replicate-last, impact, resubmit-only or replicate-all"

func (s *setup) policy(name string, scheduler workflow.Scheduler) (workflow.ReplicationPolicy, error) {
	switch strings.ToLower(name) {
	case "resubmit-only":
		return workflow.ResubmitOnly{}, nil
	case "replicate-all":
		return workflow.ReplicateAll{MaxReplicas: s.repmax}, nil
	case "replicate-last":
		return workflow.ReplicateLast{MaxReplicas: s.repmax, MaxResubmissions: s.resubmissions()}, nil
	case "impact":
		return workflow.ResubmissionImpact{MaxReplicas: s.repmax, MaxResubmissions: s.resubmissions(), Exact: s.exactImpact, Scheduler: scheduler}, nil
	}
	return nil, fmt.Errorf("--replication must be %s, not %q", policyNames, name)
}

// resubmissions spells --resmax as the library does, where zero asks for the default.
func (s *setup) resubmissions() int {
	if s.resmax == 0 {
		return -1
	}
	return s.resmax
}

// blame gives exit status 2 to the library's complaints about its input.
func blame(err error) error {
	if errors.Is(err, workflow.ErrInvalid) || errors.Is(err, spark.ErrInvalid) {
		return cli.BadInput(err)
	}
	return err
}

// brief shows seconds as a duration with about four digits.
func brief(seconds float64) time.Duration {
	d := time.Duration(seconds * float64(time.Second))
	switch {
	case d >= 10*time.Minute:
		return d.Round(time.Second)
	case d >= 10*time.Second:
		return d.Round(10 * time.Millisecond)
	}
	return d.Round(time.Millisecond)
}

// printable keeps a name from a file from breaking a table or driving the terminal.
func printable(name string) string {
	quoted := strconv.Quote(name)
	return quoted[1 : len(quoted)-1]
}
