// Package healthcmd is "tenure health".
package healthcmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/sched/health"
)

type flags struct {
	assess    health.Options
	at, ca    string
	every     time.Duration
	polls     int
	fleetSize int
	top       int
	check     bool
}

// Commands returns the health command.
func Commands() []*cobra.Command {
	var f flags
	cmd := &cobra.Command{
		Use:   "health [NODE=]SOURCE...",
		Short: "Rate the risk that machines are about to fail",
		Long: `Rate the risk that machines are about to fail, with reasons.

A source is a file or a live management controller. A file holds the output of
ipmitool sensor, sdr or sel, Redfish JSON, a fleet's outages, or availability
states. A controller is ipmi:// (this machine), ipmi://USER@HOST or
https://USER@HOST (Redfish), with the password in TENURE_BMC_PASSWORD.
Sources with the same NODE= describe one machine.

The rules for sensors and events are not validated against real failures.`,
		Example: `  tenure health db1=sensor.txt db1=sel.txt
  tenure health db1=0900.txt db1=0910.txt db1=0920.txt --every 10m
  tenure health outages.csv --check
  tenure health https://monitor@10.0.0.7 --ca bmc.pem`,
		Args: cobra.MinimumNArgs(1),
		RunE: f.run,
	}
	cli.DurationFlag(cmd, &f.assess.Horizon, "horizon", 24*time.Hour, "how far ahead to look")
	cli.DurationFlag(cmd, &f.every, "every", 0, "the time between a node's files or polls (default: the files' own times, or 1m)")
	cmd.Flags().StringVar(&f.at, "at", "", "judge at this time (default: the latest that each node's sources tell of)")
	cmd.Flags().StringVar(&f.ca, "ca", "", "PEM file of certificates to trust for Redfish")
	cmd.Flags().IntVar(&f.polls, "polls", 1, "how many times to poll each controller; a trend takes 3, over 5m")
	cmd.Flags().IntVar(&f.fleetSize, "nodes", 0, "the size of the fleet, if its outage log does not say")
	cmd.Flags().IntVar(&f.top, "top", 20, "how many nodes the table shows; 0 for all")
	cmd.Flags().BoolVar(&f.check, "check", false, "score next-day predictions on the outage logs instead")
	return []*cobra.Command{cmd}
}

type nodeReport struct {
	Node string    `json:"node"`
	At   time.Time `json:"at"`
	health.Risk
}

func (f *flags) run(cmd *cobra.Command, args []string) error {
	if f.polls < 1 || f.fleetSize < 0 || f.top < 0 || f.assess.Horizon == 0 {
		return cli.BadInput(errors.New("--polls and --horizon must be positive, and --nodes and --top not negative"))
	}
	var at time.Time
	if f.at != "" {
		var err error
		if at, err = input.ParseTime(f.at); err != nil {
			return cli.BadInput(fmt.Errorf("--at: %w", err))
		}
	}
	found, err := f.gather(cmd, args, at)
	if err != nil {
		return err
	}
	if err := checkFleetSize(found.fleets, f.fleetSize); err != nil {
		return cli.BadInput(err)
	}
	warnOfBits(cmd, found)
	if f.check {
		return check(cmd, found.fleets)
	}
	report := struct {
		Nodes []nodeReport `json:"nodes"`
	}{found.assess(at, f.assess)}
	if len(report.Nodes) == 0 {
		return cli.BadInput(nothingToJudge(found.fleets, at))
	}
	slices.SortFunc(report.Nodes, func(a, b nodeReport) int {
		return cmp.Or(cmp.Compare(b.Level, a.Level), cmp.Compare(b.Score, a.Score), cmp.Compare(a.Node, b.Node))
	})
	return cli.Report(cmd, report, func(w io.Writer) { printNodes(w, report.Nodes, cmp.Or(f.top, len(report.Nodes))) })
}

// checkFleetSize refuses a --nodes that a log which takes its size from it contradicts.
func checkFleetSize(fleets []health.Fleet, size int) error {
	for _, fleet := range fleets {
		named := map[string]bool{}
		for _, outage := range fleet.Outages {
			named[outage.Node] = true
		}
		delete(named, "")
		if size > 0 && fleet.Size == size && len(named) > size {
			return fmt.Errorf("--nodes is %d, but the outages of one fleet name %d nodes", size, len(named))
		}
	}
	return nil
}

func nothingToJudge(fleets []health.Fleet, at time.Time) error {
	var all health.Fleet
	for _, fleet := range fleets {
		all.Outages = append(all.Outages, fleet.Outages...)
	}
	if first, _ := all.Span(); !at.IsZero() && !first.Before(at) {
		return fmt.Errorf("no node is known at %s: the first outage begins at %s", at.UTC().Format(time.RFC3339), first.UTC().Format(time.RFC3339))
	}
	return errors.New("the sources tell of no node")
}

func printNodes(w io.Writer, nodes []nodeReport, top int) {
	fmt.Fprintln(w, "NODE\tLEVEL\tRISK\tREASONS")
	for _, n := range nodes[:min(top, len(nodes))] {
		row := fmt.Sprintf("%s\t%s\t%.2f", cli.Printable(n.Node), n.Level, n.Score)
		switch {
		case len(n.Reasons) > 0:
		case n.Level == health.Unknown:
			fmt.Fprintf(w, "%s\tno readings or events to judge by\n", row)
		default:
			fmt.Fprintf(w, "%s\tnothing amiss\n", row)
		}
		for _, reason := range n.Reasons {
			fmt.Fprintf(w, "%s\t%s\n", row, cli.Printable(reason.Text))
			row = "\t\t"
		}
	}
	if top < len(nodes) {
		fmt.Fprintf(w, "and %d more (--top 0 shows all)\n", len(nodes)-top)
	}
}

func check(cmd *cobra.Command, fleets []health.Fleet) error {
	if len(fleets) == 0 {
		return cli.BadInput(errors.New("--check needs a log of outages"))
	}
	score := health.Backtest(fleets)
	if score.Predictions == 0 {
		return cli.BadInput(errors.New("--check needs more than 15 days of outages"))
	}
	return cli.Report(cmd, score, func(w io.Writer) {
		fmt.Fprintf(w, "node-days\t%d\nwith an outage\t%d\nAUC within a fleet\t%.3f\n", score.Predictions, score.Failures, score.AUC)
		fmt.Fprintf(w, "Brier score of the model\t%.6f\n  of a constant rate\t%.6f\n  of the best constant in hindsight\t%.6f\n",
			score.Brier, score.ConstantBrier, score.HindsightBrier)
	})
}
