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
	// maxBorrowed is how many lifetimes each related market lends.
	maxBorrowed = 200
	// Related markets count as at most mostLent revocations, and as surestLent against a market's own.
	mostLent, surestLent = 30, 2
)

// each calls f with the latest real lifetimes, as they stood at now.
func (s *sightings) each(now timeline.Instant, most int, f func(life)) {
	known := sort.Search(len(s.lives), func(i int) bool { return s.lives[i].start >= now })
	for _, l := range s.lives[max(0, known-most):known] {
		if l.lived > now-l.start {
			l.lived, l.died = now-l.start, false
			l.share = s.overlap.share(l)
		}
		l.weight = cbr.Recency(now-l.start-l.lived, lifetimeHalfLife)
		f(l)
	}
}

// A survey is the real evidence on one query.
type survey struct {
	now, launched timeline.Instant
	// runningSince is the launch of this instance or, if that is earlier, of those that are running.
	runningSince timeline.Instant
	own          *sightings
	relatives    []relative
	// running are the instances that have not ended.
	running []life
	// runsDry is set once the market or a relative has refused a launch. Revocations then
	// come with shortages, so time is counted from the last of those and not from the launch.
	runsDry bool
	limit   limit
}

func newSurvey(q Query, now, launched timeline.Instant, own *sightings, relatives []relative) *survey {
	s := &survey{now: now, launched: launched, runningSince: launched, own: own, relatives: relatives, runsDry: own.firstRefusal <= now}
	for _, r := range relatives {
		s.runsDry = s.runsDry || r.firstRefusal <= now
	}
	addRunning := func(age time.Duration, count int) {
		if age > 0 && count > 0 {
			s.running = append(s.running, life{start: now - age, lived: age, calm: own.watchAt(now-age, now-age).calm, weight: float64(count), share: 1 / float64(count)})
		}
	}
	if q.Running > 0 {
		addRunning(q.RunningFor, q.Running)
		s.runningSince = min(launched, now-q.RunningFor)
	} else {
		addRunning(now-launched, 1)
	}
	s.limit = s.findLimit()
	return s
}

func (s *survey) eachBorrowed(f func(life)) {
	for _, r := range s.relatives {
		r.each(s.now, maxBorrowed, func(l life) {
			l.weight *= r.weight
			f(l)
		})
	}
}

// enter adds a life to a table. An end at the limit says nothing of the risk before it.
func (s *survey) enter(t *lifeTable, l life, weight float64) {
	var from float64
	if s.runsDry {
		from, weight = l.calm, weight*l.share
		t.add(binOf(from), from, -weight, false)
	}
	until := from + l.lived.Minutes()
	t.add(binOf(until), until, weight, l.died && !s.limit.ended(l))
}

// estimate gives the hazards of an instance launched at an hour of the week.
func (s *survey) estimate(p prior, weigh weigher, hour uint8) estimate {
	var e estimate
	var borrowed, all, alike lifeTable
	s.eachBorrowed(func(l life) { s.enter(&borrowed, l, l.weight) })
	s.own.each(s.now, maxLifetimes, func(l life) {
		similarity := likeInTime(hour, hourOfWeek(l.start))
		if weigh != nil {
			similarity = weigh(state{}, l.start)
		}
		s.enter(&all, l, l.weight)
		s.enter(&alike, l, l.weight*similarity)
		e.cases, e.lived, e.weight = e.cases+1, e.lived+l.lived.Minutes(), e.weight+l.weight
		if l.died {
			e.deaths++
		}
	})
	for _, l := range s.running {
		s.enter(&all, l, l.weight)
	}
	e.prior, e.age = e.cases < enoughLifetimes, (s.now - s.launched).Minutes()
	e.limit = s.limit.after(e.age)
	watch, calm := s.own.watchAt(s.runningSince, s.now), usualCalm
	if s.runsDry {
		e.age, calm = watch.calm, 0
	}
	e.shortage = watch.shortage()

	// Each step keeps more detail than the last: the level and the shape in related
	// markets, the same in this one, sharp features, and the time of day.
	strength := 3.0
	if s.runsDry {
		strength = 10 // shortages come in runs, so a few say little of the shape
	}
	lent, pooled := borrowed.evidence(0), all.evidence(0)
	hazards, known := p.hazards(calm), p.strength()
	if len(s.relatives) > 0 {
		lent.atMost(mostLent, hazards)
		hazards, known = lent.level(hazards, known)
		hazards = lent.shrink(hazards, strength, smoothing)
	}
	hazards, known = pooled.level(hazards, min(known, p.strength()+surestLent))
	hazards = pooled.shrink(hazards, strength, smoothing/2)
	hazards = pooled.shrink(hazards, strength, 0)
	e.hazards = alike.evidence(0).shrink(hazards, 3*strength, smoothing/2)
	e.hazards.doubt(e.age, known)
	rate := max(p.published, p.assumed)
	e.lived += priorExposure(rate, e.deaths) - 1/rate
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
	mm.sighted().each(now, maxLifetimes, func(l life) {
		end, launch := l.start+l.lived, line.Index(l.start)
		if launch < 0 || end > mm.end() {
			return
		}
		minutes += l.weight * l.lived.Minutes()
		if l.died && line.Peak(max(launch, line.Index(end-clockError)), line.Index(min(end+clockError, now))) <= line.Price(launch) {
			deaths += l.weight
		}
	})
	return deaths / (minutes + priorExposure(prior, deaths))
}
