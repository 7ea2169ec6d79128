package spot

import (
	"slices"
	"sort"
	"time"

	"github.com/tenure/tenure/spot/internal/timeline"
)

// caseSpacing is the time between hypothetical launches. It shares no factor
// with an hour, so the launches meet every minute of the clock.
const caseSpacing = 13 * time.Minute

// A launch is a case: the state of the market at one time, and what became of an instance launched then.
type launch struct {
	start, death timeline.Instant // death is Never while it lives
	bid          float64
	// surprise is the hazard that its own forecast had summed by its death, and rough
	// is the same from a sample of the cases. Each is 0 until it is needed.
	surprise, rough float32
	// drift is the mean price of its first driftSpan over the price at launch, less 1.
	drift float32
	state state
	bin   uint8 // of its lifetime, once it has died
}

// A caseBase holds a market's hypothetical launches with one bid, oldest first.
type caseBase struct {
	bid      Bid
	launches []launch
	next     timeline.Instant // the first launch time not yet tried
	alive    []int            // the launches that have not died in the steps seen
	steps    int              // how many steps those are
}

// maxBases bounds the memory of a market that is asked about ever new bids.
const maxBases = 32

// cases returns the market's launches with a bid, drawing those that are missing.
func (mm *marketModel) cases(bid Bid) *caseBase {
	if mm.bases[bid] == nil {
		if len(mm.bases)%maxBases == 0 {
			mm.bases = map[Bid]*caseBase{}
		}
		mm.bases[bid] = &caseBase{bid: bid}
	}
	mm.bases[bid].update(&mm.line, mm.end())
	return mm.bases[bid]
}

// update brings the cases up to the end of the line, which is known until end.
func (b *caseBase) update(line *timeline.Line, end timeline.Instant) {
	if b.steps == line.Len() && b.next > end {
		return
	}
	if b.steps == 0 {
		b.next = line.Start(0).Truncate(caseSpacing) + caseSpacing
	}
	alive := b.alive[:0]
	for _, i := range b.alive {
		if !b.launches[i].settle(line, b.steps, end) {
			alive = append(alive, i)
		}
	}
	step := line.Index(b.next)
	b.launches = slices.Grow(b.launches, int(max(0, end-b.next)/caseSpacing))
	for ; b.next <= end; b.next += caseSpacing {
		for line.Start(step+1) <= b.next {
			step++
		}
		bid := b.bid.at(line, step, b.next)
		if line.Level(step) > bid {
			continue
		}
		l := launch{start: b.next, bid: bid, state: stateAt(line, step, b.next, bid)}
		if !l.settle(line, step, end) {
			alive = append(alive, len(b.launches))
		}
		b.launches = append(b.launches, l)
	}
	b.alive, b.steps = alive, line.Len()
}

// driftSpan is how far ahead the price of a pool matters: by then a task has had the chance to move.
const driftSpan = 6 * time.Hour

// settle looks for the launch's death from a step on, and reports whether it has come.
func (l *launch) settle(line *timeline.Line, step int, end timeline.Instant) bool {
	l.death = line.Start(line.NextAbove(step, l.bid))
	if until := min(l.death, l.start+driftSpan); until <= end && l.bid != timeline.NoBid && l.drift == 0 {
		l.drift = float32(line.Paid(l.start, until)/(until-l.start).Hours()/line.Price(line.Index(l.start)) - 1)
	}
	if l.death == timeline.Never {
		return false
	}
	l.bin = uint8(binOf((l.death - l.start).Minutes()))
	return true
}

// recent returns the launches of the span before t.
func (b *caseBase) recent(t timeline.Instant, span time.Duration) []launch {
	from := func(t timeline.Instant) int {
		return sort.Search(len(b.launches), func(i int) bool { return b.launches[i].start >= t })
	}
	return b.launches[from(t-span+1):from(t)]
}
