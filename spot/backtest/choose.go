package backtest

import (
	"cmp"
	"slices"
	"time"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/timeline"
)

// openMarkets returns those in which a launch would succeed now. A refused
// launch is free and quick, so trying the markets in order finds the first of these.
func (j *job) openMarkets() []*market {
	var open []*market
	for _, m := range j.group.markets {
		if _, ok := m.bidAt(j.now); ok {
			open = append(open, m)
		}
	}
	return open
}

// pool describes a market for an instance launched at the given time.
func (j *job) pool(m *market, launched instant) spot.Pool {
	estimator := m.estimator
	if j.blind {
		estimator = j.own
	}
	q := m.query(launched, j.now)
	if m.later != nil && !j.blind {
		// Drawn lifetimes have no dates, so what was learnt must not grow stale.
		weeks := (launched - m.from).Truncate(7 * day)
		q = m.query(launched-weeks, j.now-weeks)
	}
	return spot.Pool{Market: q.Market, Price: m.price(j.now), Notice: j.task.Notice, Forecast: estimator.Forecast(q)}
}

func (j *job) offers(open []*market) []spot.Pool {
	pools := make([]spot.Pool, len(open))
	for i, m := range open {
		pools[i] = j.pool(m, j.now)
	}
	return pools
}

func find(open []*market, choice spot.Choice) *market {
	return open[slices.IndexFunc(open, func(m *market) bool { return m.history.Market == choice.Market })]
}

func (j *job) choose(open []*market) *market {
	cheapest := func(cost func(*market) float64) *market {
		return slices.MinFunc(open, func(a, b *market) int { return cmp.Compare(cost(a), cost(b)) })
	}
	switch {
	case len(open) == 1 || j.pools == firstAvailable:
		return open[0]
	case j.pools == cheapestNow:
		return cheapest(func(m *market) float64 { return m.price(j.now) })
	case j.pools == byHindsight:
		return cheapest(j.costPerWork)
	}
	task, now := j.task, timeline.Time(j.now)
	task.Startup = task.Restart
	tried := open
	if j.blind {
		tried = j.group.markets // it learns which have no capacity by being refused
	}
	for _, choice := range j.chooser.Rank(now, task, j.offers(tried)) {
		if m := find(tried, choice); slices.Contains(open, m) {
			return m
		}
		j.chooser.Failed(choice.Market, now)
	}
	return open[0]
}

// The oracle compares prices over the next oracleHorizon, every oracleTick.
const oracleHorizon, oracleTick = 6 * time.Hour, 15 * time.Minute

// costPerWork is the mean price that an instance launched now will really pay,
// raised for a short life. A doomed instance costs little, so that at most doubles it.
func (j *job) costPerWork(m *market) float64 {
	overhead := j.task.Restart + j.task.Checkpoint
	life := min(j.deathOf(m)-j.now, j.task.Work+overhead)
	priced := min(life, oracleHorizon)
	return m.paid(j.now, j.now+priced) / priced.Hours() * (1 + float64(overhead)/float64(life+overhead))
}

// outpriced reports whether the oracle should leave its market for one that will be cheaper.
func (j *job) outpriced() (*market, bool) {
	open := j.openMarkets()
	if j.pools != byHindsight || !j.market.priced() || len(open) == 0 {
		return nil, false
	}
	best := j.choose(open)
	ahead := min(j.death-j.now, j.task.Work-j.unsaved, oracleHorizon)
	staying := j.market.paid(j.now, j.now+ahead)
	return best, best != j.market && j.death-j.now > 2*j.task.Checkpoint &&
		staying > j.costPerWork(best)*(ahead+j.task.Checkpoint+j.task.Restart).Hours()
}

// considerMoving follows a checkpoint.
func (j *job) considerMoving() {
	if j.pools != byExpectedCost || len(j.group.markets) == 1 {
		return
	}
	open := slices.DeleteFunc(j.openMarkets(), func(m *market) bool { return m == j.market })
	if len(open) == 0 {
		return
	}
	if j.deadlines != nil {
		// A move must be one that the deadline would allow a task with no instance.
		p := j.progress(open)
		p.Mode = spot.Waiting
		if j.deadlines.Decide(p).Mode != spot.OnSpot {
			return
		}
	}
	if choice, ok := j.chooser.Migrate(timeline.Time(j.now), j.task, j.now-j.launched, j.pool(j.market, j.launched), j.offers(open)); ok {
		j.moveTo(find(open, choice))
	}
}
