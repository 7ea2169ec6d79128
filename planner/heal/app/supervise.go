package app

import (
	"context"
	"errors"
	"path/filepath"
	"sync"

	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/planner/heal"
)

// ErrTakenDown is returned by Start and Up when Manager.Down ends them.
var ErrTakenDown = errors.New("the application was taken down")

// Up starts the application and then repairs it, until ctx ends or it is taken
// down. Once all of it has run, giving up on a component does not end Up. It
// waits while Manager.Apply or Manager.Restart is at work, in whichever program.
func (d *Deployment) Up(ctx context.Context) error {
	err := d.supervise(ctx, d.tell, true, func(ctx context.Context, board *bulletin) error {
		if err := board.supervisor.Reach(ctx, everythingUp); err != nil {
			return err
		}
		return board.supervisor.Keep(ctx, everythingUp)
	})
	for errors.Is(err, errTurnWanted) {
		if err := d.lend(ctx); err != nil {
			return err
		}
		err = d.supervise(ctx, d.tell, true, func(ctx context.Context, board *bulletin) error {
			return board.supervisor.Keep(ctx, everythingUp)
		})
	}
	return err
}

func (d *Deployment) tell(event heal.Event) {
	if tell := d.opts.Supervisor.OnEvent; tell != nil {
		tell(event)
	}
}

// supervise calls run with a Supervisor, and meanwhile looks after the application's folder.
func (d *Deployment) supervise(ctx context.Context, tell func(heal.Event), lends bool, run func(context.Context, *bulletin) error) (err error) {
	board := &bulletin{path: filepath.Join(d.dir, statusFile), logger: d.opts.Supervisor.Logger}
	opts := d.supervisorOptions()
	opts.OnEvent = func(event heal.Event) {
		board.note(event)
		tell(event)
	}
	if board.supervisor, err = d.supervisor(opts, isDamaged); err != nil {
		return err
	}
	defer board.post()
	ctx, stop := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop(nil)
	watching.Go(func() {
		warned := false
		for retry.Sleep(ctx, folderPoll) == nil {
			board.post()
			if d.downRequested() {
				stop(ErrTakenDown)
			} else if lends && d.turnWanted() {
				stop(errTurnWanted)
			}
			if err := d.rotateLogs(); err != nil && !warned && board.logger != nil {
				board.logger.Warn("cannot rotate a log", "error", err)
				warned = true
			}
		}
	})
	err = run(ctx, board)
	if cause := context.Cause(ctx); err != nil && (errors.Is(cause, ErrTakenDown) || errors.Is(cause, errTurnWanted)) {
		return cause
	}
	return err
}
