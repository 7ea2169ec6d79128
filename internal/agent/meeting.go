package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/bucketerr"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/internal/wire"
)

// A meeting is a series of barriers among the agents of a group. They meet in
// the bucket, each writing only its own object, so they need no port of their own.
type meeting struct {
	attempt *attempt
	name    string
	own     minutes
}

// minutes are what one node has said at the barriers that it has reached.
type minutes struct {
	Reports []report `json:"reports"`
	// Left is set once it will reach no other.
	Left bool `json:"left,omitempty"`
}

// A report is what a node tells the others at a barrier.
type report struct {
	// Checkpoints is the sequence number of its newest manifest.
	Checkpoints int  `json:"checkpoints,omitempty"`
	Saved       bool `json:"saved,omitempty"`
	// Its program has been paused since PausedAt, and its last save counts as complete from SettledAt.
	PausedAt  time.Time `json:"paused_at,omitzero"`
	SettledAt time.Time `json:"settled_at,omitzero"`
}

func allSaved(reports []report) bool {
	return !slices.ContainsFunc(reports, func(r report) bool { return !r.Saved })
}

func (t *attempt) meeting(name string) *meeting { return &meeting{attempt: t, name: name} }

func (m *meeting) key(rank int) string {
	return wire.MeetingKey(m.attempt.node.Members[rank].Attempt, m.name)
}

// barrier waits for every node to reach it, and returns their reports by rank.
func (m *meeting) barrier(ctx context.Context, own report) ([]report, error) {
	node, step := m.attempt.node, len(m.own.Reports)
	m.own.Reports = append(m.own.Reports, own)
	if err := m.publish(ctx); err != nil {
		return nil, err
	}
	reports, began := make([]report, len(node.Members)), time.Now()
	for rank := range reports {
		for theirs := m.own; ; {
			if rank != node.Rank {
				theirs = m.read(ctx, rank)
			}
			if len(theirs.Reports) > step {
				reports[rank] = theirs.Reports[step]
				break
			} else if theirs.Left {
				return nil, fmt.Errorf("node %d has given it up", rank)
			}
			if err := retry.Sleep(ctx, min(time.Millisecond+time.Since(began)/8, m.attempt.agent.latestControl().Poll)); err != nil {
				return nil, err
			}
		}
	}
	return reports, nil
}

// attended reports whether every node has reached the first barrier.
func (m *meeting) attended(ctx context.Context) bool {
	for rank := range m.attempt.node.Members {
		if len(m.read(ctx, rank).Reports) == 0 {
			return false
		}
	}
	return true
}

// read returns empty minutes if there are none yet, or if the bucket fails.
func (m *meeting) read(ctx context.Context, rank int) (theirs minutes) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	data, err := m.attempt.agent.bucket.ReadAll(ctx, m.key(rank))
	if !bucketerr.Missing(err) {
		m.attempt.agent.logFailure("waiting for another node", errors.Join(err, json.Unmarshal(data, &theirs)))
	}
	return theirs
}

func (m *meeting) publish(ctx context.Context) error {
	data, err := json.Marshal(m.own)
	if err != nil {
		return err
	}
	return keepTrying(ctx, func() error {
		err := put(ctx, m.attempt.agent.bucket, m.key(m.attempt.node.Rank), "application/json", data)
		m.attempt.agent.logFailure("telling the other nodes", err)
		return err
	})
}

// leave keeps the others from waiting for this node.
func (m *meeting) leave(ctx context.Context) {
	m.own.Left = true
	_ = m.publish(ctx) // it fails only when the attempt is over, which ends the whole group
}
