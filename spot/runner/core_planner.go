package runner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
)

const maxPendingLaunches = 16

// The corePlanner decides, at each turn, what should run where.
type corePlanner struct {
	*controller
	pools       *pools
	policy      spot.CheckpointPolicy
	replication *replication
	sharing     *sharing
	order       []*task // critical-stage order
	// window is how many spot launches may be pending. A refusal shrinks it to
	// one, so that a market without capacity is not asked sixteen times at once.
	window int

	// These are counted afresh at each turn.
	pending, held int
	vacant        []*instance
}

func (c *controller) setUpPlanner(ctx context.Context) error {
	p := &corePlanner{controller: c, policy: c.opts.CheckpointPolicy, window: maxPendingLaunches}
	c.planner = p
	p.pools = &pools{c: c, resting: map[poolKey]rest{}}
	p.replication = &replication{p: p, policy: c.opts.ReplicationPolicy, reviewedAt: c.now}
	if r := c.job.Replication; p.replication.policy == nil && r != (Replication{}) {
		p.replication.policy = replicationPolicies[r.policy()](r.maxCopies(), c.job.Limits.failures())
	} else if c.job.Deadline > 0 {
		p.replication.policy = nil
	}
	var err error
	if p.pools.bid, err = spot.ParseBid(c.job.Bid); err != nil {
		return err
	}
	if p.policy == nil {
		if p.policy, err = spot.ParseCheckpointPolicy(c.job.Checkpoint.Policy); err != nil {
			return err
		}
	}
	if p.sharing, err = newSharing(ctx, c); err != nil {
		return err
	}
	graph, err := c.graph(func(t *task) time.Duration { return t.Estimate })
	if err != nil {
		return err
	}
	for _, i := range graph.CriticalOrder() {
		p.order = append(p.order, c.tasks[i])
	}
	if err := p.divideDeadline(ctx); err != nil {
		return err
	}
	return p.replication.replan(ctx)
}

func (p *corePlanner) plan(ctx context.Context) {
	p.pending, p.held, p.vacant = 0, 0, p.vacant[:0]
	for _, in := range p.active {
		p.count(in)
	}
	for _, t := range p.order {
		if p.dropHeir(t); !t.unfinished() || !p.ready(t) {
			continue
		}
		if t.State == TaskWaiting {
			p.startTask(t)
		} else if t.heir != nil {
			p.handOver(t)
		} else if !t.due.IsZero() {
			p.reviewDeadline(t)
		}
	}
	p.replication.addCopies(ctx)
	for _, in := range p.active {
		for _, a := range in.attempts {
			if a.replan && !a.ended && in.End == "" {
				p.considerMove(a)
				p.schedule(a)
			}
		}
	}
}

func (p *corePlanner) count(in *instance) {
	if in.Phase == phaseLaunching {
		p.pending++
	}
	if in.Phase != phaseGone && in.End == "" && in.heirOf == nil {
		p.held++
	}
	if p.hasRoom(in) {
		p.vacant = append(p.vacant, in)
	}
}

// hasRoom reports whether an instance is fit, and free, to take another task.
func (p *corePlanner) hasRoom(in *instance) bool {
	troubled := in.suspect || in.silent || in.exited || in.risky || !in.NoticeAt.IsZero()
	return (in.Phase == phaseLive || in.Phase == phaseLaunching) && !troubled && in.heirOf == nil && p.sharing.hasRoom(in)
}

// ready reports whether all that a task waits for is done, and skips it if that will never be.
func (p *corePlanner) ready(t *task) bool {
	ready := t.laneBefore == nil || !t.laneBefore.unfinished()
	for _, need := range t.needs {
		if (need.State == TaskFailed || need.State == TaskSkipped) && t.State == TaskWaiting {
			t.State, t.Error = TaskSkipped, fmt.Sprintf("needs %s, which did not succeed", need.Name)
			p.saveTask(t)
			return false
		}
		ready = ready && need.State == TaskSucceeded
	}
	return ready
}

func (p *corePlanner) startTask(t *task) {
	switch {
	case t.heir != nil:
		heir := t.heir
		t.heir, heir.heirOf = nil, nil
		p.held++
		p.begin(t, heir)
	case !t.due.IsZero():
		p.startByDeadline(t)
	default:
		p.place(t, p.job.OnDemand)
	}
}

// place starts an attempt on an instance with room for it, or on a new one, if it can.
func (p *corePlanner) place(t *task, onDemand bool) bool {
	need := p.need(t)
	i := slices.IndexFunc(p.vacant, func(in *instance) bool {
		return in.Spec.Resources == need && in.Spec.OnDemand == onDemand && in.Spec.Boot.Image == t.spec.Image &&
			!slices.ContainsFunc(in.attempts, func(a *attempt) bool { return a.task == t })
	})
	if i < 0 {
		if p.held >= p.job.Limits.parallel() {
			return false
		}
		in := p.launchBest(t, onDemand)
		if in == nil {
			return false
		}
		p.held++
		i, p.vacant = len(p.vacant), append(p.vacant, in)
	}
	p.begin(t, p.vacant[i])
	if !p.hasRoom(p.vacant[i]) {
		p.vacant = slices.Delete(p.vacant, i, i+1)
	}
	return true
}

