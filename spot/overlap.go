package spot

import (
	"cmp"
	"slices"
	"sort"

	"github.com/tenure/tenure/spot/internal/timeline"
)

// A shortage ends all of a market's instances, so n that live side by side are one observation and
// not n. An overlap gives each life its share of that: the mean of 1/n over the life.
type overlap []overlapStep

type overlapStep struct {
	at timeline.Instant
	// alive holds from at on, and sum is the integral of 1/alive up to at, in minutes.
	alive int
	sum   float64
}

func newOverlap(lives []life) overlap {
	o := make(overlap, 0, 2*len(lives))
	for _, l := range lives {
		if l.lived > 0 {
			o = append(o, overlapStep{at: l.start, alive: 1}, overlapStep{at: l.start + l.lived, alive: -1})
		}
	}
	slices.SortFunc(o, func(a, b overlapStep) int { return cmp.Compare(a.at, b.at) })
	for i := 1; i < len(o); i++ {
		o[i].alive += o[i-1].alive
		o[i].sum = o[i-1].sumAt(o[i].at)
	}
	return o
}

func (s overlapStep) sumAt(t timeline.Instant) float64 {
	if s.alive <= 0 {
		return s.sum
	}
	return s.sum + (t-s.at).Minutes()/float64(s.alive)
}

func (o overlap) share(l life) float64 {
	if l.lived <= 0 {
		return 1
	}
	sumAt := func(t timeline.Instant) float64 {
		return o[sort.Search(len(o), func(i int) bool { return o[i].at > t })-1].sumAt(t)
	}
	return (sumAt(l.start+l.lived) - sumAt(l.start)) / l.lived.Minutes()
}
