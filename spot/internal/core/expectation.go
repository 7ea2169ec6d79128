package core

import (
	"time"

	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/spot"
)

// An outset is what a task needs, and the time that it has if there is a deadline.
type outset struct {
	market.Demand
	window time.Duration
}

// An expectation is what a task would first launch on, and what it would cost in all.
type expectation struct {
	demand market.Demand
	pools  []PoolPlan
	cost   float64
}

// window is the time from when the tasks before it are due until a task is.
func (t *task) window() time.Duration {
	if t.job.spec.Deadline == 0 {
		return 0
	}
	from := t.job.now()
	for _, before := range append([]*task{t.laneBefore}, t.needs...) {
		if before != nil && !before.state.Finished() && before.due.After(from) {
			from = before.due
		}
	}
	return t.due.Sub(from).Truncate(time.Second)
}

// expect follows the choice that the controller would make.
func (t *task) expect(from outset) expectation {
	j := t.job
	e := j.expectOn(from.Demand)
	if len(e.pools) == 0 {
		j.whyNoPlacement(from.Demand) // for its warning
	}
	if from.OnDemand || from.Nodes > 1 || len(e.pools) == 0 {
		return e
	}
	s := t.situation(nil, from.Demand)
	s.Open, s.TimeLeft, s.MayProbe = poolsOf(j.site.book.Rank(j.now(), from.Demand)), from.window, false
	d := j.site.book.Choose(j.now(), s)
	from.OnDemand = true
	switch {
	case d.Dear != nil && t.bidForbidsOnDemand(d.Dear):
		j.advise("the job will stop: %s, which is above the bid; %s", t.whyDear(d.Dear), bidRemedy)
	case d.Mode == spot.OnDemand:
		if d.Dear != nil && len(j.events) < maxPlanWarnings {
			j.advise("%s; it will run on demand", t.whyDear(d.Dear))
		}
		return j.expectOn(from.Demand)
	case s.Policy != nil && s.OnDemandPrice > 0:
		share := onDemandShare(s, e.pools[0].ExpectedTime)
		e.cost = (1-share)*e.cost + share*j.expectOn(from.Demand).cost
	}
	return e
}

const maxPlanWarnings = 10

// onDemandShare is the part of the work that must be done on demand for a task to end
// in time, if spot takes so long and shortages are as they have been seen to be.
func onDemandShare(s spot.Situation, onSpot time.Duration) float64 {
	dry := 1.0
	for _, pool := range s.Open {
		if pool.Forecast.Prior {
			dry = 0
		}
		dry *= pool.Forecast.Shortage
	}
	slow, fast := onSpot.Hours()/(1-min(dry, 0.99)), (s.Task.Restart + s.Task.Work).Hours()
	over := slow - (s.TimeLeft - s.Bound.Restart - s.Bound.Checkpoint).Hours()
	return min(1, max(0, over/max(slow-fast, 1e-9)))
}

func (j *job) expectOn(demand market.Demand) expectation {
	e, left := expectation{demand: demand}, demand.Task
	for _, at := range j.site.book.Rank(j.now(), demand) {
		choice, forecast := at.Choice, at.Choice.Forecast
		pool := PoolPlan{
			Market: at.Offer.Market, OnDemand: at.OnDemand, Price: at.Price(), Bid: forecast.BidPrice,
			SafeTime: forecast.SafeTime, Prior: forecast.Prior, ExpectedTime: left.Startup + left.Work,
		}
		if !at.OnDemand {
			left.Notice, left.MissedNotices = choice.Notice, choice.MissedNotices
			pool.ExpectedTime = spot.ExpectedTime(left, forecast, j.spec.CheckpointPolicy)
		}
		pool.ExpectedCost = pool.Price * pool.ExpectedTime.Hours()
		e.pools = append(e.pools, pool)
	}
	if len(e.pools) > 0 {
		e.cost = e.pools[0].ExpectedCost
	}
	return e
}
