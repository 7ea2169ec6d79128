package survival

import "math"

var z95 = math.Sqrt2 * math.Erfinv(0.95)

// Bounds returns the log-log confidence interval of Survival, for a confidence
// such as 0.95. Both bounds are 1 where Survival is 1, and NaN where it is 0.
func (s Step) Bounds(confidence float64) (lower, upper float64) {
	survival, z := s.Survival, z95
	if confidence != 0.95 {
		z = math.Sqrt2 * math.Erfinv(confidence)
	}
	// The bounds are S^exp(±x). The narrow ones of a large sample are S times nearly 1, for which
	// short series are as exact and much faster. margin is -x log S, in which the log cancels.
	margin := z * s.StdErr / survival
	if margin < smallExponent && survival > minNormal && survival < 1 {
		if x := -margin / roughLog(survival); x < smallExponent {
			square := x * x
			even, odd := margin*(1+square*(1.0/6+square*(1.0/120))), margin*x*(1.0/2+square*(1.0/24))
			return survival * smallExp(-even-odd), survival * smallExp(even-odd)
		}
	}
	if survival == 1 {
		return 1, 1
	}
	logS := math.Log(survival)
	spread := math.Exp(-margin / logS)
	return math.Exp(logS * spread), math.Exp(logS / spread)
}

const smallExponent, minNormal = 1.0 / 128, 0x1p-1022

// smallExp is exp(x), to 1e-15, for x within about smallExponent of 0.
func smallExp(x float64) float64 {
	square := x * x
	return 1 + x + square*(1.0/2+x*(1.0/6)+square*(1.0/24+x*(1.0/120)))
}

// A float's exponent and the first logBits of its mantissa pick the nearest number whose log is in logTable.
const (
	logBits     = 7
	droppedBits = 52 - logBits
)

// logTable holds the logs of evenly spaced numbers from 1/2 up to 1.
var logTable = func() (logs [1 << logBits]float64) {
	for i := range logs {
		logs[i] = math.Log(0.5 + 0.5*float64(i)/float64(len(logs)))
	}
	return logs
}()

// roughLog is math.Log to 11 digits, for p from minNormal to 1, in a fraction of the time.
func roughLog(p float64) float64 {
	rounded := (math.Float64bits(p) + 1<<(droppedBits-1)) >> droppedBits
	near := math.Float64frombits(rounded << droppedBits)
	z := (p - near) / (p + near) // log(p/near) is 2 atanh(z)
	return float64(int(rounded>>logBits)-1022)*math.Ln2 + logTable[rounded%(1<<logBits)] + z*(2+z*z*(2.0/3))
}

// QuantileBounds returns a confidence interval for Quantile(p): the times at which the
// lower and the upper of Step.Bounds come down to 1-p (Brookmeyer and Crowley's method).
// One that never does gives +Inf. Where a bound goes up again, the step at which it
// is nearest to 1-p from below counts, as in R.
func (c *Curve) QuantileBounds(p, confidence float64) (lower, upper float64) {
	times, nearest := [2]float64{math.Inf(1), math.Inf(1)}, [2]float64{-1, -1}
	for step := range c.Steps() {
		low, high := step.Bounds(confidence)
		for i, bound := range [2]float64{low, high} {
			if bound <= 1-p+quantileSlack && bound > nearest[i] {
				times[i], nearest[i] = step.Time, bound
			}
		}
	}
	return times[0], times[1]
}
