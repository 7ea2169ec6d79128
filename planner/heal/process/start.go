package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tenure/tenure/internal/proc"
	"github.com/tenure/tenure/internal/secret"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/logfile"
	"github.com/tenure/tenure/planner/heal/internal/ports"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/planner/heal/internal/record"
)

// A child is a process whose exit status this program can collect.
type child struct {
	process proc.Detached
	cmd     *exec.Cmd
	exited  chan struct{}
}

// start returns once the program passes its check, and otherwise leaves no process.
func (c *Controller) start(ctx context.Context, port int, addresses heal.Addresses) (err error) {
	s := state{Format: record.Format, Phase: starting, Definition: c.definition, Uses: addresses}
	if s.Port, err = c.takePort(port); err != nil {
		return err
	}
	c.tally, c.secrets = probe.Tally{}, nil
	if err := c.spawn(ctx, &s); err != nil {
		return err
	}
	began := time.Now()
	err = probe.Await(ctx, 250*time.Millisecond, func() error {
		if alive := s.Process.Alive(); !alive && c.exitStatus() == "0" {
			return nil
		} else if !alive {
			return backoff.Permanent(errors.New(c.ending(s)))
		}
		if !probe.Settled(c.program.Check, began) {
			return errors.New("it has only just started")
		}
		return c.check(ctx, s)
	})
	if err == nil {
		s.Phase = running
		err = record.Save(c.statePath(), s)
	}
	if err != nil {
		return errors.Join(err, c.stop(ctx, s))
	}
	return nil
}

// takePort checks that nobody listens on port, who would pass the check in the
// program's place. Given 0, it chooses a port.
func (c *Controller) takePort(port int) (int, error) {
	if port == 0 {
		return ports.Choose(c.statePath())
	}
	if err := ports.CheckFree(port); err != nil {
		return 0, err
	}
	ports.Claim(port, c.statePath())
	return port, nil
}

func (c *Controller) spawn(ctx context.Context, s *state) error {
	program := c.program.Bind(s.Port, s.Uses)
	cmd, err := c.command(ctx, program.Command, program.Env)
	if err != nil {
		return err
	}
	log, offset, err := logfile.Append(c.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr, s.LogStart = log, log, offset
	if err := record.Remove(c.exitPath()); err != nil {
		return err
	}
	probe.ShieldEnv(cmd)
	if c.opts.Finite {
		exit, err := c.keepExit(cmd)
		if err != nil {
			return err
		}
		defer exit.Close()
	}
	err = proc.StartDetached(cmd, func(process proc.Detached) error {
		s.Process = process
		return record.Save(c.statePath(), s)
	})
	if err != nil {
		return err
	}
	started := &child{process: s.Process, cmd: cmd, exited: make(chan struct{})}
	c.child = started
	go func() {
		_ = cmd.Wait() // ending reads the outcome from cmd
		close(started.exited)
	}()
	return nil
}

func (c *Controller) command(ctx context.Context, args []string, env map[string]string) (*exec.Cmd, error) {
	if _, err := os.Stat(c.opts.WorkDir); err != nil {
		return nil, fmt.Errorf("working folder: %w", err) // exec would blame the executable
	}
	if c.secrets == nil {
		secrets, err := secret.Resolve(ctx, c.program.Secrets, c.opts.WorkDir)
		if err != nil {
			return nil, err
		}
		c.secrets = secrets
	}
	return probe.Command(slices.Concat(c.identity.prefix, args), c.opts.WorkDir, c.identity.env, env, c.secrets), nil
}

// ending says how a process that no longer runs has ended.
func (c *Controller) ending(s state) string {
	how := "the process has ended"
	if status := c.exitStatus(); status != "" {
		how = "exit status " + status
	} else if c.child != nil && c.child.process == s.Process {
		select {
		case <-c.child.exited:
			how = c.child.cmd.ProcessState.String()
		case <-time.After(time.Second):
		}
	}
	// An adopted process's secrets are not known, so they could not be hidden.
	if len(c.program.Secrets) == 0 && s.Definition == c.definition || c.child != nil && c.child.process == s.Process {
		how += probe.LastOutput(c.logPath(), s.LogStart, c.secrets)
	}
	return how + " (see " + c.logPath() + ")"
}

func (c *Controller) check(ctx context.Context, s state) error {
	program := c.program.Bind(s.Port, s.Uses)
	if len(program.Check.Exec) == 0 {
		return probe.Network(ctx, program.Check, s.address())
	}
	cmd, err := c.command(ctx, program.Check.Exec, program.Env)
	if err != nil {
		return err
	}
	return probe.Exec(ctx, cmd, probe.WithDefaults(program.Check).Timeout)
}
