// Package core decides what a controller does: which task runs where and when,
// what counts of an attempt, and when a job is over. It owns the jobs, their
// tasks, lineages, queues and budgets, and leases instances from a fleet.
//
// It does no I/O, starts no goroutine and reads no clock. Typed inputs go into
// Step, and out come the writes to commit, the effects to perform after that,
// the events for users and the time of the next step. So a simulation drives
// the very code that runs jobs, and a seed replays it.
//
// # Choices and their price
//
//   - Each attempt writes under its own prefix, and only the controller says which checkpoints
//     count. So an attempt thought dead that comes back changes nothing, without locks in the
//     bucket; its late work is thrown away.
//   - A checkpoint covers the output folder too. So outputs written early survive, and match the
//     state saved with them; large ones are copied locally at each checkpoint.
//   - Instances are watched by listing, and looked up singly only when one seems to have ended. So
//     a thousand cost a few requests a poll; a revocation is seen up to 15 s late.
//   - A task moves only once its next instance is launched. So a refused launch loses nothing; both
//     are paid for until the first has saved.
package core

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/spot"
)

// maxLifetimes is how many of the newest lifetimes a state keeps.
const maxLifetimes = 10_000

// Config is what a Core starts from.
type Config struct {
	// State is the state's ID.
	State string
	// Estimator already knows Memory.Lifetimes.
	Estimator spot.Estimator
	Memory    Memory
	Reserved  map[string]string // as in Backlog
	// Random draws the IDs of instances and attempts.
	Random *rand.Rand
}

// A Clock is the moment of a step.
type Clock interface {
	// At returns the time at a site. The wall time is the same for all.
	At(site string) fleet.Time
}

// A Core is the state of one controller. It is not safe for concurrent use.
type Core struct {
	config Config
	clock  Clock
	out    Output

	sites   []*site
	jobs    []*job // in the order of their arrival
	jobByID map[string]*job
	leases  map[string]*lease // by launch ID, while the instance is not gone
	blocked map[string]bool   // the jobs that this controller has been unable to run
	limits  Limits
	totals  TotalsRecord

	tickets   retry.Tickets
	turns     int // counts the instances that jobs have been given
	estimates *estimates
	ledger    *market.Ledger
	sharings  sharings
	lifetimes []string // the IDs of those stored, oldest first
}

// New returns a Core without jobs.
func New(config Config) *Core {
	c := &Core{
		config: config, jobByID: map[string]*job{}, leases: map[string]*lease{}, blocked: map[string]bool{}, totals: TotalsRecord{config.Memory.Spent},
		estimates: newEstimates(config.Memory.PastRuns), sharings: newSharings(config.Memory.Sharings),
	}
	c.ledger = market.NewLedger(config.Estimator, config.Memory.Evidence)
	for _, known := range OldestFirst(config.Memory.Lifetimes) {
		c.lifetimes = append(c.lifetimes, known.ID)
	}
	c.config.Memory = Memory{}
	return c
}

// OldestFirst sorts lifetimes into the order in which an Estimator should learn them.
func OldestFirst(lifetimes []*LifetimeRecord) []*LifetimeRecord {
	slices.SortStableFunc(lifetimes, func(a, b *LifetimeRecord) int { return a.Lifetime.Start.Compare(b.Lifetime.Start) })
	return lifetimes
}

// Has reports whether a job is in the Core, and at which revision of its Request.
func (c *Core) Has(id string) (revision int, ok bool) {
	if j := c.jobByID[id]; j != nil {
		return j.record.Revision, true
	}
	return 0, false
}

// Idle reports whether the Core has no job.
func (c *Core) Idle() bool { return len(c.jobs) == 0 }

// Held returns the records of a site's instances.
func (c *Core) Held(site string) (held []fleet.Record) {
	if s := c.site(site); s != nil {
		for _, in := range s.fleet.Instances() {
			held = append(held, in.Record)
		}
	}
	return held
}

// Step takes in what has happened, and brings every job up to date. Its time
// grows with the jobs and instances, and not with the tasks.
func (c *Core) Step(clock Clock, inputs ...Input) Output {
	c.clock = clock
	for _, s := range c.sites {
		s.setTime(clock.At(s.key))
	}
	for _, input := range inputs {
		input.apply(c)
	}
	c.account()
	c.schedule()
	for _, j := range c.jobs {
		j.tendLeases()
		j.transfer()
	}
	for _, s := range c.sites {
		s.call()
	}
	for _, j := range c.jobs {
		j.concludeIfOver()
		j.publish()
	}
	c.jobs = slices.DeleteFunc(c.jobs, func(j *job) bool { return c.jobByID[j.id] != j })
	out := c.out
	c.out = Output{}
	return out
}

func (c *Core) perform(e Effect) { c.out.Effects = append(c.out.Effects, e) }

// change is perform for an effect that a deposed controller must not have.
func (c *Core) change(e Effect) {
	c.out.Fence = true
	c.perform(e)
}

func (c *Core) wakeBy(at time.Time) {
	if at.Before(c.out.Wake) || c.out.Wake.IsZero() {
		c.out.Wake = at
	}
}

// newID returns 12 hexadecimal digits, which fit any cloud's names and tags.
func (c *Core) newID() string { return fmt.Sprintf("%012x", c.config.Random.Uint64()>>16) }

func (c *Core) keepLifetime(known *LifetimeRecord) {
	Lifetimes.Put(&c.out.Writes, StateScope, known.ID, known)
	c.lifetimes, c.out.Learned = append(c.lifetimes, known.ID), append(c.out.Learned, known.ID)
	for len(c.lifetimes) > maxLifetimes {
		Lifetimes.Delete(&c.out.Writes, StateScope, c.lifetimes[0])
		c.lifetimes = c.lifetimes[1:]
	}
}

func (l LimitsSet) apply(c *Core) { c.limits = l.Limits }

// without leaves list as it is, since a caller may be ranging over it.
func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(other T) bool { return other == item })
}

// blend is a moving average that begins at its first sample.
func blend(average, sample time.Duration) time.Duration {
	return (3*cmp.Or(average, sample) + sample) / 4
}
