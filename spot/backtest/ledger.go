package backtest

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/zones"
	"github.com/tenure/tenure/spot/internal/timeline"
)

// An outcome is what one job took.
type outcome struct {
	billed, onDemand, elapsed            time.Duration
	cost                                 float64
	checkpoints, revocations, migrations int
	ending                               ending
	// These are the safe times that a controller gave its launches, and test launches.
	promises, tests []promise
}

type ending int

const (
	finished ending = iota
	outOfHistory
	hopeless // it used instances for far too long
)

// A ledger deals one job its luck and keeps its bill, by the same rules under every policy.
type ledger struct {
	outcome
	group  *group
	opts   *Options
	draws  *rand.Rand
	starts int
	// home is the market in whose region the job's checkpoint lies. It is nil until there is one.
	home *market
}

func newLedger(g *group, opts *Options, start instant) *ledger {
	return &ledger{group: g, opts: opts, draws: rand.New(rand.NewPCG(opts.Seed, uint64(start)))}
}

// deathAt returns when an instance launched now is revoked.
func (l *ledger) deathAt(m *market, now instant, bid float64) instant {
	if m.later != nil {
		return now + m.draw(l.draws.Float64())
	}
	return m.death(now, bid)
}

// noticeOf returns when a revocation is announced, or Never. Whether it is depends on the revocation alone.
func (l *ledger) noticeOf(m *market, launched, death instant) instant {
	place := uint64(slices.Index(l.group.markets, m))
	if l.opts.Task.Notice == 0 || death == timeline.Never || rand.New(rand.NewPCG(l.opts.Seed+place, uint64(death))).Float64() < l.opts.MissedNotices {
		return timeline.Never
	}
	return max(launched, death-l.opts.Task.Notice)
}

func (l *ledger) egressTo(m *market) float64 {
	if l.home == nil || zones.Region(l.home.history.Market.Zone) == zones.Region(m.history.Market.Zone) {
		return 0
	}
	return l.opts.Egress
}

// start charges for bringing the checkpoint, if there is one, to a market. It returns the time until work begins.
func (l *ledger) start(m *market, restores bool) time.Duration {
	if restores {
		l.cost += l.egressTo(m)
	}
	l.home = m
	l.starts++
	if l.starts == 1 {
		return l.opts.Task.Startup
	}
	return l.opts.Task.Restart
}

// charge bills time in a market, or on demand if that is nil.
func (l *ledger) charge(m *market, from, to instant) {
	l.billed += to - from
	if m != nil {
		l.cost += m.paid(from, to)
		return
	}
	l.cost, l.onDemand = l.cost+l.group.onDemand()*(to-from).Hours(), l.onDemand+to-from
}

// hopelessFactor is how many times its work a job may use instances for, with a day to spare, before it is given up.
const hopelessFactor = 20

// over reports whether an unfinished job must be given up at a time, and notes why.
func (l *ledger) over(now instant) bool {
	t := l.opts.Task
	if l.billed > hopelessFactor*(t.Work+t.Restart)+day {
		l.ending = hopeless
	} else if now >= l.group.end {
		l.ending = outOfHistory
	}
	return l.ending != finished
}
