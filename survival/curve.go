package survival

import (
	"iter"
	"math"
	"sort"
)

// A Curve is an estimate of S(t), the probability of lasting longer than t. It
// is a step function that starts at 1 and keeps its last value beyond the last
// observation. A Curve never changes, so it is safe for concurrent use.
type Curve struct {
	exits     []exit
	survivors []float64
	survival  []float64
}

// KaplanMeier estimates S(t) as the product of 1 - d/n over the times up to t,
// where d is the weight of the events there and n the weight at risk.
func KaplanMeier(s Sample) (*Curve, error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	exits := tally(s)
	return newCurve(exits, survivors(s, exits)), nil
}

func newCurve(exits []exit, survivors []float64) *Curve {
	c := &Curve{exits: exits, survivors: survivors, survival: make([]float64, len(exits))}
	s := 1.0
	for i, e := range exits {
		if n := survivors[i] + e.events; n > 0 {
			s *= survivors[i] / n
		}
		c.survival[i] = s
	}
	return c
}

// after is the index of the first exit later than t.
func (c *Curve) after(t float64) int {
	return sort.Search(len(c.exits), func(i int) bool { return c.exits[i].time > t })
}

// At returns S(t), including any drop at t.
func (c *Curve) At(t float64) float64 {
	if i := c.after(t); i > 0 {
		return c.survival[i-1]
	}
	return 1
}

// End returns the time of the last step, beyond which nothing was observed.
func (c *Curve) End() float64 {
	if len(c.exits) == 0 {
		return 0
	}
	return c.exits[len(c.exits)-1].time
}

// Given returns the curve of the time that remains to whatever has outlasted
// age: S(age+t) / S(age). Where S(age) is 0 it rests on the rows that entered later.
//
// From End on the sample says nothing, and the result promises nothing: it has one
// step, with nobody at risk, and is 0 from time 0. To look further, use FitWeibull.
func (c *Curve) Given(age float64) *Curve {
	first := c.after(age)
	if first == len(c.exits) {
		return &Curve{exits: []exit{{}}, survivors: []float64{0}, survival: []float64{0}}
	}
	exits := make([]exit, len(c.exits)-first)
	for i, e := range c.exits[first:] {
		exits[i] = exit{e.time - age, e.events, e.censored}
	}
	return newCurve(exits, c.survivors[first:])
}

// quantileSlack lets a product that should be exactly 1-p count as reaching it.
const quantileSlack = 1e-9

// Quantile returns the first time at which S is at most 1-p, and false if it
// never is. With p uniform on (0, 1) this draws a lifetime from the curve.
func (c *Curve) Quantile(p float64) (float64, bool) {
	i := sort.Search(len(c.exits), func(i int) bool { return c.survival[i] <= 1-p+quantileSlack })
	if i == len(c.exits) {
		return 0, false
	}
	return c.exits[i].time, true
}

// RestrictedMean returns the area under S from 0 to horizon, which is the
// expected time lived within it, and that estimate's standard error.
func (c *Curve) RestrictedMean(horizon float64) (mean, stdErr float64) {
	var variance float64
	end := max(horizon, 0)
	for i := c.after(end) - 1; i >= 0; i-- {
		if c.survival[i] > 0 {
			mean += c.survival[i] * (end - c.exits[i].time)
			variance += mean * mean * c.greenwood(i)
		}
		end = c.exits[i].time
	}
	return mean + end, math.Sqrt(variance)
}

// greenwood is exit i's term in the variance of log S.
func (c *Curve) greenwood(i int) float64 {
	d := c.exits[i].events
	if d == 0 {
		return 0
	}
	return d / ((c.survivors[i] + d) * c.survivors[i])
}

// A Step is the estimate at one time of exit. Counts are sums of weights.
type Step struct {
	Time                     float64
	AtRisk, Events, Censored float64
	// Survival includes the drop at Time. StdErr is Greenwood's, and NaN where Survival is 0.
	Survival, StdErr float64
	// Hazard is the Nelson-Aalen cumulative hazard, the sum of d/n.
	Hazard, HazardStdErr float64
}

// Steps yields the estimate at every distinct duration, in ascending order.
func (c *Curve) Steps() iter.Seq[Step] {
	return func(yield func(Step) bool) {
		// Working a batch ahead keeps the caller from waiting for each step's divisions and roots.
		var batch [32]Step
		var sums stepSums
		for first := 0; first < len(c.exits); first += len(batch) {
			steps := batch[:min(len(batch), len(c.exits)-first)]
			sums = c.fill(steps, first, sums)
			for i := range steps {
				if !yield(steps[i]) {
					return
				}
			}
		}
	}
}

// stepSums are what a step takes over from those before it.
type stepSums struct{ logVariance, hazard, hazardVariance float64 }

// fill computes the steps from index first on.
func (c *Curve) fill(steps []Step, first int, sums stepSums) stepSums {
	exits, survivors, survival := c.exits[first:][:len(steps)], c.survivors[first:][:len(steps)], c.survival[first:][:len(steps)]
	for i, e := range exits {
		n := survivors[i] + e.events
		if n > 0 {
			hazard := e.events / n
			sums.hazard += hazard
			sums.hazardVariance += hazard / n
			sums.logVariance += hazard / survivors[i]
		}
		step := &steps[i]
		step.Time, step.AtRisk, step.Events, step.Censored = e.time, n, e.events, e.censored
		step.Survival, step.StdErr = survival[i], survival[i]*math.Sqrt(sums.logVariance)
		step.Hazard, step.HazardStdErr = sums.hazard, math.Sqrt(sums.hazardVariance)
	}
	return sums
}
