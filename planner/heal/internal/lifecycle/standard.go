package lifecycle

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/label"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/planner/heal/internal/record"
	"github.com/tenure/tenure/protocol"
)

// The operations of TOSCA's standard life cycle.
const (
	opCreate    = "create"
	opConfigure = "configure"
	opStart     = "start"
	opStop      = "stop"
	opDelete    = "delete"
)

// Standard lists the operations whose scripts the default protocol runs.
var Standard = []string{opCreate, opConfigure, opStart, opStop, opDelete}

// A run is one call of Execute.
type run struct {
	*Controller
	state     *state
	host      string
	addresses heal.Addresses
}

// start repeats create and configure only if they, or the addresses that they use, have changed.
func (r *run) start(ctx context.Context) error {
	r.state.State = protocol.Stopped
	_ = r.stop(ctx, opStop) // the script may well fail on a program that has died
	for _, operation := range []string{opCreate, opConfigure} {
		script := r.opts.Scripts[operation]
		digest := label.Digest([]string{script.File + script.Digest, label.Digest(r.inputs(operation))})
		if r.state.Done[operation] == digest {
			continue
		}
		delete(r.state.Done, opConfigure)
		if err := r.script(ctx, operation); err != nil {
			return err
		}
		r.state.Done[operation] = digest
	}
	return r.enter(ctx, opStart)
}

// inputs are the variables on which the result of a script depends. All that create
// is taken to use are its own inputs, so a dependency that moves is no reason to repeat it.
func (r *run) inputs(operation string) map[string]string {
	env := r.job(operation, r.addresses).Env
	if operation == opCreate {
		maps.DeleteFunc(env, func(name, _ string) bool {
			_, own := r.opts.Scripts[operation].Inputs[name]
			return !own
		})
	}
	return env
}

// enter performs the operation that leads to the running state.
func (r *run) enter(ctx context.Context, operation string) error {
	r.state.Starter, r.tally = operation, probe.Tally{}
	if err := r.scriptUntilReady(ctx, operation); err != nil {
		return err
	}
	finish := r.findDaemon
	if r.opts.Runner != nil {
		finish = r.startRunner
	}
	if err := finish(ctx); err != nil {
		return err
	}
	r.state.State, r.state.Definition, r.state.Uses, r.checked = r.running, r.definition, r.addresses, true
	return r.save(r.state)
}

// findDaemon does not count a process that ends a moment after the script that started it.
func (r *run) findDaemon(ctx context.Context) error {
	began := time.Now()
	return probe.Await(ctx, 100*time.Millisecond, func() (err error) {
		r.state.Daemon, err = r.opts.Machine.Lingers(ctx, r.state.Starter)
		if err == nil && r.state.Daemon && !probe.Settled(r.opts.Program.Check, began) {
			err = errors.New("it has only just started")
		}
		return err
	})
}

func (r *run) startRunner(ctx context.Context) error {
	seen, err := r.opts.Runner.Observe(ctx)
	if err != nil {
		return err
	}
	if seen.State == protocol.Failed {
		if err := r.opts.Runner.Execute(ctx, protocol.Release, r.addresses); err != nil {
			return err
		}
	}
	if seen.State == protocol.Failed || seen.State == protocol.Unavailable {
		return r.opts.Runner.Execute(ctx, protocol.Start, r.addresses)
	}
	return r.opts.Runner.Execute(ctx, protocol.Restart, r.addresses)
}

// stop runs the script of an operation that leaves the running state, and ends what the start has left.
func (r *run) stop(ctx context.Context, operation string) (err error) {
	starter := r.state.Starter
	if starter == "" {
		return nil
	}
	if r.opts.Runner != nil {
		err = r.opts.Runner.Execute(ctx, protocol.Stop, r.addresses)
	}
	err = errors.Join(err, r.script(ctx, operation), r.opts.Machine.End(ctx, starter))
	r.state.Starter = ""
	return err
}

// delete takes the component to its initial state from wherever it is.
func (r *run) delete(ctx context.Context) error {
	_ = r.stop(ctx, r.stopper()) // the script may well fail on a program that has died
	if r.state.State != r.initial || len(r.state.Begun) > 0 {
		// What never came to be may be impossible to delete.
		if err := r.script(ctx, opDelete); err != nil && r.state.Definition != "" {
			return err
		}
	}
	return r.forget(ctx)
}

func (r *run) forget(ctx context.Context) (err error) {
	if r.opts.Runner != nil {
		err = r.opts.Runner.Execute(ctx, protocol.Release, r.addresses)
	}
	for _, operation := range r.state.Begun {
		err = errors.Join(err, r.opts.Machine.End(ctx, operation))
	}
	if err != nil {
		return err
	}
	return record.Remove(r.statePath())
}
