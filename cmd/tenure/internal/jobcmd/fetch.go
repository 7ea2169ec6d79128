package jobcmd

import (
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/spot/runner"
)

func fetch() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "fetch [NAME] --to DIR",
		Short:   "Write a task's result or newest checkpoint as DIR/checkpoint and DIR/output",
		Example: "  tenure fetch --to saved\n  tenure fetch sweep --task 3 --to saved",
		Args:    cobra.MaximumNArgs(1),
	}
	s := newSession(cmd)
	task := cmd.Flags().String("task", "", "the task, by its name in status (default: the job's only one)")
	to := cmd.Flags().String("to", "", "the `folder` to write in (required)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *to == "" {
			return cli.BadInput(errors.New("give a folder with --to"))
		}
		return s.with(cmd, func(r *runner.Runner) error {
			info, err := r.Fetch(cmd.Context(), jobName(args), *task, *to)
			if err != nil {
				return err
			}
			return cli.Report(cmd, info, func(w io.Writer) {
				what := "what was saved after " + brief(info.Work) + " of work"
				if info.Result {
					what = "the result"
				}
				fmt.Fprintf(w, "wrote %s to %s (%s)\n", what, *to, humanize.IBytes(uint64(info.Size)))
			})
		})
	}
	return cmd
}
