package agent

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

// A node of a group never starts its program a second time, since the others
// would be at another step. It ends its attempt, and the controller starts all again.

func (t *attempt) savesTogether() bool { return t.node != nil && t.node.SavesAll }

// borrowsCheckpoint reports whether the attempt starts from another node's checkpoint, whose outputs are not its own.
func (t *attempt) borrowsCheckpoint() bool {
	return t.node != nil && t.node.Rank > 0 && !t.node.SavesAll
}

// awaitGroup returns once every node is ready to start its program.
func (t *attempt) awaitGroup(ctx context.Context) error {
	if t.node == nil {
		return nil
	}
	_, err := t.meeting("start").barrier(ctx, report{})
	return err
}

// yield ends the attempt of a node whose program has exited on our signal.
func (s *supervisor) yield(ctx context.Context) error {
	answered := s.saver.signals.unanswered.IsZero()
	unsaved := !s.saver.keepLastSave(ctx) && !answered
	if unsaved {
		s.warnExitUnsaved()
	}
	s.update(func(status *wire.AttemptStatus) { status.Yielded, status.Unsaved = true, unsaved })
	return errStopped
}

// resultOf returns the manifest of a node's result, or "" if it has none yet.
func (t *attempt) resultOf(ctx context.Context, rank int) (string, error) {
	saved, err := t.agent.store.List(ctx, t.node.Members[rank].Attempt)
	if i := slices.IndexFunc(saved, func(info checkpoint.Info) bool { return info.Result }); i >= 0 {
		return saved[i].Key, nil
	}
	return "", err
}

// watchGroup calls giveUp if the next unfinished node has fallen silent. With
// no controller to stop it, a program could wait for that node for ever.
func (t *attempt) watchGroup(ctx context.Context, giveUp func()) {
	for i := 1; i < len(t.node.Members); i++ {
		rank := (t.node.Rank + i) % len(t.node.Members)
		for result := ""; result == ""; {
			if t.awaitSilence(ctx, rank) != nil {
				return
			}
			var err error
			result, err = t.resultOf(ctx, rank)
			if err == nil && result == "" {
				t.warn("node %d has fallen silent", rank)
				giveUp()
				return
			}
		}
	}
}

// awaitSilence returns once a node's agent has not reported for as long as an idle one would stay.
func (t *attempt) awaitSilence(ctx context.Context, rank int) error {
	for beat, heardAt := int64(-1), time.Now(); ; {
		control := t.agent.latestControl()
		limit := cmp.Or(control.Idle, beforeControl.Idle)
		if err := retry.Sleep(ctx, max(control.Heartbeat, limit/16)); err != nil {
			return err
		}
		status, err := link.ReadStatus(ctx, t.agent.bucket, t.node.Members[rank].Instance)
		// A bucket that fails says nothing about the node.
		if _, unwell := t.agent.failing.Load(writingStatus); err != nil || status.Beat != beat || unwell {
			beat, heardAt = status.Beat, time.Now()
		} else if time.Since(heardAt) > limit {
			return nil
		}
	}
}
