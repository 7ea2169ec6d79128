package spot

import (
	"math"
	"sort"
	"time"
)

// pace is follow for checkpoints at Young's interval for the hazard of the moment,
// or for none if that is better. It is within a few percent of Optimal, and far quicker.
func (o *outlook) pace(t Task) stint {
	work, pause, rescued := t.Work.Minutes(), t.Checkpoint.Minutes(), t.rescued()
	longest := work
	if t.MaxInterval > 0 {
		longest = min(work, t.MaxInterval.Minutes())
	}
	var s stint
	clock := t.Startup.Minutes()
	s.finished, s.lived = o.at(clock)
	i := max(0, sort.SearchFloat64s(o.times, clock)-1)
	for left := work; left > 1e-9 && s.finished > 1e-9; {
		for i+1 < len(o.times) && o.times[i+1] <= clock {
			i++
		}
		hazard, next := o.tailRate, math.Inf(1)
		if i+1 < len(o.times) {
			next = o.times[i+1]
			hazard = (o.alive[i] - o.alive[i+1]) / (o.area[i+1] - o.area[i])
		}
		interval := min(longest, math.Sqrt(2*max(pause, 1e-6)/max(hazard*(1-rescued), 1e-12)))
		speed := interval / (interval + pause)
		next = min(next, clock+left/speed)
		alive, lived := o.within(i, next)
		exposed := max(hazard*(interval+pause), 1e-9)
		saved := rescued*max(0, 1-hazard*pause) + (1-rescued)*exposed/math.Expm1(exposed)
		s.kept += (lived - s.lived) * speed * saved
		s.checkpoints += (lived - s.lived) / (interval + pause)
		left -= max(next-clock, 1e-6) * speed
		clock, s.finished, s.lived = next, alive, lived
	}
	if longest == work {
		if none := o.follow(t, nil); none.kept*s.lived >= s.kept*none.lived || t.Checkpoint >= t.Work {
			return none
		}
	}
	return s
}

// A prospect is what to expect of a pool. Its times are in minutes, and its prices per minute.
type prospect struct {
	Choice
	outlook *outlook
	price   float64
	// first is the instance in question, which costs firstCost.
	first     stint
	firstCost float64
	// rate is the cost of a minute of work, and efficiency the work in a minute, up to the finish.
	rate, efficiency float64
	// score is rate with the penalty for a recent failure.
	score float64
}

func newProspect(t Task, p Pool) prospect {
	t.Notice, t.MissedNotices = p.Notice, p.MissedNotices
	x := prospect{Choice: Choice{Pool: p}, outlook: newOutlook(p.Forecast), price: p.Price * (1 + p.Forecast.PriceDrift) / 60}
	if t.Work <= 0 {
		return x
	}
	cost := func(s stint) float64 { return s.lived*x.price + s.checkpoints*p.SaveCost }
	x.first = x.outlook.pace(t)
	x.firstCost = cost(x.first)
	later := x.first
	if t.Startup > 0 {
		x.firstCost += p.RestoreCost
	}
	if t.Startup != t.Restart {
		t.Startup = t.Restart
		later = x.outlook.pace(t)
	}
	instances := max(0, t.Work.Minutes()-x.first.kept) / max(later.kept, 1e-9)
	minutes := x.first.lived + instances*later.lived
	x.Time, x.Cost = fromMinutes(minutes), x.firstCost+instances*(cost(later)+p.RestoreCost)
	x.rate, x.efficiency = x.Cost/t.Work.Minutes(), t.Work.Minutes()/minutes
	x.score = x.rate
	return x
}

// hazard is the mean revocations per minute of the time ahead.
func (x *prospect) hazard(ahead time.Duration) float64 {
	alive, lived := x.outlook.at(ahead.Minutes())
	return (1 - alive) / max(lived, 1e-9)
}
