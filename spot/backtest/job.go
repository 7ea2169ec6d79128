package backtest

import (
	"context"
	"time"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/timeline"
)

// A job is one task on its way through a group's history under one strategy.
type job struct {
	*strategy
	*ledger
	deadline instant
	// own is the estimator of a blind job.
	own     spot.Estimator
	chooser spot.Chooser

	now     instant
	task    spot.Task // Work and Startup are kept current
	unsaved time.Duration
	mode    spot.Mode
	// Of the spot instance:
	market                  *market
	launched, notice, death instant
	mark                    time.Duration // the unsaved work at which to checkpoint
}

func (j *job) run(ctx context.Context) {
	start := j.now
	for j.unsaved < j.task.Work {
		if j.over(j.now) || ctx.Err() != nil {
			return
		}
		j.step()
	}
	j.elapsed = j.now - start
}

// step makes one decision, and moves on to the time of the next.
func (j *job) step() {
	var open []*market
	if j.mode != spot.OnSpot {
		open = j.openMarkets()
	}
	move := spot.Move{Mode: spot.OnSpot, Within: longest}
	if j.deadlines != nil {
		move = j.deadlines.Decide(j.progress(open))
	}
	if j.pools == byHindsight && j.mode == spot.OnSpot && len(j.group.markets) > 1 {
		if better, ok := j.outpriced(); ok && j.checkpoint() {
			j.moveTo(better)
		}
		open, move.Within = j.openMarkets(), oracleTick
	}
	until := j.now + min(max(move.Within, time.Nanosecond), longest)
	if move.Checkpoint && j.mode != spot.Waiting && j.unsaved > 0 {
		if !j.checkpoint() || move.Mode == j.mode {
			return
		}
		open = j.openMarkets()
	}
	if move.Mode == spot.OnSpot && j.mode != spot.OnSpot && len(open) == 0 {
		move.Mode = j.mode // the launch is refused
	}
	if move.Mode != j.mode {
		j.release()
		switch move.Mode {
		case spot.OnSpot:
			j.launch(j.choose(open))
		case spot.OnDemand:
			j.boot(spot.OnDemand, j.home)
		}
	}
	if j.mode == spot.OnSpot {
		j.workOnSpot(until)
	} else {
		j.work(min(until, j.group.nextChange(j.now), j.group.end))
	}
}

func (j *job) progress(open []*market) spot.Progress {
	p := spot.Progress{
		Task: j.task, Unsaved: j.unsaved, TimeLeft: j.deadline - j.now, Mode: j.mode,
		SpotAvailable: j.mode == spot.OnSpot || len(open) > 0, OnDemandPrice: j.group.onDemand(),
	}
	if len(open) > 0 {
		p.Spot = j.pool(j.choose(open), j.now)
	}
	return p
}

func (j *job) boot(mode spot.Mode, m *market) {
	// The oracle pays for no move, so that it stays a bound.
	j.mode, j.task.Startup = mode, j.start(m, m != nil && j.task.Work < j.opts.Task.Work && j.pools != byHindsight)
}

func (j *job) launch(m *market) {
	j.boot(spot.OnSpot, m)
	j.market, j.launched, j.death = m, j.now, j.deathOf(m)
	j.notice = timeline.Never
	if j.trigger == beforeRevocation {
		j.notice = j.death - j.task.Checkpoint
	} else if noticeSaves(j.task) {
		j.notice = j.noticeOf(m, j.now, j.death)
	}
	j.plan()
}

// moveTo changes markets after a checkpoint, if the other still takes the bid.
func (j *job) moveTo(m *market) {
	if _, ok := m.bidAt(j.now); ok {
		j.migrations++
		j.release()
		j.launch(m)
	}
}

func (j *job) deathOf(m *market) instant {
	bid, _ := m.bidAt(j.now)
	return j.deathAt(m, j.now, bid)
}

// release gives up the instance, if there is one, and the work that is not saved.
func (j *job) release() {
	if j.mode == spot.OnSpot && j.blind {
		j.own.Retain(j.market.history.Market, spot.Lifetime{Start: timeline.Time(j.launched), Duration: j.now - j.launched, Revoked: j.now == j.death})
	}
	j.mode, j.unsaved = spot.Waiting, 0
}

func (j *job) revoke() {
	j.revocations++
	j.chooser.Failed(j.market.history.Market, timeline.Time(j.now))
	j.release()
}

// plan asks the policy for the next checkpoint.
func (j *job) plan() {
	j.mark = j.task.Work
	if j.task.Checkpoint == 0 {
		return
	}
	var forecast spot.Forecast
	if _, fixed := j.schedule.(spot.Fixed); !fixed {
		forecast = j.pool(j.market, j.launched).Forecast
	}
	if marks := j.schedule.Schedule(j.task, forecast); len(marks) > 0 && marks[0] > 0 {
		j.mark = min(marks[0], j.mark)
	}
}

// workOnSpot works until something happens, and deals with that.
func (j *job) workOnSpot(until instant) {
	due := j.now + j.task.Startup + j.mark - j.unsaved
	if j.trigger == onPriceRise {
		due = min(due, j.nextRise())
	}
	if j.trigger == beforeRevocation && j.now+j.task.Startup+j.task.Work <= j.death {
		j.notice = timeline.Never
	}
	j.work(min(until, due, max(j.notice, j.now), j.death))
	switch {
	case j.unsaved == j.task.Work:
	case j.now == j.death:
		j.revoke()
	case j.now >= j.notice:
		j.notice = timeline.Never
		if j.unsaved > 0 {
			j.checkpoint()
		}
	case j.now == due && j.unsaved > 0:
		if j.checkpoint() {
			j.considerMoving()
		}
	}
}

func (j *job) nextRise() instant {
	line := &j.market.line
	i := line.Index(j.now) + 1
	for i < line.Len() && line.Price(i) <= line.Price(i-1) {
		i++
	}
	return line.Start(i)
}

// work passes the time up to until, or to the end of the task.
func (j *job) work(until instant) {
	if j.mode == spot.Waiting {
		j.now = until
		return
	}
	until = min(until, j.now+j.task.Startup+j.task.Work-j.unsaved)
	starting := min(j.task.Startup, until-j.now)
	j.task.Startup -= starting
	j.unsaved += until - j.now - starting
	j.pay(until)
	if j.task.Checkpoint == 0 {
		j.save()
	}
}

func (j *job) pay(until instant) {
	if j.mode == spot.OnSpot {
		j.charge(j.market, j.now, until)
	} else {
		j.charge(nil, j.now, until)
	}
	j.now = until
}

func (j *job) save() { j.task.Work, j.unsaved = j.task.Work-j.unsaved, 0 }

// checkpoint reports whether the instance outlived it.
func (j *job) checkpoint() bool {
	end := j.now + j.task.Checkpoint
	if j.mode == spot.OnDemand || end <= j.death {
		j.checkpoints++
		j.save()
	}
	if j.mode == spot.OnSpot && end >= j.death {
		j.pay(j.death)
		j.revoke()
		return false
	}
	j.pay(end)
	if j.mode == spot.OnSpot {
		j.plan()
	}
	return true
}
