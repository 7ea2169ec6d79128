package backtest

import (
	"math"
	"time"

	"github.com/tenure/tenure/spot"
)

// A spell is a time in which no price changes. Its prices are those of each
// market, infinite where it has no capacity, and last that of on-demand.
type spell struct {
	hours  float64
	prices []float64
}

// A route is one way through a job's spells.
type route struct{ cost, hours, instances float64 }

// optimum returns a lower bound on the cost of a job with a deadline, even for a
// policy that knows the future and is never outbid.
//
// If an hour of work is worth a given amount, the most profitable route is easy
// to find. The optimum lies at the worth where that route does just enough
// work. Mixing the routes on either side of it is what makes this a bound, which
// can fall short of the true optimum by about one changeover.
func optimum(g *group, t spot.Task, start instant, deadline time.Duration) outcome {
	spells := g.spells(start, start+deadline)
	// Every instance starts up, and all but the last end in a checkpoint.
	overhead, need := (t.Restart + t.Checkpoint).Hours(), (t.Work - t.Checkpoint).Hours()
	work := func(r route) float64 { return r.hours - r.instances*overhead }
	short, enough := route{}, route{g.onDemand() * deadline.Hours(), deadline.Hours(), 1}
	for range 100 {
		if need <= 0 || work(enough) <= work(short) {
			break
		}
		// At this worth the two routes are equally good; either a third beats them, or they are the answer.
		worth := (enough.cost - short.cost) / (work(enough) - work(short))
		r := bestRoute(spells, worth, overhead)
		if worth*work(r)-r.cost <= worth*work(short)-short.cost+1e-12*enough.cost {
			break
		}
		if work(r) >= need {
			enough = r
		} else {
			short = r
		}
	}
	share := min(1, max(0, (need-work(short))/max(work(enough)-work(short), 1e-12)))
	billed := time.Duration((short.hours + share*(enough.hours-short.hours)) * float64(time.Hour))
	return outcome{cost: short.cost + share*(enough.cost-short.cost), billed: max(billed, t.Work+t.Restart), elapsed: deadline}
}

func (g *group) spells(from, to instant) []spell {
	var spells []spell
	for t := from; t < to; {
		next := min(g.nextChange(t), to)
		s := spell{hours: (next - t).Hours()}
		for _, m := range g.markets {
			s.prices = append(s.prices, max(m.price(t), m.line.Level(m.line.Index(t))))
		}
		s.prices = append(s.prices, g.onDemand())
		spells, t = append(spells, s), next
	}
	return spells
}

// bestRoute maximises the worth of the work less the cost, by keeping the best route that ends in each market.
func bestRoute(spells []spell, worth, overhead float64) route {
	profit := func(r route) float64 { return worth*(r.hours-r.instances*overhead) - r.cost }
	ending := make([]route, len(spells[0].prices))
	for i := range ending {
		ending[i].cost = math.Inf(1)
	}
	var best route
	for _, s := range spells {
		fresh := best
		fresh.instances++
		for i, r := range ending {
			if profit(fresh) > profit(r) {
				r = fresh
			}
			r.cost, r.hours = r.cost+s.prices[i]*s.hours, r.hours+s.hours
			ending[i] = r
			if profit(r) > profit(best) {
				best = r
			}
		}
	}
	return best
}
