package spot

import (
	"math"
	"time"

	"github.com/tenure/tenure/cbr"
	"github.com/tenure/tenure/spot/internal/timeline"
)

const (
	// memory is how far back hypothetical launches count.
	memory = 42 * day
	// With fewer cases than these, a forecast is marked as a prior.
	enoughLaunches, enoughLifetimes = int(day / caseSpacing), 10
)

// An estimate is a forecast before it is turned into a curve.
type estimate struct {
	hazards *hazards
	age     float64 // where the hazards have already got to, in minutes
	// cases, and the revocations and minutes lived among them, unweighted.
	cases         int
	deaths, lived float64
	// weight is how many independent lifetimes the cases are worth.
	weight float64
	prior  bool
	drift  float64 // as in Forecast
}

// A weigher gives the similarity of a past case to the one in question.
type weigher func(past state, start timeline.Instant) float64

func (m *Model) weigher(s state, now timeline.Instant) weigher {
	if m.opts.Similarity == nil {
		return nil
	}
	query := s.describe(now)
	return func(past state, start timeline.Instant) float64 {
		if similarity := m.opts.Similarity.Compare(query, past.describe(start)); similarity > 0 {
			return min(similarity, 1)
		}
		return 0
	}
}

// Forecast implements Estimator.
func (m *Model) Forecast(q Query) Forecast {
	mm := m.lock(q.Market)
	defer mm.mu.Unlock()
	now, prior := timeline.At(q.Now), m.priorRate(mm)
	launched := now
	if !q.Launched.IsZero() {
		launched = min(now, timeline.At(q.Launched))
	}
	var f Forecast
	var e estimate
	risk := -math.Log(m.opts.Confidence)
	base, bid := mm.casesFor(q, launched, now)
	if bid != timeline.NoBid {
		f.BidPrice = bid
	}
	if base != nil {
		e = m.fromLaunches(mm, base, stateAt(&mm.line, mm.line.Index(now), now, bid), now)
		e.addRate(mm.unexplainedRate(now, prior))
		risk = m.calibrate(mm, base, now)
	} else {
		e = mm.fromLifetimes(now, prior, m.weigher(state{}, launched), hourOfWeek(launched))
		e.age = (now - launched).Minutes()
	}
	f.Curve, f.SafeTime = e.hazards.curve(e.weight+1, e.age), e.safeTime(risk)
	f.PriceDrift = e.drift
	f.MeanLifetime, f.Cases, f.Prior = fromMinutes((e.lived+1/prior)/(e.deaths+1)), e.cases, e.prior
	return f
}

// Week returns the safe time of a launch by day of the week, from Sunday, and
// hour of the day in UTC, as known at the query's Now. It compares cases by day
// and hour alone and is not calibrated, so it shows when a market is calm, but
// promises less than Forecast does.
func (m *Model) Week(q Query) (safe [7][24]time.Duration) {
	mm := m.lock(q.Market)
	defer mm.mu.Unlock()
	now, prior := timeline.At(q.Now), m.priorRate(mm)
	base, _ := mm.casesFor(q, now, now)
	for hour := range uint8(7 * 24) {
		var e estimate
		if base != nil {
			var alike *evidence
			e, alike = base.tally(state{}, now, mm.end(), prior, func(past state, _ timeline.Instant) float64 { return likeInTime(hour, past.hourOfWeek) })
			e.hazards = alike.shrink(e.hazards, 1, smoothing)
		} else {
			e = mm.fromLifetimes(now, prior, nil, hour)
		}
		safe[hour/24][hour%24] = e.safeTime(-math.Log(m.opts.Confidence))
	}
	return safe
}

// priorRate is the revocations per minute to assume without cases.
func (m *Model) priorRate(mm *marketModel) float64 {
	if mm.rate.Per > 0 {
		return -math.Log1p(-min(mm.rate.Fraction, 0.99)) / mm.rate.Per.Minutes()
	}
	return 1 / m.opts.PriorLifetime.Minutes()
}

// safeTime is the whole minutes, at most a day, in which the hazards sum to no more than risk.
func (e *estimate) safeTime(risk float64) time.Duration {
	minutes := e.hazards.reach(e.hazards.cumulative(e.age)+risk) - e.age
	return time.Duration(max(0, min(minutes, day.Minutes()))) * time.Minute
}