func (p *corePlanner) begin(t *task, in *instance) {
	p.reestimate(t)
	p.replication.beginning(t)
	a := p.assign(t, in)
	p.sharing.began(a)
	p.schedule(a)
}

func (p *corePlanner) launchBest(t *task, onDemand bool) *instance {
	if p.pending >= maxPendingLaunches || !onDemand && p.pending >= p.window {
		return nil
	}
	open := p.openPlacements(t, onDemand)
	if len(open) == 0 {
		return nil
	}
	// Copies of a task go to different markets where they can, so as not to be revoked together.
	i := slices.IndexFunc(open, func(at placement) bool {
		return !slices.ContainsFunc(t.attempts, func(a *attempt) bool { return !a.Over && a.instance.Spec.Market == at.offer.Market })
	})
	if i < 0 || !t.due.IsZero() {
		i = 0
	}
	return p.launchAt(t, open[i])
}

func (p *corePlanner) openPlacements(t *task, onDemand bool) []placement {
	need := p.need(t)
	if onDemand {
		return p.pools.open(p.pools.onDemand(need))
	} else if !p.pools.anyOpen(need) {
		return nil
	}
	return p.pools.open(p.pools.ranked(need, p.spotTask(t, p.restartCost())))
}

func (p *corePlanner) launchAt(t *task, at placement) *instance {
	if !p.affordable(at.price()) {
		if len(p.active) == 0 {
			p.haltForSpend()
		}
		return nil
	}
	p.pending++
	return p.request(at, t)
}

// need is what a task's instance must have.
func (c *controller) need(t *task) drivers.Resources {
	need := t.spec.Resources
	need.Memory *= int64(max(min(c.job.Share, len(c.tasks)), 1))
	return need
}

// needs lists the kinds of instance that unfinished tasks call for.
func (c *controller) needs() (needs []drivers.Resources) {
	for _, t := range c.tasks {
		if need := c.need(t); t.unfinished() && !slices.Contains(needs, need) {
			needs = append(needs, need)
		}
	}
	return needs
}

// spotTask describes what remains of a task after its newest checkpoint.
func (p *corePlanner) spotTask(t *task, startup time.Duration) spot.Task {
	left := spot.Task{
		Work: t.workLeft(t.saved()), Checkpoint: p.checkpointCost(), Restart: p.restartCost(),
		Startup: startup, MaxInterval: p.job.Checkpoint.MaxInterval,
	}
	if t.spec.CheckpointMode == ModeNone {
		left.Checkpoint, left.MaxInterval = left.Work, 0 // too dear ever to be chosen
	}
	return left
}

// schedule plans an attempt's checkpoints, at its start and after each one.
func (p *corePlanner) schedule(a *attempt) {
	t, in := a.task, a.instance
	if a.replan = false; t.spec.CheckpointMode == ModeNone {
		return
	}
	a.Schedule = wire.Schedule{Every: p.job.Checkpoint.MaxInterval}
	if !in.Spec.OnDemand {
		from, left := t.saved(), p.spotTask(t, 0)
		if a.savedWork > 0 {
			from, left.Work = a.savedWork, t.workLeft(a.savedWork)
		}
		if in.Phase == phaseLaunching {
			left.Startup = left.Restart
		}
		left.Notice = in.Offer.Notice
		a.Schedule = p.marks(from, left, p.pools.pool(in.Offer, in.LaunchedAt).Forecast)
	}
	p.amend(a)
}

// maxMarks bounds a Control's size. Marks beyond the next matter only while the controller is away.
const maxMarks = 64

func (p *corePlanner) marks(from time.Duration, left spot.Task, forecast spot.Forecast) wire.Schedule {
	marks := p.policy.Schedule(left, forecast)
	// Every takes over once the marks are used up, so it must not fall before the estimate.
	var last time.Duration
	var schedule wire.Schedule
	for _, mark := range marks[:min(len(marks), maxMarks)] {
		schedule.At, last = append(schedule.At, from+mark), mark
	}
	if len(marks) > maxMarks {
		schedule.Every = marks[maxMarks] - last
		return schedule
	}
	tail := left.Work - last
	schedule.Every = tail + max(tail/8, left.Checkpoint)
	if left.MaxInterval > 0 {
		schedule.Every = min(schedule.Every, left.MaxInterval)
	}
	return schedule
}

func (p *corePlanner) launched(in *instance) {
	delete(p.pools.resting, poolKey{in.Spec.Market, in.Spec.OnDemand})
	p.window = min(2*p.window, maxPendingLaunches)
}

func (p *corePlanner) refused(in *instance, err error) {
	if p.window = 1; p.pools.refused(in.Spec, err) {
		p.emitInstance(EventRefused, in, err.Error())
	}
}
