package jobcmd

import (
	"encoding/json"
	"io"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/spot/runner"
)

func logs() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "logs [NAME]",
		Short:   "Print what a job's commands wrote; by default the latest job's",
		Example: "  tenure logs --task 3\n  tenure logs sweep --follow",
		Args:    cobra.MaximumNArgs(1),
	}
	s := newSession(cmd)
	var opts runner.LogOptions
	cmd.Flags().StringVar(&opts.Task, "task", "", "only this task, by its name in status")
	cmd.Flags().BoolVarP(&opts.Follow, "follow", "f", false, "go on until the job ends")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return s.with(cmd, func(r *runner.Runner) error {
			if asJSON, _ := cmd.Flags().GetBool("json"); !asJSON {
				return r.Logs(cmd.Context(), jobName(args), cmd.OutOrStdout(), opts)
			}
			log := &jsonLog{w: cmd.OutOrStdout(), opening: "{\n  \"log\": \""}
			if err := r.Logs(cmd.Context(), jobName(args), log, opts); err != nil {
				return err
			}
			return log.Close()
		})
	}
	return cmd
}

// A jsonLog streams text as the object {"log": TEXT}, since a log may not fit in memory.
type jsonLog struct {
	w       io.Writer
	opening string // until it is written
	// partial is the start of a character whose other bytes are yet to come.
	partial []byte
}

func (l *jsonLog) Write(p []byte) (int, error) {
	text := append(l.partial, p...)
	whole := len(text)
	for i := len(text) - 1; i >= max(len(text)-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(text[i]) && !utf8.FullRune(text[i:]) {
			whole = i
		}
	}
	err := l.quote(text[:whole], "")
	l.partial = append(text[:0], text[whole:]...)
	return len(p), err
}

func (l *jsonLog) Close() error { return l.quote(l.partial, "\"\n}\n") }

func (l *jsonLog) quote(text []byte, closing string) error {
	quoted, err := json.Marshal(string(text))
	if err == nil {
		_, err = io.WriteString(l.w, l.opening+string(quoted[1:len(quoted)-1])+closing)
	}
	l.opening = ""
	return err
}
