package spot

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/tenure/tenure/spot/internal/timeline"
)

// A user sees a market only through launches: it has capacity while one of
// their instances lives, and has none when it refuses or revokes one.

// These are in minutes.
const (
	// usualCalm is how long a market is taken to have had capacity if nothing recent says otherwise.
	usualCalm = 150.0
	// longestCalm leaves the bins room for an instance's life.
	longestCalm = 4 * 24 * 60
	// A market that is asked less often than longestDryGap is not known to have stayed dry.
	longestDryGap = 60
	// A market is assumed to be dry for usualShortage of the time, as if that had been seen for shortageWeight.
	usualShortage, shortageWeight, shortageHalfLife = 0.3, 12 * 60, 24 * 60
)

// A watch is what the sightings up to a time say of a market.
type watch struct {
	at timeline.Instant
	// calm is the minutes for which the market has had capacity without a break.
	calm float64
	dry  bool // the last sighting was a refusal or a revocation
	// until is how long the instances launched so far have gone on to live.
	until timeline.Instant
	// upMinutes and dryMinutes are the time seen with and without capacity, fading with age.
	upMinutes, dryMinutes float64
}

// advance returns the watch at a later time, given that the market then has capacity.
func (w watch) advance(t timeline.Instant) watch {
	seen := max(min(w.until, t)-w.at, 0).Minutes()
	gap := (t - w.at).Minutes() - seen
	fade := math.Exp2(-(seen + gap) / shortageHalfLife)
	w.at, w.calm, w.upMinutes, w.dryMinutes = t, min(w.calm+seen, longestCalm), (w.upMinutes+seen)*fade, w.dryMinutes*fade
	if w.dry {
		// It came back at some time in the gap.
		w.dryMinutes += min(gap, longestDryGap) * fade
		gap /= 2
	}
	if w.calm < usualCalm {
		w.calm = usualCalm - (usualCalm-w.calm)*math.Exp(-gap/usualCalm)
	} else {
		w.calm = usualCalm + (w.calm-usualCalm)*w.calm/(w.calm+4*gap)
	}
	return w
}

// A life is a real lifetime, and the market's calm when it began.
type life struct {
	start  timeline.Instant
	lived  time.Duration
	died   bool
	calm   float64
	weight float64
	// share is its part in what the instances that ran beside it saw together.
	share float64
}

// sightings are a market's lifetimes and refusals, in the order of time. They do not change once made.
type sightings struct {
	lives        []life
	watches      []watch // after each launch, revocation and refusal
	firstRefusal timeline.Instant
	overlap      overlap
}

func (mm *marketModel) sighted() *sightings {
	if mm.sightings == nil {
		mm.sightings = newSightings(mm.history)
	}
	return mm.sightings
}

func newSightings(h History) *sightings {
	s := &sightings{lives: make([]life, len(h.Lifetimes)), firstRefusal: timeline.Never}
	type event struct {
		at     timeline.Instant
		launch int // the index of a life, or -1 if the market is dry
	}
	events := make([]event, 0, len(h.Refusals)+2*len(h.Lifetimes))
	for _, t := range h.Refusals {
		events, s.firstRefusal = append(events, event{timeline.At(t), -1}), min(s.firstRefusal, timeline.At(t))
	}
	for i, l := range h.Lifetimes {
		s.lives[i] = life{start: timeline.At(l.Start), lived: l.Duration, died: l.Revoked}
		events = append(events, event{s.lives[i].start, i})
		if l.Revoked {
			events = append(events, event{s.lives[i].start + l.Duration, -1})
		}
	}
	s.overlap = newOverlap(s.lives)
	for i, l := range s.lives {
		s.lives[i].share = s.overlap.share(l)
	}
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.at, b.at) })
	s.watches = make([]watch, 0, len(events))
	for _, e := range events {
		w := s.latest(len(s.watches), e.at)
		if e.launch < 0 {
			w = w.ranDry()
		} else {
			w.dry = false
			s.lives[e.launch].calm, w.until = w.calm, max(w.until, e.at+s.lives[e.launch].lived)
		}
		s.watches = append(s.watches, w)
	}
	return s
}

// refusedAt returns the sightings with one more refusal, or nil if that is not the latest of them.
func (s *sightings) refusedAt(t timeline.Instant) *sightings {
	if s == nil || len(s.watches) == 0 || s.watches[len(s.watches)-1].at >= t {
		return nil
	}
	// Those who still read s see none of what is appended.
	return &sightings{s.lives, append(s.watches, s.latest(len(s.watches), t).ranDry()), min(s.firstRefusal, t), s.overlap}
}

func (w watch) ranDry() watch {
	w.dry, w.calm, w.until = true, 0, w.at
	return w
}

// latest advances the last of the first n watches to t.
func (s *sightings) latest(n int, t timeline.Instant) watch {
	if n == 0 {
		return watch{at: t, until: t, calm: usualCalm}
	}
	return s.watches[n-1].advance(t)
}

// watchAt uses nothing later than now. An instance that has run since launched shows that the market has had capacity.
func (s *sightings) watchAt(launched, now timeline.Instant) watch {
	n := sort.Search(len(s.watches), func(i int) bool { return s.watches[i].at > now })
	if launched >= now {
		return s.latest(n, now)
	}
	if n > 0 {
		launched = max(launched, s.watches[n-1].at)
	}
	w := s.latest(n, launched)
	w.until, w.dry = now, false
	return w.advance(now)
}

// shortage is the share of the coming hours in which launches are expected to be refused.
func (w watch) shortage() float64 {
	return (w.dryMinutes + usualShortage*shortageWeight) / (w.dryMinutes + w.upMinutes + shortageWeight)
}
