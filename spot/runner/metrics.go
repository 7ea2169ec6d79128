package runner

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
)

type metrics struct {
	events     metric.Int64Counter
	tasks      metric.Int64Gauge
	cost, done metric.Float64Gauge
}

func newMetrics(provider metric.MeterProvider) (*metrics, error) {
	if provider == nil {
		provider = noop.NewMeterProvider()
	}
	meter := provider.Meter("github.com/tenure/tenure/spot/runner")
	var m metrics
	var errs [4]error
	m.events, errs[0] = meter.Int64Counter("tenure.events", metric.WithDescription("Launches, revocations, checkpoints and other events, by kind and market"))
	m.tasks, errs[1] = meter.Int64Gauge("tenure.tasks", metric.WithDescription("Tasks, by state"))
	m.cost, errs[2] = meter.Float64Gauge("tenure.cost", metric.WithDescription("Instance time at the providers' prices"))
	m.done, errs[3] = meter.Float64Gauge("tenure.done", metric.WithDescription("The share of the estimated work that is done"), metric.WithUnit("1"))
	return &m, errors.Join(errs[:]...)
}

func (m *metrics) count(ctx context.Context, e Event) {
	m.events.Add(ctx, 1, metric.WithAttributes(
		attribute.String("job", e.Job), attribute.String("kind", string(e.Kind)), attribute.String("market", e.Market.String())))
}

func (m *metrics) record(ctx context.Context, name string, s Summary) {
	job := attribute.String("job", name)
	m.cost.Record(ctx, s.Cost, metric.WithAttributes(job))
	m.done.Record(ctx, s.Done, metric.WithAttributes(job))
	for state, n := range map[TaskState]int{
		TaskWaiting: s.Tasks - s.Running - s.Succeeded - s.Failed - s.Skipped,
		TaskRunning: s.Running, TaskSucceeded: s.Succeeded, TaskFailed: s.Failed, TaskSkipped: s.Skipped,
	} {
		m.tasks.Record(ctx, int64(n), metric.WithAttributes(job, attribute.String("state", string(state))))
	}
}
