package spot

import (
	"math"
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
	state        state
	bin          uint8 // of its lifetime, once it has died
}

// A state is a launch's attributes, each as a small number that indexes a table of similarities.
type state struct {
	hourOfWeek uint8
	calm       uint8 // the time since the bid was last passed, on a log scale
	kills      uint8 // how often it was passed in the last day, on a log scale
	headroom   uint8 // the bid over the highest price since then, on a log scale
}

// A caseBase holds a market's hypothetical launches with one bid, oldest first.
type caseBase struct {
	bid      Bid
	launches []launch
	next     timeline.Instant // the first launch time not yet tried
	alive    []int            // the launches that have not died in the steps seen
	steps    int
	probes   map[timeline.Instant]probe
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
		if !b.launches[i].settle(line, b.steps) {
			alive = append(alive, i)
		}
	}
	step, dayAgo := line.Index(b.next), max(0, line.Index(b.next-day))
	for ; b.next <= end; b.next += caseSpacing {
		for line.Start(step+1) <= b.next {
			step++
		}
		for line.Start(dayAgo+1) <= b.next-day {
			dayAgo++
		}
		bid := b.bid.at(line, step, b.next)
		if line.Level(step) > bid {
			continue
		}
		l := launch{start: b.next, bid: bid, state: stateAt(line, dayAgo, step, b.next, bid)}
		if !l.settle(line, step) {
			alive = append(alive, len(b.launches))
		}
		b.launches = append(b.launches, l)
	}
	b.alive, b.steps = alive, line.Len()
}

// settle looks for the launch's death from a step on, and reports whether it has come.
func (l *launch) settle(line *timeline.Line, step int) bool {
	if l.death = line.Start(line.NextAbove(step, l.bid)); l.death == timeline.Never {
		return false
	}
	l.bin = uint8(binOf((l.death - l.start).Minutes()))
	return true
}

// before returns the launches made before t.
func (b *caseBase) before(t timeline.Instant) []launch {
	return b.launches[:sort.Search(len(b.launches), func(i int) bool { return b.launches[i].start >= t })]
}

// stateAt describes the market at time t, in step, as a bidder sees it. dayAgo is the step of a day earlier.
func stateAt(line *timeline.Line, dayAgo, step int, t timeline.Instant, bid float64) state {
	last := line.LastAbove(step, bid)
	calm := max(0, t-line.Start(last+1))
	kills, below := 0, false
	if last >= dayAgo {
		for _, level := range line.Levels(dayAgo, last) {
			if below && level > bid {
				kills++
			}
			below = level <= bid
		}
	}
	return state{
		hourOfWeek: hourOfWeek(t),
		calm:       logScale(calm.Minutes() / 4),
		kills:      logScale(float64(kills)),
	}
}

// stepsPerDoubling is the resolution of logScale.
const stepsPerDoubling = 4

func logScale(x float64) uint8 { return uint8(min(63, stepsPerDoubling*math.Log2(1+x)+0.5)) }

// hourOfWeek counts from Sunday 00:00 UTC.
func hourOfWeek(t timeline.Instant) uint8 {
	const week, epochWeekday = 7 * day, 4 * day
	return uint8((t%week + week + epochWeekday) % week / time.Hour)
}
