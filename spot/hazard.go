package spot

import (
	"math"
	"sort"

	"github.com/tenure/tenure/survival"
)

// binEdges divides lifetimes, in minutes, into bins that are each about a fifth wider than the last.
// One edge falls on 24 hours, where some clouds end every instance.
var binEdges = func() (edges [bins + 1]float64) {
	for i := 1; i <= bins; i++ {
		edges[i] = max(edges[i-1]+2, math.Round(1440*math.Exp2(float64(i-dayBin)/4)))
	}
	return edges
}()

const bins, dayBin = 48, 32

// binOf returns the bin whose upper edge is the first at or above minutes, or bins if there is none.
func binOf(minutes float64) int { return sort.SearchFloat64s(binEdges[1:], minutes) }

// A lifeTable sums weighted lifetimes by the bin in which they end. One that
// is watched only from some age on has that age added with a negative weight.
type lifeTable [bins + 1]struct {
	deaths, exits float64
	lived         float64 // the sum of the lifetimes
}

func (t *lifeTable) add(bin int, minutes, weight float64, died bool) {
	row := &t[bin]
	row.exits += weight
	row.lived += weight * minutes
	if died {
		row.deaths += weight
	}
}

// evidence is the deaths in each bin, and the minutes lived in it.
type evidence struct{ deaths, exposure [bins]float64 }

// evidence sums a table whose lifetimes began spacing minutes apart, or were
// independent if that is 0. Overlapping ones see the same revocation many
// times, and it must count once.
func (t *lifeTable) evidence(spacing float64) *evidence {
	var e evidence
	longer := t[bins].exits
	for i := bins - 1; i >= 0; i-- {
		width, share := binEdges[i+1]-binEdges[i], 1.0
		if spacing > 0 {
			share = spacing / width / smoothingMass
		}
		e.deaths[i] = share * t[i].deaths
		e.exposure[i] = share * max(0, longer*width+t[i].lived-t[i].exits*binEdges[i])
		longer += t[i].exits
	}
	return &e
}

// hazards are the revocations per minute in each bin.
type hazards [bins]float64

// Each bin's evidence counts in the next by a factor of smoothing, and so on outwards.
const (
	smoothing     = 0.75
	smoothingMass = (1 + smoothing) / (1 - smoothing)
)

func constantHazards(rate float64) *hazards {
	var h hazards
	for i := range h {
		h[i] = rate
	}
	return &h
}

// shrink returns the hazards that e shows, drawn towards prior as if that rested on strength revocations.
func (e *evidence) shrink(prior *hazards, strength, smoothing float64) *hazards {
	var seen, expected [bins]float64
	var seenSum, expectedSum float64
	for i := range bins {
		seenSum, expectedSum = smoothing*seenSum+e.deaths[i], smoothing*expectedSum+e.exposure[i]*prior[i]
		seen[i], expected[i] = seenSum, expectedSum
	}
	var h hazards
	seenSum, expectedSum = 0, 0
	for i := bins - 1; i >= 0; i-- {
		h[i] = prior[i] * (seen[i] + seenSum + strength) / (expected[i] + expectedSum + strength)
		seenSum, expectedSum = smoothing*(seenSum+e.deaths[i]), smoothing*(expectedSum+e.exposure[i]*prior[i])
	}
	return &h
}

// totals returns the revocations seen, and those that h expects.
func (e *evidence) totals(h *hazards) (seen, expected float64) {
	for i := range bins {
		seen, expected = seen+e.deaths[i], expected+e.exposure[i]*h[i]
	}
	return seen, expected
}

// atMost scales e down until it is worth no more than so many revocations, seen or expected.
func (e *evidence) atMost(revocations float64, h *hazards) {
	seen, expected := e.totals(h)
	scale := revocations / max(seen, expected, revocations)
	for i := range bins {
		e.deaths[i], e.exposure[i] = scale*e.deaths[i], scale*e.exposure[i]
	}
}

// level is shrink with one factor for all ages. The factor has a gamma
// distribution, whose shape it returns: the revocations that the result rests on.
func (e *evidence) level(prior *hazards, strength float64) (_ *hazards, shape float64) {
	seen, expected := e.totals(prior)
	h := *prior
	for i := range h {
		h[i] *= (seen + strength) / (expected + strength)
	}
	return &h, seen + strength
}

// doubt averages survival, from an age on, over a gamma distribution of the level.
// An instance that has lived long is likelier to be in a quiet market, so the later hazards fall.
func (h *hazards) doubt(age, shape float64) {
	var sum float64
	for i := binOf(age); i < bins; i++ {
		width := binEdges[i+1] - max(age, binEdges[i])
		if step := h[i] * width; step > 0 {
			h[i], sum = shape*math.Log1p(step/(shape+sum))/width, sum+step
		}
	}
}

// cumulative returns the hazard summed over the first minutes.
func (h *hazards) cumulative(minutes float64) float64 {
	var sum float64
	for i := 0; i < bins && binEdges[i] < minutes; i++ {
		sum += h[i] * (min(minutes, binEdges[i+1]) - binEdges[i])
	}
	return sum
}

// reach is the inverse of cumulative.
func (h *hazards) reach(sum float64) float64 {
	for i, rate := range h {
		whole := rate * (binEdges[i+1] - binEdges[i])
		if whole > sum {
			return binEdges[i] + sum/rate
		}
		sum -= whole
	}
	return binEdges[bins]
}

// curve returns the Kaplan-Meier curve, from age on, of size lifetimes that have these hazards. The limit is counted from age.
func (h *hazards) curve(size, age float64, end limit) *survival.Curve {
	// A steep fall gets several steps, so that a line between two stays close to it.
	const steepest, briefest, negligible = 0.5, 1e-3, 1e-6
	s := survival.Sample{Durations: make([]float64, 0, bins+8), Events: make([]bool, 0, bins+8), Weights: make([]float64, 0, bins+8)}
	add := func(t, weight float64, died bool) {
		s.Durations, s.Events, s.Weights = append(s.Durations, t-age), append(s.Events, died), append(s.Weights, weight)
	}
	t, alive := age, 1.0
	for i := binOf(age); i < bins && alive > negligible; {
		next := min(binEdges[i+1], t+max(steepest/h[i], briefest))
		atLimit := end.share > 0 && next >= age+end.age
		if atLimit {
			next = max(t, age+end.age)
		}
		died := -alive * math.Expm1(-h[i]*(next-t))
		add(next, size*died, true)
		t, alive = next, alive-died
		if atLimit {
			add(t+briefest, size*alive*end.share, true)
			t, alive, end = t+briefest, alive*(1-end.share), limit{}
		}
		if t >= binEdges[i+1] {
			i++
		}
	}
	add(t, size*alive, false)
	curve, _ := survival.KaplanMeier(s) // the sample is valid by construction
	return curve
}
