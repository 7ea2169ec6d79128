package jobcmd

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/chart"
	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/spot/runner"
)

// namesShown is the most jobs that status names beside the latest.
const namesShown = 10

func status() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status [NAME]",
		Short:   "Show a job's tasks, instances and cost; by default the latest job's",
		Example: "  tenure status --plot timeline.svg\n  tenure status sweep --state /var/lib/tenure --json",
		Args:    cobra.MaximumNArgs(1),
	}
	s := newSession(cmd)
	plot := cmd.Flags().String("plot", "", "draw the job's timeline in this .svg or .png `file`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := chart.CheckPath(*plot); err != nil {
			return cli.BadInput(err)
		}
		return s.with(cmd, func(r *runner.Runner) error {
			report, err := r.Status(cmd.Context(), jobName(args))
			if err != nil {
				return err
			}
			if *plot != "" {
				if err := saveTimeline(cmd.Context(), r, report, *plot); err != nil {
					return err
				}
			}
			if len(args) == 0 {
				if err := mentionOthers(cmd, r); err != nil {
					return err
				}
			}
			return showReport(cmd, report, true)
		})
	}
	return cmd
}

func mentionOthers(cmd *cobra.Command, r *runner.Runner) error {
	names, err := r.Jobs(cmd.Context())
	if len(names) > namesShown {
		cmd.PrintErrf("this state has %d jobs; \"tenure jobs\" lists them\n", len(names))
	} else if len(names) > 1 {
		cmd.PrintErrln("jobs in this state:", strings.Join(names, ", "))
	}
	return err
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// showReport's table lists every task if detailed, and otherwise those that failed.
func showReport(cmd *cobra.Command, report runner.Report, detailed bool) error {
	return cli.Report(cmd, report, func(w io.Writer) {
		state := string(report.State)
		if report.Reason != "" && report.Reason != state {
			state += " (" + oneLine(report.Reason) + ")"
		}
		fmt.Fprintln(w, "JOB\tSTATE\tSUCCEEDED\tFAILED\tREVOCATIONS\tCHECKPOINTS\tCOST\tFINISHED WORK AT ON-DEMAND PRICES")
		fmt.Fprintf(w, "%s\t%s\t%d/%d\t%d\t%d\t%d\t%.2f\t%.2f\n", report.Name, state, report.Succeeded, report.Tasks,
			report.Failed, report.Revocations, report.Checkpoints, report.Cost, report.OnDemandCost)
		if report.OtherCost >= 0.005 {
			fmt.Fprintf(w, "\ndisks, addresses, bucket requests and transfer add about %.2f\n", report.OtherCost)
		}
		if report.Waiting != "" {
			fmt.Fprintf(w, "\nwaiting since %s for %s\n", report.WaitingSince.Format(time.DateTime), oneLine(report.Waiting))
		}
		if report.Unattended && detailed {
			fmt.Fprintln(w, `"tenure wait" or "tenure serve" goes on with it`)
		}
		if detailed && len(report.Warnings) > 0 {
			fmt.Fprintln(w)
			for _, warning := range report.Warnings {
				fmt.Fprintln(w, "warning:", oneLine(warning))
			}
		}
		heading := "\nTASK\tSTATE\tSAVED\tESTIMATE\tATTEMPTS\tFAILURES\tERROR\n"
		for _, t := range report.TaskReports {
			if detailed || t.State == runner.TaskFailed {
				fmt.Fprintf(w, "%s%s\t%s\t%s\t%s\t%d\t%d\t%s\n", heading, t.Name, t.State, brief(t.Saved), brief(t.Estimate),
					t.Attempts, t.Failures, oneLine(t.Error))
				heading = ""
			}
		}
		heading = "\nINSTANCE\tMARKET\tON DEMAND\tCOST\n"
		for _, in := range report.Instances {
			if in.End == "" && report.State == runner.JobRunning {
				fmt.Fprintf(w, "%s%s\t%v\t%t\t%.2f\n", heading, in.ID, in.Market, in.OnDemand, in.Cost)
				heading = ""
			}
		}
	})
}

// An overview is a job without its tasks and instances.
type overview struct {
	Name         string          `json:"name"`
	State        runner.JobState `json:"state"`
	Reason       string          `json:"reason,omitempty"`
	Waiting      string          `json:"waiting,omitempty"`
	WaitingSince time.Time       `json:"waiting_since,omitzero"`
	SubmittedAt  time.Time       `json:"submitted_at"`
	Output       string          `json:"output,omitempty"`
	runner.Summary
}

func overviewOf(r runner.Report) overview {
	return overview{r.Name, r.State, r.Reason, r.Waiting, r.WaitingSince, r.SubmittedAt, r.Output, r.Summary}
}

type jobList struct {
	Jobs   []overview         `json:"jobs"`
	Limits runner.StateLimits `json:"limits,omitzero"`
}

func jobs() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "jobs",
		Short:   "List the state's jobs, oldest first",
		Example: "  tenure jobs\n  tenure jobs --json",
		Args:    cobra.NoArgs,
	}
	s := newSession(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return s.with(cmd, func(r *runner.Runner) error {
			reports, err := r.List(cmd.Context())
			if err != nil {
				return err
			}
			list := jobList{Jobs: []overview{}}
			for _, report := range reports {
				list.Jobs = append(list.Jobs, overviewOf(report))
			}
			if list.Limits, err = r.Limits(cmd.Context()); err != nil {
				return err
			}
			return cli.Report(cmd, list, list.write)
		})
	}
	return cmd
}

func (l jobList) write(w io.Writer) {
	fmt.Fprintln(w, "JOB\tSTATE\tSUCCEEDED\tRUNNING\tFAILED\tCOST\tNOTE")
	for _, job := range l.Jobs {
		note := job.Reason
		if job.Waiting != "" {
			note = "waiting for " + job.Waiting
		}
		fmt.Fprintf(w, "%s\t%s\t%d/%d\t%d\t%d\t%.2f\t%s\n", job.Name, job.State, job.Succeeded, job.Tasks, job.Running, job.Failed, job.Cost, oneLine(note))
	}
	if l.Limits.Parallel > 0 {
		fmt.Fprintf(w, "\nat most %d instances at once\n", l.Limits.Parallel)
	}
	if l.Limits.Spend > 0 {
		fmt.Fprintf(w, "\nall jobs stop at a total cost of %g\n", l.Limits.Spend)
	}
}
