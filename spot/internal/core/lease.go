package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/internal/wire"
)

// idleTimeout is the wall time for which an agent with nothing to do waits for its controller.
const idleTimeout = 5 * time.Minute

// A lease is a job's hold on an instance.
type lease struct {
	*fleet.Instance
	job        *job
	number     int
	costBefore float64
	since      time.Time
	slots      int
	attempts   []*attempt // those that are not over, in the order in which they run
	// replaces is the task that it was launched to take over.
	replaces *task
	group    *group // for which it is set aside

	otherCostBefore float64

	successes int
	// failing are the tasks that have failed on it since its last success.
	failing []*task
	retired bool
	probe   bool // it is launched only to see whether its market has capacity
	cpu     CPU  // empty until a task in mode process has run on it
	trial   trial
	data    map[string]bool // the digests of what its tasks have read
}

func (l *lease) stored() *LeaseRecord {
	return &LeaseRecord{Record: l.Record, Number: l.number, CostBefore: l.costBefore, OtherCostBefore: l.otherCostBefore, Slots: l.slots}
}

func (l *lease) save() {
	stored := l.stored()
	Leases.Put(&l.job.core.out.Writes, l.job.id, stored.ID(), stored)
}

func (l *lease) cost() float64 { return max(l.Cost-l.costBefore, 0) }

func (j *job) addLease(l *lease) *lease {
	l.job, l.since = j, j.now()
	j.leases = append(j.leases, l)
	if l.State != fleet.Gone {
		j.core.leases[l.Spec.ID] = l
	}
	return l
}

// adoptLeases takes over the instances that an earlier controller left, and the attempts on them.
func (j *job) adoptLeases(stored []*LeaseRecord) {
	slices.SortStableFunc(stored, func(a, b *LeaseRecord) int { return a.RequestedAt.Compare(b.RequestedAt) })
	open := map[string][]*attempt{}
	for _, t := range j.tasks {
		if t.history == nil {
			continue
		}
		for _, a := range t.Attempts {
			if a.State != AttemptOver {
				open[a.Instance] = append(open[a.Instance], &attempt{AttemptRecord: a, task: t, since: j.wall()})
			}
		}
	}
	for _, record := range stored {
		attempts := open[record.Spec.ID]
		if record.Revoked() && !record.EndedAt.IsZero() {
			j.earned.revocations++
		}
		if !record.Held() {
			j.closedCost += record.Share()
			j.closedOtherCost += record.OtherShare()
		}
		if !record.HandedOverAt.IsZero() || !record.Held() && len(attempts) == 0 {
			continue
		}
		l := j.addLease(&lease{Instance: j.site.fleet.Adopt(record.Record), number: record.Number, costBefore: record.CostBefore, slots: record.Slots})
		l.otherCostBefore = record.OtherCostBefore
		delete(j.core.config.Reserved, l.Spec.ID)
		slices.SortStableFunc(attempts, func(a, b *attempt) int { return a.Created.Compare(b.Created) })
		for _, a := range attempts {
			a.lease, l.attempts = l, append(l.attempts, a)
			a.task.open = append(a.task.open, a)
			a.task.submission.first--
			if a.Node != nil {
				a.rejoin()
			}
		}
		if l.State.Live() {
			l.emit(EventAdopted, "")
		}
	}
}

// launch records the intent to launch an instance for a task.
func (j *job) launch(t *task, at market.Placement) *lease {
	id := "tenure-" + j.core.newID()
	spec := drivers.LaunchSpec{
		ID: id, Market: at.Offer.Market, OnDemand: at.OnDemand, MaxPrice: at.Choice.Forecast.BidPrice, Resources: t.class.need.Resources,
		Tags: map[string]string{StateTag: j.core.config.State, JobTag: j.id}, MaxLifetime: j.maxLifetime(at.Price()),
		Boot: drivers.Boot{Bucket: j.site.BucketURL, Prefix: InstancePrefix(j.id, id), Agents: j.request.Agents, Image: t.class.image, CRIU: t.class.criu},
	}
	l := j.addLease(&lease{Instance: j.site.fleet.Request(spec, at.Offer)})
	l.setSlots()
	return l
}

// handOver gives an instance without attempts to another job.
func (l *lease) handOver(to *job) *lease {
	l.job.site.fleet.Account(l.Instance)
	stored := l.stored()
	stored.HandedOverAt = l.job.now()
	Leases.Put(&l.job.core.out.Writes, l.job.id, stored.ID(), stored)
	l.close()
	l.job.leases = without(l.job.leases, l)
	next := to.addLease(&lease{Instance: l.Instance, number: l.number + 1, costBefore: l.Cost, otherCostBefore: l.OtherCost})
	next.setSlots()
	next.emit(EventAdopted, "from the job "+l.job.request.Name)
	return next
}

