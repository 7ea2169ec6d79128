package app

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"time"

	"github.com/tenure/tenure/planner/heal"
)

// ErrTakenDown is returned by Start and Up when Manager.Down ends them.
var ErrTakenDown = errors.New("the application was taken down")

// Up starts the application and then repairs it, until ctx ends or it is taken
// down. Once all of it has run, giving up on a component does not end Up.
func (d *Deployment) Up(ctx context.Context) error {
	return d.supervise(ctx, d.tell, func(ctx context.Context, board *bulletin) error {
		if err := board.supervisor.Reach(ctx, everythingUp); err != nil {
			return err
		}
		return board.supervisor.Keep(ctx, everythingUp)
	})
}

func (d *Deployment) tell(event heal.Event) {
	if tell := d.opts.Supervisor.OnEvent; tell != nil {
		tell(event)
	}
}

func (d *Deployment) supervise(ctx context.Context, tell func(heal.Event), run func(context.Context, *bulletin) error) (err error) {
	board := &bulletin{path: filepath.Join(d.dir, statusFile), logger: d.opts.Supervisor.Logger}
	opts := d.supervisorOptions()
	opts.OnEvent = func(event heal.Event) {
		board.note(event)
		tell(event)
	}
	if board.supervisor, err = heal.New(d.topology, d.controllers, opts); err != nil {
		return err
	}
	defer board.post()
	ctx, stop := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop(nil)
	watching.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(folderPoll):
			}
			if board.post(); d.downRequested() {
				stop(ErrTakenDown)
			}
		}
	})
	if err = run(ctx, board); err != nil && errors.Is(context.Cause(ctx), ErrTakenDown) {
		return ErrTakenDown
	}
	return err
}
