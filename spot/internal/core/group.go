package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/spot"
)

const (
	// groupPatience is the least time for which the survivors of a group wait for replacements.
	groupPatience = 15 * time.Minute
	// A market that could supply only part of a group is left alone for a pause that doubles between these.
	firstShortage, longestShortage = 2 * time.Minute, 30 * time.Minute

	waitingForGroup = "the rest of its group"
)

// A group is the instances, of one market, that are set aside for a task with
// several nodes. It is not stored: a new controller forms it from those that are idle.
type group struct {
	task    *task
	members []*lease
	// warm is set once they have run the task, so that they are worth keeping while others are replaced.
	warm bool
	// formingSince is when it last had all its nodes at work, or was begun.
	formingSince time.Time
	waiting      Waiting
	round        round
}

// A shortage is a market's run of groups that it could only partly fill.
type shortage struct {
	inARow int
	until  time.Time
}

func (j *job) groupPatience() time.Duration {
	return max(groupPatience, 3*j.restartCost(), j.site.Market(pollsBeforeRetry*j.site.Poll))
}

func (j *job) groupOf(t *task) *group {
	if i := slices.IndexFunc(j.groups, func(g *group) bool { return g.task == t }); i >= 0 {
		return j.groups[i]
	}
	g := &group{task: t, formingSince: j.now()}
	j.groups = append(j.groups, g)
	return g
}

func (g *group) add(l *lease) {
	g.members, l.group = append(g.members, l), g
	l.job.site.fleet.Instruct(l.Instance) // its agent must wait for longer
}

func (g *group) drop(unwanted func(*lease) bool) {
	g.members = slices.DeleteFunc(g.members, func(l *lease) bool {
		if unwanted(l) {
			l.group = nil
		}
		return l.group == nil
	})
}

func (g *group) disband() { g.drop(func(*lease) bool { return true }) }

// forming reports whether the task is to be started again as soon as it has its nodes.
func (g *group) forming() bool {
	return g.task.job.active() && (g.task.state == TaskReady || g.task.state == TaskRunning && g.broken())
}

// holdTime is how long a node that is done waits for the others, to serve the next task with them.
// With a signal it may only have followed a leader that is saving, and be needed again after that.
func (g *group) holdTime() time.Duration {
	j := g.task.job
	if g.task.spec().Orders.Checkpoint.Signal == "" {
		return j.restartCost()
	}
	return j.restartCost() + j.windDown()
}

func (g *group) missing() int {
	if !g.forming() || len(g.members) == 0 {
		return 0
	}
	return g.task.spec().Nodes - len(g.members)
}

// tendGroups lets go of the members that are of no more use, and returns how many replacements are wanted.
func (j *job) tendGroups() (missing int) {
	for _, g := range j.groups {
		g.stopIfBroken()
		switch t := g.task; {
		case g.forming():
			g.drop(func(l *lease) bool {
				return l.State == fleet.Noticed || !l.State.Launching() && !l.State.Live() || l.Risk != "" || l.retired || t.shuns(l)
			})
		case t.state == TaskRunning:
			g.drop(func(l *lease) bool { return len(l.attempts) == 0 && j.now().Sub(g.round.lastEnd) > g.holdTime() })
			g.formingSince = j.now()
		default:
			g.disband()
		}
		missing += g.missing()
	}
	j.groups = slices.DeleteFunc(j.groups, func(g *group) bool { return len(g.members) == 0 && g.task.current() == nil })
	return missing
}

// formGroups completes a job's groups, and begins another once none is waiting for a launch. Two that
// competed for a market's last instances could each get a part.
func (s *scheduler) formGroups(j *job) {
	j.booking = 0
	launching := false
	for _, g := range j.groups {
		if g.forming() && len(g.members) > 0 {
			s.complete(g)
			launching = launching || g.launching()
		}
	}
	for _, k := range j.readyClasses() {
		for i := len(k.ready) - 1; k.nodes > 1 && i >= 0 && !launching; i-- {
			t := k.ready[i]
			if slices.ContainsFunc(j.groups, func(g *group) bool { return g.task == t && len(g.members) > 0 }) {
				continue
			}
			g := s.beginGroup(t)
			if g == nil {
				break
			}
			s.complete(g)
			launching = len(g.members) == 0 || g.launching()
		}
	}
}

func (g *group) launching() bool {
	return g.missing() > 0 || slices.ContainsFunc(g.members, func(l *lease) bool { return l.State.Launching() })
}

// beginGroup gives a task its first members, if the limits have room for all its nodes.
func (s *scheduler) beginGroup(t *task) *group {
	j, members := t.job, t.idleNodes()
	missing := t.spec().Nodes - len(members)
	if !s.admits(t, len(members)) {
		return nil
	}
	if len(members) == 0 {
		open := slices.DeleteFunc(t.openToGroup(), func(at market.Placement) bool { return j.now().Before(j.shortages[at.Offer.Market].until) })
		l := t.launchNode(open, missing)
		if l == nil {
			return nil
		}
		members = []*lease{l}
		j.kept++
	}
	g := j.groupOf(t)
	g.warm, g.formingSince = members[0].State == fleet.Running, j.now()
	for _, l := range members {
		g.add(l)
	}
	s.turns++
	j.lastTurn, j.stalled, j.held, s.held = s.turns, Waiting{}, j.held+missing, s.held+missing
	return g
}

