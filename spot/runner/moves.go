package runner

import (
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
)

// A task moves by make-before-break: it leaves its instance only once the next,
// its heir, has been launched. A refused launch therefore costs it nothing.

// considerMove asks, just after a checkpoint, whether another pool would finish the task for less.
func (p *corePlanner) considerMove(a *attempt) {
	t, in := a.task, a.instance
	alone := len(in.attempts) == 1 && t.openAttempts() == 1 && in.Slots <= 1
	if !alone || a.Checkpoints == 0 || a.Stop != "" || in.Spec.OnDemand || t.heir != nil || !t.due.IsZero() || p.pending >= p.window {
		return
	}
	if len(p.offers(in.Spec.Resources)) < 2 {
		return
	}
	open := slices.DeleteFunc(p.openPlacements(t, false), func(at placement) bool { return at.offer.Market == in.Spec.Market })
	others := make([]spot.Pool, len(open))
	for i, at := range open {
		others[i] = at.choice.Pool
	}
	current := p.pools.pool(in.Offer, in.LaunchedAt)
	current.Price = p.markets.price(in, p.now)
	if better, ok := p.pools.chooser.Migrate(p.now, p.spotTask(t, 0), p.now.Sub(in.LaunchedAt), current, others); ok {
		i := slices.IndexFunc(open, func(at placement) bool { return at.offer.Market == better.Market })
		t.adoptHeir(p.launchAt(t, open[i]))
	}
}

func (t *task) adoptHeir(in *instance) {
	if in != nil {
		t.heir, in.heirOf = in, t
	}
}

// dropHeir forgets an heir that was refused, has ended, or is no longer needed.
func (p *corePlanner) dropHeir(t *task) {
	if heir := t.heir; heir != nil && (!t.unfinished() || heir.Phase == phaseEnding || heir.Phase == phaseGone) {
		t.heir, heir.heirOf = nil, nil
	}
}

// handOver stops a task's attempt once its heir exists.
func (p *corePlanner) handOver(t *task) {
	a := t.current()
	if t.heir.Phase != phaseLive || a.Stop != "" {
		return
	}
	p.stop(a, stopOrder(a.Work-t.saved() > p.checkpointCost())) // less work is quicker done again than saved
	p.emitAttempt(EventMoving, a, a.Work, fmt.Sprintf("to %v, %v", t.heir.Spec.Market, t.heir.mode()))
}

func stopOrder(checkpoint bool) wire.Stop {
	if checkpoint {
		return wire.StopAfterCheckpoint
	}
	return wire.StopNow
}

// current returns the newest attempt of a running task that is not over.
func (t *task) current() *attempt {
	for _, a := range slices.Backward(t.attempts) {
		if !a.Over {
			return a
		}
	}
	return nil
}

func (in *instance) mode() spot.Mode {
	if in.Spec.OnDemand {
		return spot.OnDemand
	}
	return spot.OnSpot
}
