package workflowcmd

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/chart"
	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/sched/workflow"
)

// Times in reports are seconds.
type planReport struct {
	Tasks      int          `json:"tasks"`
	Processors int          `json:"processors"`
	Replicas   int          `json:"replicas"`
	Makespan   float64      `json:"makespan"`
	LowerBound float64      `json:"lower_bound"`
	Schedule   []slotReport `json:"schedule"`
}

type slotReport struct {
	Task      string  `json:"task"`
	Processor int     `json:"processor"`
	Start     float64 `json:"start"`
	End       float64 `json:"end"`
}

func planCommand() *cobra.Command {
	var s setup
	var replication, plotPath string
	var listSlots bool
	cmd := &cobra.Command{
		Use:   "plan FILE",
		Short: "Schedule a workflow on processors of given speeds",
		Long:  "Schedule a WfFormat, Pegasus DAX or job file on processors of given speeds.",
		Example: `  tenure workflow plan montage.json --speeds 1,1,2,3 --bandwidth 125MB --plot gantt.svg
  tenure workflow plan job.yaml --replication impact --schedule`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := chart.CheckPath(plotPath); err != nil {
				return cli.BadInput(err)
			}
			p, err := s.load(cmd, args[0])
			if err != nil {
				return cli.BadInput(err)
			}
			policy, err := s.policy(replication, p.scheduler)
			if err != nil {
				return cli.BadInput(err)
			}
			report, err := plan(cmd.Context(), p, policy)
			if err != nil {
				return blame(err)
			}
			if plotPath != "" {
				if err := saveGantt(report, p.platform, plotPath); err != nil {
					return err
				}
			}
			return cli.Report(cmd, report, func(w io.Writer) { report.print(w, listSlots) })
		},
	}
	s.addFlags(cmd)
	cmd.Flags().StringVar(&replication, "replication", "resubmit-only", "the policy: "+policyNames)
	cmd.Flags().BoolVar(&listSlots, "schedule", false, "list where and when each task runs")
	cmd.Flags().StringVar(&plotPath, "plot", "", "write a Gantt chart to this .svg or .png `file`")
	return cmd
}

func plan(ctx context.Context, p problem, policy workflow.ReplicationPolicy) (planReport, error) {
	replicas, err := policy.Replicas(ctx, p.graph, p.platform)
	if err != nil {
		return planReport{}, err
	}
	schedule, err := p.scheduler.Schedule(ctx, p.graph, p.platform, replicas)
	if err != nil {
		return planReport{}, err
	}
	bound, err := workflow.LowerBound(p.graph, p.platform)
	if err != nil {
		return planReport{}, err
	}
	report := planReport{
		Tasks: p.graph.Len(), Processors: len(p.platform.Processors), Replicas: len(schedule.Slots) - p.graph.Len(),
		Makespan: schedule.Makespan.Seconds(), LowerBound: bound.Seconds(),
	}
	for _, slot := range schedule.Slots {
		report.Schedule = append(report.Schedule, slotReport{p.graph.Task(slot.Task).ID, slot.Processor, slot.Start.Seconds(), slot.End.Seconds()})
	}
	return report, nil
}

func (r planReport) print(w io.Writer, listSlots bool) {
	fmt.Fprintln(w, "TASKS\tREPLICAS\tPROCESSORS\tMAKESPAN\tLOWER BOUND")
	fmt.Fprintf(w, "%d\t%d\t%d\t%v\t%v\n", r.Tasks, r.Replicas, r.Processors, brief(r.Makespan), brief(r.LowerBound))
	if listSlots {
		fmt.Fprintln(w, "\nTASK\tPROCESSOR\tSTART\tEND")
		for _, slot := range r.Schedule {
			fmt.Fprintf(w, "%s\t%d\t%v\t%v\n", printable(slot.Task), slot.Processor, brief(slot.Start), brief(slot.End))
		}
	}
}
