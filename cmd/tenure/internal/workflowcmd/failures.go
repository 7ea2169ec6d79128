package workflowcmd

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/sched/health"
	"github.com/tenure/tenure/sched/workflow"
)

type failureFlags struct {
	rate           float64
	mtbf, repair   time.Duration
	outages, fleet string
}

func (f *failureFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Float64Var(&f.rate, "failure-rate", 0.1, "the probability that a run of a task fails; 0 by default with --mtbf or --outages")
	cli.DurationFlag(cmd, &f.mtbf, "mtbf", 0, "each processor's mean time between failures")
	cli.DurationFlag(cmd, &f.repair, "repair", 0, "how long a processor stays down under --mtbf")
	flags.StringVar(&f.outages, "outages", "", "replay the outages in this `file`, of a kind that tenure health reads")
	flags.StringVar(&f.fleet, "fleet", "", "the fleet to replay, if --outages holds several")
	cmd.MarkFlagsMutuallyExclusive("mtbf", "outages")
}

func (f *failureFlags) failures(cmd *cobra.Command) (workflow.Failures, error) {
	failures := workflow.Failures{MTBF: f.mtbf, Repair: f.repair}
	if f.repair > 0 && f.mtbf == 0 || f.fleet != "" && f.outages == "" {
		return failures, errors.New("--repair needs --mtbf, and --fleet needs --outages")
	}
	if f.mtbf == 0 && f.outages == "" || cmd.Flags().Changed("failure-rate") {
		failures.PerRun = f.rate
	}
	if f.outages != "" {
		fleet, err := f.readFleet()
		if err != nil {
			return failures, err
		}
		failures.Trace = traceOf(fleet)
	}
	return failures, nil
}

// describe names the failures that were simulated, since the default ones are not on the command line.
func (f *failureFlags) describe(rate float64) string {
	text := fmt.Sprintf("each run of a task fails with probability %v (--failure-rate)", rate)
	switch {
	case f.mtbf > 0:
		text += fmt.Sprintf("; each processor fails every %v on average, for %v", f.mtbf, f.repair)
	case f.outages != "":
		text += "; processors have the outages in " + printable(f.outages)
	}
	return text
}

func (f *failureFlags) readFleet() (health.Fleet, error) {
	records, err := health.ReadFile(f.outages)
	if err != nil {
		return health.Fleet{}, err
	}
	var names []string
	for _, fleet := range records.Fleets {
		if fleet.Name == f.fleet || f.fleet == "" && len(records.Fleets) == 1 {
			return fleet, nil
		}
		names = append(names, printable(fleet.Name))
	}
	if names == nil {
		return health.Fleet{}, fmt.Errorf("%s lists no outages", f.outages)
	}
	return health.Fleet{}, fmt.Errorf("%s: choose a --fleet from %s", f.outages, strings.Join(names, ", "))
}

func traceOf(fleet health.Fleet) [][]workflow.Outage {
	first, last := fleet.Span()
	byNode := map[string][]workflow.Outage{}
	for _, o := range fleet.Outages {
		if o.End.IsZero() {
			o.End = last
		}
		byNode[o.Node] = append(byNode[o.Node], workflow.Outage{Start: o.Start.Sub(first), End: o.End.Sub(first)})
	}
	trace := make([][]workflow.Outage, max(fleet.Size, len(byNode))) // the rest never failed
	for i, node := range slices.Sorted(maps.Keys(byNode)) {
		trace[i] = byNode[node]
	}
	return trace
}
