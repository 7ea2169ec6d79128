package core

import (
	"slices"
)

// noteData remembers that an instance is to fetch a task's data. It is a hint: the agent's cache may drop it.
func (l *lease) noteData(t *task) {
	for _, data := range t.spec().Orders.Data {
		if l.data == nil {
			l.data = map[string]bool{}
		}
		l.data[data.Digest] = true
	}
}

// holds is how many bytes of a task's data the instance has.
func (l *lease) holds(t *task) (size int64) {
	for _, data := range t.spec().Orders.Data {
		if l.data[data.Digest] {
			size += data.Size
		}
	}
	return size
}

// nearest returns the ready task of which the instance has the most data, or nil if it has
// none of any. It leaves a task to another instance that has room and more of its data.
func (l *lease) nearest() (best *task) {
	j := l.job
	if len(l.data) == 0 {
		return nil
	}
	var most int64
	for _, k := range j.readyClasses() {
		if !l.fits(k, j.spec.OnDemand) {
			continue
		}
		for _, t := range slices.Backward(k.ready[max(len(k.ready)-maxPassedOver, 0):]) {
			size := l.holds(t)
			nearer := func(other *lease) bool {
				return other.hasRoom() && other.holds(t) > size && other.fits(k, j.spec.OnDemand) && !t.shuns(other)
			}
			if size > most && !t.shuns(l) && !slices.ContainsFunc(j.leases, nearer) {
				best, most = t, size
			}
		}
	}
	return best
}

// fillNearData starts tasks on the instances that have their data, before others can take them.
func (s *scheduler) fillNearData(j *job) {
	for _, l := range j.leases {
		for len(l.data) > 0 && l.hasRoom() && !s.overLimit(j) {
			t := l.nearest()
			if rival, _ := s.claimant(l); t == nil || rival != nil {
				break
			}
			l.assign(t, AttemptStarting)
		}
	}
}

// checkAgent stops a job whose instance has left because it could not read its orders.
func (l *lease) checkAgent() {
	unreadable := slices.ContainsFunc(l.attempts, func(a *attempt) bool { return a.Node != nil || a.task.spec().Orders.Prepares() })
	if unreadable && l.Status.Beat > 0 && !l.Status.Queues {
		l.job.halt(JobStopped, "its tenure-agent is too old for setup, inputs, each and nodes; install that of this release", nil)
	}
}
