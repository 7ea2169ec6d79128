package jobcmd

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/spot/runner"
)

// Run returns the command that runs a job file, whether a bag of tasks or a graph.
func Run() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run JOB",
		Short: "Run a job to completion, or resume it",
		Long: `Run the tasks of a job file on spot instances, with checkpoints, until all have
finished. The same command again resumes the job: it adopts what still runs and
repeats no finished task. An interrupt checkpoints the tasks and terminates the
instances; a second one leaves at once.`,
		Example: `  tenure run job.yaml
  tenure run job.yaml --provider 'local://?mtbf=2h&seed=1&speed=3600' --output results
  tenure run job.yaml --provider aws://us-east-1 --bucket 's3://my-bucket?region=us-east-1' --dry-run`,
		Args: cobra.ExactArgs(1),
	}
	s := newSession(cmd)
	s.creates = true
	s.providerFlag(cmd, "a provider's URL; repeat it to span several (default: as last time, or local://)")
	flags := cmd.Flags()
	flags.StringVar(&s.opts.Bucket, "bucket", "", "a folder, or an s3://, gs:// or azblob:// URL (default: as last time, or inside the state)")
	flags.StringVar(&s.opts.Output, "output", "output", "the folder in which task N's outputs land, as N/")
	flags.StringArrayVar(&s.opts.Agents, "agent", nil, "a tenure-agent executable for the instances; repeat it for each architecture")
	flags.BoolVar(&s.opts.Detach, "detach", false, "on an interrupt, leave the instances running for the next run to adopt")
	flags.BoolVar(&s.opts.Standby, "standby", false, "wait for another controller of the state to die, and take over")
	cli.DurationFlag(cmd, &s.opts.Lease, "lease", 30*time.Second, "how long a PostgreSQL state waits for a silent controller")
	dryRun := flags.Bool("dry-run", false, "check the job, credentials and bucket, and show the plan; launch nothing")
	quiet := flags.BoolP("quiet", "q", false, "show no progress")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		job, err := runner.ReadJobFile(args[0])
		if err != nil {
			return cli.BadInput(err)
		}
		progress := newProgress(cmd.ErrOrStderr())
		if !*quiet {
			s.opts.OnEvent = progress.show
		}
		return s.with(cmd, func(r *runner.Runner) error {
			if *dryRun {
				return showPlan(cmd, r, job)
			}
			report, err := r.Run(cmd.Context(), job)
			if progress.close(); report.Name == "" {
				return err
			}
			return errors.Join(err, showReport(cmd, report, false))
		})
	}
	return cmd
}

// A plan's table shows this many pools and checkpoints; --json has them all.
const planRows = 8

func showPlan(cmd *cobra.Command, r *runner.Runner, job runner.Job) error {
	plan, err := r.Plan(cmd.Context(), job)
	if err != nil {
		return err
	}
	return cli.Report(cmd, plan, func(w io.Writer) {
		fmt.Fprintf(w, "%d tasks to run: expected cost %.2f, against %.2f on demand\n", plan.Tasks, plan.ExpectedCost, plan.OnDemandCost)
		for _, warning := range plan.Warnings {
			fmt.Fprintln(w, "warning:", warning)
		}
		if len(plan.Pools) == 0 {
			return
		}
		fmt.Fprintf(w, "\nPOOL FOR TASK %s\tPRICE/H\tSAFE TIME\tEXPECTED TIME\tEXPECTED COST\n", plan.Task)
		for _, pool := range plan.Pools[:min(len(plan.Pools), planRows)] {
			safe := brief(pool.SafeTime)
			if pool.OnDemand {
				safe = "on demand"
			} else if pool.Prior {
				safe += " (assumed)"
			}
			fmt.Fprintf(w, "%v\t%.4f\t%s\t%s\t%.2f\n", pool.Market, pool.Price, safe, brief(pool.ExpectedTime), pool.ExpectedCost)
		}
		fmt.Fprint(w, "\ncheckpoints at:")
		for _, mark := range plan.Checkpoints[:min(len(plan.Checkpoints), planRows)] {
			fmt.Fprint(w, " ", brief(mark))
		}
		if len(plan.Checkpoints) == 0 {
			fmt.Fprint(w, " none")
		} else if len(plan.Checkpoints) > planRows {
			fmt.Fprint(w, " ...")
		}
		fmt.Fprintln(w)
	})
}

// brief rounds a duration to what a person would say.
func brief(d time.Duration) string {
	switch {
	case d >= time.Hour:
		d = d.Round(time.Minute)
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	case d >= time.Second:
		return d.Round(time.Second).String()
	}
	return d.Round(time.Millisecond).String()
}
