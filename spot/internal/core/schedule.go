package core

import (
	"cmp"
	"slices"

	"github.com/tenure/tenure/internal/fleet"
)

// rivalsConsidered bounds the waiting jobs that are matched against each instance.
const rivalsConsidered = 32

// A scheduler shares the instances out among the jobs, for one step.
//
// A job that cannot launch is starved. No task is preempted for it, but an
// instance whose job has more than its share gets no new task, and goes to the
// neediest job when it is free.
type scheduler struct {
	*Core
	// held counts the instances against the state's limit, and ending those among them that are being terminated.
	held, ending int
	starved      []*job // neediest first
	// booked is the room that is kept free for the neediest job's group.
	booked int
}

func (c *Core) schedule() {
	s := &scheduler{Core: c}
	// A job that is yet to be loaded has its instances all the same. Those of a blocked one may be long gone.
	for _, job := range c.config.Reserved {
		if !c.blocked[job] {
			s.held++
		}
	}
	for _, j := range c.jobs {
		j.endDelays()
		s.count(j)
		if !j.wantsInstance() {
			j.stalled = Waiting{}
		} else if j.stalled.For != "" {
			s.starved = append(s.starved, j)
		}
	}
	slices.SortFunc(s.starved, neediestFirst)
	if i := slices.IndexFunc(s.starved, func(j *job) bool { return j.stalled.For == waitingForTurn }); i >= 0 {
		s.booked = s.starved[i].booking
	}
	for _, j := range c.jobs {
		if j.active() {
			s.useOwn(j)
		}
	}
	wanting := slices.DeleteFunc(slices.Clone(c.jobs), func(j *job) bool { return !j.wantsInstance() })
	slices.SortFunc(wanting, neediestFirst)
	s.handOverIdle(wanting)
	s.launchInTurn(wanting)
	for _, j := range c.jobs {
		if j.active() {
			s.addCopies(j)
			s.tendQueues(j)
			j.replan()
		}
	}
}

func (s *scheduler) count(j *job) {
	j.held, j.kept = j.tendGroups(), 0
	for _, l := range j.leases {
		l.dropStaleReplacement()
		if l.State == fleet.Gone || l.End != "" || l.overlaps() {
			continue
		}
		j.held++
		if l.State == fleet.Terminating {
			s.ending++
		} else {
			j.kept++
		}
	}
	s.held += j.held
}

// gained counts an instance that a job has just been given.
func (s *scheduler) gained(j *job) {
	s.turns++
	j.lastTurn, j.stalled = s.turns, Waiting{}
	j.held++
	j.kept++
	s.held++
}

func (s *scheduler) full() bool {
	return s.limits.Parallel > 0 && s.held+max(s.booked, 1) > s.limits.Parallel
}

// active reports whether the job may start attempts.
func (j *job) active() bool { return j.halting == nil && !j.record.FilesLost }

func (j *job) wantsInstance() bool {
	return j.active() && j.tally.ready > 0 && j.held < j.spec.Parallel
}

// neediestFirst puts first the jobs with the fewest instances, and among them that which has waited longest.
func neediestFirst(a, b *job) int {
	return cmp.Or(cmp.Compare(a.kept, b.kept), cmp.Compare(a.lastTurn, b.lastTurn), cmp.Compare(a.request.Serial, b.request.Serial))
}

// useOwn starts a job's tasks on the instances that it has.
func (s *scheduler) useOwn(j *job) {
	for _, l := range j.leases {
		if l.replaces != nil {
			l.move()
		}
	}
	for _, l := range j.leases {
		if s.overLimit(j) && len(l.attempts) == 0 && l.replaces == nil && l.State.Live() {
			s.giveUp(l)
		}
	}
	if j.spec.Deadline > 0 {
		s.keepDeadlines(j)
		return
	}
	s.formGroups(j)
	s.fillNearData(j)
	for _, l := range j.leases {
		if j.tally.ready == 0 || s.overLimit(j) {
			return
		}
		if !l.hasRoom() {
			continue
		}
		rival, fits := s.claimant(l)
		switch {
		case rival == nil:
			l.fill()
		case len(l.attempts) > 0:
		case fits:
			s.handOver(l, rival)
		default:
			s.giveUp(l) // which makes room for an instance of another kind
		}
	}
}

func (s *scheduler) giveUp(l *lease) {
	l.job.site.fleet.Release(l.Instance)
	l.job.kept--
	s.ending++
}

// overLimit reports whether a job must shed an instance, as after a move or when a limit has been lowered.
func (s *scheduler) overLimit(j *job) bool {
	return j.kept > j.spec.Parallel || s.limits.Parallel > 0 && s.held-s.ending > s.limits.Parallel
}

// claimant returns a starved job to which an instance should go, and whether that can use the very instance.
func (s *scheduler) claimant(l *lease) (rival *job, fits bool) {
	holder := l.job
	for _, rival := range s.starved[:min(len(s.starved), rivalsConsidered)] {
		// With equal claims on the last instance, the jobs take turns.
		takesTurn := rival.kept == 0 && l.successes+len(l.failing) > 0
		if rival == holder || rival.kept+1 >= holder.kept && !takesTurn || !rival.wantsInstance() {
			continue
		}
		if l.suits(rival) {
			return rival, true
		}
		// A new instance costs a restart, and may be refused.
		worthIt := holder.now().Sub(l.since) > 3*holder.restartCost() || holder.kept > 1
		if s.full() && s.ending < len(s.starved) && worthIt && !rival.latelyRefused() {
			return rival, false
		}
	}
	return nil, false
}

func (s *scheduler) handOver(l *lease, to *job) {
	l.job.held--
	l.job.kept--
	s.held--
	s.gained(to)
	l.handOver(to).fill()
	slices.SortFunc(s.starved, neediestFirst)
}

// handOverIdle gives the instances that their jobs are done with to others, in place of a launch.
func (s *scheduler) handOverIdle(wanting []*job) {
	if len(wanting) == 0 {
		return
	}
	for _, j := range s.jobs {
		for _, l := range j.leases {
			if len(l.attempts) > 0 || l.replaces != nil || l.State != fleet.Running {
				continue
			}
			if i := slices.IndexFunc(wanting, func(to *job) bool { return to != j && to.wantsInstance() && l.suits(to) }); i >= 0 {
				s.handOver(l, wanting[i])
				slices.SortFunc(wanting, neediestFirst)
			}
		}
	}
}

// launchInTurn gives each launch to the neediest job that can use it.
func (s *scheduler) launchInTurn(wanting []*job) {
	for len(wanting) > 0 {
		if j := wanting[0]; j.wantsInstance() && s.launchForFirst(j) {
			slices.SortFunc(wanting, neediestFirst)
		} else {
			wanting = wanting[1:]
		}
	}
}

func (s *scheduler) launchForFirst(j *job) bool {
	if j.spec.Deadline > 0 {
		return false // it has launched already
	}
	for _, k := range j.readyClasses() {
		t := k.first()
		if l := s.launchWithinLimits(t, j.spec.OnDemand); l != nil {
			l.assign(t, AttemptStarting)
			l.fill()
			return true
		}
	}
	return false
}
