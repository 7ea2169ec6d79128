package lifecycle

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/machine"
	"github.com/tenure/tenure/planner/heal/internal/probe"
)

// A Script implements an operation.
type Script struct {
	File string `json:"file"`
	// Digest identifies the file's content. When it changes, the script runs again.
	Digest    string            `json:"digest,omitempty"`
	Inputs    map[string]string `json:"inputs,omitempty"`
	Artifacts map[string]string `json:"artifacts,omitempty"`
}

// Interpreter returns the words that go before a script's path to run it. They come from
// its first line or else its name, since archives and checkouts often lose the right to execute.
func Interpreter(file string) ([]string, error) {
	info, err := os.Stat(file)
	if err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("there is no file %s", file)
	}
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	line, _ := bufio.NewReader(io.LimitReader(f, 1024)).ReadString('\n')
	shebang, hasShebang := strings.CutPrefix(strings.TrimPrefix(line, "\uFEFF"), "#!")
	switch extension := strings.ToLower(filepath.Ext(file)); {
	case strings.HasSuffix(line, "\r\n") && (extension == ".sh" || strings.HasSuffix(strings.TrimSpace(shebang), "sh")):
		return nil, fmt.Errorf("%s has Windows line ends, which a shell takes for part of each command", file)
	case hasShebang:
		return strings.Fields(shebang), nil
	case extension == ".yaml" || extension == ".yml":
		return []string{"ansible-playbook", "--inventory", "localhost,", "--connection", "local"}, nil
	case extension == ".sh":
		return []string{"sh"}, nil
	case extension == ".py":
		return []string{"python3"}, nil
	case info.Mode()&0o111 != 0:
		return nil, nil
	}
	return nil, fmt.Errorf("%s is not executable, has no #! line, and does not end in .sh, .py or .yaml", file)
}

// playbookVariables has Ansible take its variables from the environment, where it does not treat their values as templates.
func playbookVariables(script Script) []string {
	variables := map[string]string{}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(script.Inputs)), slices.Collect(maps.Keys(script.Artifacts))) {
		if probe.IsIdentifier(name) {
			variables[name] = "{{ lookup('env', '" + name + "') }}"
		}
	}
	text, _ := json.Marshal(variables)
	return []string{"--extra-vars", string(text)}
}

// bind gives a component that has a host but no port the variable NAME_HOST too.
func (c *Controller) bind(program heal.Program, host string, addresses heal.Addresses) heal.Program {
	withPorts := heal.Addresses{c.opts.Name: c.address(host)}
	maps.Copy(withPorts, addresses)
	for name, address := range withPorts {
		if _, _, err := net.SplitHostPort(address); err != nil {
			withPorts[name] = net.JoinHostPort(address, "0")
		}
	}
	bound := program.Bind(program.Port, withPorts)
	if _, own := program.Env["PORT"]; program.Port == 0 && !own {
		delete(bound.Env, "PORT")
	}
	return bound
}

func (r *run) job(operation string, addresses heal.Addresses) machine.Job {
	script, program := r.opts.Scripts[operation], r.opts.Program
	program.Env = map[string]string{}
	maps.Copy(program.Env, r.opts.Program.Env)
	maps.Copy(program.Env, script.Inputs)
	return machine.Job{Script: script.File, Files: script.Artifacts, Env: r.bind(program, r.host, addresses).Env, Secrets: program.Secrets}
}

// begin starts an operation's script, and reports whether it has one.
func (r *run) begin(ctx context.Context, operation string) (bool, error) {
	if _, has := r.opts.Scripts[operation]; !has {
		return false, nil
	}
	// A dependency that is down has no address, but a script that stops the component may still name it.
	addresses := heal.Addresses{}
	maps.Copy(addresses, r.state.Uses)
	maps.Copy(addresses, r.addresses)
	job := r.job(operation, addresses)
	var err error
	if job.Command, err = Interpreter(job.Script); err != nil {
		return true, err
	}
	if len(job.Command) > 0 && filepath.Base(job.Command[0]) == "ansible-playbook" {
		job.Command = append(job.Command, playbookVariables(r.opts.Scripts[operation])...)
	}
	if !slices.Contains(r.state.Begun, operation) {
		r.state.Begun = append(r.state.Begun, operation)
	}
	if err := r.save(r.state); err != nil {
		return true, err
	}
	return true, r.opts.Machine.Begin(ctx, operation, job)
}

// script runs an operation's script to its end.
func (r *run) script(ctx context.Context, operation string) error {
	begun, err := r.begin(ctx, operation)
	if begun && err == nil {
		err = r.await(ctx, operation)
	}
	return r.blame(operation, err)
}

func (r *run) blame(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", filepath.Base(r.opts.Scripts[operation].File), err)
}

var errStillRuns = errors.New("it has not ended")

// await ends a job that ctx interrupts.
func (c *Controller) await(ctx context.Context, slot string) error {
	err := probe.Await(ctx, 100*time.Millisecond, func() error { return c.outcome(ctx, slot) })
	if ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
		defer cancel()
		return errors.Join(err, c.opts.Machine.End(ctx, slot))
	}
	return err
}

// outcome returns a permanent error for a job that has failed.
func (c *Controller) outcome(ctx context.Context, slot string) error {
	switch result, err := c.opts.Machine.Poll(ctx, slot); {
	case err != nil:
		return err
	case !result.Ended:
		return errStillRuns
	case result.Failure != "":
		return backoff.Permanent(errors.New(result.Failure))
	}
	return nil
}

// scriptUntilReady returns once the check passes, so with a check a script may stay in the foreground.
func (r *run) scriptUntilReady(ctx context.Context, operation string) error {
	if r.opts.Runner != nil || !probe.Exists(r.opts.Program.Check) {
		err := r.script(ctx, operation)
		if errors.Is(err, errStillRuns) {
			err = fmt.Errorf("%w; a script that stays in the foreground needs a check", err)
		}
		return err
	}
	begun, err := r.begin(ctx, operation)
	if err != nil {
		return r.blame(operation, err)
	}
	current := *r.state
	current.Uses = r.addresses
	return probe.Await(ctx, 250*time.Millisecond, func() error {
		if begun {
			if err := r.outcome(ctx, operation); err != nil && !errors.Is(err, errStillRuns) {
				return r.blame(operation, err)
			}
		}
		return r.check(ctx, current, r.host)
	})
}

func (c *Controller) check(ctx context.Context, s state, host string) error {
	program := c.bind(c.opts.Program, host, s.Uses)
	if len(program.Check.Exec) == 0 {
		return probe.Network(ctx, program.Check, c.address(host))
	}
	job := machine.Job{Command: program.Check.Exec, Env: program.Env, Secrets: program.Secrets}
	return c.opts.Machine.Check(ctx, job, probe.WithDefaults(program.Check).Timeout)
}
