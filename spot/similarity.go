package spot

import (
	"math"
	"time"

	"github.com/tenure/tenure/cbr"
	"github.com/tenure/tenure/spot/internal/timeline"
)

// A Case is the situation of a launch, as a Model's Similarity sees it. The
// values are rounded to about a tenth. A real lifetime has only a Time.
type Case struct {
	Time time.Time
	// Calm is how long ago an instance with this bid would last have been revoked.
	Calm time.Duration
	// Revocations is how often that would have happened in the last 24 hours.
	Revocations float64
	// Headroom is the bid over the highest price of the last six hours. It is 0 without a bid.
	Headroom float64
	// Bid is the bid per hour, or 0.
	Bid float64
}

// A state is a Case with each attribute as a small number that indexes a table of similarities.
type state struct {
	hourOfWeek, calm, revocations, headroom uint8
	bid                                     int16
}

const (
	calmUnit       = 4 * time.Minute
	headroomWindow = 6 * time.Hour
	// Headroom is 1 at headroomZero, and its scale is finest within 1/headroomDetail of that.
	headroomZero, headroomDetail = 32, 30
	bidStepsPerE                 = 40
)

// stateAt describes the market at time t, in step, as a bidder sees it.
func stateAt(line *timeline.Line, step int, t timeline.Instant, bid float64) state {
	last := line.LastAbove(step, bid)
	s := state{hourOfWeek: hourOfWeek(t), calm: logScale(float64(max(0, t-line.Start(last+1))) / float64(calmUnit))}
	if last >= 0 && line.Start(last+1) > t-day {
		revocations, below := 0, false
		for _, level := range line.Levels(max(0, line.Index(t-day)), last) {
			if below && level > bid {
				revocations++
			}
			below = level <= bid
		}
		s.revocations = logScale(float64(revocations))
	}
	if bid != timeline.NoBid {
		room := math.Log(bid / line.Peak(max(0, line.Index(t-headroomWindow)), step))
		s.headroom = uint8(headroomZero + math.Copysign(float64(min(headroomZero-1, logScale(math.Abs(room)*headroomDetail))), room))
		s.bid = int16(math.Round(math.Log(bid) * bidStepsPerE))
	}
	return s
}

func (s state) describe(t timeline.Instant) Case {
	c := Case{Time: timeline.Time(t), Calm: time.Duration(unscale(s.calm) * float64(calmUnit)), Revocations: unscale(s.revocations)}
	if s.headroom > 0 {
		steps := float64(s.headroom) - headroomZero
		c.Headroom = math.Exp(math.Copysign(unscale(uint8(math.Abs(steps))), steps) / headroomDetail)
		c.Bid = math.Exp(float64(s.bid) / bidStepsPerE)
	}
	return c
}

const stepsPerDoubling = 4

func logScale(x float64) uint8 { return uint8(min(63, stepsPerDoubling*math.Log2(1+x)+0.5)) }

func unscale(steps uint8) float64 { return math.Exp2(float64(steps)/stepsPerDoubling) - 1 }

// hourOfWeek counts from Sunday 00:00 UTC.
func hourOfWeek(t timeline.Instant) uint8 {
	const week, epochWeekday = 7 * day, 4 * day
	return uint8((t%week + week + epochWeekday) % week / time.Hour)
}

// A likeness is a local similarity by the difference of two attributes, taken as a signed byte.
type likeness [256]float64

func tabulate(local func(difference float64) float64) (l likeness) {
	for i := range l {
		l[i] = local(float64(int8(i)))
	}
	return l
}

func falling(width float64) likeness {
	return tabulate(func(d float64) float64 { return cbr.Polynomial(width, 2).Compare(0, d) })
}

// The default similarity is the product of these, whose widths are in the steps of a state.
var (
	calmLikeness       = falling(20)
	revocationLikeness = falling(30)
	headroomLikeness   = falling(40)
	bidLikeness        = tabulate(func(d float64) float64 { return 1 / (1 + math.Abs(d)/5) })
	timeLikeness       = func() (l [2 * hoursPerWeek]float64) {
		for i := range l {
			l[i] = cbr.Circular(24, 13, 2).Compare(0, float64(i)) * cbr.Circular(7, 4, 2).Compare(0, float64(i)/24)
		}
		return l
	}()
)

const hoursPerWeek = 7 * 24

// likeInTime compares hours of the week by hour of the day and by day.
func likeInTime(a, b uint8) float64 { return timeLikeness[hoursPerWeek+int(a)-int(b)] }

func (s *state) likeInTheRest(other *state) float64 {
	return likeInTime(s.hourOfWeek, other.hourOfWeek) * calmLikeness[s.calm-other.calm] *
		revocationLikeness[s.revocations-other.revocations] * headroomLikeness[s.headroom-other.headroom]
}

// likeInBid wraps around where one bid is 600 times the other, which a market does not see.
func (s *state) likeInBid(other *state) float64 {
	return bidLikeness[uint8(s.bid-other.bid)]
}
