package runner

import (
	"context"
	"time"

	"github.com/tenure/tenure/spot"
)

// A Plan is what running a job now would be expected to take.
type Plan struct {
	// Tasks is how many have yet to succeed.
	Tasks int `json:"tasks"`
	// ExpectedCost assumes the best pool, or on-demand for a job that asks for
	// that. It leaves out replicas, sharing and what a deadline may add.
	ExpectedCost float64 `json:"expected_cost"`
	OnDemandCost float64 `json:"on_demand_cost"`
	// Task is the first to start. Pools and Checkpoints are for it.
	Task string `json:"task,omitempty"`
	// Pools are in the order in which they would be tried.
	Pools []PoolPlan `json:"pools"`
	// Checkpoints are the amounts of work at which it would be saved in the first pool.
	Checkpoints []time.Duration `json:"checkpoints_ns"`
	Warnings    []string        `json:"warnings,omitempty"`
}

// A PoolPlan is what to expect of one task in one market.
type PoolPlan struct {
	Market   spot.Market   `json:"market"`
	OnDemand bool          `json:"on_demand"`
	Price    float64       `json:"price"`
	Bid      float64       `json:"bid,omitempty"`
	SafeTime time.Duration `json:"safe_time_ns"`
	// Prior is true where the forecast is mostly an assumption.
	Prior        bool          `json:"prior"`
	ExpectedTime time.Duration `json:"expected_time_ns"`
	ExpectedCost float64       `json:"expected_cost"`
}

// Plan makes every check that Run makes, of the credentials and the bucket too, and launches nothing.
func (r *Runner) Plan(ctx context.Context, job Job) (Plan, error) {
	if err := job.Validate(); err != nil {
		return Plan{}, err
	}
	c, err := r.verify(ctx, job)
	if err != nil {
		return Plan{}, err
	}
	defer c.site.close()
	plan := Plan{Pools: []PoolPlan{}, Checkpoints: []time.Duration{}}
	known := map[rankKey][]PoolPlan{}
	for _, t := range c.planner.order {
		if !t.unfinished() {
			continue
		}
		key := rankKey{c.need(t), c.planner.spotTask(t, c.restartCost())}
		if known[key] == nil {
			known[key] = c.planner.expectations(t, key.task)
		}
		if plan.Tasks++; len(known[key]) == 0 {
			continue
		}
		plan.ExpectedCost += known[key][0].ExpectedCost
		if onDemand := c.planner.pools.onDemand(key.need); len(onDemand) > 0 {
			plan.OnDemandCost += onDemand[0].price() * key.task.Work.Hours()
		}
		if plan.Task == "" {
			plan.Task, plan.Pools = t.Name, known[key]
			plan.Checkpoints = append(plan.Checkpoints, c.planner.firstSchedule(t, key.task)...)
		}
	}
	c.adviseOnPlan(plan)
	for _, e := range c.events {
		plan.Warnings = append(plan.Warnings, e.Message)
	}
	return plan, nil
}

func (p *corePlanner) firstPlacements(t *task) []placement {
	return p.openPlacements(t, p.job.OnDemand || !p.pools.anyOpen(p.need(t)))
}

func (p *corePlanner) expectations(t *task, left spot.Task) (pools []PoolPlan) {
	for _, at := range p.firstPlacements(t) {
		forecast := at.choice.Forecast
		pool := PoolPlan{
			Market: at.offer.Market, OnDemand: at.onDemand, Price: at.price(), Bid: forecast.BidPrice,
			SafeTime: forecast.SafeTime, Prior: forecast.Prior, ExpectedTime: left.Startup + left.Work,
		}
		if left.Notice = at.offer.Notice; !at.onDemand {
			pool.ExpectedTime = spot.ExpectedTime(left, forecast, p.policy)
		}
		pool.ExpectedCost = pool.Price * pool.ExpectedTime.Hours()
		pools = append(pools, pool)
	}
	return pools
}

func (p *corePlanner) firstSchedule(t *task, left spot.Task) []time.Duration {
	at := p.firstPlacements(t)[0]
	if at.onDemand || t.spec.CheckpointMode == ModeNone {
		return nil
	}
	left.Notice = at.offer.Notice
	return p.marks(t.saved(), left, at.choice.Forecast).At
}
