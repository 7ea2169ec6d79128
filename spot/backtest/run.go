package backtest

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/timeline"
)

// A trial is one start of the job, and its outcome under each strategy.
type trial struct {
	start    instant
	outcomes []outcome // nil if the start was dropped
}

// Run replays a job from many starts in each history, under each policy.
//
// Histories with nothing but lifetimes are pooled by provider. The estimator
// learns from their first half, and instances live as drawn from the second.
func Run(ctx context.Context, histories []spot.History, opts Options) (*Report, error) {
	if err := opts.prepare(); err != nil {
		return nil, err
	}
	markets, skipped, err := openMarkets(histories, opts.Replay)
	if err != nil {
		return nil, err
	}
	all, err := strategies(opts, slices.ContainsFunc(markets, (*market).priced))
	if err != nil {
		return nil, err
	}
	if opts.Deadline > 0 && slices.ContainsFunc(markets, func(m *market) bool { return m.later != nil }) {
		// Hindsight needs a record of capacity, and drawn lifetimes are none.
		all = slices.DeleteFunc(all, func(s strategy) bool { return s.pools == byHindsight })
	}
	groups := groupMarkets(markets, opts.Failover)
	trials := make([][]trial, len(groups))
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i, g := range groups {
		workers.Go(func() (err error) {
			trials[i], err = g.replay(ctx, all, opts)
			return err
		})
	}
	if err := workers.Wait(); err != nil {
		return nil, err
	}
	return newReport(groups, trials, all, skipped, opts)
}

func (g *group) replay(ctx context.Context, all []strategy, opts Options) ([]trial, error) {
	for _, m := range g.markets {
		known := m.history
		if m.later != nil {
			known = m.firstHalf()
		}
		if err := m.estimator.Observe(known); err != nil {
			return nil, err
		}
		defer func() { m.estimator = nil }() // its cases can be large
	}
	var trials []trial
	for _, start := range g.starts(opts) {
		t := trial{start: start}
		for i := range all {
			result, finished, err := g.replayJob(ctx, &all[i], start, opts)
			if err != nil {
				return nil, err
			}
			if t.outcomes = append(t.outcomes, result); !finished {
				t.outcomes = nil
				break
			}
		}
		trials = append(trials, t)
	}
	return trials, nil
}

// starts leaves out the times at which a job could not end within the history under any policy.
func (g *group) starts(opts Options) []instant {
	last := g.end - max(opts.Task.Work, opts.Deadline)
	var starts []instant
	for _, start := range opts.Starts {
		t := timeline.At(start)
		if t <= last && !slices.ContainsFunc(g.markets, func(m *market) bool { return t < m.line.Start(0) }) {
			starts = append(starts, t)
		}
	}
	for t := g.from; t <= last && len(opts.Starts) == 0; t += opts.Every {
		starts = append(starts, t)
	}
	return starts
}

func (g *group) replayJob(ctx context.Context, s *strategy, start instant, opts Options) (_ outcome, finished bool, err error) {
	if s.pools == byHindsight && opts.Deadline > 0 {
		return optimum(g, opts.Task, start, opts.Deadline), true, ctx.Err()
	}
	j := &job{
		strategy: s, group: g, deadline: start + opts.Deadline, now: start, task: opts.Task,
		draws: rand.New(rand.NewPCG(opts.Seed, uint64(start))), // the same for every strategy
	}
	if s.blind {
		if j.own, err = opts.NewEstimator(); err != nil {
			return outcome{}, false, err
		}
	}
	finished = j.run(ctx)
	return j.outcome, finished, ctx.Err()
}
