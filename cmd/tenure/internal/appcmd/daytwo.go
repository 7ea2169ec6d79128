package appcmd

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/app"
)

func logsCommand() *cobra.Command {
	var flags managerFlags
	var opts app.LogOptions
	cmd := &cobra.Command{
		Use:   "logs [NAME | FILE] [COMPONENT]",
		Short: "Print what an application's components have written",
		Example: `  tenure app logs
  tenure app logs shop db -f`,
		Args: cobra.MaximumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			manager, err := flags.manager(cmd, nil)
			if err != nil {
				return err
			}
			var name string
			if name, opts.Component, err = chooseComponent(manager, flags.state, args); err != nil {
				return err
			}
			err = manager.Logs(cmd.Context(), name, cmd.OutOrStdout(), opts)
			if opts.Follow && cmd.Context().Err() != nil {
				return nil
			}
			return blameArguments(err)
		},
	}
	flags.addState(cmd)
	cmd.Flags().BoolVarP(&opts.Follow, "follow", "f", false, "go on with new output until interrupted")
	return cmd
}

// chooseComponent takes an application, a component, or both. A lone word is a component if it stands for no application and only one is deployed.
func chooseComponent(manager *app.Manager, state string, args []string) (name, component string, err error) {
	if len(args) == 2 {
		name, err = chooseApplication(manager, state, args[:1])
		return name, args[1], err
	}
	name, err = chooseApplication(manager, state, args)
	if names, _ := manager.Names(); err != nil && len(args) == 1 && len(names) == 1 && !slices.Contains(names, args[0]) {
		return names[0], args[0], nil
	}
	return name, "", err
}

func blameArguments(err error) error {
	if errors.Is(err, app.ErrNoComponent) || errors.Is(err, app.ErrNotDeployed) {
		return cli.BadInput(err)
	}
	return err
}

// changes prints the events that are no mere observation.
func changes(cmd *cobra.Command) func(heal.Event) {
	show := progress(cmd.ErrOrStderr())
	return func(event heal.Event) {
		if event.Kind != heal.EventObserved {
			show(event)
		}
	}
}

func restartCommand() *cobra.Command {
	var flags managerFlags
	cmd := &cobra.Command{
		Use:     "restart [NAME | FILE] COMPONENT",
		Short:   "Restart a component and its dependents, or run a step again",
		Example: `  tenure app restart shop db`,
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			manager, err := flags.manager(cmd, changes(cmd))
			if err != nil {
				return err
			}
			last := len(args) - 1
			name, err := chooseApplication(manager, flags.state, args[:last])
			if err != nil {
				return err
			}
			if err := manager.Restart(cmd.Context(), name, args[last]); err != nil {
				return blameArguments(err)
			}
			_, err = printStatus(cmd, manager, name)
			return err
		},
	}
	flags.addState(cmd)
	return cmd
}

func applyCommand() *cobra.Command {
	var loader fileLoader
	var flags managerFlags
	var replace, dryRun bool
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Change an application that is up, and go back if the new version does not come up",
		Long: `Rebuild the images that the file builds, and restart what has changed and what
depends on that. If the new version does not come up, bring the earlier one back
and exit with status 1. A running "up" waits meanwhile, and then goes on.

Give the same --input, --profile and --location as to "up".`,
		Example: `  tenure app apply compose.yaml`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			manager, err := flags.manager(cmd, changes(cmd))
			if err != nil {
				return err
			}
			application, warnings, err := loader.loadRunnable(cmd, manager, args[0])
			if err != nil {
				return err
			}
			if !replace {
				if err := checkFile(manager, application.Name, args[0], "use --replace to put this one in its place"); err != nil {
					return err
				}
			}
			if dryRun {
				return preview(cmd, manager, application, args[0], warnings)
			}
			if err := manager.Apply(cmd.Context(), application); err != nil {
				return blameArguments(blame(args[0], err))
			}
			_, err = printStatus(cmd, manager, application.Name)
			return err
		},
	}
	loader.addFlags(cmd)
	loader.addProfiles(cmd)
	flags.restarts = 1 // the application is down while a bad version is tried again
	flags.addSupervision(cmd)
	cmd.Flags().BoolVar(&replace, "replace", false, "take the place of the file that deployed the application")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print the file's problems and the plan, and build and change nothing")
	return cmd
}
