package core

import (
	"time"

	"github.com/tenure/tenure/internal/fleet"
)

const (
	// A probe lives for as long as clouds charge at least.
	probeLength = time.Minute
	// probeShare is the most that a job spends on probes, as a share of its tasks' work at the probed price.
	probeShare = 0.02
	// dearPause is how long the finding that spot is dear for a class of tasks stands.
	dearPause = 5 * time.Minute
	gib       = 1 << 30
)

// choosing is what a job has learnt, and spent, in choosing its markets.
type choosing struct {
	// restored and uploaded are the bytes in its latest checkpoint, and those that this added to the bucket.
	restored, uploaded int64
	// probing is the instance time of its probes.
	probing time.Duration
	// pending is the verdict on a task that is about to be placed.
	pending *verdict
}

// A review is when a task is to be decided on again: at a time, or when its market's Book has news.
type review struct {
	at   time.Time
	news int
}

func (t *task) reviewDue() bool {
	return !t.job.now().Before(t.review.at) || t.review.news != t.job.site.book.News()
}

func (t *task) reviewIn(d time.Duration) {
	t.review = review{t.job.now().Add(d), t.job.site.book.News()}
}

// decideOnce is decide for a task without an instance, unless it has just been decided on.
func (t *task) decideOnce() verdict {
	if v := t.job.choosing.pending; v != nil {
		return *v
	}
	return t.decide(nil)
}

// replan reviews the running attempts, and plans anew for those that have just checkpointed.
func (j *job) replan() {
	for _, k := range j.classes {
		if !k.dearAt.IsZero() && j.now().Sub(k.dearAt) >= dearPause && len(k.ready) > 0 {
			k.dearAt = j.now()
			if k.first().decide(nil).launch != nil {
				k.dearAt = time.Time{}
			}
		}
	}
	for _, l := range j.leases {
		for _, a := range l.attempts {
			if a.dead() || a.Follows() {
				continue
			}
			if a.Node == nil {
				a.considerMove()
			}
			if !a.replan || l.State.Launching() {
				continue
			}
			a.planCheckpoints()
			if a.Node != nil {
				for _, node := range a.task.open {
					node.amend() // they may share its schedule
				}
			}
		}
	}
}

// NextReview is the time, on the providers' clock, until which the Core's decisions
// stand if no instance and no price changes. It is zero if they stand for good.
// A replay steps only then, and not at each poll.
func (c *Core) NextReview() (first time.Time) {
	for _, j := range c.jobs {
		consider := func(at time.Time) {
			if at.After(j.now()) && (first.IsZero() || at.Before(first)) {
				first = at
			}
		}
		if j.tally.ready > 0 {
			consider(j.site.book.NextOpening(j.now()))
		}
		for _, t := range j.tasks {
			if t.history != nil {
				consider(t.review.at)
			}
		}
		for _, l := range j.leases {
			if l.probe {
				consider(l.LaunchedAt.Add(probeLength))
			}
		}
	}
	return first
}

// mayProbe allows a job one probe at a time, within its share.
func (t *task) mayProbe() bool {
	return t.spec().Nodes <= 1 && float64(t.job.choosing.probing+probeLength) <= probeShare*float64(t.estimate)
}

// sendProbe launches the instance that a verdict asks for, if any. It gets no task, and its launch and its life are evidence.
func (t *task) sendProbe(v verdict) {
	j := t.job
	if v.probe == nil || !j.site.fleet.CanLaunch(false) || !j.affordable(v.probe.Price()) || !j.core.affordable(v.probe.Price()*j.windDown().Hours()) {
		return
	}
	for _, l := range j.leases {
		if l.probe {
			return
		}
	}
	l := j.launch(t, *v.probe)
	l.probe, l.retired = true, true
}

// probing reports whether an instance is a probe that has yet to do its part.
func (l *lease) probing() bool {
	return l.probe && (l.State.Launching() || l.State.Live() && l.job.now().Sub(l.LaunchedAt) < probeLength)
}

// learn takes from the fleet's news what later choices rest on.
func (l *lease) learn(news fleet.News) {
	j := l.job
	switch {
	case news.Kind == fleet.InstanceLaunched && l.probe:
		j.choosing.probing += probeLength
	case news.Kind == fleet.InstanceHeard:
		for _, status := range l.Status.Attempts {
			if status.CheckpointSize > 0 {
				j.choosing.restored, j.choosing.uploaded = status.CheckpointSize, status.CheckpointUploaded
			}
		}
	case news.Kind == fleet.InstanceRevoked && l.Status.Beat > 0:
		var warning time.Duration
		if !l.NoticeAt.IsZero() {
			// The agent had it up to a poll before the controller.
			warning = max(l.EndedAt.Sub(l.NoticeAt), 0) + j.site.Market(j.site.Poll)
		}
		j.core.ledger.Warned(l.Spec.Market, warning)
	}
}
