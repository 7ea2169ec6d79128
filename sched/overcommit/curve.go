package overcommit

import "math"

// A curve is the time per task a/d + b*d + c at degree d: work that overlaps,
// contention, and work that does not overlap. It is Gunther's scalability law, inverted.
type curve [3]float64

func terms(degree int) [3]float64 { return [3]float64{1 / float64(degree), float64(degree), 1} }

func (c curve) at(degree int) float64 {
	x := terms(degree)
	return c[0]*x[0] + c[1]*x[1] + c[2]*x[2]
}

// fitCurve minimises the relative squared error with no coefficient negative.
// It fails if the error is more than noise explains, as where time falls off a cliff.
func fitCurve(tried []trial, noise float64) (curve, bool) {
	if len(tried) < len(curve{}) {
		return curve{}, false
	}
	var best curve
	least := math.Inf(1)
	for used := 1; used < 1<<len(best); used++ {
		c := leastSquares(tried, used)
		if misfit := c.misfit(tried); min(c[0], c[1], c[2]) >= 0 && misfit < least {
			best, least = c, misfit
		}
	}
	// Three standard deviations above the mean of a chi-squared variable.
	freedom := float64(len(tried) - 2)
	return best, least <= noise*noise*(freedom+3*math.Sqrt(2*freedom))
}

func (c curve) misfit(tried []trial) float64 {
	var sum float64
	for _, t := range tried {
		miss := c.at(t.degree)/t.typical() - 1
		sum += float64(len(t.times)) * miss * miss
	}
	return sum
}

// leastSquares solves the normal equations for the terms whose bits are set in used.
func leastSquares(tried []trial, used int) curve {
	var rows [3][4]float64
	for _, t := range tried {
		x, y, n := terms(t.degree), t.typical(), float64(len(t.times))
		for i := range x {
			for j := range x {
				rows[i][j] += n * x[i] * x[j] / (y * y)
			}
			rows[i][3] += n * x[i] / y
		}
	}
	for i := range rows {
		if used&(1<<i) == 0 {
			rows[i] = [4]float64{}
			rows[i][i] = 1
		}
	}
	for i := range rows {
		for j := range rows {
			if j == i {
				continue
			}
			factor := rows[j][i] / rows[i][i]
			for k := range rows[j] {
				rows[j][k] -= factor * rows[i][k]
			}
		}
	}
	return curve{rows[0][3] / rows[0][0], rows[1][3] / rows[1][1], rows[2][3] / rows[2][2]}
}
