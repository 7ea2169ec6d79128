package core

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/fleet"
)

const (
	// An instance that is larger than a task needs is used if its price is at most this many times that of a fitting one.
	priceTolerance = 1.1
	// maxPassedOver bounds the search for a task that does not shun an instance.
	maxPassedOver = 64
	// refusalMemory is how long a job's refused launch keeps others from giving way to it.
	refusalMemory = 15 * time.Minute
)

// available reports whether an instance may be given more attempts.
func (l *lease) available() bool {
	return l.Usable() && !l.retired && l.replaces == nil && l.group == nil
}

func (l *lease) hasRoom() bool { return len(l.attempts) < l.capacity() && l.available() }

// fits reports whether a class of tasks can run on an instance alone.
func (l *lease) fits(k *class, onDemand bool) bool { return k.nodes <= 1 && l.serves(k, onDemand) }

// serves reports whether an instance has what a class of tasks needs, and at a fair price.
func (l *lease) serves(k *class, onDemand bool) bool {
	has, need := l.Spec.Resources, k.need.Resources
	if l.Spec.OnDemand != onDemand || l.Spec.Boot.Image != k.image || k.criu && !l.Spec.Boot.CRIU {
		return false
	} else if has == need {
		return true
	}
	s := l.job.site
	// The disk and the architecture are as they were asked for, whatever the offer allows.
	return has.Arch == need.Arch && has.Disk >= need.Disk && l.Offer.Resources.Covers(need) &&
		s.fleet.Price(l.Instance) <= priceTolerance*s.book.Cheapest(k.need, onDemand)
}

// suits reports whether another job can take an instance over as it is.
func (l *lease) suits(j *job) bool {
	sameTerms := j.site == l.job.site && j.spec.Bidding == l.job.spec.Bidding && maps.Equal(j.request.Agents, l.Spec.Boot.Agents)
	if !sameTerms || j.spec.Deadline > 0 || !l.available() || !l.Status.Queues || len(l.failing) > 0 {
		return false
	}
	price, expiry := j.site.fleet.Price(l.Instance), l.expiry()
	// Without a controller, only its expiry keeps an instance within a job's limits.
	if allowed := j.ownLifetime(price); allowed > 0 && (expiry.IsZero() || expiry.Sub(j.now()) > allowed+allowed/10) {
		return false
	}
	return j.affordable(price) && slices.ContainsFunc(j.classes, func(k *class) bool {
		return len(k.ready) > 0 && l.fits(k, j.spec.OnDemand) && (expiry.IsZero() || expiry.Sub(j.now()) > k.first().estimate)
	})
}

// next returns the first ready task that can run on an instance, or nil.
func (l *lease) next() (best *task) {
	for _, k := range l.job.classes {
		if len(k.ready) == 0 || best != nil && best.rank < k.first().rank || !l.takes(k) {
			continue
		}
		for _, t := range slices.Backward(k.ready[max(len(k.ready)-maxPassedOver, 0):]) {
			if t.shuns(l) {
				continue
			}
			if best == nil || t.rank < best.rank {
				best = t
			}
			break
		}
	}
	return best
}

// fill starts ready tasks in an instance's free slots.
func (l *lease) fill() {
	for l.hasRoom() {
		t := l.next()
		if t == nil {
			return
		}
		l.assign(t, AttemptStarting)
	}
}

// place starts an attempt at a given task, on an instance with room for it or on a new one, if it can.
func (s *scheduler) place(t *task, onDemand bool) bool {
	if t.class.nodes > 1 {
		return false
	}
	var l *lease
	i := slices.IndexFunc(t.job.leases, func(l *lease) bool {
		return l.hasRoom() && l.fits(t.class, onDemand) && !t.shuns(l) && !slices.ContainsFunc(l.attempts, func(a *attempt) bool { return a.task == t })
	})
	if i >= 0 {
		l = t.job.leases[i]
	} else {
		l = s.launchWithinLimits(t, onDemand)
	}
	if l == nil {
		return false
	}
	l.assign(t, AttemptStarting)
	return true
}

// launchWithinLimits adds an instance for a task, or returns nil and notes why not.
func (s *scheduler) launchWithinLimits(t *task, onDemand bool) *lease {
	j := t.job
	if j.held >= j.spec.Parallel || t.class.nodes > 1 {
		return nil
	}
	if s.full() {
		j.stalled = Waiting{For: waitingForTurn, Detail: fmt.Sprintf("the state is at its limit of %d instances", s.limits.Parallel)}
		return nil
	}
	l := t.launchBest(onDemand)
	if l != nil {
		s.gained(j)
	}
	return l
}

func (j *job) latelyRefused() bool {
	hopeless := j.stalled.For != waitingForTurn
	return hopeless || !j.refusedAt.IsZero() && j.now().Sub(j.refusedAt) < refusalMemory
}

// dropStaleReplacement unties an instance from a task that it can no longer take over.
func (l *lease) dropStaleReplacement() {
	t := l.replaces
	if t == nil {
		return
	}
	ended := !l.State.Launching() && !l.State.Live() || l.State == fleet.Noticed
	if ended || t.state != TaskRunning && t.state != TaskReady || !l.job.active() {
		t.replacement, l.replaces = nil, nil
	}
}
