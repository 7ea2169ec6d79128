package appcmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/app"
)

func upCommand() *cobra.Command {
	var loader fileLoader
	var flags managerFlags
	var once, replace, dryRun bool
	cmd := &cobra.Command{
		Use:   "up FILE",
		Short: "Start an application and keep it running",
		Long: `Start an application, print its status, and repair it until interrupted.

Components outlive this command. Run it again to adopt them, "tenure app apply" to
change them, and "tenure app down" to end them. A stack that Compose has brought up
is adopted too.`,
		Example: `  tenure app up compose.yaml
  tenure app up compose.yaml --once --profile debug
  tenure app up compose.yaml --dry-run
  tenure app up service.yaml --location cloud=aws://us-east-1 --bucket s3://my-bucket`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if once {
				cli.WarnUnused(cmd, "with --once", "health")
			}
			var manager *app.Manager
			var application app.Application
			var err error
			show, deployed := progress(cmd.ErrOrStderr()), false
			manager, err = flags.manager(cmd, func(event heal.Event) {
				show(event)
				if event.Kind == heal.EventConverged && !deployed && !once {
					deployed = true
					if _, err := printStatus(cmd, manager, application.Name); err != nil {
						cli.Logger(cmd).Warn("cannot print the status", "error", err)
					}
				}
			})
			if err != nil {
				return err
			}
			var warnings []string
			if application, warnings, err = loader.loadRunnable(cmd, manager, args[0]); err != nil {
				return err
			}
			if !replace {
				if err := checkFile(manager, application.Name, args[0], "give this one a name of its own to run both, or use --replace"); err != nil {
					return err
				}
			}
			if dryRun {
				return preview(cmd, manager, application, args[0], warnings)
			}
			deployment, err := manager.Open(cmd.Context(), application)
			if err != nil {
				return blame(args[0], err)
			}
			run := deployment.Up
			if once {
				run = deployment.Start
			}
			err = errors.Join(run(cmd.Context()), deployment.Close())
			switch {
			case err == nil:
				status, err := printStatus(cmd, manager, application.Name)
				if err == nil && !status.Converged {
					err = fmt.Errorf("%s did not keep running", application.Name)
				}
				return err
			case errors.Is(err, app.ErrTakenDown) && deployed:
				fmt.Fprintln(cmd.ErrOrStderr(), app.ErrTakenDown)
				return nil
			case errors.Is(err, app.ErrTakenDown):
				return err
			}
			fmt.Fprintln(cmd.ErrOrStderr(), `Components are left as they are; "tenure app down" ends them.`)
			if deployed && cmd.Context().Err() != nil {
				return nil
			}
			return err
		},
	}
	loader.addFlags(cmd)
	loader.addProfiles(cmd)
	flags.addSupervision(cmd)
	flags.health.Define(cmd)
	cmd.Flags().BoolVar(&once, "once", false, "exit once everything runs (for 2s, if it has no check), and repair nothing after that")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print the file's problems and the plan, and change nothing")
	cmd.Flags().BoolVar(&replace, "replace", false, "take the place of an application of the same name that another file has deployed")
	return cmd
}

func downCommand() *cobra.Command {
	var flags managerFlags
	cmd := &cobra.Command{
		Use:   "down [NAME | FILE]",
		Short: "End an application and its supervisor, and release what it holds",
		Example: `  tenure app down
  tenure app down shop --state /var/lib/tenure`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			manager, err := flags.manager(cmd, changes(cmd))
			if err != nil {
				return err
			}
			name, err := chooseApplication(manager, flags.state, args)
			if err != nil {
				return err
			}
			if err := manager.Down(cmd.Context(), name); err != nil {
				return err
			}
			return cli.Report(cmd, map[string]string{"name": name}, func(w io.Writer) { fmt.Fprintln(w, name, "is down") })
		},
	}
	flags.addState(cmd)
	return cmd
}

func statusCommand() *cobra.Command {
	var flags managerFlags
	cmd := &cobra.Command{
		Use:   "status [NAME | FILE]",
		Short: "Show the state and address of an application's components",
		Example: `  tenure app status
  tenure app status shop --json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			manager, err := flags.manager(cmd, nil)
			if err != nil {
				return err
			}
			name, err := chooseApplication(manager, flags.state, args)
			if err != nil {
				return err
			}
			_, err = printStatus(cmd, manager, name)
			return err
		},
	}
	flags.addState(cmd)
	return cmd
}

func printStatus(cmd *cobra.Command, manager *app.Manager, name string) (app.Status, error) {
	status, err := manager.Status(cmd.Context(), name)
	if err != nil {
		return status, err
	}
	return status, cli.Report(cmd, status, func(w io.Writer) {
		fmt.Fprintln(w, "COMPONENT\tSTATE\tADDRESS\tFAILURES\tDETAIL")
		for _, c := range status.Components {
			detail := c.Detail
			if c.GaveUp {
				detail = "given up: " + c.LastFailure
			} else if c.Operation != "" {
				detail = c.Operation + " under way"
			}
			fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%s\n", c.Name, c.State, cmp.Or(c.Address, "-"), c.Failures, strings.Join(strings.Fields(detail), " "))
		}
		fmt.Fprintf(w, "\n%s is %sconverged and %ssupervised\n", name, unless(status.Converged), unless(status.Supervised))
	})
}

func unless(holds bool) string {
	if holds {
		return ""
	}
	return "not "
}
