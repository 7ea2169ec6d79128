// Package process runs a component as a process on this machine, which must be
// Linux, macOS or another Unix.
//
// The process has a session of its own and outlives the program that started
// it. A Controller made later on the same folder adopts it. Its "host" is its
// port: a restart keeps the port, and a release gives it up.
package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/tenure/tenure/internal/proc"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/logfile"
	"github.com/tenure/tenure/planner/heal/internal/ports"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/planner/heal/internal/record"
	"github.com/tenure/tenure/protocol"
)

// Options are a Controller's optional settings.
type Options struct {
	// WorkDir is where the program and its check run. The default is the current folder.
	WorkDir string
	// Grace is the time between StopSignal and SIGKILL. The default is 10s.
	Grace time.Duration
	// StopSignal is a name such as SIGINT or INT, or a number. The default is SIGTERM.
	StopSignal string
	// User is USER or USER:GROUP, by name or number, for the program and its check.
	// Any other than this program's needs root and setpriv(1), on Linux.
	User string
	// Finite says that the program may end with success, even during its start; see Outcome.
	Finite bool
}

// A Controller is a heal.Controller, and a heal.Victim, for the default protocol.
type Controller struct {
	program    heal.Program
	dir        string
	opts       Options
	definition string
	identity   identity
	stopSignal syscall.Signal

	tally   probe.Tally
	secrets map[string]string
	ready   proc.Detached // the process that has passed its first check
	child   *child        // the process that this Controller started, if any
}

// state is what a later Controller needs to adopt the process.
type state struct {
	Format     int            `json:"format"`
	Port       int            `json:"port"`
	Process    proc.Detached  `json:"process"`
	Phase      phase          `json:"phase"`
	Definition string         `json:"definition"`
	Uses       heal.Addresses `json:"uses"`
	// LogStart is where this process's output begins in the log.
	LogStart int64 `json:"log_start,omitempty"`
}

type phase string

const (
	starting phase = "starting"
	running  phase = "running"
	stopping phase = "stopping"
)

func (s state) address() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.Port)) }

// New returns the Controller of a program. It keeps its state in the folder
// dir, and the program's output in dir/output.log.
//
// The program inherits this one's environment. Its secrets are "env:NAME",
// "file:PATH" or "exec:SHELL COMMAND".
func New(program heal.Program, dir string, opts Options) (*Controller, error) {
	if err := program.Validate(); err != nil {
		return nil, err
	}
	if program.Image != "" {
		return nil, errors.New("a local process cannot run an image: remove it, or give the component a location")
	}
	var err error
	if opts.WorkDir, err = filepath.Abs(opts.WorkDir); err != nil {
		return nil, err
	}
	opts.Grace = cmp.Or(opts.Grace, 10*time.Second)
	c := &Controller{program: program, dir: dir, opts: opts, definition: probe.Definition(program, opts.WorkDir)}
	if c.identity, err = lookUp(opts.User); err != nil {
		return nil, err
	}
	if c.identity.prefix != nil {
		c.definition = probe.Definition(program, opts.WorkDir, opts.User)
	}
	if c.stopSignal, err = parseSignal(opts.StopSignal); err != nil {
		return nil, err
	}
	return c, nil
}

func parseSignal(name string) (syscall.Signal, error) {
	const highest = 64
	if name == "" {
		return syscall.SIGTERM, nil
	}
	if number, err := strconv.Atoi(name); err == nil && 0 < number && number <= highest {
		return syscall.Signal(number), nil
	}
	return proc.ParseSignal("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG"))
}

func (c *Controller) statePath() string { return filepath.Join(c.dir, "process.json") }
func (c *Controller) lostPath() string  { return filepath.Join(c.dir, "lost") }
func (c *Controller) logPath() string   { return filepath.Join(c.dir, logfile.Name) }

func (c *Controller) lost() bool {
	_, err := os.Stat(c.lostPath())
	return err == nil
}

