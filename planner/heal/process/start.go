package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tenure/tenure/internal/proc"
	"github.com/tenure/tenure/internal/secret"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/planner/heal/internal/record"
)

// maxLog is the size past which a start sets the log aside.
const maxLog = 16 << 20

// A child is a process whose exit status this program can collect.
type child struct {
	process proc.Detached
	cmd     *exec.Cmd
	exited  chan struct{}
}

// start returns once the program passes its check, and otherwise leaves no process.
func (c *Controller) start(ctx context.Context, port int, addresses heal.Addresses) (err error) {
	s := state{Format: record.Format, Phase: starting, Definition: c.definition, Uses: addresses}
	if s.Port, err = freePort(port); err != nil {
		return err
	}
	c.tally, c.secrets = probe.Tally{}, nil
	if err := c.spawn(ctx, &s); err != nil {
		return err
	}
	began := time.Now()
	err = probe.Await(ctx, 250*time.Millisecond, func() error {
		if !s.Process.Alive() {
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

// freePort checks that nobody listens on port, who would pass the check in the
// program's place. Given 0, it chooses a port.
func freePort(port int) (int, error) {
	listener, err := net.Listen("tcp", state{Port: port}.address())
	if errors.Is(err, os.ErrPermission) {
		return port, nil // the program may have the privilege
	} else if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}

func (c *Controller) spawn(ctx context.Context, s *state) error {
	program := c.program.Bind(s.Port, s.Uses)
	cmd, err := c.command(ctx, program.Command, program.Env)
	if err != nil {
		return err
	}
	log, err := c.openLog()
	if err != nil {
		return err
	}
	defer log.Close()
	if s.LogStart, err = log.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = log, log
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

func (c *Controller) openLog() (*os.File, error) {
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return nil, err
	}
	if info, err := os.Stat(c.logPath()); err == nil && info.Size() > maxLog {
		if err := os.Rename(c.logPath(), c.logPath()+".old"); err != nil {
			return nil, err
		}
	}
	return os.OpenFile(c.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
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
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = c.opts.WorkDir
	cmd.Env = cmd.Environ()
	for _, variables := range []map[string]string{env, c.secrets} {
		for name, value := range variables {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd, nil
}

// ending says how a process that no longer runs has ended.
func (c *Controller) ending(s state) string {
	how := "the process has ended"
	if c.child != nil && c.child.process == s.Process {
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
	group, err := proc.NewGroup()
	if err != nil {
		return err
	}
	defer group.Close()
	if err := group.Start(cmd); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, probe.WithDefaults(program.Check).Timeout)
	defer cancel()
	defer context.AfterFunc(ctx, group.Close)()
	if err = cmd.Wait(); err != nil && ctx.Err() != nil {
		return errors.New("the check did not finish in time")
	}
	return err
}
