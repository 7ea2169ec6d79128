// Package jobcmd has the commands that run jobs and look after them.
package jobcmd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/cmd/tenure/internal/drain"
	"github.com/tenure/tenure/spot/runner"
)

// Commands returns run, submit, wait, serve, check, jobs, status, logs, fetch, cancel and gc.
func Commands(others ...Sweeper) []*cobra.Command {
	return []*cobra.Command{Run(), submit(), wait(), serve(), check(), jobs(), status(), logs(), fetch(), cancel(), gc(others)}
}

// A session is the flags from which a command opens its Runner.
type session struct {
	state string
	opts  runner.Options
	// creates is false for the commands that have no use for an empty state.
	creates bool
	// controls is set for those that may become the controller.
	controls bool
	quiet    bool
	health   drain.Flag
	// onlySubmits is set for the command that leaves --health to the controller that it starts.
	onlySubmits bool
}

func newSession(cmd *cobra.Command) *session {
	s := &session{}
	cmd.Flags().StringVar(&s.state, "state", ".tenure", "the state: a folder, or a postgres:// URL")
	return s
}

func (s *session) providerFlag(cmd *cobra.Command, usage string) {
	cmd.Flags().StringArrayVar(&s.opts.ProviderURLs, "provider", nil, usage)
}

func (s *session) isFolder() bool { return !strings.Contains(s.state, "://") }

// with calls do on the opened Runner, and gives the errors that are the user's their exit status.
func (s *session) with(cmd *cobra.Command, do func(*runner.Runner) error) error {
	if _, err := os.Stat(s.state); errors.Is(err, fs.ErrNotExist) && !s.creates && s.isFolder() {
		return cli.BadInput(fmt.Errorf("there is no state in %s; give the --state that the job was run with", s.state))
	}
	s.opts.Logger = cli.Logger(cmd)
	if s.controls {
		// Ctrl-C also ends the reader of a pipe, and the job must still be wound down.
		// Ignoring the signal would not do, since tasks on local:// would inherit that.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	}
	risk, err := s.health.Start(cmd)
	if err != nil {
		return err
	}
	if !s.onlySubmits {
		s.opts.Risk = risk
	}
	r, err := runner.New(cmd.Context(), s.state, s.opts)
	if err != nil {
		return err
	}
	err = errors.Join(do(r), r.Close())
	if errors.Is(err, runner.ErrLocked) && s.opts.Risk != nil {
		err = fmt.Errorf("%w; --health is for the command that is the controller", err)
	}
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
