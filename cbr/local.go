package cbr

import "math"

// Equal is 1 for equal values and 0 for others.
func Equal[V comparable](a, b V) float64 {
	if a == b {
		return 1
	}
	return 0
}

// A Kernel is the similarity of two numbers: (1 - distance/Width)^Degree, and 0 from Width on.
type Kernel struct {
	Width float64
	// Degree shapes the fall; 0 means 1, which is linear.
	Degree float64
	// Period, if set, makes the scale circular, as hours are with a period of 24.
	Period float64
}

// Linear falls evenly from 1 to 0 at a distance of width.
func Linear(width float64) Kernel { return Kernel{Width: width} }

// Polynomial is Linear raised to a power.
func Polynomial(width, degree float64) Kernel { return Kernel{Width: width, Degree: degree} }

// Circular is Polynomial on a scale that wraps around at period.
func Circular(period, width, degree float64) Kernel {
	return Kernel{Width: width, Degree: degree, Period: period}
}

// Compare returns the similarity of a and b, which is 0 if either is NaN.
func (k Kernel) Compare(a, b float64) float64 {
	scores := []float64{b}
	k.compareAll(a, scores)
	return scores[0]
}

func (k Kernel) isLinear() bool { return !(k.Period > 0) && (k.Degree == 0 || k.Degree == 1) }

func (k Kernel) perWidth() float64 { return 1 / max(k.Width, 1e-300) }

// falloff is 1 - |distance|*perWidth, or 0 if that is negative or NaN, both of whose bits are above those of 1.
func falloff(distance, perWidth float64) float64 {
	raw := math.Float64bits(1 - float64(math.Abs(distance)*perWidth))
	if raw > math.Float64bits(1) {
		raw = 0
	}
	return math.Float64frombits(raw)
}

// compareAll replaces each value by its similarity to query. A loop for each
// step keeps the common kernels free of branches.
func (k Kernel) compareAll(query float64, values []float64) {
	if k.Period > 0 {
		perPeriod := 1 / k.Period
		for i, x := range values {
			x -= query
			values[i] = x - k.Period*math.RoundToEven(x*perPeriod)
		}
		query = 0
	}
	perWidth := k.perWidth()
	for i, x := range values {
		values[i] = falloff(x-query, perWidth)
	}
	switch k.Degree {
	case 0, 1:
	case 2:
		for i, s := range values {
			values[i] = s * s
		}
	default:
		for i, s := range values {
			values[i] = unit(math.Pow(s, k.Degree))
		}
	}
}

// Table looks pairs up as {query, case}, or failing that the other way round.
// A pair that is not listed is 1 if its values are equal, and otherwise 0.
func Table[V comparable](pairs map[[2]V]float64) func(query, other V) float64 {
	return func(query, other V) float64 {
		if s, ok := pairs[[2]V{query, other}]; ok {
			return s
		}
		if s, ok := pairs[[2]V{other, query}]; ok {
			return s
		}
		return Equal(query, other)
	}
}

// unit confines a similarity to 0..1, and takes NaN for 0.
func unit(s float64) float64 {
	if s > 0 {
		return min(s, 1)
	}
	return 0
}
