package backtest

import (
	"cmp"
	"context"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/timeline"
)

// A trial is one start of the job, and its outcome under each strategy.
type trial struct {
	start    instant
	outcomes []outcome // nil if the start was dropped
	// contenders are the outcomes of best-fixed at each interval.
	contenders []outcome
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
	all, err := strategies(opts, markets)
	if err != nil {
		return nil, err
	}
	if opts.Deadline > 0 && slices.ContainsFunc(markets, func(m *market) bool { return m.later != nil }) {
		// Hindsight needs a record of capacity, and drawn lifetimes are none.
		all = slices.DeleteFunc(all, func(s strategy) bool { return s.pools == byHindsight })
	}
	groups := groupMarkets(markets, opts.Failover)
	for {
		report, err := replayAll(ctx, groups, all, skipped, opts)
		// A rule that can never finish must not cost the others their figures.
		stuck := slices.IndexFunc(groups, func(g *group) bool { return g.abandoned && g.hopeless != all[0].name })
		if stuck < 0 || ctx.Err() != nil {
			return report, err
		}
		g := groups[stuck]
		all, skipped = slices.DeleteFunc(all, func(s strategy) bool { return s.name == g.hopeless }), append(skipped, g.whyNoJob())
	}
}

func replayAll(ctx context.Context, groups []*group, all []strategy, skipped []string, opts Options) (*Report, error) {
	trials := make([][]trial, len(groups))
	var fixed []strategy
	place := slices.IndexFunc(all, func(s strategy) bool { return s.inHindsight })
	if place >= 0 {
		fixed = contenders(all[place], opts.Task)
	}
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i, g := range groups {
		workers.Go(func() (err error) {
			trials[i], err = g.replay(ctx, all, fixed, &opts)
			return err
		})
	}
	if err := workers.Wait(); err != nil {
		return nil, err
	}
	if place < 0 {
		return newReport(groups, trials, all, skipped, opts)
	}
	interval, found := pickBestFixed(trials, place, fixed, &opts)
	if !found {
		all = slices.Clone(all)
		all[place].name, skipped = "", append(skipped, bestFixed+": no interval ends every job")
	}
	report, err := newReport(groups, trials, all, skipped, opts)
	if err == nil && found {
		report.BestFixed = &interval
	}
	return report, err
}

func (g *group) replay(ctx context.Context, all, fixed []strategy, opts *Options) ([]trial, error) {
	for _, m := range g.markets {
		known := m.history
		if m.later != nil {
			known = m.firstHalf()
		}
		var err error
		if m.estimator, err = opts.NewEstimator(); err == nil {
			err = m.estimator.Observe(known)
		}
		if err != nil {
			return nil, err
		}
		defer func() { m.estimator = nil }() // its cases can be large
	}
	var trials []trial
	g.hopeless, g.abandoned = "", false
	givenUp, eliminated := 0, make([]bool, len(fixed))
	for _, start := range g.starts(opts) {
		t := trial{start: start}
		for i, s := range slices.Concat(all, fixed) {
			if i >= len(all) && eliminated[i-len(all)] {
				t.contenders = append(t.contenders, outcome{ending: hopeless})
				continue
			}
			result, err := g.replayJob(ctx, &s, start, opts)
			if err != nil {
				return nil, err
			}
			if i >= len(all) {
				t.contenders, eliminated[i-len(all)] = append(t.contenders, result), result.ending != finished
				continue
			}
			t.outcomes = append(t.outcomes, result)
			if result.ending == hopeless {
				givenUp++
				g.hopeless = s.name
			}
			if result.ending != finished {
				t.outcomes = nil
				break
			}
		}
		trials = append(trials, t)
		// Drawn lifetimes are alike at every start, so more starts would fare no better.
		if g.markets[0].later != nil && givenUp >= enoughGivenUp && 2*givenUp > len(trials) {
			g.abandoned = true
			return nil, nil
		}
	}
	return trials, nil
}

const enoughGivenUp = 3

// starts leaves out the times at which a job could not end within the history under any policy.
func (g *group) starts(opts *Options) []instant {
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

func (g *group) replayJob(ctx context.Context, s *strategy, start instant, opts *Options) (_ outcome, err error) {
	l := newLedger(g, opts, start)
	switch {
	case s.inHindsight:
		return outcome{}, nil // until pickBestFixed
	case s.pools == byHindsight && opts.Deadline > 0:
		return optimum(g, opts.Task, start, opts.Deadline), ctx.Err()
	case s.user != noUser:
		var memory core.Memory
		if s.user == returning {
			memory, err = g.career.memoryAt(ctx, g, opts, start)
		}
		if err == nil {
			err = runController(ctx, l, cmp.Or[spot.DeadlinePolicy](s.deadlines, spot.KeepSlack{}), start, memory, nil)
		}
	default:
		j := &job{strategy: s, ledger: l, deadline: start + opts.Deadline, now: start, task: opts.Task}
		if s.blind {
			j.own, err = opts.NewEstimator()
		}
		if err == nil {
			j.run(ctx)
		}
	}
	if l.ending == finished && start+l.elapsed > g.end {
		l.ending = outOfHistory
	}
	return l.outcome, cmp.Or(err, ctx.Err())
}
