package spot

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A Situation is where a task stands, and what it could run on.
type Situation struct {
	// Task's Startup is what is left of that of the current instance.
	Task    Task
	Unsaved time.Duration
	// Unsavable is set for a task that takes no checkpoints.
	Unsavable bool

	Mode Mode
	// Current is the pool of the instance, with its own forecast. On demand it has only a Price.
	Current Pool
	Age     time.Duration

	// Open are the spot pools to consider, and Closed those that are known to refuse a launch now.
	Open, Closed []Pool
	// OnDemandPrice is 0 if the task may not run on demand.
	OnDemandPrice float64
	// MayProbe allows a Decision to ask for a probe.
	MayProbe bool

	// Policy is nil without a deadline. It is asked about Bound, which is Task with upper bounds for its times.
	Policy   DeadlinePolicy
	Bound    Task
	TimeLeft time.Duration
}

// A Decision is what a task should do next.
type Decision struct {
	Move
	// Launch, if set, is the spot pool in which to launch the task's next instance.
	Launch *Choice
	// Probe, if set, is a pool in which to launch an instance for a minute, to see whether it has capacity.
	Probe *Choice
	// Dear, if set, is the best spot pool, which is passed over because it would cost clearly more than on-demand.
	Dear *Choice
}

const (
	// reviewPause is the longest that a decision stands.
	reviewPause = 5 * time.Minute
	// Spot is clearly dearer than on-demand at dearMargin times its cost.
	dearMargin = 1.2
	// A pool may be probed within probeMemory of a failure, for probeLength in each probePause.
	probeMemory, probeLength, probePause = 6 * time.Hour, time.Minute, 20 * time.Minute
	// A move must gain what it costs once over, and save moveShare of the cost to finish.
	moveShare = 0.02
	// A task does not wait for a cheaper pool with less slack than spareChangeovers take.
	spareChangeovers = 4
	// Shortages tend to come together: a pool is dry with others as often as its own share, to this power.
	sharedShortage = 0.7
)

// Choose compares waiting, probing, the current instance, other pools and on-demand, by what
// each adds to the expected cost of finishing. Under a deadline the policy decides between spot
// and on-demand, and KeepSlack also waits for a cheaper pool when the slack allows.
//
// A task moves only if one instance in the other pool would gain more than the move costs, and its
// own is three restarts old. A lifetime that is only a prior is no reason. It probes, at most every
// 20 minutes, when a pool that failed in the last six hours looks better but losing the move is too
// likely.
func (c *Chooser) Choose(now time.Time, s Situation) Decision {
	w := c.weigh(now, s)
	_, isDefault := s.Policy.(KeepSlack)
	if s.Policy == nil || isDefault || s.Unsavable {
		w.dropDear()
	}
	if s.Policy == nil {
		return w.withoutDeadline()
	}
	if s.Unsavable {
		w.Policy = timeToRedo{}
	}
	return w.withDeadline(isDefault && !s.Unsavable)
}

// A weighing is a Situation with what to expect of each pool.
type weighing struct {
	Situation
	chooser *Chooser
	now     time.Time
	// rest is the task as it would start on another instance.
	rest           Task
	open, closed   []prospect // best first
	here, onDemand prospect
	dear           *Choice
	moveShare      float64
}

func (c *Chooser) weigh(now time.Time, s Situation) *weighing {
	w := &weighing{Situation: s, chooser: c, now: now, rest: s.Task, moveShare: moveShare}
	if !s.Unsavable {
		w.rest.Work = max(s.Task.Work-s.Unsaved, time.Second)
	}
	if s.Mode != Waiting {
		staying := w.rest
		staying.Work = max(s.Task.Work-s.Unsaved, time.Second)
		w.here = newProspect(staying, s.Current)
	}
	w.rest.Startup = s.Task.Restart
	w.onDemand = newProspect(w.rest, Pool{Price: s.OnDemandPrice})
	w.open, w.closed = c.prospects(now, w.rest, s.Open, seenFailure), c.prospects(now, w.rest, s.Closed, seenFailure)
	return w
}

func (w *weighing) isDear(x prospect) bool {
	return w.OnDemandPrice > 0 && x.Cost > dearMargin*w.onDemand.Cost
}

