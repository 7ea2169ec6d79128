package spot

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/tenure/tenure/cbr"
)

// A Pool is a market in which a task could run.
type Pool struct {
	Market Market
	// Price is the current price per instance-hour.
	Price float64
	// Notice is the market's warning before a revocation. It replaces the task's.
	Notice   time.Duration
	Forecast Forecast
}

// A Choice is a pool, and what finishing the task in it is expected to take.
type Choice struct {
	Pool
	Time time.Duration // instance time
	Cost float64
}

// A Chooser picks pools by the expected cost of finishing, and remembers those
// that have just failed. The zero value is ready, and safe for concurrent use.
type Chooser struct {
	mu       sync.Mutex
	failures map[Market]time.Time
}

const (
	// A pool that has just failed counts as dearer by failurePenalty, which halves every failureHalfLife.
	failurePenalty  = 0.25
	failureHalfLife = 30 * time.Minute
	// A move must save migrationMargin times what it costs, and migrationShare of the cost to finish.
	migrationMargin = 2
	migrationShare  = 0.05
	// An instance stays for at least migrationDwell times as long as a move takes.
	migrationDwell = 3
)

// Failed records that a market revoked an instance or refused a launch.
func (c *Chooser) Failed(market Market, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failures == nil {
		c.failures = map[Market]time.Time{}
	}
	c.failures[market] = now
}

func (c *Chooser) penalty(p Pool, now time.Time) float64 {
	penalty := failurePenalty
	if p.Forecast.BidPrice > 0 && !p.Forecast.Prior {
		penalty /= 10 // in an auction the forecast has seen the failure in the prices
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if failed, ok := c.failures[p.Market]; ok {
		return 1 + penalty*cbr.Recency(now.Sub(failed), failureHalfLife)
	}
	return 1
}

func expect(t Task, p Pool) Choice {
	t.Notice = p.Notice
	took := ExpectedTime(t, p.Forecast, nil)
	return Choice{p, took, took.Hours() * p.Price * (1 + p.Forecast.PriceDrift)}
}

// Rank returns the pools in the order in which to try them: the lowest expected
// cost first, with a fading penalty on those that have failed. Ties keep their order.
func (c *Chooser) Rank(now time.Time, t Task, pools []Pool) []Choice {
	choices := make([]Choice, len(pools))
	scores := make(map[Market]float64, len(pools))
	for i, p := range pools {
		choices[i] = expect(t, p)
		scores[p.Market] = choices[i].Cost * c.penalty(p, now)
	}
	slices.SortStableFunc(choices, func(a, b Choice) int { return cmp.Compare(scores[a.Market], scores[b.Market]) })
	return choices
}

// Migrate reports whether a task that has just checkpointed, on an instance of
// the given age, should move to one of the others, and to which. The current
// pool's forecast is that of the running instance. A move must pay for itself
// with a margin, and a young instance stays, so a task does not flap.
func (c *Chooser) Migrate(now time.Time, t Task, age time.Duration, current Pool, others []Pool) (Choice, bool) {
	others = slices.DeleteFunc(slices.Clone(others), func(p Pool) bool { return p.Market == current.Market })
	if len(others) == 0 || age < migrationDwell*t.Restart {
		return Choice{}, false
	}
	for i, p := range others {
		// An assumption is no reason to move. A lower price may be.
		if p.Forecast.Prior {
			others[i].Forecast.Curve, others[i].Forecast.MeanLifetime = current.Forecast.Curve, current.Forecast.MeanLifetime
		}
	}
	t.Startup = 0
	stay := expect(t, current)
	t.Startup = t.Restart
	best := c.Rank(now, t, others)[0]
	saving := stay.Cost - best.Cost*c.penalty(best.Pool, now)
	return best, saving > max(migrationShare*stay.Cost, migrationMargin*t.Restart.Hours()*best.Price)
}
