// Package cli holds what all of tenure's commands share: exit statuses, reports and flag types.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/units"
)

type badInput struct{ error }

func (b badInput) Unwrap() error { return b.error }

// BadInput marks err as the user's to fix, which gives exit status 2. It passes nil through.
func BadInput(err error) error {
	if err == nil {
		return nil
	}
	return badInput{err}
}

// Main runs the tenure command with the given subcommands and returns its exit status.
func Main(commands ...*cobra.Command) int {
	root := &cobra.Command{
		Use:           "tenure",
		Short:         "Run work on cheap, unreliable compute and finish it anyway",
		Example:       "  tenure run job.yaml\n  tenure forecast prices.json --check\n  tenure help run",
		Version:       currentVersion().Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().Bool("json", false, "print one JSON object instead of a table")
	root.PersistentFlags().BoolP("verbose", "v", false, "log details to standard error")
	root.AddCommand(append(commands, versionCommand())...)
	started := false
	markStart(root, &started)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the program at once, unless it is an echo: timeout(1) signals the process and then its group.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "tenure:", err)
	if !started {
		fmt.Fprintf(os.Stderr, "See '%s --help'.\n", cmd.CommandPath())
		return 2
	}
	if errors.As(err, new(badInput)) {
		return 2
	}
	return 1
}

// markStart records when a command's own code begins: any error before that is one of usage.
func markStart(cmd *cobra.Command, started *bool) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return run(cmd, args)
		}
	} else if cmd.HasParent() {
		// Without this, cobra answers a group's unknown subcommand with help and status 0.
		cmd.Args = cobra.NoArgs
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	for _, sub := range cmd.Commands() {
		markStart(sub, started)
	}
}

// Report prints result as JSON under --json. Otherwise it calls table with a
// writer that aligns tab-separated columns.
func Report[T any](cmd *cobra.Command, result T, table func(w io.Writer)) error {
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		return encoder.Encode(result)
	}
	w := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	table(w)
	return w.Flush()
}

// Logger writes warnings to standard error, and everything under --verbose.
func Logger(cmd *cobra.Command) *slog.Logger {
	level := slog.LevelWarn
	if verbose, _ := cmd.Flags().GetBool("verbose"); verbose {
		level = slog.LevelDebug
	}
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
}

// DurationFlag defines a flag that takes Go's durations and days, and no negative one.
func DurationFlag(cmd *cobra.Command, target *time.Duration, name string, value time.Duration, usage string) {
	*target = value
	cmd.Flags().Var((*duration)(target), name, usage)
}

type duration time.Duration

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if *d == 0 {
		return "0" // the spelling for which the help shows no default
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(s string) error {
	parsed, err := units.ParseDuration(s)
	if parsed < 0 {
		return errors.New("must not be negative")
	}
	*d = duration(parsed)
	return err
}
