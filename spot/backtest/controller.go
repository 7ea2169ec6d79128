package backtest

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/fleet"
	markets "github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/checkpoint"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
	"github.com/tenure/tenure/spot/internal/timeline"
)

// These are the runner's pauses on a real cloud: between reads of the bucket, listings of instances, and surveys of prices.
const poll, listingPause, surveyPause = 5 * time.Second, 3 * poll, 5 * time.Minute

// testPause is the time between test launches, which are imaginary.
const testPause = 65 * time.Minute

// A controller is the runner's own core, fleet and market book, with one job on a cloud.
// It skips the polls at which nothing can have changed.
type controller struct {
	*cloud
	core      *core.Core
	site      *fleet.Site
	estimator spot.Estimator
	// state, if set, is where the core's records are kept.
	state *record.Memory
	ended bool
	// surveyed is when it last read the prices, and repriced when one of those changes.
	surveyed, repriced instant
}

// runController replays one job from what a state has learnt.
func runController(ctx context.Context, l *ledger, deadlines spot.DeadlinePolicy, start instant, memory core.Memory, state *record.Memory) (err error) {
	c := &controller{state: state, cloud: &cloud{
		ledger: l, now: start, orders: map[string]wire.Control{},
		saves: saves{work: map[string]time.Duration{}, newest: map[string]checkpoint.Info{}},
	}}
	c.launched = func(m *market, death instant) { c.promise(&l.promises, m, death) }
	if c.estimator, err = l.opts.NewEstimator(); err != nil {
		return err
	}
	if c.site, err = fleet.NewSite([]drivers.Provider{c.cloud}, c.cloud, poll, 3*time.Minute); err != nil {
		return err
	}
	c.site.Now, c.site.Readers = func() fleet.Time { return c.At("") }, 1
	for _, known := range core.OldestFirst(memory.Lifetimes) {
		c.estimator.Retain(known.Market, known.Lifetime)
	}
	c.core = core.New(core.Config{State: "replay", Estimator: c.estimator, Memory: memory, Random: rand.New(rand.NewPCG(0, uint64(start)))})
	inputs := []core.Input{c.job(deadlines)}
	for nextTest := start.Truncate(testPause) + testPause; !c.over(c.now) && ctx.Err() == nil; inputs = nil {
		next, err := c.settle(ctx, inputs)
		if err != nil || c.ended {
			l.elapsed = c.saves.finishedAt - start
			if l.elapsed < 0 {
				l.ending = hopeless
			}
			return err
		}
		for ; nextTest < next; nextTest += testPause {
			c.advance(nextTest)
			c.test()
		}
		c.advance(next)
	}
	return ctx.Err()
}

// At implements core.Clock.
func (c *controller) At(string) fleet.Time {
	now := timeline.Time(c.now)
	return fleet.Time{Wall: now, Market: now}
}

func (c *controller) job(deadlines spot.DeadlinePolicy) core.Loaded {
	t := c.opts.Task
	spec := core.Spec{
		Bag: 1, Like: core.TaskSpec{Work: t.Work, Orders: wire.Attempt{Checkpoint: wire.Checkpoint{Mode: wire.ModeRequest}}},
		Deadline: c.opts.Deadline, DeadlinePolicy: deadlines, Bidding: markets.Bidding{Bid: c.group.markets[0].bid},
		// In a Spec 0 means unknown.
		CheckpointCost: cmp.Or(t.Checkpoint, time.Nanosecond), Restart: cmp.Or(t.Restart, time.Nanosecond),
		MaxInterval: t.MaxInterval, CheckpointPolicy: spot.Optimal{}, Parallel: 1, Failures: 1,
	}
	if t.Checkpoint == 0 {
		spec.CheckpointPolicy = spot.Fixed{}
	}
	request := &core.Request{ID: fmt.Sprint(int64(c.now)), Name: "job", Tasks: 1, Revision: 1, Run: 1, Want: core.WantRun, SubmittedAt: timeline.Time(c.now)}
	return core.Loaded{Stored: core.Stored{Request: request}, Spec: spec, Profile: c.site.Profile}
}

