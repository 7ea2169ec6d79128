package core

import (
	"cmp"
	"slices"
	"time"
)

// Between the end of a task and the start of the next, news and orders each
// take up to a poll. So short tasks are sent ahead, to be queued on the agent.
const (
	// shortTask is, in polls, the longest task that is queued. With longer ones an instance is idle for under 5%.
	shortTask = 20
	// queueHorizon is, in polls, the work that is kept in each slot's queue.
	queueHorizon = 3
	maxQueued    = 128
)

// tendQueues fills the queues of a job's instances, and takes back what would wait too long.
func (s *scheduler) tendQueues(j *job) {
	// Copies, deadlines and trials of a degree all need to know when an attempt starts.
	queues := j.spec.Replication == nil && j.spec.Deadline == 0 && j.spec.Share != ShareAuto && !s.overLimit(j)
	// A launch serves a task better than a queue does.
	queues = queues && (!j.wantsInstance() || j.stalled.For != "" || !j.site.fleet.CanLaunch(j.spec.OnDemand))
	for _, l := range j.leases {
		if !l.available() || l.overdue() {
			l.withdrawQueued()
		} else if queues && j.tally.ready > 0 && l.Status.Queues && len(l.attempts) > 0 {
			s.queue(l)
		}
	}
}

func (s *scheduler) queue(l *lease) {
	j, slots := l.job, l.capacity()
	// The last tasks are spread over the instances.
	most := slots + min(maxQueued, (j.tally.ready+j.kept-1)/max(j.kept, 1))
	for len(l.attempts) >= slots && len(l.attempts) < most && len(l.failing) == 0 {
		running := l.attempts[0].task.class.duration
		if running == 0 || running > shortTask*j.site.Poll || time.Duration(len(l.attempts)/slots-1)*running >= queueHorizon*j.site.Poll {
			return
		}
		t := cmp.Or(l.nearest(), l.next())
		if rival, _ := s.claimant(l); t == nil || rival != nil {
			return
		}
		l.assign(t, AttemptQueued)
	}
}

// overdue reports whether an attempt is taking far longer than its class does, so that nothing should wait behind it.
func (l *lease) overdue() bool {
	j := l.job
	if len(l.attempts) == 0 || l.attempts[0].State == AttemptQueued {
		return false
	}
	first := l.attempts[0]
	return j.wall().Sub(first.since) > 2*(first.task.class.duration+queueHorizon*j.site.Poll) &&
		!slices.ContainsFunc(l.attempts[1:], func(a *attempt) bool {
			return a.State != AttemptQueued && j.wall().Sub(a.since) < queueHorizon*j.site.Poll
		})
}

func (l *lease) withdrawQueued() {
	for _, a := range l.attempts {
		if a.State == AttemptQueued && !a.Withdraw {
			a.Withdraw = true
			a.amend()
		}
	}
}
