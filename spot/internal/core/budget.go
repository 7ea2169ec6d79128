package core

import (
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/fleet"
)

// longestLifetime keeps a huge spending limit from overflowing a duration.
const longestLifetime = 366 * 24 * time.Hour

// account brings costs up to date at each poll, stops the jobs that have
// reached a limit, and now and then stores progress for users to see.
func (c *Core) account() {
	counted := false
	for _, s := range c.sites {
		if s.now.Wall.Sub(s.accountedAt) < s.Poll/2 {
			continue
		}
		s.accountedAt, counted = s.now.Wall, true
		for _, in := range s.fleet.Instances() {
			s.fleet.Account(in)
		}
		store := s.now.Wall.Sub(s.recordedAt) >= max(12*s.Poll, time.Second)
		if store {
			s.recordedAt = s.now.Wall
		}
		for _, j := range s.jobs {
			j.enforceLimits()
			if store {
				j.storeProgress()
			}
		}
	}
	if counted && len(c.leases) > 0 && !c.affordable(0) {
		for _, j := range c.jobs {
			if j.tally.unfinished() > 0 {
				j.haltForStateSpend()
			}
		}
	}
}

func (j *job) storeProgress() {
	for _, l := range j.leases {
		if !l.State.Live() {
			continue
		}
		j.unsaved = true
		l.save()
		for _, a := range l.attempts {
			if a.State == AttemptRunning {
				a.task.save()
			}
		}
	}
}

func (j *job) enforceLimits() {
	switch limit := j.spec.TimeLimit; {
	case j.halting != nil || j.tally.unfinished() == 0:
	case limit > 0 && j.now().Sub(j.request.SubmittedAt) >= limit:
		j.halt(JobStopped, fmt.Sprintf("the time limit of %v is reached; raise it to go on", limit), nil)
	case !j.affordable(0):
		j.haltForSpend()
	}
}

func (j *job) haltForSpend() {
	j.halt(JobStopped, fmt.Sprintf("the spending limit of %g is reached; raise it to go on", j.spec.SpendLimit), nil)
}

func (j *job) haltForStateSpend() {
	j.halt(JobStopped, fmt.Sprintf("the state's spending limit of %g is reached; raise it to go on", j.core.limits.Spend), nil)
}

// openCost is what the instances that the job holds have cost it so far.
func (j *job) openCost() (sum float64) {
	for _, l := range j.leases {
		if l.State != fleet.Gone {
			sum += l.cost()
		}
	}
	return sum
}

func (j *job) spent() float64 { return j.closedCost + j.openCost() }

// windDownCost is what the job's instances, and another at the given price, would cost during a last checkpoint.
func (j *job) windDownCost(price float64) float64 {
	for _, l := range j.leases {
		price += j.site.fleet.Price(l.Instance)
	}
	return price * j.windDown().Hours()
}

// affordable reports whether the job could still wind down within its spending
// limit if it had one more instance at the given price.
func (j *job) affordable(price float64) bool {
	return j.spec.SpendLimit == 0 || j.spent()+j.windDownCost(price) < j.spec.SpendLimit
}

func (c *Core) spent() float64 {
	spent := c.totals.Spent
	for _, j := range c.jobs {
		spent += j.openCost()
	}
	return spent
}

// affordable reports whether every job could still wind down within the state's spending limit, after an extra cost.
func (c *Core) affordable(extra float64) bool {
	if c.limits.Spend == 0 {
		return true
	}
	for _, j := range c.jobs {
		extra += j.windDownCost(0)
	}
	return c.spent()+extra < c.limits.Spend
}

// maxLifetime is the backstop by which an instance keeps the limits if the controller never returns. 0 is none.
func (j *job) maxLifetime(price float64) time.Duration {
	lifetime := j.ownLifetime(price)
	if limit := j.core.limits.Spend; limit > 0 && price > 0 {
		if shared := lasts(limit-j.core.spent(), price) + j.windDown(); lifetime == 0 || shared < lifetime {
			return shared
		}
	}
	return lifetime
}

// ownLifetime is maxLifetime for the job's own limits alone.
func (j *job) ownLifetime(price float64) time.Duration {
	timed, budgeted := j.spec.TimeLimit > 0, j.spec.SpendLimit > 0 && price > 0
	if !timed && !budgeted {
		return 0
	}
	left := longestLifetime
	if timed {
		left = max(j.request.SubmittedAt.Add(j.spec.TimeLimit).Sub(j.now()), 0)
	}
	if budgeted {
		left = min(left, lasts(j.spec.SpendLimit-j.spent(), price))
	}
	return left + j.windDown()
}

// lasts is how long money pays an hourly price.
func lasts(money, price float64) time.Duration {
	return time.Duration(min(max(money, 0)/price, longestLifetime.Hours()) * float64(time.Hour))
}
