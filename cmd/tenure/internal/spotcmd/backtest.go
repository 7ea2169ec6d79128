package spotcmd

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/backtest"
)

type backtestFlags struct {
	traceFlags
	options  backtest.Options
	onDemand string
	byMarket bool
}

func backtestCommand() *cobra.Command {
	var f backtestFlags
	cmd := &cobra.Command{
		Use:   "backtest TRACE...",
		Short: "Compare checkpoint, pool and deadline policies on a market's history",
		Long: `Replay a job from many starts in each market's history, under Tenure's default
policy, under simpler ones, and under an oracle that knows the future.

The policies first-job and returning are the controller that runs your jobs, with
an empty state and with that of earlier jobs. It sees only what a cloud would tell.

Waste is the instance time beyond the work itself, as a share of the work. In a
trace without prices, cost is counted in hours of a spot instance.`,
		Example: `  tenure backtest prices.json --work 24h --checkpoint 10m --restart 10m --plot waste.svg
  tenure backtest zones/*.json --failover --published 0.3 --notice 2m --missed-notices 0.1
  tenure backtest zone.json --work 48h --deadline 60h --on-demand 3x`,
		Args: cobra.MinimumNArgs(1),
		RunE: f.run,
	}
	f.define(cmd, "time between the starts of jobs (default 367m)")
	task, flags := &f.options.Task, cmd.Flags()
	cli.DurationFlag(cmd, &task.Work, "work", 24*time.Hour, "run time of the job")
	cli.DurationFlag(cmd, &task.Checkpoint, "checkpoint", 10*time.Minute, "time that a checkpoint takes; 0 means that no work is ever lost")
	cli.DurationFlag(cmd, &task.Restart, "restart", 10*time.Minute, "time from a relaunch until work resumes")
	cli.DurationFlag(cmd, &task.Notice, "notice", 0, "warning before a revocation")
	cli.DurationFlag(cmd, &task.MaxInterval, "max-interval", 0, "most work between checkpoints")
	cli.DurationFlag(cmd, &f.options.Deadline, "deadline", 0, "finish within this time, on demand if need be")
	flags.StringVar(&f.onDemand, "on-demand", "3x", "on-demand `price` per hour, or a multiple of the usual spot price")
	flags.Float64Var(&f.options.Published, "published", 0, "`share` of instances that the cloud advertises as interrupted in 30 days, such as 0.3")
	flags.Float64Var(&f.options.MissedNotices, "missed-notices", 0, "`share` of revocations that come without their notice")
	flags.Float64Var(&f.options.Egress, "egress", 0, "`cost` of one move between regions")
	flags.BoolVar(&f.options.Failover, "failover", false, "let a job use any of the markets, as if they were equally fast")
	flags.StringSliceVar(&f.options.Only, "policies", nil, "replay only these, such as default,daly,fixed-45m")
	flags.BoolVar(&f.byMarket, "by-market", false, "print a table for each market too")
	flags.Uint64Var(&f.options.Seed, "seed", 0, "seed of drawn lifetimes and of the confidence intervals")
	return cmd
}

func (f *backtestFlags) run(cmd *cobra.Command, paths []string) error {
	number, isRatio := strings.CutSuffix(strings.ToLower(f.onDemand), "x")
	value, err := strconv.ParseFloat(number, 64)
	if err != nil || !(value > 0) {
		return cli.BadInput(fmt.Errorf("--on-demand %q is not a price such as 0.25 or a multiple such as 3x", f.onDemand))
	}
	if isRatio {
		f.replay.OnDemandRatio = value
	} else {
		f.replay.OnDemandPrice = value
	}
	histories, err := f.read(cmd, paths)
	if err != nil {
		return err
	}
	if asJSON, _ := cmd.Flags().GetBool("json"); !asJSON && f.options.Deadline == 0 && f.replay.Bid.String() != "on-demand" {
		cli.WarnUnused(cmd, "without --deadline, --bid on-demand or --json", "on-demand")
	}
	if len(histories) == 1 {
		cli.WarnUnused(cmd, "on one market", "failover")
	} else if f.options.Failover {
		dropPartialPrices(cmd, histories)
	}
	f.options.Replay = f.replay
	report, err := backtest.Run(cmd.Context(), histories, f.options)
	if err != nil {
		return blame(err)
	}
	warnSkipped(cmd, report.Skipped)
	if f.plot != "" {
		if err := plotPolicies(f.plot, report, f.options); err != nil {
			return err
		}
	}
	return cli.Report(cmd, report, func(w io.Writer) {
		if f.byMarket {
			for _, m := range report.Markets {
				fmt.Fprintf(w, "%s, %d jobs:\n", m.Market, m.Jobs)
				printPolicies(w, m.Policies, f.options)
				fmt.Fprintln(w)
			}
		}
		printPolicies(w, report.Policies, f.options)
		fmt.Fprintf(w, "\nMeans of %d jobs, with 95%% confidence intervals. %d more did not end within the history.\n", report.Jobs, report.Dropped)
		printNotes(w, report)
	})
}

