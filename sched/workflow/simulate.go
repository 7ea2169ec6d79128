package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	defaultRuns = 1000
	maxRuns     = 10_000_000
)

// ErrUnreachable is wrapped by ProposeDeadline's error when too few runs succeed at all.
var ErrUnreachable = errors.New("no deadline can be met with that probability")

// SimulateOptions configures Simulate.
type SimulateOptions struct {
	// Policy is ReplicateLast with this MaxResubmissions if nil. Under a Deadline, where
	// time is worth waste, it is then a Monitor's default: ResubmissionImpact.
	Policy ReplicationPolicy
	// Scheduler is Refined if nil.
	Scheduler Scheduler
	// MaxResubmissions (resmax) is how often a task is resubmitted before the workflow fails. Zero means 3; negative, never.
	MaxResubmissions int
	// Deadline, if set, has a Monitor reschedule each run that falls behind.
	Deadline time.Duration
	// Runs is the number of independent runs. Zero means 1000.
	Runs int
	Seed uint64
}

// A Run is the outcome of one simulated execution.
type Run struct {
	// Succeeded is false if a task used up its resubmissions, which ends the run.
	Succeeded bool
	// Elapsed is the time to the end, either way.
	Elapsed time.Duration
	// Waste is the processor time of failed and cancelled copies.
	Waste                      time.Duration
	Resubmissions, Reschedules int
}

// A Simulation is the outcome of many runs of one plan.
type Simulation struct {
	// Planned is the makespan without failures.
	Planned time.Duration
	Runs    []Run
}

// Simulate executes a workflow many times under failures. Each processor works
// through its slots in order, as early as their inputs allow. The first copy
// of a task to finish cancels the others; when all fail, the task is resubmitted
// ahead of other work. When a processor goes down or comes back, what has not
// started is scheduled again. A seed gives every policy the same failures.
// Outputs of finished tasks survive an outage. A task whose allowed processors are all down waits.
func Simulate(ctx context.Context, g *Graph, p Platform, failures Failures, opts SimulateOptions) (Simulation, error) {
	if opts.Runs < 0 || opts.Runs > maxRuns {
		return Simulation{}, invalid("the number of runs must be between 1 and %d", maxRuns)
	}
	source, err := newFailureSource(failures, len(p.Processors))
	if err != nil {
		return Simulation{}, err
	}
	resubmissions := resubmissionLimit(opts.MaxResubmissions)
	if opts.Policy == nil && opts.Deadline == 0 {
		opts.Policy = ReplicateLast{MaxResubmissions: opts.MaxResubmissions}
	}
	planning := MonitorOptions{Deadline: opts.Deadline, Policy: opts.Policy, Scheduler: opts.Scheduler}
	monitor, err := NewMonitor(ctx, g, p, planning.withDefaults(opts.MaxResubmissions))
	if err != nil {
		return Simulation{}, err
	}
	result := Simulation{Planned: monitor.schedule.Makespan, Runs: make([]Run, cmp.Or(opts.Runs, defaultRuns))}
	for i := range result.Runs {
		e := newExecution(*monitor, source.draw(opts.Seed, i, len(p.Processors)), resubmissions)
		if result.Runs[i], err = e.run(ctx); err != nil {
			return Simulation{}, err
		}
	}
	return result, nil
}

// SuccessRate returns the share of runs in which every task completed.
func (s Simulation) SuccessRate() float64 { return s.ShareWithin(math.MaxInt64) }

// ShareWithin returns the share of runs that succeeded by the deadline.
func (s Simulation) ShareWithin(deadline time.Duration) float64 {
	met := 0
	for _, run := range s.Runs {
		if run.Succeeded && run.Elapsed <= deadline {
			met++
		}
	}
	return float64(met) / float64(max(len(s.Runs), 1))
}

// MeanMakespan returns the mean time of the runs that succeeded, or 0 if none did.
func (s Simulation) MeanMakespan() time.Duration { return mean(s.makespans()) }

// MeanWaste returns the mean waste of all runs.
func (s Simulation) MeanWaste() time.Duration {
	waste := make([]time.Duration, len(s.Runs))
	for i, run := range s.Runs {
		waste[i] = run.Waste
	}
	return mean(waste)
}

// ProposeDeadline returns the earliest deadline that the given share of the
// runs met, such as 0.9. A run that failed meets none.
func (s Simulation) ProposeDeadline(probability float64) (time.Duration, error) {
	if !(probability > 0 && probability <= 1) {
		return 0, invalid("the probability %v is not above 0 and at most 1", probability)
	}
	makespans := s.makespans()
	needed := max(1, int(math.Ceil(probability*float64(len(s.Runs))-1e-9)))
	if needed > len(makespans) {
		return 0, fmt.Errorf("%w: %d of %d runs succeeded", ErrUnreachable, len(makespans), len(s.Runs))
	}
	slices.Sort(makespans)
	return makespans[needed-1], nil
}

func (s Simulation) makespans() (times []time.Duration) {
	for _, run := range s.Runs {
		if run.Succeeded {
			times = append(times, run.Elapsed)
		}
	}
	return times
}

func mean(times []time.Duration) time.Duration {
	total := 0.0
	for _, t := range times {
		total += float64(t)
	}
	return time.Duration(total / float64(max(len(times), 1)))
}