// idleNodes returns as many of the job's idle instances of one market as the task can use.
func (t *task) idleNodes() (most []*lease) {
	j, byMarket := t.job, map[spot.Market][]*lease{}
	for _, l := range j.leases {
		if len(l.attempts) > 0 || !l.available() || !l.serves(t.class, j.spec.OnDemand) || t.shuns(l) || j.now().Before(j.shortages[l.Spec.Market].until) {
			continue
		}
		byMarket[l.Spec.Market] = append(byMarket[l.Spec.Market], l)
		if len(byMarket[l.Spec.Market]) > len(most) {
			most = byMarket[l.Spec.Market]
		}
	}
	return most[:min(len(most), t.spec().Nodes)]
}

// admits reports whether the limits, and other jobs' turns, let a task with so many idle instances have all its nodes.
func (s *scheduler) admits(t *task, idle int) bool {
	j, nodes, limit := t.job, t.spec().Nodes, s.limits.Parallel
	hasWaitedLonger := func(rival *job) bool {
		return rival != j && rival.stalled.For == waitingForTurn && cmp.Or(cmp.Compare(rival.kept, j.kept-idle), cmp.Compare(rival.lastTurn, j.lastTurn)) < 0
	}
	full := Waiting{For: "room for a group", Detail: fmt.Sprintf("%d nodes would pass the state's limit of %d instances", nodes, limit)}
	switch {
	case j.held+nodes-idle > j.spec.Parallel:
		j.stalled = Waiting{}
	case limit > 0 && nodes > limit:
		j.stalled = full
	case limit > 0 && s.held+nodes-idle > limit || slices.ContainsFunc(s.starved, hasWaitedLonger):
		if j.kept == idle { // only a job that has nothing makes others give way
			full.For, j.booking = waitingForTurn, nodes
		}
		j.stalled = full
	default:
		return true
	}
	return false
}

func (t *task) openToGroup() []market.Placement {
	return t.job.site.book.Open(t.job.now(), t.demand(t.job.spec.OnDemand, t.job.restartCost()))
}

// launchNode launches one of so many missing nodes at the first placement, or notes why not.
func (t *task) launchNode(open []market.Placement, missing int) *lease {
	j := t.job
	switch {
	case !j.site.fleet.CanLaunch(j.spec.OnDemand):
	case len(open) == 0:
		j.stalled = j.whyNoPlacement(t.demand(j.spec.OnDemand, j.restartCost()))
	case j.affords(open[0].Price() * float64(missing)):
		return j.launch(t, open[0])
	}
	return nil
}

// complete launches what a group lacks, and starts it or gives it up when the time has come.
func (s *scheduler) complete(g *group) {
	t, j := g.task, g.task.job
	home, nodes := g.members[0].Spec.Market, t.spec().Nodes
	var open []market.Placement
	if g.missing() > 0 {
		open = slices.DeleteFunc(t.openToGroup(), func(at market.Placement) bool { return at.Offer.Market != home })
	}
	// The missing are counted already, but those that they replace may not have ended yet.
	for g.missing() > 0 && len(open) > 0 && j.held <= j.spec.Parallel && (s.limits.Parallel == 0 || s.held <= s.limits.Parallel) {
		l := t.launchNode(open, g.missing())
		if l == nil {
			break
		}
		g.add(l)
		j.kept++
	}
	g.waiting = Waiting{For: waitingForGroup, Detail: fmt.Sprintf("it has %d of %d nodes in %v", len(g.members), nodes, home)}
	overdue := j.now().Sub(g.formingSince) > j.groupPatience()
	unanswered := slices.ContainsFunc(g.members, func(l *lease) bool { return l.State.Launching() })
	notReady := slices.ContainsFunc(g.members, func(l *lease) bool { return l.State != fleet.Running || !l.Usable() })
	switch {
	case g.missing() > 0 && (overdue || !g.warm && len(open) == 0 && !unanswered), g.missing() == 0 && overdue && unanswered:
		g.abandon(home)
	case g.missing() > 0 || notReady || t.state != TaskReady:
	case g.members[0].Address != "":
		delete(j.shortages, home)
		g.start()
	case overdue && j.now().Sub(g.members[0].LaunchedAt) > 2*j.groupPatience():
		j.halt(JobStopped, "the provider "+home.Provider+" gives its instances no address, which nodes need", nil)
	}
}

// abandon releases a group that its market cannot fill.
func (g *group) abandon(home spot.Market) {
	j := g.task.job
	j.warn("forming a group", fmt.Errorf("%v has only %d of %d nodes, so they are released", home, len(g.members), g.task.spec().Nodes))
	if j.shortages == nil {
		j.shortages = map[spot.Market]shortage{}
	}
	inARow := j.shortages[home].inARow + 1
	j.shortages[home] = shortage{inARow, j.now().Add(retry.Pause(firstShortage, longestShortage, inARow))}
	j.refusal = cmp.Or(j.refusal, fmt.Sprintf("%v has too few instances for a group", home))
	g.disband()
}
