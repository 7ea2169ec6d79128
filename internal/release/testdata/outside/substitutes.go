package main

import (
	"context"
	"sync"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/planner"
	"github.com/tenure/tenure/protocol"
	"github.com/tenure/tenure/sched/eco"
	"github.com/tenure/tenure/sched/workflow"
	"github.com/tenure/tenure/spot"
)

var used sync.Map

// Nothing is embedded here, so each type shows that its interface can be written from scratch.

type estimator struct{}

func (estimator) Observe(spot.History) error              { return nil }
func (estimator) Retain(spot.Market, spot.Lifetime)       {}
func (estimator) Seed(spot.Market, spot.InterruptionRate) {}
func (estimator) Forecast(spot.Query) spot.Forecast {
	used.Store("estimator", true)
	return spot.Forecast{MeanLifetime: time.Hour}
}

type similarity struct{}

func (similarity) Compare(_, _ spot.Case) float64 {
	used.Store("similarity", true)
	return 1
}

type halfway struct{}

func (halfway) Schedule(t spot.Task, _ spot.Forecast) []time.Duration {
	used.Store("checkpoint policy", true)
	return []time.Duration{t.Work / 2}
}

type twice struct{}

func (twice) Resubmit(planned, _ int) int { return planned }
func (twice) Replicas(_ context.Context, g *workflow.Graph, _ workflow.Platform) ([]int, error) {
	used.Store("replication policy", true)
	copies := make([]int, g.Len())
	for i := range copies {
		copies[i] = 2
	}
	return copies, nil
}

type provider struct{ inner drivers.Provider }

func (p provider) Name() string   { return p.inner.Name() }
func (p provider) HasAgent() bool { return true }
func (p provider) Offers(ctx context.Context, need drivers.Resources) ([]drivers.Offer, error) {
	return p.inner.Offers(ctx, need)
}
func (p provider) Launch(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	used.Store("provider", true)
	return p.inner.Launch(ctx, spec)
}
func (p provider) Get(ctx context.Context, id string) (drivers.Instance, error) {
	return p.inner.Get(ctx, id)
}
func (p provider) List(ctx context.Context, tags map[string]string) ([]drivers.Instance, error) {
	return p.inner.List(ctx, tags)
}
func (p provider) Terminate(ctx context.Context, id string) error { return p.inner.Terminate(ctx, id) }

type replanner struct{}

func (replanner) Plan(ctx context.Context, t *protocol.Topology, current, target protocol.Configuration) (*planner.Plan, error) {
	used.Store("planner", true)
	return planner.New(planner.Options{}).Plan(ctx, t, current, target)
}

type refuser struct{}

func (refuser) Release(time.Time, string) ([]eco.Action, error) { return nil, nil }
func (refuser) Place(time.Time, eco.VM) (eco.Placement, error) {
	used.Store("placer", true)
	return eco.Placement{}, &eco.RejectedError{Reason: eco.TooLarge}
}