func printNotes(w io.Writer, report *backtest.Report) {
	if best := report.BestFixed; best != nil && *best > 0 {
		fmt.Fprintf(w, "best-fixed checkpoints every %g minutes.\n", best.Minutes())
	} else if best != nil {
		fmt.Fprintln(w, "best-fixed checkpoints only on a notice.")
	}
	for _, name := range slices.Sorted(maps.Keys(report.Policies)) {
		if r := report.Policies[name]; r.SafeTimes.Launches > 0 {
			fmt.Fprintf(w, "%s: safe times held for %.1f%% of its launches", name, 100*r.SafeTimes.Coverage)
			if r.TestSafeTimes.Launches > 0 {
				fmt.Fprintf(w, " and %.1f%% of test launches", 100*r.TestSafeTimes.Coverage)
			}
			fmt.Fprintf(w, "; %.1f hours were on demand.\n", r.OnDemandHours)
		}
	}
}

// dropPartialPrices lets a job move between traces of availability of which only
// some have prices, as in SkyPilot's. Their costs could not be compared otherwise.
func dropPartialPrices(cmd *cobra.Command, histories []spot.History) {
	unpriced := slices.IndexFunc(histories, func(h spot.History) bool { return len(h.Availability) > 0 && len(h.Prices) == 0 })
	if unpriced < 0 {
		return
	}
	dropped := 0
	for i, h := range histories {
		if len(h.Availability) > 0 && len(h.Prices) > 0 {
			histories[i].Prices = nil
			dropped++
		}
	}
	if dropped > 0 {
		cli.Warnf(cmd, "--failover leaves out the prices of %d markets, because %v has none", dropped, histories[unpriced].Market)
	}
}

// headline is what ranks policies: waste, or under a deadline the cost.
func headline(r backtest.Result, opts backtest.Options) (float64, backtest.Interval) {
	if opts.Deadline > 0 {
		return r.Cost, r.CostCI
	}
	return r.WastePct, r.WasteCI
}

func bestFirst(policies map[string]backtest.Result, opts backtest.Options) []string {
	return slices.SortedFunc(maps.Keys(policies), func(a, b string) int {
		x, _ := headline(policies[a], opts)
		y, _ := headline(policies[b], opts)
		return cmp.Or(cmp.Compare(x, y), cmp.Compare(a, b))
	})
}

func printPolicies(w io.Writer, policies map[string]backtest.Result, opts backtest.Options) {
	span := func(format string, i backtest.Interval) string {
		if i == (backtest.Interval{}) {
			return ""
		}
		return fmt.Sprintf(" ("+format+" to "+format+")", i.Low, i.High)
	}
	fmt.Fprint(w, "POLICY\tWASTE\tCOST\tHOURS\tCHECKPOINTS\tREVOCATIONS")
	if opts.Deadline > 0 {
		fmt.Fprint(w, "\tOF ON-DEMAND\tLATE")
	}
	for _, name := range bestFirst(policies, opts) {
		r := policies[name]
		fmt.Fprintf(w, "\n%s\t%.1f%%%s\t%.4g%s\t%.1f\t%.1f\t%.1f", name, r.WastePct, span("%.1f", r.WasteCI), r.Cost, span("%.3g", r.CostCI), r.Hours, r.Checkpoints, r.Revocations)
		if opts.Deadline > 0 {
			fmt.Fprintf(w, "\t%.1f%%\t%d", r.OnDemandPct, r.DeadlineMisses)
		}
	}
	fmt.Fprintln(w)
}
