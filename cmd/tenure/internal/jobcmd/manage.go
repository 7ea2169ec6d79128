package jobcmd

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot/runner"
)

const rememberedProviders = "a provider's URL (default: those that the job was run with)"

func cancel() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cancel [NAME]",
		Short:   "End a job and terminate its instances, whether or not its controller lives; by default the latest job",
		Example: "  tenure cancel sweep",
		Args:    cobra.MaximumNArgs(1),
	}
	s := newSession(cmd)
	s.providerFlag(cmd, rememberedProviders)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return s.with(cmd, func(r *runner.Runner) error {
			report, err := r.Cancel(cmd.Context(), jobName(args))
			if err != nil {
				return err
			}
			if len(args) == 0 {
				err = mentionRunning(cmd, r)
			}
			return errors.Join(err, showReport(cmd, report, false))
		})
	}
	return cmd
}

// mentionRunning keeps a user who named no job from thinking that all have ended.
func mentionRunning(cmd *cobra.Command, r *runner.Runner) error {
	reports, err := r.List(cmd.Context())
	for _, job := range reports {
		if job.State == runner.JobRunning {
			cmd.PrintErrf("job %s is still running; to cancel it too, give its name\n", job.Name)
		}
	}
	return err
}

// A Sweeper ends the orphaned instances of something else that is kept in a state folder.
type Sweeper func(ctx context.Context, state string, dryRun bool) ([]drivers.Instance, error)

func gc(others []Sweeper) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "gc",
		Short:   "Terminate the orphaned instances of the state's jobs and applications, and no others",
		Example: "  tenure gc --dry-run\n  tenure gc --data",
		Args:    cobra.NoArgs,
	}
	s := newSession(cmd)
	s.providerFlag(cmd, rememberedProviders)
	var opts runner.GCOptions
	cmd.Flags().BoolVar(&opts.Data, "data", false, "also delete finished jobs' records, logs, checkpoints and results; output folders stay")
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "only show what would go")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return s.with(cmd, func(r *runner.Runner) error {
			report, err := r.GC(cmd.Context(), opts)
			for _, sweep := range others {
				if s.isFolder() {
					swept, sweepErr := sweep(cmd.Context(), s.state, opts.DryRun)
					report.Instances, err = append(report.Instances, swept...), errors.Join(err, sweepErr)
				}
			}
			if err != nil && len(report.Instances)+len(report.Jobs) == 0 {
				return err
			}
			return errors.Join(err, cli.Report(cmd, report, func(w io.Writer) { showGC(w, report, opts.DryRun) }))
		})
	}
	return cmd
}

func showGC(w io.Writer, report runner.GCReport, dryRun bool) {
	terminated, deleted := "terminated", "deleted"
	if dryRun {
		terminated, deleted = "would terminate", "would delete"
	}
	for _, in := range report.Instances {
		fmt.Fprintf(w, "%s\t%s\t%v\n", terminated, in.ID, in.Market)
	}
	for _, name := range report.Jobs {
		fmt.Fprintf(w, "%s\tjob %s\n", deleted, name)
	}
	if len(report.Instances) == 0 {
		fmt.Fprintln(w, "no orphaned instances")
	}
	for _, name := range report.Unattended {
		fmt.Fprintf(w, "job %s has no controller and may have instances: wait for it, or cancel it\n", name)
	}
}
