package runner

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/core"
)

// Evidence returns what the state's jobs have seen of each market: the lifetimes
// of the instances that have ended, and refusals. It is in the order of the markets' names.
func (r *Runner) Evidence(ctx context.Context) ([]spot.History, error) {
	view, err := r.store.View(ctx)
	if err != nil {
		return nil, err
	}
	lifetimes, lifetimesErr := core.Lifetimes.Intact(ctx, view, core.StateScope)
	evidence, evidenceErr := core.Evidence.Intact(ctx, view, core.StateScope)
	histories := map[spot.Market]spot.History{}
	extend := func(h spot.History, market spot.Market, end time.Time) {
		h.Market, h.End = market, slices.MaxFunc([]time.Time{h.End, end}, time.Time.Compare)
		histories[market] = h
	}
	for _, known := range core.OldestFirst(lifetimes) {
		h := histories[known.Market]
		h.Lifetimes = append(h.Lifetimes, known.Lifetime)
		extend(h, known.Market, known.Lifetime.Start.Add(known.Lifetime.Duration))
	}
	for _, e := range evidence {
		if h := histories[e.Market]; len(e.Refusals) > 0 {
			h.Refusals = e.Refusals
			extend(h, e.Market, slices.MaxFunc(e.Refusals, time.Time.Compare))
		}
	}
	byName := func(a, b spot.History) int { return cmp.Compare(a.Market.String(), b.Market.String()) }
	return slices.SortedFunc(maps.Values(histories), byName), cmp.Or(lifetimesErr, evidenceErr)
}
