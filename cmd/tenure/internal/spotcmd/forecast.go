package spotcmd

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/trace"
	"github.com/tenure/tenure/survival"
)

type forecastFlags struct {
	traceFlags
	at, advisor string
	check, week bool
}

func forecastCommand() *cobra.Command {
	var f forecastFlags
	cmd := &cobra.Command{
		Use:   "forecast [TRACE...]",
		Short: "Forecast how long a spot instance will live",
		Long: `Forecast how long an instance launched at the end of each market's history will
live. Its safe time is how long it lives with the given confidence, at most a day.
With --state in place of traces, use what that state's jobs have seen.

With --check, walk through the history instead, and count how many launches
outlived the safe time that they would have been given.`,
		Example: `  tenure forecast prices.json --bid 1.3x --plot curves.svg
  tenure forecast prices.json --market us-east-1a --week --plot week.png
  tenure forecast traces/*.json --check
  tenure forecast --state .tenure`,
		Args: func(cmd *cobra.Command, paths []string) error {
			if f.state == "" {
				return cobra.MinimumNArgs(1)(cmd, paths)
			} else if len(paths) > 0 {
				return errors.New("give traces or --state, not both")
			}
			return nil
		},
		RunE: f.run,
	}
	f.define(cmd, "time between the test launches of --check (default 65m)")
	flags := cmd.Flags()
	flags.StringVar(&f.state, "state", "", "forecast from the lifetimes and refusals in this `state`: a folder, or a postgres:// URL")
	flags.BoolVar(&f.check, "check", false, "test the safe times on the history")
	flags.BoolVar(&f.week, "week", false, "show safe times by day and hour; with --check, their success rates")
	flags.StringVar(&f.at, "at", "", "forecast a launch at this `time`, from what was known then")
	flags.StringVar(&f.advisor, "advisor", "", "take each market's prior from this Spot Instance Advisor `file`")
	flags.Float64Var(&f.replay.OnDemandPrice, "on-demand", 0, "on-demand `price` per hour, for --bid on-demand")
	cmd.MarkFlagsMutuallyExclusive("check", "at")
	cmd.MarkFlagsMutuallyExclusive("check", "advisor")
	return cmd
}

// A marketForecast is one row of the report.
type marketForecast struct {
	Market      string    `json:"market"`
	At          time.Time `json:"at"`
	Bid         float64   `json:"bid,omitempty"`
	SafeMinutes float64   `json:"safe_minutes"`
	// Survival is the probability of living for each of the horizons.
	Survival map[string]float64 `json:"survival"`
	Cases    int                `json:"cases"`
	Prior    bool               `json:"prior"`
	Week     *week              `json:"week_safe_minutes,omitempty"`

	curve *survival.Curve
}

type week = [7][24]float64

var horizons = []struct {
	name    string
	minutes float64
}{{"1h", 60}, {"6h", 360}, {"24h", 1440}}

func (f *forecastFlags) run(cmd *cobra.Command, paths []string) error {
	histories, err := f.read(cmd, paths)
	if err != nil {
		return err
	}
	if f.replay.Bid.String() == "on-demand" && !(f.replay.OnDemandPrice > 0) {
		return cli.BadInput(errors.New("--bid on-demand needs --on-demand PRICE"))
	}
	if f.replay.Bid.String() != "on-demand" {
		cli.WarnUnused(cmd, "without --bid on-demand", "on-demand")
	}
	if f.check {
		return f.runCheck(cmd, histories)
	}
	cli.WarnUnused(cmd, "without --check", "warm-up", "every")
	if f.week && f.plot != "" && len(histories) > 1 {
		return cli.BadInput(fmt.Errorf("a heat map shows one market, and there are %d: choose one with --market", len(histories)))
	}
	var report struct {
		Confidence float64          `json:"confidence"`
		Markets    []marketForecast `json:"markets"`
	}
	report.Confidence = f.model.Confidence
	if report.Markets, err = f.forecast(cmd, histories); err != nil {
		return cli.BadInput(err)
	}
	if first := report.Markets[0]; f.plot != "" && f.week {
		err = plotWeek(f.plot, "Safe minutes in "+first.Market, first.Week)
	} else if f.plot != "" {
		err = plotCurves(f.plot, report.Markets)
	}
	if err != nil {
		return err
	}
	return cli.Report(cmd, report, func(w io.Writer) { printForecasts(w, report.Markets) })
}

