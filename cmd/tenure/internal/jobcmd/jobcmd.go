// Package jobcmd has the commands that run jobs and look after them.
package jobcmd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/spot/runner"
)

// Commands returns run, status, logs, cancel and gc.
func Commands() []*cobra.Command {
	return []*cobra.Command{Run(), status(), logs(), cancel(), gc()}
}

// A session is the flags from which a command opens its Runner.
type session struct {
	state string
	opts  runner.Options
	// creates is false for the commands that have no use for an empty state.
	creates bool
}

func newSession(cmd *cobra.Command) *session {
	s := &session{}
	cmd.Flags().StringVar(&s.state, "state", ".tenure", "the state: a folder, or a postgres:// URL")
	return s
}

func (s *session) providerFlag(cmd *cobra.Command, usage string) {
	cmd.Flags().StringArrayVar(&s.opts.ProviderURLs, "provider", nil, usage)
}

// with calls do on the opened Runner, and gives the errors that are the user's their exit status.
func (s *session) with(cmd *cobra.Command, do func(*runner.Runner) error) error {
	if _, err := os.Stat(s.state); errors.Is(err, fs.ErrNotExist) && !s.creates && !strings.Contains(s.state, "://") {
		return cli.BadInput(fmt.Errorf("there is no state in %s; give the --state that the job was run with", s.state))
	}
	s.opts.Logger = cli.Logger(cmd)
	r, err := runner.New(cmd.Context(), s.state, s.opts)
	if err != nil {
		return err
	}
	err = errors.Join(do(r), r.Close())
	if errors.Is(err, runner.ErrInvalid) || errors.Is(err, runner.ErrNoJob) {
		return cli.BadInput(err)
	}
	return err
}

// jobName is the optional argument that names a job; "" is the latest.
func jobName(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}
