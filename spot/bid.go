package spot

import (
	"fmt"
	"math"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/units"
	"github.com/tenure/tenure/spot/internal/timeline"
)

// A Bid is a rule for the most to pay in an auction. The zero value bids
// nothing: it suits today's clouds, which revoke for capacity and not for price.
type Bid struct {
	kind   bidKind
	amount float64
	window time.Duration
}

type bidKind int

const (
	bidNone bidKind = iota
	bidMultiple
	bidMean
	bidMedian
	bidOnDemand
	bidFixed
)

// ParseBid reads "current", a multiple of the current price ("1.1x", which is
// also what "" means), the mean or median of a recent span ("mean-7d",
// "median-30d"), "on-demand", a price per hour ("0.25") or "none".
func ParseBid(s string) (Bid, error) {
	text := strings.ToLower(strings.TrimSpace(s))
	switch text {
	case "":
		return Bid{kind: bidMultiple, amount: 1.1}, nil
	case "none":
		return Bid{}, nil
	case "current":
		return Bid{kind: bidMultiple, amount: 1}, nil
	case "on-demand":
		return Bid{kind: bidOnDemand}, nil
	}
	for prefix, kind := range map[string]bidKind{"mean-": bidMean, "median-": bidMedian} {
		if span, ok := strings.CutPrefix(text, prefix); ok {
			if window, err := units.ParseDuration(span); err == nil && window > 0 && window <= 365*day {
				return Bid{kind: kind, window: window}, nil
			}
		}
	}
	number, isMultiple := strings.CutSuffix(text, "x")
	if amount, err := strconv.ParseFloat(number, 64); err == nil && amount > 0 && !math.IsInf(amount, 0) {
		if !isMultiple {
			return Bid{kind: bidFixed, amount: amount}, nil
		}
		if amount >= 1 {
			return Bid{kind: bidMultiple, amount: amount}, nil
		}
	}
	return Bid{}, fmt.Errorf("%w: bid %q is not current, a multiple of at least 1 such as 1.1x, mean-7d, median-7d, on-demand, a price or none", ErrInvalid, s)
}

// String returns the bid as ParseBid reads it.
func (b Bid) String() string {
	amount := strconv.FormatFloat(b.amount, 'f', -1, 64)
	span := b.window.String()
	if b.window%day == 0 {
		span = fmt.Sprintf("%dd", b.window/day)
	}
	return [...]string{"none", amount + "x", "mean-" + span, "median-" + span, "on-demand", amount}[b.kind]
}

// Price returns what the bid comes to at now, per hour, in a market with these
// prices, which are sorted. It is 0 if there is no bid or no price yet.
func (b Bid) Price(prices []PricePoint, now time.Time, onDemand float64) float64 {
	inForce := func(t time.Time) int {
		return sort.Search(len(prices), func(i int) bool { return prices[i].Time.After(t) }) - 1
	}
	recent := prices[max(0, inForce(now.Add(-b.window))) : inForce(now)+1]
	if len(recent) == 0 {
		return 0
	}
	if b.kind == bidMultiple {
		return roundPrice(b.amount * recent[0].Price)
	}
	var line timeline.Line
	line.Merge(len(recent), func(i int) (timeline.Instant, float64) { return recent[i].step() }, 0, nil)
	if price := b.resolve(onDemand).at(&line, line.Len()-1, timeline.At(now)); price != timeline.NoBid {
		return price
	}
	return 0
}

// resolve turns an on-demand bid into the price that it stands for.
func (b Bid) resolve(onDemand float64) Bid {
	if b.kind != bidOnDemand {
		return b
	}
	if onDemand > 0 {
		return Bid{kind: bidFixed, amount: onDemand}
	}
	return Bid{}
}

// at returns a resolved bid's price at time t, when step i of line is in force.
func (b Bid) at(line *timeline.Line, i int, t timeline.Instant) float64 {
	if b.kind == bidNone || line.Price(i) == 0 {
		return timeline.NoBid
	}
	from := max(t-b.window, line.Start(0))
	switch {
	case b.kind == bidFixed:
		return b.amount
	case b.kind == bidMultiple:
		return roundPrice(b.amount * line.Price(i))
	case from == t:
		return line.Price(i)
	case b.kind == bidMean:
		return roundPrice(line.Paid(from, t) / (t - from).Hours())
	}
	return medianPrice(line, from, t)
}

// roundPrice keeps floating-point error from deciding whether 0.11 is above 1.1 times 0.1.
func roundPrice(price float64) float64 { return math.Ceil(price*1e9-1e-3) / 1e9 }

// medianPrice returns the lowest price that was not exceeded for half of the time from from to to.
func medianPrice(line *timeline.Line, from, to timeline.Instant) float64 {
	type spell struct {
		price  float64
		length time.Duration
	}
	first, last := line.Index(from), line.Index(to)
	spells := make([]spell, 0, last-first+1)
	for i := first; i <= last; i++ {
		spells = append(spells, spell{line.Price(i), min(line.Start(i+1), to) - max(line.Start(i), from)})
	}
	// Quickselect by time: a sort for each case would take most of a forecast.
	for need := (to - from + 1) / 2; ; {
		pivot := spells[len(spells)/2].price
		var below, equal time.Duration
		for _, s := range spells {
			if s.price < pivot {
				below += s.length
			} else if s.price == pivot {
				equal += s.length
			}
		}
		lower := need <= below
		if !lower {
			need -= below + equal
			if need <= 0 {
				return pivot
			}
		}
		kept := spells[:0]
		for _, s := range spells {
			if s.price != pivot && s.price < pivot == lower {
				kept = append(kept, s)
			}
		}
		spells = kept
	}
}
