package spot

import (
	"cmp"
	"slices"
	"time"

	"github.com/tenure/tenure/spot/internal/timeline"
)

// A limit is an age at which a provider ends its instances, such as the 24 hours of Google's preemptible ones.
type limit struct {
	age float64 // in minutes
	// share is the probability that an instance of that age ends there. It is 0 if there is no limit.
	share float64
}

// limitWidth is how far apart, as a share of their age, the ends at one limit may be.
const limitWidth = 0.01

// after returns the limit as an instance of some age sees it.
func (m limit) after(age float64) limit {
	if age > m.age*(1+limitWidth) {
		return limit{}
	}
	return limit{max(m.age-age, 0), m.share}
}

func (m limit) ended(l life) bool {
	return m.share > 0 && l.died && l.lived.Minutes() >= m.age && l.lived.Minutes() <= m.age*(1+limitWidth)
}

// findLimit looks for an age of an hour or more at which most of the instances that reach it end, on several occasions.
func (s *survey) findLimit() limit {
	const occasions = 3
	var long []life
	deaths := 0
	collect := func(l life) {
		if l.lived >= time.Hour {
			long = append(long, l)
			if l.died {
				deaths++
			}
		}
	}
	s.own.each(s.now, maxBorrowed, collect)
	s.eachBorrowed(collect)
	if deaths < occasions {
		return limit{}
	}
	slices.SortFunc(long, func(a, b life) int { return cmp.Compare(b.lived, a.lived) })
	var best limit
	most := 0
	for i, l := range long {
		if !l.died {
			continue
		}
		candidate, first, ended := limit{l.lived.Minutes(), 1}, i, 0
		var hours []timeline.Instant // instances that one shortage ends together are one occasion
		for ; first >= 0 && long[first].lived.Minutes() <= candidate.age*(1+limitWidth); first-- {
			if hour := (long[first].start + long[first].lived) / time.Hour; long[first].died {
				ended++
				if len(hours) < occasions && !slices.Contains(hours, hour) {
					hours = append(hours, hour)
				}
			}
		}
		outlived := first + 1
		if len(hours) >= occasions && ended > 2*outlived && ended > most {
			best, most = limit{candidate.age, float64(ended) / (float64(ended+outlived) + 0.1)}, ended
		}
	}
	return best
}
