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
	Notice time.Duration
	// MissedNotices replaces the task's too.
	MissedNotices float64
	Forecast      Forecast
	// RestoreCost and SaveCost are the prices of transfer: for a checkpoint to reach a new instance, and the bucket.
	RestoreCost, SaveCost float64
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
	mu    sync.Mutex
	tried map[Market]trial
}

// A trial is when a market last failed, and was last probed since.
type trial struct{ failed, probed time.Time }

const (
	// A pool that has just failed counts as dearer by failurePenalty, which halves every failureHalfLife.
	failurePenalty  = 0.25
	failureHalfLife = 30 * time.Minute
	// seenFailure is the penalty where the forecast has seen the failure.
	seenFailure = failurePenalty / 10
	// A move into an auction, whose prices are noisy, must save migrationShare of the cost to finish.
	migrationShare = 0.05
	// An instance stays for at least migrationDwell times as long as a move takes.
	migrationDwell = 3
)

// Failed records that a market revoked an instance or refused a launch.
func (c *Chooser) Failed(market Market, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tried == nil {
		c.tried = map[Market]trial{}
	}
	c.tried[market] = trial{failed: now}
}

func (c *Chooser) lastTried(market Market) (failed, probed time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tried[market].failed, c.tried[market].probed
}

// noteProbe is for a market that has failed.
func (c *Chooser) noteProbe(market Market, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tried[market] = trial{c.tried[market].failed, now}
}

// prospects returns those of the pools, best first.
func (c *Chooser) prospects(now time.Time, t Task, pools []Pool, penalty float64) []prospect {
	all := make([]prospect, len(pools))
	for i, p := range pools {
		all[i] = newProspect(t, p)
		if failed, _ := c.lastTried(p.Market); !failed.IsZero() {
			share := penalty
			if p.Forecast.BidPrice > 0 && !p.Forecast.Prior {
				share = seenFailure // in the auction's prices
			}
			all[i].score *= 1 + share*cbr.Recency(now.Sub(failed), failureHalfLife)
		}
	}
	slices.SortStableFunc(all, func(a, b prospect) int { return cmp.Compare(a.score, b.score) })
	return all
}

// Rank returns the pools in the order in which to try them: the lowest expected
// cost first, with a fading penalty on those that have failed. Ties keep their order.
//
// A pool that has just revoked or refused counts as 25% dearer, halving every 30 minutes.
func (c *Chooser) Rank(now time.Time, t Task, pools []Pool) []Choice {
	choices := make([]Choice, len(pools))
	for i, x := range c.prospects(now, t, pools, failurePenalty) {
		choices[i] = x.Choice
	}
	return choices
}

// Migrate reports whether a task that has just checkpointed, on an instance of
// the given age, should move to one of the others, and to which. The current
// pool's forecast is that of the running instance. A move must pay for itself
// with a margin, and a young instance stays, so a task does not flap.
func (c *Chooser) Migrate(now time.Time, t Task, age time.Duration, current Pool, others []Pool) (Choice, bool) {
	t.Startup = 0
	w := c.weigh(now, Situation{Task: t, Mode: OnSpot, Current: current, Age: age, Open: others})
	w.moveShare = migrationShare
	d := w.withoutDeadline()
	if d.Launch == nil {
		return Choice{}, false
	}
	return *d.Launch, true
}