func (e *estimate) addRate(rate float64) {
	for i := range e.hazards {
		e.hazards[i] += rate
	}
	e.deaths += rate * e.lived
}

// headrooms are the multiples of the price whose launches stand in for a running instance.
var headrooms = []float64{1, 1.02, 1.05, 1.1, 1.15, 1.22, 1.35, 1.6, 2, 3, 5, 10}

// casesFor returns the bid of the instance in question, and the hypothetical
// launches that are like it. These are nil if the market's series cannot tell its fate.
func (mm *marketModel) casesFor(q Query, launched, now timeline.Instant) (*caseBase, float64) {
	line, rule := &mm.line, q.Bid.resolve(q.OnDemandPrice)
	if line.Index(now) < 0 {
		return nil, timeline.NoBid
	}
	at := max(launched, line.Start(0))
	bid := rule.at(line, line.Index(at), at)
	if bid == timeline.NoBid {
		if states := mm.history.Availability; len(states) == 0 || states[0].Time.After(q.Now) {
			return nil, bid
		}
		rule = Bid{}
	} else if launched < now {
		// The price has moved since the launch. What counts is how far the bid is above it now.
		rule = Bid{kind: bidMultiple, amount: 1}
		for _, headroom := range headrooms {
			if headroom*line.Price(line.Index(now)) <= 1.01*bid {
				rule.amount = headroom
			}
		}
	}
	if base := mm.cases(rule); len(base.recent(now, memory)) >= enoughLaunches {
		return base, bid
	}
	return nil, bid
}

// recency is the weight of a launch by its age in spacings. The last day
// tells of the market's mood, and the weeks before of its habits.
var recency = func() (weights [memory/caseSpacing + 1]float64) {
	for i := range weights {
		age := time.Duration(i) * caseSpacing
		weights[i] = 0.6*cbr.Recency(age, day) + 0.4*cbr.Recency(age, 12*day)
	}
	return weights
}()

// tally returns the estimate from all the recent launches, and the evidence of
// those that are like s, or that weigh favours if it is not nil. A launch that
// had not died by now, or by the end of what is known, is censored there.
func (b *caseBase) tally(s state, now, end timeline.Instant, prior float64, weigh weigher) (estimate, *evidence) {
	var all, alike lifeTable
	var drift, priced float64
	launches := b.recent(now, memory)
	e := estimate{cases: len(launches)}
	for i := range launches {
		l := &launches[i]
		lived, died := min(l.death, now, end)-l.start, l.death <= now
		bin, minutes := int(l.bin), float64(lived)*(1/float64(time.Minute))
		if e.lived += minutes; died {
			e.deaths++
		} else {
			bin = binOf(minutes)
		}
		weight := recency[(now-l.start)/caseSpacing]
		all.add(bin, minutes, weight, died)
		if weigh == nil {
			weight *= s.likeness(l.state)
		} else {
			weight *= weigh(l.state, l.start)
		}
		alike.add(bin, minutes, weight, died)
		e.weight += weight
		if span := min(lived, driftSpan); died || span == driftSpan {
			weight *= float64(span)
			drift, priced = drift+weight*float64(l.drift), priced+weight
		}
	}
	e.drift = drift / (priced + float64(driftSpan))
	e.hazards = all.evidence(caseSpacing.Minutes()).shrink(constantHazards(prior), 1, smoothing)
	return e, alike.evidence(caseSpacing.Minutes())
}

// fromLaunches shrinks the hazards of similar launches towards those of all launches.
func (m *Model) fromLaunches(mm *marketModel, base *caseBase, s state, now timeline.Instant) estimate {
	e, alike := base.tally(s, now, mm.end(), m.priorRate(mm), m.weigher(s, now))
	// Where few cases are similar, go half by the rule that the longer a calm has lasted, the longer it will.
	// The strength is small because the weights of similar cases are.
	const calmRisk, calmOffset, pooledStrength = 2, 15, 0.1
	calm := unscale(s.calm) * calmUnit.Minutes()
	for i, pooled := range e.hazards {
		e.hazards[i] = math.Sqrt(pooled * calmRisk / (calm + calmOffset + binEdges[i]))
	}
	e.hazards = alike.shrink(e.hazards, pooledStrength, smoothing)
	return e
}
