package spotcmd

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/backtest"
)

func (f *forecastFlags) runCheck(cmd *cobra.Command, histories []spot.History) error {
	report, err := backtest.Check(cmd.Context(), histories, f.replay)
	if err != nil {
		return blame(err)
	}
	warnSkipped(cmd, report.Skipped)
	if !f.week {
		report.Week = nil
	}
	const title = "Success rate (%) of the safe times by day and hour"
	var percentages week
	if report.Week != nil {
		for weekday, hours := range report.Week.SuccessRates {
			for hour, rate := range hours {
				percentages[weekday][hour] = 100 * rate
			}
		}
	}
	if f.plot != "" && report.Week != nil {
		err = plotWeek(f.plot, title, &percentages)
	} else if f.plot != "" {
		err = plotCoverage(f.plot, report, f.model.Confidence)
	}
	if err != nil {
		return err
	}
	return cli.Report(cmd, report, func(w io.Writer) {
		row := func(name string, c backtest.Coverage) {
			fmt.Fprintf(w, "%s\t%d\t%.1f%%\t%.0f min\n", name, c.Launches, 100*c.Coverage, c.MedianSafeMinutes)
		}
		fmt.Fprintln(w, "MARKET\tLAUNCHES\tCOVERAGE\tMEDIAN SAFE TIME")
		for _, m := range report.Markets {
			row(m.Market, m.Coverage)
		}
		row("all", report.Coverage)
		if report.Week != nil {
			row("all, by day and hour alone", report.Week.Coverage)
			printWeek(w, title, &percentages)
		}
	})
}
