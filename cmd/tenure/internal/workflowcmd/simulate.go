package workflowcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/sched/workflow"
)

type simulateReport struct {
	Tasks       int                     `json:"tasks"`
	Runs        int                     `json:"runs"`
	Probability float64                 `json:"probability"`
	FailureRate float64                 `json:"failure_rate"`
	Policies    map[string]policyReport `json:"policies"`
}

// A policyReport has null for a time that too few runs succeeded to give.
type policyReport struct {
	Planned          float64  `json:"planned"`
	SuccessRate      float64  `json:"success_rate"`
	Makespan         *float64 `json:"makespan"`
	Waste            float64  `json:"waste"`
	ProposedDeadline *float64 `json:"proposed_deadline"`
	DeadlineMet      *float64 `json:"deadline_met,omitempty"`
}

type simulator struct {
	setup
	failureFlags
	policies    []string
	runs        int
	seed        uint64
	probability float64
	deadline    time.Duration
}

func simulateCommand() *cobra.Command {
	var s simulator
	cmd := &cobra.Command{
		Use:   "simulate FILE",
		Short: "Compare replication policies under failures, and propose a deadline",
		Example: `  tenure workflow simulate montage.json --speeds 1,1,2,3 --failure-rate 0.1
  tenure workflow simulate job.yaml --mtbf 6h --repair 10m --replication impact --deadline 30h
  tenure workflow simulate job.yaml --outages outages.csv`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if s.runs < 1 || !(s.probability > 0 && s.probability <= 1) {
				return cli.BadInput(errors.New("--runs must be at least 1, and --probability above 0 and at most 1"))
			}
			for i, name := range s.policies {
				s.policies[i] = strings.TrimSpace(name)
			}
			p, err := s.load(cmd, args[0])
			if err != nil {
				return cli.BadInput(err)
			}
			failures, err := s.failures(cmd)
			if err != nil {
				return cli.BadInput(err)
			}
			report, err := s.compare(cmd.Context(), p, failures)
			if err != nil {
				return blame(err)
			}
			return cli.Report(cmd, report, func(w io.Writer) { s.print(w, report) })
		},
	}
	s.setup.addFlags(cmd)
	s.failureFlags.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar(&s.policies, "replication", []string{"impact", "resubmit-only", "replicate-all", "replicate-last"}, "the policies to compare")
	flags.IntVar(&s.runs, "runs", 1000, "simulated runs for each policy")
	flags.Uint64Var(&s.seed, "seed", 1, "the seed of the failures")
	flags.Float64Var(&s.probability, "probability", 0.9, "how likely the proposed deadline should be met")
	cli.DurationFlag(cmd, &s.deadline, "deadline", 0, "reschedule runs that fall behind this soft deadline, and report how many meet it")
	return cmd
}

func (s *simulator) compare(ctx context.Context, p problem, failures workflow.Failures) (simulateReport, error) {
	report := simulateReport{Tasks: p.graph.Len(), Runs: s.runs, Probability: s.probability, FailureRate: failures.PerRun, Policies: map[string]policyReport{}}
	for _, name := range s.policies {
		policy, err := s.policy(name, p.scheduler)
		if err != nil {
			return report, cli.BadInput(err)
		}
		result, err := workflow.Simulate(ctx, p.graph, p.platform, failures, workflow.SimulateOptions{
			Policy: policy, Scheduler: p.scheduler, MaxResubmissions: s.resubmissions(), Deadline: s.deadline, Runs: s.runs, Seed: s.seed,
		})
		if err != nil {
			return report, err
		}
		r := policyReport{Planned: result.Planned.Seconds(), SuccessRate: result.SuccessRate(), Waste: result.MeanWaste().Seconds()}
		if r.SuccessRate > 0 {
			r.Makespan = new(result.MeanMakespan().Seconds())
		}
		if deadline, err := result.ProposeDeadline(s.probability); err == nil {
			r.ProposedDeadline = new(deadline.Seconds())
		}
		if s.deadline > 0 {
			r.DeadlineMet = new(result.ShareWithin(s.deadline))
		}
		report.Policies[name] = r
	}
	return report, nil
}

func (s *simulator) print(w io.Writer, report simulateReport) {
	fmt.Fprintf(w, "POLICY\tPLANNED\tSUCCESS\tMEAN MAKESPAN\tMEAN WASTE\tDEADLINE FOR %.4g%%", 100*s.probability)
	if s.deadline > 0 {
		fmt.Fprintf(w, "\tMET %v", s.deadline)
	}
	for _, name := range s.policies {
		r := report.Policies[name]
		fmt.Fprintf(w, "\n%s\t%v\t%.1f%%\t%s\t%v\t%s", name, brief(r.Planned), 100*r.SuccessRate, briefOrNone(r.Makespan), brief(r.Waste), briefOrNone(r.ProposedDeadline))
		if r.DeadlineMet != nil {
			fmt.Fprintf(w, "\t%.1f%%", 100**r.DeadlineMet)
		}
	}
	fmt.Fprintf(w, "\n\n%d runs: %s\n", report.Runs, s.describe(report.FailureRate))
}

func briefOrNone(seconds *float64) string {
	if seconds == nil {
		return "none"
	}
	return brief(*seconds).String()
}
