package agent

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tenure/tenure/internal/criu"
	"github.com/tenure/tenure/internal/proc"
	"github.com/tenure/tenure/internal/wire"
)

// stopGrace is the least wall time between SIGTERM and SIGKILL.
const stopGrace = 5 * time.Second

// A launcher starts commands with an attempt's folder, environment and log.
type launcher struct {
	dir          string
	env, secrets map[string]string
	output       *os.File
	container    *container // nil on the machine itself
	// sandboxDir, in mode process, is the folder that the program sees at criu.Home.
	sandboxDir string
	// readable, if set, is the set-up's folder, which a container or a sandbox is shown too.
	readable string
}

// A command is what the agent itself executes.
type command struct {
	args, env []string
	cleanup   []string // ends what killing the command's processes would not
	image     string   // in a sandbox, a saved program to resume in place of args
}

// command runs args where the attempt's program runs.
func (l *launcher) command(args []string) command {
	if l.container != nil {
		return l.container.run(args)
	}
	if _, ok := l.env["PATH"]; ok && !strings.ContainsAny(args[0], "/=") {
		args = append([]string{"/usr/bin/env", "--"}, args...) // os/exec would search the agent's PATH
	}
	return command{args: args, env: slices.Concat(assignments(l.env), assignments(l.secrets))}
}

func assignments(variables map[string]string) []string {
	var list []string
	for name, value := range variables {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}

// A program is a started command and everything that it starts.
type program struct {
	*launcher
	group   *proc.Group
	sandbox *criu.Sandbox // nil unless the launcher has a sandboxDir
	began   time.Time
	// earlierCPU is what the attempt had used before.
	earlierCPU time.Duration
	// earlierKills is memoryKills at its start.
	earlierKills int
	exited       chan struct{}
	err          error // set once exited is closed
}

func (l *launcher) start(c command) (*program, error) {
	group, err := proc.NewGroup(c.cleanup...)
	if err != nil {
		return nil, err
	}
	p := &program{launcher: l, group: group, began: time.Now(), earlierKills: memoryKills(), exited: make(chan struct{})}
	ctx, cancel := context.WithTimeout(context.Background(), stopGrace)
	defer cancel()
	err = keepTrying(ctx, func() (err error) {
		cmd := exec.Command(c.args[0], c.args[1:]...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = l.dir, l.output, l.output
		cmd.Env = append(cmd.Environ(), c.env...)
		if l.sandboxDir != "" {
			p.sandbox, err = criu.Start(group, cmd, criu.Folders{Task: l.sandboxDir, Setup: l.readable}, c.image)
			return backoff.Permanent(err)
		}
		err = group.Start(cmd)
		// A fork for another attempt briefly holds open the executable that was just restored.
		if errors.Is(err, syscall.ETXTBSY) {
			return err
		}
		return backoff.Permanent(err)
	})
	if err != nil {
		group.Close()
		return nil, err
	}
	go func() {
		p.err = group.Wait()
		close(p.exited)
	}()
	return p, nil
}

// run waits for a command, and kills it if ctx ends first.
func (l *launcher) run(ctx context.Context, c command) error {
	p, err := l.start(c)
	if err != nil {
		return err
	}
	defer p.close()
	select {
	case <-p.exited:
		return p.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// runBeside runs args next to the running program.
func (p *program) runBeside(ctx context.Context, args []string) error {
	if p.container != nil {
		return p.run(ctx, p.container.exec(args))
	}
	c := p.command(args)
	c.env = append(c.env, wire.EnvPID+"="+strconv.Itoa(p.group.PID()))
	return p.run(ctx, c)
}

func (p *program) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *program) pause() error {
	if p.container != nil && !p.hasExited() {
		return p.container.control("pause")
	}
	p.group.Pause()
	return nil
}

func (p *program) resume() error {
	if p.container != nil && !p.hasExited() {
		return p.container.control("unpause")
	}
	p.group.Resume()
	return nil
}

// pauseOnRemoval has the program paused as it removes a file from dir, where
// the system can do that. Otherwise it runs on until pause is called. It reports
// whether it found processes that an earlier call had not covered.
func (p *program) pauseOnRemoval(dir string) (extended bool) {
	if p.container == nil {
		extended, _ = p.group.PauseOnRemoval(dir)
	}
	return extended
}

// resumeUntilRemoval is resume and pauseOnRemoval in one step.
func (p *program) resumeUntilRemoval(dir string) error {
	if p.container != nil {
		return p.resume()
	}
	_ = p.group.ResumeUntilRemoval(dir) // without the trap it runs on until pause is called
	return nil
}

// notify reports whether the program could be sent the signal.
func (p *program) notify(signal string) bool {
	if p.container != nil {
		return p.container.control("kill", "--signal", signal) == nil
	}
	sig, err := proc.ParseSignal(signal)
	return err == nil && p.group.Notify(sig)
}

// expects reports whether the program is ready for the signal, as far as can be seen.
func (p *program) expects(signal string) bool {
	sig, err := proc.ParseSignal(signal)
	return p.container != nil || err == nil && p.group.Expects(sig)
}

// terminate sends SIGTERM, and reports whether the program exited within grace and before ctx ended.
func (p *program) terminate(ctx context.Context, grace time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	switch {
	case ctx.Err() != nil:
		return false
	case p.container == nil:
		return p.group.Terminate(ctx)
	}
	p.notify("SIGTERM") // the group holds the runtime's own processes
	select {
	case <-p.exited:
	case <-ctx.Done():
	}
	return p.hasExited()
}

// close kills whatever is left.
func (p *program) close() {
	p.group.Close()
	<-p.exited
	if p.sandbox != nil {
		p.sandbox.Close()
	}
}

func (p *program) usage() proc.Usage {
	if p.container != nil {
		return proc.Usage{} // the group holds only the runtime's client
	}
	return p.group.Usage()
}

// exitCode follows the shell: 128 plus the number of a fatal signal.
func (p *program) exitCode() int {
	if exit, failed := errors.AsType[*proc.ExitError](p.err); failed {
		return exit.Code
	}
	return 0
}