// Observe reports "stopped" for a process that has ended, fails its check, or
// runs another definition of the program. It reports "failed" if its record is damaged.
func (c *Controller) Observe(ctx context.Context) (heal.Observation, error) {
	s, found, err := record.Load[state](c.statePath())
	if errors.Is(err, record.ErrDamaged) {
		return heal.Observation{State: protocol.Failed, Detail: err.Error() + "; a process that it described may still run"}, nil
	} else if !found {
		return heal.Observation{State: protocol.Unavailable}, err
	}
	seen := heal.Observation{State: protocol.Stopped, Address: s.address(), Uses: s.Uses}
	switch alive := s.Process.Alive(); {
	case c.lost():
		seen.State, seen.Detail = protocol.Failed, "its host is lost"
	case s.Phase == stopping:
	case !alive:
		seen.Detail = c.ending(s)
	case s.Definition != c.definition:
		seen.Detail = "its definition has changed"
	case s.Phase == starting && c.ready != s.Process && c.check(ctx, s) != nil:
		seen.Detail = "it has not passed its check yet"
	default:
		c.ready, seen.Detail = s.Process, "pid "+strconv.Itoa(s.Process.PID)
		down, err := c.tally.Update(ctx, c.program.Check, func() error { return c.check(ctx, s) })
		if err != nil {
			seen.Detail += ", check failing: " + err.Error()
		}
		if !down {
			seen.State = protocol.Started
		}
	}
	return seen, nil
}

// Execute performs start, restart, stop or release.
func (c *Controller) Execute(ctx context.Context, operation string, addresses heal.Addresses) error {
	s, found, err := record.Load[state](c.statePath())
	if errors.Is(err, record.ErrDamaged) && operation == protocol.Release {
		s, err = state{}, os.Rename(c.statePath(), c.statePath()+".damaged")
	}
	if err != nil {
		return err
	}
	switch operation {
	case protocol.Start, protocol.Restart:
		if found && c.lost() {
			return errors.New("its host is lost")
		}
		if err := errors.Join(c.stop(ctx, s), record.Remove(c.lostPath())); err != nil {
			return err
		}
		if c.program.Port != 0 {
			ports.Release(s.Port, c.statePath())
		}
		return c.start(ctx, cmp.Or(c.program.Port, s.Port), addresses)
	case protocol.Stop:
		return c.stop(ctx, s)
	case protocol.Release:
		if err := c.stop(ctx, s); err != nil {
			return err
		}
		ports.Release(s.Port, c.statePath())
		return errors.Join(record.Remove(c.statePath()), record.Remove(c.lostPath()))
	}
	return fmt.Errorf("a process has no operation %q", operation)
}

func (c *Controller) stop(ctx context.Context, s state) error {
	var err error
	if s.Phase == starting || s.Phase == running {
		s.Phase = stopping
		err = record.Save(c.statePath(), s)
	}
	c.end(ctx, s.Process) // even if the disk is full
	return err
}

func (c *Controller) end(ctx context.Context, process proc.Detached) {
	if c.stopSignal == syscall.SIGTERM || !process.Alive() {
		process.End(ctx, c.opts.Grace)
		return
	}
	signalGroup(process.PID, c.stopSignal)
	grace, cancel := context.WithTimeout(ctx, c.opts.Grace)
	defer cancel()
	_ = probe.Await(grace, 50*time.Millisecond, func() error {
		if process.Alive() {
			return errors.New("it still runs")
		}
		return nil
	})
	// Whatever is left has the rest of the grace, as the program behind a shell needs.
	process.End(grace, c.opts.Grace)
}

// KillProgram sends SIGKILL to the process and its group.
func (c *Controller) KillProgram(context.Context) (bool, error) {
	s, _, err := record.Load[state](c.statePath())
	alive := s.Process.Alive()
	s.Process.Kill()
	return alive, err
}

// KillHost kills the process and makes the component count as failed.
func (c *Controller) KillHost(ctx context.Context) (bool, error) {
	if _, found, err := record.Load[state](c.statePath()); !found || c.lost() {
		return false, err
	}
	if err := os.WriteFile(c.lostPath(), nil, 0o600); err != nil {
		return false, err
	}
	_, err := c.KillProgram(ctx)
	return true, err
}
