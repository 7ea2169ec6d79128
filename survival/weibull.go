package survival

import (
	"fmt"
	"math"
)

// A Weibull is the curve S(t) = exp(-(t/Scale)^Shape), as fitted to a sample. Unlike
// a Curve it reaches beyond the last observation. A Shape above 1 is wear, one below 1
// is early failure, and 1 is the exponential distribution, whose mean is Scale.
//
// In lifelines Shape is rho_ and Scale is lambda_. R's survreg gives 1/Shape as
// its scale, and log Scale as its intercept.
type Weibull struct {
	Shape float64 `json:"shape"`
	Scale float64 `json:"scale"`
	// The standard errors come from the observed information.
	ShapeStdErr   float64 `json:"shape_std_err"`
	ScaleStdErr   float64 `json:"scale_std_err"`
	LogLikelihood float64 `json:"log_likelihood"`
}

// At returns S(t).
func (w Weibull) At(t float64) float64 { return math.Exp(-math.Pow(max(t, 0)/w.Scale, w.Shape)) }

// Quantile returns the time at which S is 1-p. It is NaN unless p is between 0 and 1.
func (w Weibull) Quantile(p float64) float64 {
	if p < 0 {
		return math.NaN()
	}
	return w.Scale * math.Pow(-math.Log1p(-p), 1/w.Shape)
}

// Mean returns the expected lifetime.
func (w Weibull) Mean() float64 { return w.Scale * math.Gamma(1+1/w.Shape) }

// FitExponential returns the most likely Weibull of Shape 1: its Scale is the time
// observed per event. The sample needs an event, and some time observed.
func FitExponential(s Sample) (Weibull, error) {
	if err := s.validate(); err != nil {
		return Weibull{}, err
	}
	var events, observed float64
	for i, d := range s.Durations {
		events += s.weight(i) * float64(s.eventBit(i))
		observed += s.weight(i) * (d - s.entry(i))
	}
	scale := observed / events
	if scale == 0 || !finiteNonNegative(scale) {
		return Weibull{}, fmt.Errorf("%w: %v events in a time of %v give no rate", ErrInvalid, events, observed)
	}
	return Weibull{Shape: 1, Scale: scale, ScaleStdErr: scale / math.Sqrt(events), LogLikelihood: -events * (math.Log(scale) + 1)}, nil
}

// FitWeibull returns the most likely Weibull. It fails where there is none: with no
// event before the longest duration, with an event at time 0, or with delayed entry
// and a hazard that falls faster than any Weibull's.
func FitWeibull(s Sample) (Weibull, error) {
	if err := s.validate(); err != nil {
		return Weibull{}, err
	}
	l, err := newLikelihood(s)
	if err != nil {
		return Weibull{}, err
	}
	shape, found := l.maximise()
	at := l.at(shape)
	logScale := math.Log(at.exposure/l.events) / shape
	shapeVariance := -1 / (l.events * at.curvature)
	// The scale's variance at a fixed shape, and what the shape's own adds.
	slope := (at.meanLog - logScale) / shape
	logScaleVariance := 1/(l.events*shape*shape) + slope*slope*shapeVariance
	scale := l.longest * math.Exp(logScale)
	w := Weibull{
		Shape: shape, Scale: scale, ShapeStdErr: math.Sqrt(shapeVariance), ScaleStdErr: scale * math.Sqrt(logScaleVariance),
		LogLikelihood: l.events * (math.Log(shape) - math.Log(scale) + (shape-1)*(l.meanEventLog-logScale) - 1),
	}
	if !found || scale == 0 || !finiteNonNegative(w.ScaleStdErr) {
		return Weibull{}, fmt.Errorf("%w: the likelihood has no maximum at any Weibull curve", ErrInvalid)
	}
	return w, nil
}

// A likelihood is a sample as the Weibull's likelihood reads it. Times are logs of
// their ratio to the longest, so that no power of one overflows.
type likelihood struct {
	// terms has each exit with its weight, and each entry with the negative of it.
	terms                         []term
	longest, events, meanEventLog float64
}

type term struct{ logTime, weight float64 }

func newLikelihood(s Sample) (*likelihood, error) {
	l := &likelihood{terms: make([]term, 0, len(s.Durations)+len(s.Entries))}
	for i, d := range s.Durations {
		if s.weight(i) > 0 {
			l.longest = max(l.longest, d)
		}
	}
	logLongest := math.Log(l.longest)
	for i, d := range s.Durations {
		weight := s.weight(i)
		events := weight * float64(s.eventBit(i))
		if d == 0 && events > 0 {
			return nil, fmt.Errorf("%w: row %d has an event at time 0, which no Weibull curve allows", ErrInvalid, i)
		}
		if d == 0 || weight == 0 {
			continue
		}
		logTime := math.Log(d) - logLongest
		l.terms = append(l.terms, term{logTime, weight})
		l.events += events
		l.meanEventLog += events * logTime
		if entry := s.entry(i); entry > 0 {
			l.terms = append(l.terms, term{math.Log(entry) - logLongest, -weight})
		}
	}
	l.meanEventLog /= l.events
	if !(l.meanEventLog < 0) {
		return nil, fmt.Errorf("%w: a Weibull fit needs an event before the longest duration", ErrInvalid)
	}
	return l, nil
}

// A profile is the likelihood at one shape k, with the best scale for it.
type profile struct {
	// exposure is the sum of weight × time^k, and meanLog the mean log of time under those products.
	exposure, meanLog float64
	// score and curvature are the log-likelihood's first two derivatives by k, per event.
	score, curvature float64
}

func (l *likelihood) at(k float64) profile {
	var sum, first, second float64
	for _, t := range l.terms {
		x := t.weight * math.Exp(k*t.logTime)
		sum, first, second = sum+x, first+x*t.logTime, second+x*t.logTime*t.logTime
	}
	mean := first / sum
	return profile{sum, mean, 1/k + l.meanEventLog - mean, -1/(k*k) - (second/sum - mean*mean)}
}

// maximise finds the shape at which the score is 0. The log-likelihood is concave in
// it, so Newton's method converges if it falls back on bisection when it overshoots.
func (l *likelihood) maximise() (shape float64, found bool) {
	const tolerance, maxRounds = 1e-10, 100
	low, high := 1e-4, 1e15
	shape = 1
	for range maxRounds {
		p := l.at(shape)
		next := shape - p.score/p.curvature
		if math.Abs(next-shape) <= tolerance*shape {
			return next, true
		}
		if p.score > 0 {
			low = shape
		} else {
			high = shape
		}
		if !(next > low && next < high) {
			next = math.Sqrt(low * high)
		}
		shape = next
	}
	return shape, false
}
