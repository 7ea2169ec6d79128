package jobcmd

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/spot/runner"
)

// A plan's table shows this many pools and checkpoints; --json has them all.
const planRows = 8

// rerunRows is the same for the tasks that run after an edit.
const rerunRows = 50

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
		heading := "\nTASK\tWHY IT RUNS\n"
		for _, rerun := range plan.Reruns[:min(len(plan.Reruns), rerunRows)] {
			fmt.Fprintf(w, "%s%s\t%s\n", heading, rerun.Task, oneLine(rerun.Reason))
			heading = ""
		}
		if more := len(plan.Reruns) - rerunRows; more > 0 {
			fmt.Fprintf(w, "and %d more, which --json lists\n", more)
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
