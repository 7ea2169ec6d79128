package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/lifecycle"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/protocol"
)

// settlingTime is long enough for an interpreter to load and find that it cannot run its program.
const settlingTime = 2 * time.Second

// Start returns once all of the application runs. It adopts the components that
// already do, and restarts those whose program has changed. Since nothing will
// repair them, it waits until those that it has started without a check have run
// for two seconds, and fails if any component has then ended. Whatever the
// outcome, what runs is left running.
func (d *Deployment) Start(ctx context.Context) error {
	unchecked := map[string]bool{}
	for _, c := range d.stored.Components {
		unchecked[c.Name] = !probe.Exists(c.Program.Check) && !c.scripted() && !d.awaited[c.Name]
	}
	var settled time.Time
	watch := func(event heal.Event) {
		if event.Kind == heal.EventFinished && event.State == d.runningState(event.Component) && unchecked[event.Component] {
			settled = event.Time.Add(settlingTime)
		}
		if event.Kind != heal.EventConverged { // announced only once it has lasted
			d.tell(event)
		}
	}
	return d.supervise(ctx, watch, false, func(ctx context.Context, board *bulletin) error {
		if err := board.supervisor.Reach(ctx, everythingUp); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Until(settled)):
		}
		if err := d.confirm(ctx, board); err != nil {
			return err
		}
		d.tell(heal.Event{Time: time.Now(), Kind: heal.EventConverged})
		return nil
	})
}

func (d *Deployment) runningState(component string) string {
	running, _ := lifecycle.States(d.components[component].Protocol)
	return running
}

// confirm looks at every component again, and counts a failure for each that is down by itself.
func (d *Deployment) confirm(ctx context.Context, board *bulletin) error {
	status, err := board.supervisor.Observe(ctx, everythingUp)
	if err != nil || status.Converged {
		return err
	}
	recallFailures(status.Components, board.supervisor.Status().Components)
	var failures []error
	for i := range status.Components {
		if c := &status.Components[i]; c.State != d.runningState(c.Name) && c.State != protocol.FailedDependencies {
			c.Failures, c.LastFailure = c.Failures+1, cmp.Or(c.Detail, "found "+c.State)
			failures = append(failures, fmt.Errorf("%s did not keep running: %s", c.Name, c.LastFailure))
		}
	}
	board.conclude(status)
	return cmp.Or(errors.Join(failures...), errors.New("a component uses a former address of its dependency"))
}
