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
		if e.events > 0 {
			s *= survivors[i] / (survivors[i] + e.events)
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

// Given returns the curve of the time that remains to whatever has outlasted
// age: S(age+t) / S(age). Where S(age) is 0 it rests on the rows that entered later.
func (c *Curve) Given(age float64) *Curve {
	first := c.after(age)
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
		var logVariance, hazard, hazardVariance float64
		for i, e := range c.exits {
			n := c.survivors[i] + e.events
			if e.events > 0 {
				logVariance += c.greenwood(i)
				hazard += e.events / n
				hazardVariance += e.events / (n * n)
			}
			if !yield(Step{
				Time: e.time, AtRisk: n, Events: e.events, Censored: e.censored,
				Survival: c.survival[i], StdErr: c.survival[i] * math.Sqrt(logVariance),
				Hazard: hazard, HazardStdErr: math.Sqrt(hazardVariance),
			}) {
				return
			}
		}
	}
}

var z95 = math.Sqrt2 * math.Erfinv(0.95)

// Bounds returns the log-log confidence interval of Survival, for a confidence
// such as 0.95. Both bounds are 1 where Survival is 1, and NaN where it is 0.
func (s Step) Bounds(confidence float64) (lower, upper float64) {
	if s.Survival == 1 {
		return 1, 1
	}
	z := z95
	if confidence != 0.95 {
		z = math.Sqrt2 * math.Erfinv(confidence)
	}
	logS := math.Log(s.Survival)
	x := -z * s.StdErr / (s.Survival * logS)
	if !(x < smallExponent && -logS*x < smallExponent) {
		spread := math.Exp(x)
		return math.Exp(logS * spread), math.Exp(logS / spread)
	}
	// The narrow bounds of a large sample are S times nearly 1, for which a short series is as exact and faster.
	return s.Survival * (1 + smallExpm1(logS*smallExpm1(x))), s.Survival * (1 + smallExpm1(logS*smallExpm1(-x)))
}

const smallExponent = 1.0 / 128

// smallExpm1 is exp(x) - 1, to 1e-18, for x within about smallExponent of 0.
func smallExpm1(x float64) float64 {
	square := x * x
	return x + square*(1.0/2+x*(1.0/6)+square*(1.0/24+x*(1.0/120)+square*(1.0/720)))
}
