package appcmd

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/planner"
	"github.com/tenure/tenure/protocol"
)

type planReport struct {
	Steps [][]planner.Action `json:"steps"`
	*planner.Plan
	Warnings []string `json:"warnings"`
}

func planCommand() *cobra.Command {
	loader := fileLoader{lenient: true}
	var currentFlags, targetFlags []string
	var opts planner.Options
	cmd := &cobra.Command{
		Use:   "plan FILE",
		Short: "Print the cheapest plan that deploys, repairs or removes an application",
		Long: `Print the cheapest plan from the current state to the target. Nothing is run.

The default protocol's states are unavailable, started, stopped, failed and
failed-dependencies. The node "*" stands for all that are not named. Without it,
other nodes are unavailable in --current and may end in any state in --target.`,
		Example: `  tenure app plan compose.yaml
  tenure app plan compose.yaml --current '*=started' --current db=failed
  tenure app plan compose.yaml --current '*=started' --target '*=unavailable'`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			current, err := assignments("--current", currentFlags)
			if err != nil {
				return err
			}
			target, err := assignments("--target", targetFlags)
			if err != nil {
				return err
			}
			app, err := loader.load(args[0])
			if err != nil {
				return err
			}
			printWarnings(cmd.ErrOrStderr(), app.Warnings)
			plan, err := planner.New(opts).Plan(cmd.Context(), app.Topology, current, target)
			switch {
			case errors.Is(err, protocol.ErrInvalid):
				return cli.BadInput(err)
			case errors.Is(err, planner.ErrBudget):
				return fmt.Errorf("%w; try a larger --budget", err)
			case err != nil:
				return err
			}
			report := planReport{plan.Steps(), plan, append([]string{}, app.Warnings...)}
			return cli.Report(cmd, report, report.print)
		},
	}
	loader.addFlags(cmd)
	cmd.Flags().StringArrayVar(&currentFlags, "current", nil, "a node's state now, as `NODE=STATE` (repeatable)")
	cmd.Flags().StringArrayVar(&targetFlags, "target", []string{"*=started"}, "a node's wanted state, as `NODE=STATE` (repeatable)")
	cmd.Flags().IntVar(&opts.Budget, "budget", 0, "node states that the search may hold (default 16000000)")
	cmd.Flags().BoolVar(&opts.Disruptive, "disruptive", false, "allow plans that cause faults or clear a healthy host")
	return cmd
}

func (r planReport) print(w io.Writer) {
	if len(r.Steps) == 0 {
		fmt.Fprintln(w, "nothing to do")
		return
	}
	fmt.Fprintln(w, "STEP\tOPERATION\tNODE\tFROM\tTO")
	for i, step := range r.Steps {
		for _, a := range step {
			fmt.Fprintf(w, "%d\t%s\t%s\t%s\t%s\n", i+1, a.Operation, a.Node, a.From, a.To)
		}
	}
	proof := "the cheapest possible"
	if !r.Optimal {
		proof = fmt.Sprintf("no plan costs less than %d", r.LowerBound)
	}
	fmt.Fprintf(w, "\ncost: %d (%s)\n", r.Cost, proof)
}
