package backtest

import (
	"math/rand/v2"
	"slices"
	"time"
)

// A Report compares policies. Each figure is a mean over the jobs of a market, and then over markets.
type Report struct {
	Policies map[string]Result `json:"policies"`
	// Markets has an entry for each history, or with failover for each group of them.
	Markets []MarketReport `json:"markets"`
	Jobs    int            `json:"jobs"`
	// Dropped counts the starts left out for all policies, because one did not finish within the history.
	Dropped int `json:"dropped"`
	// BestFixed is the interval of the policy best-fixed, if that was replayed. 0 is on notices only.
	BestFixed *time.Duration `json:"best_fixed_ns,omitempty"`
	// Skipped says which histories could not be replayed, and why.
	Skipped []string `json:"skipped,omitempty"`
}

// A MarketReport is the part of a Report that comes from one market.
type MarketReport struct {
	Market   string            `json:"market"`
	Jobs     int               `json:"jobs"`
	Policies map[string]Result `json:"policies"`
}

// A Result is what a job took under one policy.
type Result struct {
	// WastePct is the instance time beyond the work, as a percentage of the work. Waiting is not counted.
	WastePct float64 `json:"waste_pct"`
	Cost     float64 `json:"cost"`
	// OnDemandPct is the cost as a percentage of the work's on-demand price.
	OnDemandPct float64 `json:"on_demand_pct"`
	// Hours is the time to completion, waiting included.
	Hours       float64 `json:"hours"`
	Checkpoints float64 `json:"checkpoints"`
	Revocations float64 `json:"revocations"`
	Migrations  float64 `json:"migrations"`
	// OnDemandHours is the part of the instance time that was on demand.
	OnDemandHours float64 `json:"on_demand_hours"`
	// DeadlineMisses is a total, not a mean.
	DeadlineMisses int `json:"deadline_misses"`

	// These 95% confidence intervals are set only in Report.Policies.
	WasteCI Interval `json:"waste_ci,omitzero"`
	CostCI  Interval `json:"cost_ci,omitzero"`
	// ExtraWasteCI is for WastePct less that of the first policy replayed, usually
	// the default. Both meet the same luck, so it is much the narrower test of which is better.
	ExtraWasteCI Interval `json:"extra_waste_ci,omitzero"`

	// These are set only in Report.Policies, for first-job and returning. SafeTimes is for their
	// own launches, and TestSafeTimes for an imaginary one in each market every 65 minutes of a job.
	SafeTimes     Coverage `json:"safe_times,omitzero"`
	TestSafeTimes Coverage `json:"test_safe_times,omitzero"`
}

// An Interval is a confidence interval.
type Interval struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

func (r *Result) add(other Result, weight float64) {
	r.WastePct += weight * other.WastePct
	r.Cost += weight * other.Cost
	r.OnDemandPct += weight * other.OnDemandPct
	r.Hours += weight * other.Hours
	r.Checkpoints += weight * other.Checkpoints
	r.Revocations += weight * other.Revocations
	r.Migrations += weight * other.Migrations
	r.OnDemandHours += weight * other.OnDemandHours
	r.DeadlineMisses += other.DeadlineMisses
}

func (o outcome) wastePct(work time.Duration) float64 {
	return 100 * float64(o.billed-work) / float64(work)
}

func (o outcome) result(onDemand float64, opts Options) Result {
	r := Result{
		WastePct: o.wastePct(opts.Task.Work), Cost: o.cost, Hours: o.elapsed.Hours(), OnDemandHours: o.onDemand.Hours(),
		Checkpoints: float64(o.checkpoints), Revocations: float64(o.revocations), Migrations: float64(o.migrations),
	}
	if onDemand > 0 {
		r.OnDemandPct = 100 * o.cost / (onDemand * opts.Task.Work.Hours())
	}
	if opts.Deadline > 0 && o.elapsed > opts.Deadline {
		r.DeadlineMisses = 1
	}
	return r
}

func newReport(groups []*group, trials [][]trial, all []strategy, skipped []string, opts Options) (*Report, error) {
	report := &Report{Policies: map[string]Result{}, Skipped: skipped}
	var kept [][]trial
	for i, g := range groups {
		started := len(trials[i])
		finished := slices.DeleteFunc(trials[i], func(t trial) bool { return t.outcomes == nil })
		report.Jobs, report.Dropped = report.Jobs+len(finished), report.Dropped+started-len(finished)
		if len(finished) == 0 {
			report.Skipped = append(report.Skipped, g.whyNoJob())
			continue
		}
		part := MarketReport{Market: g.name(), Jobs: len(finished), Policies: map[string]Result{}}
		for s := range all {
			var mean Result
			for _, t := range finished {
				mean.add(t.outcomes[s].result(g.onDemand(), opts), 1/float64(len(finished)))
			}
			part.Policies[all[s].name] = mean
		}
		report.Markets, kept = append(report.Markets, part), append(kept, finished)
	}
	if len(kept) == 0 {
		return nil, noHistory(report.Skipped)
	}
	resamples := resample(kept, opts)
	for s := range all {
		var mean Result
		for _, part := range report.Markets {
			mean.add(part.Policies[all[s].name], 1/float64(len(kept)))
		}
		waste := func(t trial) float64 { return t.outcomes[s].wastePct(opts.Task.Work) }
		mean.WasteCI = resamples.interval(waste)
		mean.CostCI = resamples.interval(func(t trial) float64 { return t.outcomes[s].cost })
		mean.ExtraWasteCI = resamples.interval(func(t trial) float64 { return waste(t) - t.outcomes[0].wastePct(opts.Task.Work) })
		var promises, tests []promise
		for _, t := range slices.Concat(kept...) {
			promises, tests = append(promises, t.outcomes[s].promises...), append(tests, t.outcomes[s].tests...)
		}
		mean.SafeTimes, mean.TestSafeTimes = coverage(promises), coverage(tests)
		report.Policies[all[s].name] = mean
	}
	// A policy without a name has no outcomes.
	delete(report.Policies, "")
	for _, part := range report.Markets {
		delete(part.Policies, "")
	}
	return report, nil
}

// A bootstrap is a Bayesian block bootstrap. Jobs that run at about the same time
// share their luck, even across markets, so each block of days gets one random weight.
type bootstrap struct {
	trials  [][]trial
	block   time.Duration
	weights map[instant][]float64 // by block, then by round
}

const bootstrapRounds = 400

func resample(trials [][]trial, opts Options) bootstrap {
	b := bootstrap{trials, max(3*day, 2*opts.Task.Work), map[instant][]float64{}}
	random := rand.New(rand.NewPCG(opts.Seed, 0))
	for _, t := range slices.Concat(trials...) {
		for block := t.start / b.block; len(b.weights[block]) < bootstrapRounds; {
			b.weights[block] = append(b.weights[block], random.ExpFloat64())
		}
	}
	return b
}

func (b bootstrap) interval(measure func(trial) float64) Interval {
	var means [bootstrapRounds]float64
	for _, trials := range b.trials {
		var sums, totals [bootstrapRounds]float64
		for _, t := range trials {
			value := measure(t)
			for round, weight := range b.weights[t.start/b.block] {
				sums[round] += weight * value
				totals[round] += weight
			}
		}
		for round := range means {
			means[round] += sums[round] / totals[round] / float64(len(b.trials))
		}
	}
	slices.Sort(means[:])
	const tail = bootstrapRounds / 40
	return Interval{means[tail], means[bootstrapRounds-1-tail]}
}