func (f *forecastFlags) forecast(cmd *cobra.Command, histories []spot.History) (rows []marketForecast, err error) {
	var at time.Time
	if f.at != "" {
		if at, err = input.ParseTime(f.at); err == nil {
			err = spot.History{End: at}.Validate()
		}
		if err != nil {
			return nil, fmt.Errorf("--at: %w", err)
		}
	}
	var advisor *trace.Advisor
	if f.advisor != "" {
		if advisor, err = trace.ReadAdvisorFile(f.advisor); err != nil {
			return nil, err
		}
	}
	var unrated []spot.Market
	// Markets that have only launches to go by learn from each other. The cases of a series can be large.
	shared, err := spot.NewModel(f.model)
	for _, h := range histories {
		if err == nil && len(h.Prices)+len(h.Availability) == 0 {
			err = shared.Observe(h)
		}
	}
	for _, h := range histories {
		model := shared
		if err == nil && len(h.Prices)+len(h.Availability) > 0 {
			model, err = spot.NewModel(f.model)
		}
		if err != nil {
			return nil, err
		}
		if err := model.Observe(h); err != nil {
			return nil, err
		}
		if advisor != nil {
			rate, found := advisor.Rate(h.Market)
			if !found {
				unrated = append(unrated, h.Market)
			}
			model.Seed(h.Market, rate)
		}
		q := spot.Query{Market: h.Market, Now: at, Bid: f.replay.Bid, OnDemandPrice: f.replay.OnDemandPrice}
		if at.IsZero() {
			q.Now = h.End
		}
		rows = append(rows, f.describe(model, q))
	}
	if len(unrated) > 0 {
		cli.Warnf(cmd, "--advisor has no effect on %d of the %d markets, such as %v: %s has no rate for their region, type and system",
			len(unrated), len(histories), unrated[0], f.advisor)
	}
	return rows, nil
}

func (f *forecastFlags) describe(model *spot.Model, q spot.Query) marketForecast {
	forecast := model.Forecast(q)
	row := marketForecast{
		Market: q.Market.String(), At: q.Now.UTC(), Bid: forecast.BidPrice, SafeMinutes: forecast.SafeTime.Minutes(),
		Survival: map[string]float64{}, Cases: forecast.Cases, Prior: forecast.Prior, curve: forecast.Curve,
	}
	for _, horizon := range horizons {
		row.Survival[horizon.name] = forecast.Survival(time.Duration(horizon.minutes) * time.Minute)
	}
	if f.week {
		row.Week = new(week)
		for weekday, hours := range model.Week(q) {
			for hour, safe := range hours {
				row.Week[weekday][hour] = safe.Minutes()
			}
		}
	}
	return row
}

func printForecasts(w io.Writer, rows []marketForecast) {
	fmt.Fprintln(w, "MARKET\tLAUNCH (UTC)\tBID\tSAFE\tLIVES 1h\t6h\t24h\tCASES")
	for _, r := range rows {
		bid, note := "-", ""
		if r.Bid > 0 {
			bid = fmt.Sprintf("%.4g", r.Bid)
		}
		if r.Prior {
			note = " (too few: mostly a prior)"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%.0f min", r.Market, r.At.Format("2006-01-02 15:04"), bid, r.SafeMinutes)
		for _, horizon := range horizons {
			fmt.Fprintf(w, "\t%.0f%%", 100*r.Survival[horizon.name])
		}
		fmt.Fprintf(w, "\t%d%s\n", r.Cases, note)
	}
	for _, r := range rows {
		if r.Week != nil {
			printWeek(w, "Safe minutes in "+r.Market, r.Week)
		}
	}
}

// printWeek leaves out the cells that are negative.
func printWeek(w io.Writer, title string, cells *week) {
	fmt.Fprintf(w, "\n%s, by hour (UTC):\n", title)
	for hour := range 24 {
		fmt.Fprintf(w, "\t%d", hour)
	}
	for weekday, hours := range cells {
		fmt.Fprintf(w, "\n%.3s", time.Weekday(weekday))
		for _, value := range hours {
			fmt.Fprint(w, "\t", cellText(value))
		}
	}
	fmt.Fprintln(w)
}

func cellText(value float64) string {
	if value < 0 {
		return "-"
	}
	return fmt.Sprintf("%.0f", value)
}
