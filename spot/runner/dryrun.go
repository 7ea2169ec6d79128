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
	// ExpectedCost assumes the best pool, and on-demand where the job asks for that, spot
	// is dearer, or the deadline calls for it. It leaves out replicas, sharing, disks and transfer.
	ExpectedCost float64 `json:"expected_cost"`
	OnDemandCost float64 `json:"on_demand_cost"`
	// Task is the first to start. Pools and Checkpoints are for it.
	Task string `json:"task,omitempty"`
	// Pools are in the order in which they would be tried.
	Pools []PoolPlan `json:"pools"`
	// Checkpoints are the amounts of work at which it would be saved in the first pool.
	Checkpoints []time.Duration `json:"checkpoints_ns"`
	Warnings    []string        `json:"warnings,omitempty"`
	// Reruns says, with Options.Reuse, which tasks of a job that the state has will run, and why.
	Reruns []Rerun `json:"reruns,omitempty"`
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
	s, err := r.verify(ctx, job, JobOptions{})
	if err != nil {
		return Plan{}, err
	}
	defer s.site.Close()
	reruns, err := s.reruns()
	if err != nil {
		return Plan{}, err
	}
	draft, err := s.draft(ctx, true)
	if err != nil {
		return Plan{}, err
	}
	expected := draft.Plan()
	plan := Plan{
		Tasks: expected.Tasks, ExpectedCost: expected.ExpectedCost, OnDemandCost: expected.OnDemandCost, Task: expected.Task, Reruns: reruns,
		Pools: []PoolPlan{}, Checkpoints: append([]time.Duration{}, expected.Checkpoints...), Warnings: append(s.request.Advice, expected.Warnings...),
	}
	for _, pool := range expected.Pools {
		plan.Pools = append(plan.Pools, PoolPlan(pool))
	}
	return plan, nil
}
