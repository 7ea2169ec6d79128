// Package ecocmd is the "tenure eco" group of commands.
package ecocmd

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/sched/eco"
	"github.com/tenure/tenure/sched/eco/inventory"
)

// Commands returns the group.
func Commands() []*cobra.Command {
	group := &cobra.Command{Use: "eco", Short: "Place VMs and Pods for the least energy"}
	group.AddCommand(simulateCommand(), classesCommand(), extenderCommand())
	return []*cobra.Command{group}
}

// fleetFlags name the files that describe the hosts.
type fleetFlags struct {
	fleet, pstates string
	warnings       *slog.Logger
}

func (f *fleetFlags) define(cmd *cobra.Command) {
	f.warnings = cli.Warnings(cmd)
	cmd.Flags().StringVar(&f.fleet, "fleet", "", "CSV `FILE` of host classes: class, count, vcpu, mem_gb, w0..w100")
	cmd.Flags().StringVar(&f.pstates, "pstates", "", "CSV `FILE` of frequencies: machine, mhz, rel_speed, idle_w, full_w")
	cobra.CheckErr(cmd.MarkFlagRequired("fleet"))
}

func (f *fleetFlags) read() (hosts []eco.Host, err error) {
	opts := inventory.FleetOptions{Logger: f.warnings}
	if f.pstates != "" {
		if opts.PStates, err = inventory.ReadPStatesFile(f.pstates); err != nil {
			return nil, cli.BadInput(err)
		}
	}
	hosts, err = inventory.ReadFleetFile(f.fleet, opts)
	return hosts, cli.BadInput(err)
}

// classesOf returns the distinct classes of hosts, in the fleet's order.
func classesOf(hosts []eco.Host) []*eco.Class {
	var classes []*eco.Class
	seen := map[*eco.Class]bool{}
	for _, h := range hosts {
		if !seen[h.Class] {
			seen[h.Class], classes = true, append(classes, h.Class)
		}
	}
	return classes
}
