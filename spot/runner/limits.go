package runner

import (
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/wire"
)

// A halt is the decision to end a job early.
type halt struct {
	state     JobState
	reason    string
	cause     error
	graceEnds time.Time // wall; instances are then terminated whatever they are doing
}

// halt winds the job down. Unless it is cancelled, its tasks checkpoint first.
func (c *controller) halt(state JobState, reason string, cause error) {
	if c.halting != nil && state != JobCancelled {
		return
	}
	// The floor is for simulations, in which the job's durations shrink and real I/O does not.
	grace := max(c.site.wall(c.windDown()), 10*time.Second)
	order := wire.StopAfterCheckpoint
	if state == JobCancelled {
		order, grace = wire.StopNow, 0
	}
	c.halting = &halt{state: state, reason: reason, cause: cause, graceEnds: time.Now().Add(grace)}
	for _, in := range c.active {
		for _, a := range in.attempts {
			c.stop(a, order)
		}
	}
}

// windDown is the time allowed for a last checkpoint, which may have to wait for one in progress.
func (c *controller) windDown() time.Duration {
	return 2*c.checkpointCost() + c.site.market(4*c.site.poll)
}

func (c *controller) enforceLimits() {
	limits := c.job.Limits
	if c.halting != nil || limits.Time == 0 && limits.Spend == 0 || !slices.ContainsFunc(c.tasks, (*task).unfinished) {
		return
	}
	if limits.Time > 0 && c.now.Sub(c.record.SubmittedAt) >= limits.Time {
		c.halt(JobStopped, fmt.Sprintf("the time limit of %v is reached; raise it to go on", limits.Time), nil)
	} else if !c.affordable(0) {
		c.haltForSpend()
	}
}

func (c *controller) haltForSpend() {
	c.halt(JobStopped, fmt.Sprintf("the spending limit of %g is reached; raise it to go on", c.job.Limits.Spend), nil)
}

// affordable reports whether the job could still wind down within its spending
// limit if it had one more instance at the given price.
func (c *controller) affordable(price float64) bool {
	if c.job.Limits.Spend == 0 {
		return true
	}
	for _, in := range c.active {
		if in.EndedAt.IsZero() {
			price += c.markets.price(in, c.now)
		}
	}
	return c.spent()+price*c.windDown().Hours() < c.job.Limits.Spend
}

func (c *controller) spent() (sum float64) {
	for _, in := range c.instances {
		sum += in.Cost
	}
	return sum
}

// maxLifetime is the backstop by which an instance keeps the limits if the controller never returns.
func (c *controller) maxLifetime(price float64) time.Duration {
	limits := c.job.Limits
	if limits.Time == 0 && (limits.Spend == 0 || price == 0) {
		return 0
	}
	left := maxDuration
	if limits.Time > 0 {
		left = c.record.SubmittedAt.Add(limits.Time).Sub(c.now)
	}
	if hours := (limits.Spend - c.spent()) / price; limits.Spend > 0 && hours < left.Hours() {
		left = time.Duration(hours * float64(time.Hour))
	}
	return max(left, 0) + c.windDown()
}
