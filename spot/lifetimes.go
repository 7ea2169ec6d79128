package spot

import (
	"sort"
	"time"

	"github.com/tenure/tenure/cbr"
	"github.com/tenure/tenure/spot/internal/timeline"
)

const (
	// Real lifetimes are scarce, so they are remembered for longer than hypothetical ones.
	lifetimeHalfLife = 30 * day
	maxLifetimes     = 5000
)

// eachLifetime calls f with the latest real lifetimes, as they stood at now.
func (mm *marketModel) eachLifetime(now timeline.Instant, f func(start timeline.Instant, lived time.Duration, died bool, weight float64)) {
	all := mm.history.Lifetimes
	known := sort.Search(len(all), func(i int) bool { return timeline.At(all[i].Start) >= now })
	for _, l := range all[max(0, known-maxLifetimes):known] {
		start := timeline.At(l.Start)
		lived := min(l.Duration, now-start)
		f(start, lived, l.Revoked && lived == l.Duration, cbr.Recency(now-start-lived, lifetimeHalfLife))
	}
}

// fromLifetimes estimates the hazards, by age, of an instance launched at an hour of the week.
func (mm *marketModel) fromLifetimes(now timeline.Instant, prior float64, weigh weigher, hour uint8) estimate {
	var e estimate
	var all, alike lifeTable
	var deaths, lived float64
	mm.eachLifetime(now, func(start timeline.Instant, duration time.Duration, died bool, weight float64) {
		minutes, similarity := duration.Minutes(), likeInTime(hour, hourOfWeek(start))
		if weigh != nil {
			similarity = weigh(state{}, start)
		}
		all.add(binOf(minutes), minutes, weight, died)
		alike.add(binOf(minutes), minutes, weight*similarity, died)
		e.cases, e.lived, e.weight, lived = e.cases+1, e.lived+minutes, e.weight+weight, lived+weight*minutes
		if died {
			e.deaths, deaths = e.deaths+1, deaths+weight
		}
	})
	e.prior = e.cases < enoughLifetimes
	// Each step keeps more detail than the last: one rate, a smooth shape, sharp features such as a 24-hour limit, the time of day.
	const strength = 3
	pooled := all.evidence(0)
	e.hazards = constantHazards((deaths + 1) / (lived + priorExposure(prior, deaths)))
	e.hazards = pooled.shrink(e.hazards, strength, smoothing/2)
	e.hazards = pooled.shrink(e.hazards, strength, 0)
	e.hazards = alike.evidence(0).shrink(e.hazards, 3*strength, smoothing/2)
	e.lived += priorExposure(prior, deaths) - 1/prior
	return e
}

// priorExposure is the minutes of calm that the prior stands for. A published
// rate can stand for months, which a few real revocations must be able to overrule.
func priorExposure(prior, deaths float64) float64 { return 1 / prior / (1 + deaths*deaths) }

// unexplainedRate is the rate of the real revocations that the market's series did
// not foretell, such as for capacity where it has only prices. The others are among its cases already.
func (mm *marketModel) unexplainedRate(now timeline.Instant, prior float64) float64 {
	const clockError = 10 * time.Minute
	var deaths, minutes float64
	line := &mm.line
	mm.eachLifetime(now, func(start timeline.Instant, lived time.Duration, died bool, weight float64) {
		end, launch := start+lived, line.Index(start)
		if launch < 0 || end > mm.end() {
			return
		}
		minutes += weight * lived.Minutes()
		if died && line.Peak(max(launch, line.Index(end-clockError)), line.Index(min(end+clockError, now))) <= line.Price(launch) {
			deaths += weight
		}
	})
	return deaths / (minutes + priorExposure(prior, deaths))
}
