// Package appcmd is "tenure app": the commands for applications described in TOSCA or Compose files.
package appcmd

import "github.com/spf13/cobra"

// Commands returns the app command.
func Commands() []*cobra.Command {
	app := &cobra.Command{
		Use:   "app",
		Short: "Plan, run and heal an application described in TOSCA or Compose",
	}
	app.AddCommand(inspectCommand(), planCommand(), upCommand(), downCommand(), statusCommand(),
		logsCommand(), restartCommand(), applyCommand(), monkeyCommand(), serveCommand())
	return []*cobra.Command{app}
}
