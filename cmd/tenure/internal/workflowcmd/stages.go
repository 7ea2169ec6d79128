package workflowcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/sched/workflow"
	"github.com/tenure/tenure/sched/workflow/spark"
)

// maxPlannedTasks bounds the memory and time of scheduling a log task by task.
const maxPlannedTasks = 500_000

type stagesReport struct {
	Application   string `json:"application"`
	SparkVersion  string `json:"spark_version"`
	Jobs          int    `json:"jobs"`
	Stages        int    `json:"stages"`
	SkippedStages int    `json:"skipped_stages"`
	RDDs          int    `json:"rdds"`
	Tasks         int    `json:"tasks"`
	FailedTasks   int    `json:"failed_tasks"`
	Slots         int    `json:"slots"`
	Partial       bool   `json:"partial"`
	// Order is the critical-stage order.
	Order      []int              `json:"order"`
	Makespans  map[string]float64 `json:"makespans"`
	LowerBound *float64           `json:"lower_bound,omitempty"`
	Warnings   []string           `json:"warnings"`
}

func stagesCommand() *cobra.Command {
	var slots int
	var dotPath, application string
	var store spark.Store
	cmd := &cobra.Command{
		Use:   "stages [LOG]",
		Short: "Profile a Spark event log and compare orders of its stages",
		Long: `Profile a Spark event log (a file, or the folder of a rolling log) and replay its tasks in
Spark's own FIFO order, in critical-stage order, and as Tenure's default scheduler would place them.`,
		Example: `  tenure stages app-20240101.zstd --slots 16 --dot app.dot
  tenure stages eventlog_v2_app-1 --profiles profiles
  tenure stages --profiles profiles --app nightly-join --slots 64`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("slots") && slots < 1 {
				return cli.BadInput(errors.New("--slots must be at least 1"))
			}
			profile, err := loadProfile(args, store, application)
			if err != nil {
				return cli.BadInput(err)
			}
			report, err := compareOrders(cmd.Context(), profile, cmp.Or(slots, profile.Slots, 1))
			if err != nil {
				return blame(err)
			}
			if slots == 0 && profile.Slots == 0 && report.Tasks > 0 {
				report.Warnings = append(report.Warnings, "the log shows no executor that can run a task, so 1 slot is assumed; give --slots")
			}
			for _, warning := range report.Warnings {
				cli.Warnf(cmd, "%s", warning)
			}
			if store.Dir != "" && len(args) == 1 {
				if err := store.Put(profile); err != nil {
					return blame(fmt.Errorf("keeping the profile: %w", err))
				}
			}
			if err := saveDOT(profile, dotPath); err != nil {
				return err
			}
			return cli.Report(cmd, report, report.print)
		},
	}
	cmd.Flags().IntVar(&slots, "slots", 0, "tasks that run at once (default: as many as the log's executors could)")
	cmd.Flags().StringVar(&dotPath, "dot", "", "write the stage and RDD graph to this Graphviz `file`")
	cmd.Flags().StringVar(&store.Dir, "profiles", "", "keep each application's profile in this `folder`")
	cmd.Flags().StringVar(&application, "app", "", "use this application's profile from --profiles in place of a log")
	return cmd
}

func loadProfile(args []string, store spark.Store, application string) (*spark.Profile, error) {
	switch {
	case len(args) == 1 && application == "":
		return spark.ReadFile(args[0])
	case len(args) == 0 && application != "" && store.Dir != "":
		return store.Get(application)
	}
	return nil, errors.New("give either a log, or --app with --profiles")
}

func saveDOT(profile *spark.Profile, path string) error {
	if path == "" {
		return nil
	}
	return os.WriteFile(path, []byte(profile.DOT()), 0o666)
}

func compareOrders(ctx context.Context, p *spark.Profile, slots int) (stagesReport, error) {
	r := stagesReport{
		Application: p.Application, SparkVersion: p.SparkVersion, Jobs: len(p.Jobs), Stages: len(p.Stages), RDDs: len(p.RDDs),
		Slots: slots, Partial: p.Partial, Makespans: map[string]float64{}, Warnings: append([]string{}, p.Warnings...),
	}
	for _, stage := range p.Stages {
		r.Tasks, r.FailedTasks = r.Tasks+len(stage.Tasks), r.FailedTasks+stage.FailedTasks
	}
	critical, err := p.CriticalOrder()
	if err != nil {
		return r, err
	}
	r.Order, r.SkippedStages = append([]int{}, critical...), len(p.Stages)-len(critical)
	for name, order := range map[string][]int{"fifo": p.FIFOOrder(), "critical": critical} {
		makespan, err := p.Replay(order, slots)
		if err != nil {
			return r, err
		}
		r.Makespans[name] = makespan.Seconds()
	}
	if r.Tasks > maxPlannedTasks {
		r.Warnings = append(r.Warnings, fmt.Sprintf("the default scheduler is left out above %d tasks", maxPlannedTasks))
		return r, nil
	}
	g, err := p.Workflow()
	if err != nil {
		return r, err
	}
	platform := workflow.Platform{Processors: make([]workflow.Processor, min(slots, max(r.Tasks, 1)))}
	planned, err := plan(ctx, problem{g, platform, workflow.Refined{}}, workflow.ResubmitOnly{})
	r.Makespans["default"], r.LowerBound = planned.Makespan, &planned.LowerBound
	return r, err
}

func (r stagesReport) print(w io.Writer) {
	fmt.Fprintf(w, "%s (Spark %s): %d jobs, %d stages (%d skipped), %d RDDs, %d tasks (%d more failed)\n",
		cmp.Or(printable(r.Application), "unnamed"), cmp.Or(printable(r.SparkVersion), "unknown"), r.Jobs, r.Stages, r.SkippedStages, r.RDDs, r.Tasks, r.FailedTasks)
	fmt.Fprintf(w, "critical-stage order: %v\n\nORDER\tTIME ON %d SLOTS\tAGAINST FIFO\n", r.Order, r.Slots)
	row := func(name string, seconds float64) {
		change := 0.0
		if fifo := r.Makespans["fifo"]; fifo > 0 {
			change = 100 * (seconds/fifo - 1)
		}
		fmt.Fprintf(w, "%s\t%v\t%+.1f%%\n", name, brief(seconds), change)
	}
	for _, name := range []string{"fifo", "critical", "default"} {
		if seconds, compared := r.Makespans[name]; compared {
			row(name, seconds)
		}
	}
	if r.LowerBound != nil {
		row("lower bound", *r.LowerBound)
	}
}