func (w *weighing) dropDear() {
	if len(w.open) > 0 && w.isDear(w.open[0]) {
		w.dear = new(w.open[0].Choice)
	}
	w.open, w.closed = slices.DeleteFunc(w.open, w.isDear), slices.DeleteFunc(w.closed, w.isDear)
	if len(w.open) > 0 {
		w.dear = nil
	}
}

func (w *weighing) withoutDeadline() Decision {
	d := Decision{Move: Move{Mode: w.Mode, Within: reviewPause}}
	switch {
	case w.Mode != Waiting:
		w.considerMoving(&d, 0)
		if d.Launch == nil && w.mustLeaveSpot() {
			d.Mode, d.Dear, d.Checkpoint = OnDemand, &w.here.Choice, w.Unsaved > 0
		}
	case len(w.open) > 0:
		d.Mode, d.Launch = OnSpot, &w.open[0].Choice
	case w.dear != nil:
		d.Mode, d.Dear = OnDemand, w.dear
	}
	return d
}

// mustLeaveSpot reports whether even the minutes ahead on the current instance cost clearly more than on-demand.
func (w *weighing) mustLeaveSpot() bool {
	return w.Mode == OnSpot && w.isDear(w.here) && w.here.firstCost > dearMargin*w.here.first.kept*w.onDemand.rate
}

func (w *weighing) ask(mode Mode, pools []prospect) Move {
	p := Progress{Task: w.Bound, Unsaved: w.Unsaved, TimeLeft: w.TimeLeft, Mode: mode, OnDemandPrice: w.OnDemandPrice}
	if mode == Waiting {
		p.Task.Work, p.Task.Startup, p.Unsaved = w.rest.Work, 0, 0
	}
	if mode == Waiting && w.Mode != Waiting {
		p.TimeLeft -= w.Bound.Checkpoint
	}
	if len(pools) > 0 {
		p.SpotAvailable, p.Spot = true, pools[0].Pool
	}
	return w.Policy.Decide(p)
}

// withDeadline departs from the policy, to wait for a cheaper pool or to shun a dear one, only if it is thrifty.
func (w *weighing) withDeadline(thrifty bool) Decision {
	d := Decision{Move: w.ask(w.Mode, w.open)}
	d.Within = min(d.Within, reviewPause)
	switch {
	case d.Mode == OnSpot && w.Mode == OnSpot:
		if d.Checkpoint || len(w.open) == 0 || w.ask(Waiting, w.open).Mode != OnSpot {
			break
		}
		w.considerMoving(&d, w.worth())
		if d.Launch == nil && thrifty && w.mustLeaveSpot() {
			d.Mode, d.Dear, d.Checkpoint = OnDemand, &w.here.Choice, w.Unsaved > 0
		}
	case d.Mode == OnSpot && len(w.open) == 0:
		d.Mode = w.Mode
	case d.Mode == OnSpot:
		d.Launch = &w.open[0].Choice
		if spare := w.slack() - spareChangeovers*(w.Bound.Restart+w.Bound.Checkpoint); thrifty && w.Mode == Waiting && spare > 0 {
			w.considerWaiting(&d, spare)
		}
	case w.Mode == Waiting && w.dear != nil && (d.Mode == OnDemand || len(w.closed) == 0):
		d.Mode, d.Dear = OnDemand, w.dear
	}
	return d
}

func (w *weighing) slack() time.Duration { return w.TimeLeft - w.rest.Work - w.Bound.Restart }

// worth is what a minute of work done now saves later: the expected rate of the
// dearest pool that the task will need. It needs the next one if the cheaper ones
// lose, by shortages and restarts, a larger share of the time left than the slack is.
func (w *weighing) worth() float64 {
	all := slices.Concat(w.open, w.closed)
	slices.SortFunc(all, func(a, b prospect) int { return cmp.Compare(a.rate, b.rate) })
	busy := 1 - max(0, w.slack().Minutes())/max(w.TimeLeft.Minutes(), 1e-9)
	worth, dry := all[0].rate, 1.0
	for i, x := range all {
		next := w.onDemand.rate
		if i+1 < len(all) {
			next = min(all[i+1].rate, next)
		}
		shortage := cmp.Or(x.Forecast.Shortage, usualShortage)
		if i > 0 {
			shortage = math.Pow(shortage, sharedShortage)
		}
		dry *= shortage
		// The share lost is taken to have a beta distribution with this mean, and a first shape of 1.
		lost := max(1-(1-dry)*x.efficiency, 1e-6)
		worth += max(0, next-x.rate) * math.Pow(busy, (1-lost)/lost)
	}
	return worth
}

