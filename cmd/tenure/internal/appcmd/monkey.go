package appcmd

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/planner/heal"
)

var strategies = []string{string(heal.Eager), string(heal.Stepwise), string(heal.FailedOnly)}

type monkeyReport struct {
	Simulated  bool                     `json:"simulated"`
	Strategies map[string]monkeyOutcome `json:"strategies"`
	order      []string
}

type monkeyOutcome struct {
	Faults         int            `json:"faults"`
	Crashes        int            `json:"crashes"`
	DuringRecovery int            `json:"during_recovery"`
	Converged      bool           `json:"converged"`
	GaveUp         map[string]int `json:"gave_up"`
	UnsafeStarts   int            `json:"unsafe_starts"`
	Operations     int            `json:"operations"`
	Elapsed        float64        `json:"elapsed_seconds"`
	Instability    float64        `json:"instability_seconds"`
	Downtime       float64        `json:"downtime_seconds"`
	Recovery       float64        `json:"mean_recovery_seconds"`
}

func monkeyCommand() *cobra.Command {
	var loader fileLoader
	var flags managerFlags
	var opts heal.MonkeyOptions
	var real bool
	var chosen []string
	cmd := &cobra.Command{
		Use:   "monkey FILE",
		Short: "Inject faults into an application and measure how it heals",
		Long: `Kill programs and hosts at random, and compare ways to recover:

  eager        Tenure's: each operation starts when its predecessors finish
  stepwise     one parallel step at a time, with a barrier after each
  failed-only  restart what failed, and ignore dependencies

By default the components are simulated, and any file that "app plan" reads will
do. With --real, a copy of the application is started, attacked and taken down.`,
		Example: `  tenure app monkey compose.yaml --faults 100000
  tenure app monkey compose.yaml --real --faults 200 --gap 500ms --poll 50ms --restarts -1 --backoff 1ms`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if opts.Faults < 1 {
				return cli.BadInput(errors.New("--faults must be at least 1"))
			}
			for _, strategy := range chosen {
				if !slices.Contains(strategies, strategy) {
					return cli.BadInput(fmt.Errorf("--strategy %s: there are only %s", strategy, strings.Join(strategies, ", ")))
				}
			}
			prepare := simulatedAttack
			if real {
				prepare = realAttack
			}
			attack, err := prepare(cmd, loader, flags, args[0])
			if err != nil {
				return err
			}
			report := monkeyReport{Simulated: !real, Strategies: map[string]monkeyOutcome{}, order: chosen}
			var failure error
			for _, strategy := range chosen {
				opts.Strategy = heal.Strategy(strategy)
				r, err := attack(opts)
				if err != nil {
					return blame(args[0], err)
				}
				report.Strategies[strategy] = monkeyOutcome{
					r.Faults, r.Crashes, r.DuringRecovery, r.Converged, r.GaveUp, r.UnsafeStarts, r.Operations,
					r.Elapsed.Seconds(), r.Instability.Seconds(), r.Downtime.Seconds(), r.Recovery.Seconds(),
				}
				if !r.Converged {
					failure = fmt.Errorf("with the strategy %s the application did not recover", strategy)
				}
			}
			return errors.Join(cli.Report(cmd, report, report.print), failure)
		},
	}
	loader.addFlags(cmd)
	loader.addProfiles(cmd)
	flags.addSupervision(cmd)
	cmd.Flags().BoolVar(&real, "real", false, "attack real components instead of simulated ones")
	cmd.Flags().IntVar(&opts.Faults, "faults", 100, "how many faults to inject for each strategy")
	cli.DurationFlag(cmd, &opts.Gap, "gap", 0, "mean time between faults (default 5m, or 1s with --real)")
	cmd.Flags().Uint64Var(&opts.Seed, "seed", 1, "fixes the faults' times, kinds and victims")
	cmd.Flags().StringSliceVar(&chosen, "strategy", strategies, "the strategies to measure")
	return cmd
}

type attack func(heal.MonkeyOptions) (heal.MonkeyReport, error)

func simulatedAttack(cmd *cobra.Command, loader fileLoader, flags managerFlags, path string) (attack, error) {
	loader.lenient = true
	file, err := loader.load(path)
	if err != nil {
		return nil, err
	}
	printWarnings(cmd.ErrOrStderr(), file.Warnings)
	settings, err := flags.options(cmd, nil)
	return func(opts heal.MonkeyOptions) (heal.MonkeyReport, error) {
		opts.Supervisor = settings.Supervisor
		return heal.Simulate(cmd.Context(), file.Topology, opts)
	}, err
}

func realAttack(cmd *cobra.Command, loader fileLoader, flags managerFlags, path string) (attack, error) {
	manager, err := flags.manager(cmd, nil)
	if err != nil {
		return nil, err
	}
	application, _, err := loader.loadRunnable(cmd, manager, path)
	return func(opts heal.MonkeyOptions) (heal.MonkeyReport, error) {
		fmt.Fprintf(cmd.ErrOrStderr(), "%s: injecting %d faults into a copy of %s\n", opts.Strategy, opts.Faults, application.Name)
		return manager.Monkey(cmd.Context(), application, opts)
	}, err
}

func (r monkeyReport) print(w io.Writer) {
	fmt.Fprintln(w, "STRATEGY\tFAULTS\tIN RECOVERY\tINSTABILITY\tDOWNTIME\tRECOVERY\tUNSAFE STARTS\tCONVERGED\tGAVE UP ON")
	for _, strategy := range r.order {
		o := r.Strategies[strategy]
		var gaveUp []string
		for _, name := range slices.Sorted(maps.Keys(o.GaveUp)) {
			gaveUp = append(gaveUp, fmt.Sprintf("%s (%d)", name, o.GaveUp[name]))
		}
		faults := float64(max(1, o.Faults))
		fmt.Fprintf(w, "%s\t%d\t%d\t%.3fs\t%.3fs\t%.3fs\t%d\t%t\t%s\n", strategy, o.Faults, o.DuringRecovery,
			o.Instability/faults, o.Downtime/faults, o.Recovery, o.UnsafeStarts, o.Converged, strings.Join(gaveUp, ", "))
	}
	fmt.Fprintln(w, "\nTimes are means per fault.")
}