// close charges a lease that has ended to its job and to the state.
func (l *lease) close() {
	c := l.job.core
	l.job.closedCost, l.job.unsaved = l.job.closedCost+l.cost(), true
	l.job.closedOtherCost += l.otherCost()
	c.totals.Spent += l.cost()
	Totals.Put(&c.out.Writes, StateScope, Singleton, &c.totals)
	delete(c.leases, l.Spec.ID)
}

func (l *lease) orders() wire.Control {
	j := l.job
	control := wire.Control{Idle: idleTimeout + j.site.Wall(j.windDown()), Slots: l.capacity()}
	if l.group != nil && len(l.attempts) == 0 {
		control.Idle += j.site.Wall(2 * j.groupPatience())
	}
	for _, a := range l.attempts {
		control.Attempts = append(control.Attempts, a.orders())
	}
	return control
}

func (l *lease) react(news fleet.News) {
	j := l.job
	switch news.Kind {
	case fleet.InstanceLaunched:
		j.refusal, j.health.quotaBoundAt = "", time.Time{}
		l.emit(EventLaunched, "")
	case fleet.LaunchRefused:
		j.refusal = news.Err.Error()
		l.emit(EventRefused, j.refusal)
	case fleet.LaunchFailed:
		l.launchFailed(news.Err)
	case fleet.InstanceBooted:
		j.health.launchFailures, j.health.everBooted = 0, true
	case fleet.InstanceHeard:
		l.heard()
	case fleet.InstanceNoticed:
		l.emit(EventNotice, "")
		for _, a := range l.attempts {
			a.alertGroup()
		}
	case fleet.InstanceAtRisk:
		l.emit(EventWarning, "at risk: "+news.Detail)
		for _, a := range l.attempts {
			a.CheckpointNow++
			a.amend()
			a.alertGroup()
		}
	case fleet.InstanceLost:
		if l.End != drivers.EndRevoked && l.CloudID != "" {
			why := string(l.End)
			if l.Failure != nil {
				why += ": " + l.Failure.Error()
			}
			l.emit(EventLost, why)
			l.countLoss()
		}
	case fleet.InstanceRevoked:
		j.earned.revocations++
		l.emit(EventRevoked, fmt.Sprintf("after %v", l.EndedAt.Sub(l.LaunchedAt).Round(time.Second)))
	case fleet.LifetimeKnown:
		j.core.keepLifetime(&LifetimeRecord{ID: l.Spec.ID, Market: l.Spec.Market, Lifetime: news.Lifetime})
	case fleet.InstanceGone:
		l.gone()
	case fleet.CallFailed:
		j.warn(news.Detail, news.Err)
	}
}

func (l *lease) gone() {
	l.close()
	if l.End != "" {
		return
	}
	// It was never launched, so it and its attempts leave no trace.
	l.job.refusedAt = l.job.now()
	l.checkQuota()
	for _, a := range l.attempts {
		a.erase()
	}
	Leases.Delete(&l.job.core.out.Writes, l.job.id, l.stored().ID())
}

func (l *lease) heard() {
	l.checkAgent()
	for _, status := range l.Status.Attempts {
		i := slices.IndexFunc(l.attempts, func(a *attempt) bool { return a.ID == status.ID })
		if i >= 0 && !l.attempts[i].ended {
			l.attempts[i].progressed(status)
		}
	}
}

// wanted reports whether the job has a use for the instance.
func (l *lease) wanted() bool {
	if l.State == fleet.Lost {
		return false
	}
	if l.job.halting == nil {
		return len(l.attempts) > 0 || l.replaces != nil || l.group != nil || l.probing()
	}
	// An attempt may have begun since the last heartbeat that was read from an adopted instance.
	hasWorkToSave := slices.ContainsFunc(l.attempts, func(a *attempt) bool {
		return a.State == AttemptRunning || l.State == fleet.Running && l.Status.Beat == 0
	})
	return hasWorkToSave && l.job.wall().Before(l.job.halting.graceEnds)
}

// tendLeases gives back the instances that the job has no use for, and settles the attempts that have ended.
func (j *job) tendLeases() {
	for _, l := range j.leases {
		if !l.wanted() {
			j.site.fleet.Release(l.Instance)
		}
	}
	j.site.react()
	for _, l := range j.leases {
		for _, a := range l.attempts {
			if a.dead() && a.settling.Due(j.wall()) {
				a.settle()
			}
		}
	}
	j.leases = slices.DeleteFunc(j.leases, func(l *lease) bool { return l.State == fleet.Gone && len(l.attempts) == 0 })
}

// expiry is when the instance ends itself, or zero if it never does.
func (l *lease) expiry() time.Time {
	if l.Spec.MaxLifetime == 0 {
		return time.Time{}
	}
	return cmp.Or(l.LaunchedAt, l.RequestedAt).Add(l.Spec.MaxLifetime)
}
