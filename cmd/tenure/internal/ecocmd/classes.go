package ecocmd

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/sched/eco"
)

type classReport struct {
	States []stateRow `json:"states"`
}

type stateRow struct {
	Class       string    `json:"class"`
	MHz         int       `json:"mhz,omitempty"`
	CPUs        float64   `json:"cpus"`
	IdleWatts   float64   `json:"idle_watts"`
	FullWatts   float64   `json:"full_watts"`
	WattsPerCPU float64   `json:"watts_per_cpu"`
	Level       eco.Level `json:"level"`
}

func classesCommand() *cobra.Command {
	var files fleetFlags
	cmd := &cobra.Command{
		Use:     "classes --fleet FILE",
		Short:   "Show the efficiency level of each host class and frequency",
		Example: "  tenure eco classes --fleet fleet.csv --pstates pstates.csv",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			hosts, err := files.read()
			if err != nil {
				return err
			}
			var report classReport
			for _, c := range classesOf(hosts) {
				for i, state := range c.States() {
					report.States = append(report.States, stateRow{
						c.Name(), state.MHz, float64(c.MilliCPU(i)) / 1000, c.Watts(i, 0), c.Watts(i, c.MilliCPU(i)), c.WattsPerCPU(i), c.Level(i),
					})
				}
			}
			return cli.Report(cmd, report, report.print)
		},
	}
	files.define(cmd)
	return cmd
}

func (r classReport) print(w io.Writer) {
	fmt.Fprintln(w, "CLASS\tMHZ\tVCPU\tIDLE W\tFULL W\tW/VCPU\tLEVEL")
	for _, s := range r.States {
		mhz := "-"
		if s.MHz > 0 {
			mhz = fmt.Sprint(s.MHz)
		}
		fmt.Fprintf(w, "%s\t%s\t%.4g\t%.0f\t%.0f\t%.2f\t%s\n", s.Class, mhz, s.CPUs, s.IdleWatts, s.FullWatts, s.WattsPerCPU, s.Level)
	}
}
