package jobcmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/spot/runner"
)

func serve() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Be the state's controller, and run every job that is submitted",
		Long: `Run every job of the state until interrupted. The instances then run on, and the
next controller adopts them. It listens on no port: jobs come through the state.`,
		Example: "  tenure serve\n  tenure serve --state postgres://db/tenure --standby --max-parallel 100",
		Args:    cobra.NoArgs,
	}
	s, limits := newSession(cmd), newLimitFlags(cmd)
	s.creates = true
	s.controllerFlags(cmd)
	var opts runner.ServeOptions
	cmd.Flags().BoolVar(&s.opts.Standby, "standby", false, "wait for another controller of the state to die, and take over")
	cmd.Flags().BoolVar(&opts.UntilIdle, "until-idle", false, "exit when no job is left to run")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		defer s.showProgress(cmd, true).close()
		return s.with(cmd, func(r *runner.Runner) error {
			if err := limits.store(cmd, r); err != nil {
				return err
			}
			return r.Serve(cmd.Context(), opts)
		})
	}
	return cmd
}

// limitFlags set the limits that a state keeps for all its jobs.
type limitFlags struct{ runner.StateLimits }

func newLimitFlags(cmd *cobra.Command) *limitFlags {
	l := &limitFlags{}
	cmd.Flags().IntVar(&l.Parallel, "max-parallel", 0, "the most instances at once for all the state's jobs; it is remembered, and 0 lifts it")
	cmd.Flags().Float64Var(&l.Spend, "max-spend", 0, "the total cost at which all the state's jobs stop; it is remembered, and 0 lifts it")
	return l
}

func (l *limitFlags) store(cmd *cobra.Command, r *runner.Runner) error {
	parallel, spend := cmd.Flags().Changed("max-parallel"), cmd.Flags().Changed("max-spend")
	if !parallel && !spend {
		return nil
	}
	limits, err := r.Limits(cmd.Context())
	if err != nil {
		return err
	}
	if parallel {
		limits.Parallel = l.Parallel
	}
	if spend {
		limits.Spend = l.Spend
	}
	return r.SetLimits(cmd.Context(), limits)
}

// takeoverTime is how long a command that follows a job takes to notice that the state is free.
const takeoverTime = 600 * time.Millisecond

// passOn sees to it that the running jobs, but for the one named, have a controller after this command.
func (s *session) passOn(cmd *cobra.Command, r *runner.Runner, except string) error {
	ctx := context.WithoutCancel(cmd.Context())
	for began := time.Now(); ; _ = retry.Sleep(ctx, takeoverTime/10) {
		reports, err := r.List(ctx)
		if err != nil || !slices.ContainsFunc(reports, func(job runner.Report) bool { return job.Unattended && job.Name != except }) {
			return nil // a state that fails has been reported already
		}
		if time.Since(began) > takeoverTime {
			return s.startController(cmd)
		}
	}
}

const (
	controllerLog = "controller.log"
	// maxLogSize is the size at which a background controller's log is begun anew. One earlier log is kept.
	maxLogSize = 1 << 20
)

// startController leaves one running in the background, which outlasts the terminal.
func (s *session) startController(cmd *cobra.Command) error {
	if !s.isFolder() {
		cmd.PrintErrln(`no controller holds the state; the jobs wait for "tenure serve"`)
		return nil
	}
	self, selfErr := os.Executable()
	state, stateErr := filepath.Abs(s.state)
	log, logErr := openLog(filepath.Join(state, controllerLog))
	if err := errors.Join(selfErr, stateErr, logErr); err != nil {
		return fmt.Errorf("starting a controller: %w", err)
	}
	defer log.Close()
	background := exec.Command(self, append([]string{"serve", "--until-idle", "--quiet", "--state", state}, s.health.Args()...)...)
	background.Stdout, background.Stderr, background.SysProcAttr = log, log, detached()
	if err := background.Start(); err != nil {
		return fmt.Errorf("starting a controller: %w", err)
	}
	cmd.PrintErrf("started a controller in the background, process %d\n", background.Process.Pid)
	return background.Process.Release()
}

func openLog(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxLogSize {
		_ = os.Rename(path, path+".1") // or else it grows for one more spell
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}
