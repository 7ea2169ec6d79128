// Package spotcmd holds the commands that study spot markets' histories: forecast and backtest.
package spotcmd

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/chart"
	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/backtest"
	"github.com/tenure/tenure/spot/runner"
	"github.com/tenure/tenure/spot/trace"
)

// Commands returns forecast and backtest.
func Commands() []*cobra.Command { return []*cobra.Command{forecastCommand(), backtestCommand()} }

// traceFlags are the flags that both commands have.
type traceFlags struct {
	trace                   trace.Options
	start, match, bid, plot string
	// state is read if no trace is named.
	state  string
	model  spot.ModelOptions
	replay backtest.Replay
}

func (f *traceFlags) define(cmd *cobra.Command, every string) {
	flags := cmd.Flags()
	flags.StringVar(&f.bid, "bid", "1.1x", "current, a multiple, mean-7d, median-7d, on-demand, a price, or none; for traces with prices")
	flags.Float64Var(&f.model.Confidence, "confidence", 0.98, "probability of living for the safe time")
	flags.StringVar(&f.match, "market", "", "use only the markets whose names contain this `text`")
	flags.StringVar(&f.trace.Market.Zone, "zone", "", "zone of records that name none")
	flags.StringVar(&f.trace.Market.Type, "type", "", "instance type of records that name none")
	flags.StringVar(&f.start, "start", "", "`time` at which a trace without timestamps begins")
	flags.StringVar(&f.plot, "plot", "", "draw the result in this .svg or .png `file`")
	cli.DurationFlag(cmd, &f.replay.WarmUp, "warm-up", 0, "history to learn from before testing (default 14d of prices or 7d of availability, at most half)")
	cli.DurationFlag(cmd, &f.replay.Every, "every", 0, every)
}

// read checks the flags, completes f.replay, and returns the histories in the files.
func (f *traceFlags) read(cmd *cobra.Command, paths []string) (_ []spot.History, err error) {
	defer func() { err = cli.BadInput(err) }()
	if err := errors.Join(chart.CheckPath(f.plot), cli.CheckNumbers(cmd, "bid", "on-demand")); err != nil {
		return nil, err
	}
	if !(f.model.Confidence > 0 && f.model.Confidence < 1) {
		return nil, fmt.Errorf("--confidence %v is not between 0 and 1", f.model.Confidence)
	}
	if f.replay.Bid, err = spot.ParseBid(f.bid); err != nil {
		return nil, err
	}
	if f.start != "" {
		if f.trace.Start, err = input.ParseTime(f.start); err != nil {
			return nil, fmt.Errorf("--start: %w", err)
		}
	}
	f.replay.NewEstimator = func() (spot.Estimator, error) { return spot.NewModel(f.model) }
	f.trace.Logger = cli.Warnings(cmd)
	histories, err := f.load(cmd, paths)
	if err != nil {
		return nil, err
	}
	if len(histories) == 0 {
		return nil, fmt.Errorf("there are no records in %s", strings.Join(paths, ", "))
	}
	first := histories[0].Market
	histories = slices.DeleteFunc(histories, func(h spot.History) bool {
		return !strings.Contains(strings.ToLower(h.Market.String()), strings.ToLower(f.match))
	})
	if len(histories) == 0 {
		return nil, fmt.Errorf("no market's name contains %q; one is %q", f.match, first)
	}
	if !slices.ContainsFunc(histories, func(h spot.History) bool { return len(h.Prices) > 0 }) {
		cli.WarnUnused(cmd, "on traces without prices", "bid")
	}
	return histories, nil
}

func (f *traceFlags) load(cmd *cobra.Command, paths []string) ([]spot.History, error) {
	if len(paths) > 0 {
		return trace.ReadFiles(paths, f.trace)
	}
	if _, err := os.Stat(f.state); err != nil && !strings.Contains(f.state, "://") {
		return nil, fmt.Errorf("there is no state in %s; name a trace, or give the --state that jobs were run with", f.state)
	}
	r, err := runner.New(cmd.Context(), f.state, runner.Options{Logger: cli.Logger(cmd)})
	if err != nil {
		return nil, err
	}
	histories, err := r.Evidence(cmd.Context())
	if err == nil && len(histories) == 0 {
		err = errors.New("the state has no evidence yet: no spot instance has ended, or been refused")
	}
	return histories, errors.Join(err, r.Close())
}

// blame marks the errors of a replay that are the user's to fix.
func blame(err error) error {
	if errors.Is(err, spot.ErrInvalid) || errors.Is(err, spot.ErrDeadline) || errors.Is(err, backtest.ErrNoHistory) {
		return cli.BadInput(err)
	}
	return err
}

func warnSkipped(cmd *cobra.Command, skipped []string) {
	for _, reason := range skipped {
		fmt.Fprintln(cmd.ErrOrStderr(), "skipped", reason)
	}
}