// considerWaiting takes the first pool whose work is worth its cost.
func (w *weighing) considerWaiting(d *Decision, spare time.Duration) {
	worth := w.worth()
	for i, x := range w.open {
		if x.rate > worth {
			continue
		}
		if !w.doubts(d, &w.open[i], worth-x.price, x.price*w.rest.Restart.Minutes()+x.RestoreCost) {
			d.Launch = &w.open[i].Choice
			return
		}
	}
	d.Move, d.Launch = Move{Mode: Waiting, Within: min(spare, reviewPause)}, nil
}

// considerMoving looks for a pool in which one instance would gain more than
// the move there and the restart after it cost, with a margin against flapping.
func (w *weighing) considerMoving(d *Decision, worth float64) {
	if w.Unsavable || w.Task.Startup > 0 || w.Age < migrationDwell*w.Task.Restart {
		return
	}
	worth = max(worth, w.here.rate)
	staying := (worth - w.here.rate) * w.here.efficiency // the gain per minute
	restart := worth * w.rest.Restart.Minutes()
	for i, x := range w.open {
		if w.Mode == OnSpot && x.Market == w.Current.Market {
			continue
		}
		// An assumption is no reason to move. A lower price may be.
		if w.Mode == OnSpot && x.Forecast.Prior {
			alike := x.Pool
			alike.Forecast.Curve, alike.Forecast.MeanLifetime = w.Current.Forecast.Curve, w.Current.Forecast.MeanLifetime
			if y := newProspect(w.rest, alike); y.rate > x.rate {
				x = y
			}
		}
		leaving, returning := worth*min(w.Unsaved, w.Task.Checkpoint).Minutes(), restart+w.Current.RestoreCost
		stake, advantage := leaving+restart+x.RestoreCost, worth-x.price-staying
		if advantage*w.rest.Work.Minutes() < 2*stake || w.doubts(d, &w.open[i], advantage, stake+returning) {
			continue
		}
		gain := worth*x.first.kept - x.firstCost - staying*x.first.lived - leaving - (1-x.first.finished)*returning
		share := w.moveShare
		if x.Forecast.BidPrice > 0 {
			share = migrationShare
		}
		if gain > stake && w.here.Cost-x.Cost*x.score/w.open[i].rate > share*w.here.Cost {
			d.Mode, d.Launch, d.Checkpoint = OnSpot, &w.open[i].Choice, w.Unsaved > 0
			return
		}
	}
}

// doubts reports whether it is better to watch a pool that has lately failed than to
// use it: whether the risk of losing the stake outweighs its advantage per minute and the probes.
func (w *weighing) doubts(d *Decision, x *prospect, advantage, stake float64) bool {
	failed, probed := w.chooser.lastTried(x.Market)
	probing := x.price * probeLength.Minutes() / probePause.Minutes()
	if !w.MayProbe || x.Forecast.BidPrice > 0 || w.now.Sub(failed) > probeMemory || x.hazard(probePause)*stake <= advantage+probing {
		return false
	}
	if d.Probe == nil && w.now.Sub(probed) >= probePause {
		d.Probe = &x.Choice
		w.chooser.noteProbe(x.Market, w.now)
	}
	return true
}

// timeToRedo lets a task without checkpoints try spot only while there is time to do it all twice.
type timeToRedo struct{}

func (timeToRedo) Decide(p Progress) Move {
	if p.Mode != Waiting {
		return Move{Mode: p.Mode, Within: time.Hour}
	}
	spare := p.TimeLeft - 2*(p.Task.Restart+p.Task.Work)
	switch {
	case spare <= 0:
		return Move{Mode: OnDemand, Within: time.Hour}
	case p.SpotAvailable:
		return Move{Mode: OnSpot, Within: time.Hour}
	}
	return Move{Mode: Waiting, Within: spare}
}
