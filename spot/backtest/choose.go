package backtest

import (
	"cmp"
	"math"
	"slices"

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
	return spot.Pool{Market: m.history.Market, Price: m.price(j.now), Notice: j.task.Notice, Forecast: estimator.Forecast(m.query(launched, j.now))}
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
	task := j.task
	task.Startup = task.Restart
	return find(open, j.chooser.Rank(timeline.Time(j.now), task, j.offers(open))[0])
}

// costPerWork is what an instance launched now will really cost for each hour of work that it saves.
func (j *job) costPerWork(m *market) float64 {
	overhead := j.task.Restart + j.task.Checkpoint
	end := min(j.deathOf(m), j.now+j.task.Work+overhead)
	if end-j.now <= overhead {
		return math.Inf(1)
	}
	return m.paid(j.now, end) / (end - j.now - overhead).Hours()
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
		if p.Mode = spot.Waiting; j.deadlines.Decide(p).Mode != spot.OnSpot {
			return
		}
	}
	if choice, ok := j.chooser.Migrate(timeline.Time(j.now), j.task, j.now-j.launched, j.pool(j.market, j.launched), j.offers(open)); ok {
		j.migrations++
		j.release()
		j.launch(find(open, choice))
	}
}