// settle steps the core until every effect is answered, and returns when it must be stepped again.
func (c *controller) settle(ctx context.Context, inputs []core.Input) (next instant, _ error) {
	for first := true; first || len(inputs) > 0; first = false {
		out := c.core.Step(c, inputs...)
		if c.state != nil {
			if err := c.state.Apply(&out.Writes); err != nil {
				return 0, err
			}
		}
		for _, update := range out.Updates {
			c.ended = c.ended || update.Ended
		}
		inputs = nil
		for _, effect := range out.Effects {
			inputs = append(inputs, c.perform(ctx, effect))
		}
	}
	next = min(c.nextNews(), max(c.repriced, c.surveyed+surveyPause), c.now+time.Hour)
	if review := c.core.NextReview(); !review.IsZero() {
		next = min(next, timeline.At(review).Truncate(poll)+poll)
	}
	if c.saves.finishedAt > 0 || c.unheard() {
		next = min(next, c.now+poll)
	}
	return next, nil
}

// unheard reports whether the controller has yet to hear of an instance's start or end.
func (c *controller) unheard() bool {
	for _, held := range c.core.Held(core.SiteAddress{}.Key()) {
		in := c.instance(func(in *instance) bool { return in.ID == held.Spec.ID })
		if held.State == fleet.Booting || in == nil || in.State == drivers.StateEnded {
			return true
		}
	}
	return false
}

func (c *controller) perform(ctx context.Context, effect core.Effect) core.Input {
	switch e := effect.(type) {
	case core.FleetCall:
		return core.FleetReply{Ref: e.Ref, Reply: c.site.Perform(ctx, e.Call)}
	case core.AskMarkets:
		c.surveyed = c.now
		if c.repriced <= c.now {
			c.repriced = c.group.nextPrice(c.now)
		}
		return core.MarketsAsked{Ref: e.Ref, Survey: markets.Ask(ctx, c.site.Drivers, timeline.Time(c.now), e.Question)}
	case core.ListSaved:
		listed := core.SavedListed{Ref: e.Ref}
		if newest, saved := c.saves.newest[e.Prefix]; saved {
			listed.Manifests = []checkpoint.Info{newest}
		}
		return listed
	case core.Prune:
		return core.Pruned{Prune: e, Emptied: e.Over}
	case core.Upload:
		return core.Uploaded{Upload: e}
	}
	panic(fmt.Sprintf("backtest: a job without files or an output folder has the effect %T", effect))
}

// test gives a safe time to an imaginary launch in each market that would take one.
func (c *controller) test() {
	for _, m := range c.group.markets {
		if bid, ok := m.bidAt(c.now); ok && m.later == nil {
			c.promise(&c.tests, m, m.death(c.now, bid))
		}
	}
}

// promise notes the safe time of a launch, unless the history ends first.
func (c *controller) promise(promises *[]promise, m *market, death instant) {
	q := spot.Query{Market: c.nameOf(m), Now: timeline.Time(c.now), OnDemandPrice: c.group.onDemand()}
	if m.auction() {
		q.Bid = m.bid
	}
	if in := c.instance(func(in *instance) bool { return in.market == m && !in.OnDemand && in.State != drivers.StateEnded }); in != nil {
		q.Running, q.RunningFor = 1, c.now-in.launched
	}
	if safe := c.estimator.Forecast(q).SafeTime; c.now+safe <= m.end {
		*promises = append(*promises, promise{q.Now, safe, death-c.now >= safe})
	}
}

// A career is one user's jobs, each begun when the last has ended, from the beginning of a group's history.
type career struct {
	state record.Memory
	// ends has the time at which each job ended, and memories what the state then knew.
	ends     []instant
	memories []core.Memory
}

// memoryAt returns what the jobs that have ended by a time have left in the state.
func (c *career) memoryAt(ctx context.Context, g *group, opts *Options, at instant) (core.Memory, error) {
	if len(c.ends) == 0 {
		c.ends, c.memories = []instant{g.begins()}, []core.Memory{{}}
	}
	for last := len(c.ends) - 1; c.ends[last] < at; last++ {
		l := newLedger(g, opts, c.ends[last])
		if err := runController(ctx, l, spot.KeepSlack{}, c.ends[last], c.memories[last], &c.state); err != nil {
			return core.Memory{}, err
		}
		memory, err := core.LoadMemory(ctx, &c.state)
		if err != nil {
			return core.Memory{}, err
		}
		end := timeline.Never
		if l.ending == finished {
			end = c.ends[last] + l.elapsed + time.Minute // by when its instance is gone
		}
		c.ends, c.memories = append(c.ends, end), append(c.memories, memory)
	}
	last := len(c.ends) - 1
	for last > 0 && c.ends[last] > at {
		last--
	}
	return c.memories[last], nil
}
