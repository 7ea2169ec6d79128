package jobcmd

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/spot/runner"
)

const rememberedProviders = "a provider's URL (default: those that the job was run with)"

func status() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status [NAME]",
		Short:   "Show a job's tasks, instances and cost; by default the latest job's",
		Example: "  tenure status\n  tenure status sweep --state /var/lib/tenure --json",
		Args:    cobra.MaximumNArgs(1),
	}
	s := newSession(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return s.with(cmd, func(r *runner.Runner) error {
			report, err := r.Status(cmd.Context(), jobName(args))
			if err != nil {
				return err
			}
			names, err := r.Jobs(cmd.Context())
			if len(args) == 0 && len(names) > 1 {
				cmd.PrintErrln("jobs in this state:", strings.Join(names, ", "))
			}
			if err != nil {
				return err
			}
			return showReport(cmd, report, true)
		})
	}
	return cmd
}

// showReport's table lists every task if detailed, and otherwise those that failed.
func showReport(cmd *cobra.Command, report runner.Report, detailed bool) error {
	return cli.Report(cmd, report, func(w io.Writer) {
		state := string(report.State)
		if report.Reason != "" && report.Reason != state {
			state += " (" + report.Reason + ")"
		}
		fmt.Fprintln(w, "JOB\tSTATE\tSUCCEEDED\tFAILED\tREVOCATIONS\tCHECKPOINTS\tCOST\tFINISHED WORK AT ON-DEMAND PRICES")
		fmt.Fprintf(w, "%s\t%s\t%d/%d\t%d\t%d\t%d\t%.2f\t%.2f\n", report.Name, state, report.Succeeded, report.Tasks,
			report.Failed, report.Revocations, report.Checkpoints, report.Cost, report.OnDemandCost)
		heading := "\nTASK\tSTATE\tSAVED\tESTIMATE\tATTEMPTS\tFAILURES\tERROR\n"
		for _, t := range report.TaskReports {
			if detailed || t.State == runner.TaskFailed {
				fmt.Fprintf(w, "%s%s\t%s\t%s\t%s\t%d\t%d\t%s\n", heading, t.Name, t.State, brief(t.Saved), brief(t.Estimate),
					t.Attempts, t.Failures, strings.Join(strings.Fields(t.Error), " "))
				heading = ""
			}
		}
		heading = "\nINSTANCE\tMARKET\tON DEMAND\tCOST\n"
		for _, in := range report.Instances {
			if in.End == "" {
				fmt.Fprintf(w, "%s%s\t%v\t%t\t%.2f\n", heading, in.ID, in.Market, in.OnDemand, in.Cost)
				heading = ""
			}
		}
	})
}

func logs() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "logs [NAME]",
		Short:   "Print what a job's commands wrote; by default the latest job's",
		Example: "  tenure logs --task 3\n  tenure logs sweep --follow",
		Args:    cobra.MaximumNArgs(1),
	}
	s := newSession(cmd)
	var opts runner.LogOptions
	cmd.Flags().StringVar(&opts.Task, "task", "", "only this task, by index or name")
	cmd.Flags().BoolVarP(&opts.Follow, "follow", "f", false, "go on until the job ends")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return s.with(cmd, func(r *runner.Runner) error {
			if asJSON, _ := cmd.Flags().GetBool("json"); !asJSON {
				return r.Logs(cmd.Context(), jobName(args), cmd.OutOrStdout(), opts)
			}
			var text strings.Builder
			if err := r.Logs(cmd.Context(), jobName(args), &text, opts); err != nil {
				return err
			}
			return cli.Report(cmd, map[string]string{"log": text.String()}, nil)
		})
	}
	return cmd
}

func cancel() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cancel [NAME]",
		Short:   "End a job and terminate its instances, whether or not its controller lives",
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
			return showReport(cmd, report, false)
		})
	}
	return cmd
}

func gc() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "gc",
		Short:   "Terminate the state's orphaned instances, and no others",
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
			if err != nil {
				return err
			}
			return cli.Report(cmd, report, func(w io.Writer) { showGC(w, report, opts.DryRun) })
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
		fmt.Fprintf(w, "job %s has no controller and may have instances: run it again, or cancel it\n", name)
	}
}
