package spot

import (
	"math"
	"time"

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
	limit  limit // counted from age
	// These are as in Forecast.
	drift, shortage float64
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
	relatives := m.relatives(q.Market)
	mm := m.lock(q.Market)
	defer mm.mu.Unlock()
	q.Now = mm.now(q)
	now, prior := timeline.At(q.Now), m.prior(mm)
	rate := prior.rate()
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
		s := stateAt(&mm.line, mm.line.Index(now), min(now, mm.end()), bid) // time unobserved is not calm
		s.hourOfWeek = hourOfWeek(now)
		e = m.fromLaunches(mm, base, s, now, 1)
		e.addRate(mm.unexplainedRate(now, rate))
		risk = m.calibrate(mm, base, now)
	} else {
		e = newSurvey(q, now, launched, mm.sighted(), relatives).estimate(prior, m.weigher(state{}, launched), hourOfWeek(launched))
		rate = max(prior.published, prior.assumed)
	}
	f.Curve, f.SafeTime = e.hazards.curve(e.weight+1, e.age, e.limit), e.safeTime(risk)
	f.PriceDrift, f.Shortage = e.drift, e.shortage
	f.MeanLifetime, f.Cases, f.Prior = fromMinutes((e.lived+1/rate)/(e.deaths+1)), e.cases, e.prior
	return f
}

// Week returns the safe time of a launch by day of the week, from Sunday, and
// hour of the day in UTC, as known at the query's Now. It compares cases by day
// and hour alone and is not calibrated, so it shows when a market is calm, but
// promises less than Forecast does.
func (m *Model) Week(q Query) (safe [7][24]time.Duration) {
	relatives := m.relatives(q.Market)
	mm := m.lock(q.Market)
	defer mm.mu.Unlock()
	q.Now = mm.now(q)
	now, prior := timeline.At(q.Now), m.prior(mm)
	base, _ := mm.casesFor(q, now, now)
	seen := newSurvey(Query{}, now, now, mm.sighted(), relatives)
	for hour := range uint8(hoursPerWeek) {
		var e estimate
		if base != nil {
			var alike *evidence
			e, alike = base.tally(state{}, now, mm.end(), prior.rate(), func(past state, _ timeline.Instant) float64 { return likeInTime(hour, past.hourOfWeek) }, 1)
			e.hazards = alike.shrink(e.hazards, 1, smoothing)
		} else {
			e = seen.estimate(prior, nil, hour)
		}
		safe[hour/24][hour%24] = e.safeTime(-math.Log(m.opts.Confidence))
	}
	return safe
}

func (m *Model) prior(mm *marketModel) prior {
	bounded := func(rate float64) float64 { return min(1, max(rate, 1/longestHistory.Minutes())) }
	p := prior{assumed: bounded(1 / m.opts.PriorLifetime.Minutes())}
	if mm.rate.Per > 0 {
		p.published = bounded(-math.Log1p(-min(mm.rate.Fraction, 0.99)) / mm.rate.Per.Minutes())
	}
	return p
}

// safeTime is the whole minutes, at most a day, in which the hazards sum to no more than risk.
func (e *estimate) safeTime(risk float64) time.Duration {
	minutes := e.hazards.reach(e.hazards.cumulative(e.age)+risk) - e.age
	if e.limit.share > 0 {
		minutes = min(minutes, e.limit.age)
	}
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
// launches that are like it. These are nil if the market's series cannot tell when it ends.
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
