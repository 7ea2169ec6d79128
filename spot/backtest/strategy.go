package backtest

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/spot"
)

// A strategy is one row of a report: all the decisions of a job.
type strategy struct {
	name      string
	schedule  spot.CheckpointPolicy
	trigger   trigger
	pools     poolRule
	deadlines spot.DeadlinePolicy // nil without a deadline
	// blind starts each job with no history, to learn only from its own launches.
	blind bool
	// inHindsight marks best-fixed, which is replayed as its contenders.
	inHindsight bool
	user        user
}

// A user runs the real controller, in place of all the rules above.
type user int

const (
	noUser    user = iota
	newcomer       // with an empty state
	returning      // with the state that their earlier jobs have left
)

// A trigger takes the checkpoints of the baselines that no CheckpointPolicy can express.
type trigger int

const (
	onSchedule trigger = iota
	onPriceRise
	beforeRevocation
)

type poolRule int

const (
	byExpectedCost poolRule = iota
	firstAvailable
	cheapestNow
	byHindsight
)

// strategies lists what o asks to replay, the default first.
func strategies(o Options, markets []*market) ([]strategy, error) {
	priced := slices.ContainsFunc(markets, (*market).priced)
	var deadlines spot.DeadlinePolicy
	if o.Deadline > 0 {
		deadlines = spot.KeepSlack{}
	}
	checkpointing := func(name string, policy spot.CheckpointPolicy) strategy {
		return strategy{name: name, schedule: policy, deadlines: deadlines}
	}
	all := []strategy{checkpointing("default", spot.Optimal{}), checkpointing("daly", spot.Daly{}), checkpointing("safe-time", spot.SafeTime{})}
	intervals := []time.Duration{60}
	if !o.Failover && o.Deadline == 0 {
		intervals = []time.Duration{60, 30, 20, 15, 10}
	}
	for _, minutes := range intervals {
		all = append(all, checkpointing(fmt.Sprintf("fixed-%dm", minutes), spot.Fixed{Interval: minutes * time.Minute}))
	}
	if priced && !o.Failover && o.Deadline == 0 {
		all = append(all, strategy{name: "price-rise", schedule: spot.Fixed{}, trigger: onPriceRise})
	}
	if o.Failover {
		all = append(all,
			strategy{name: "own-launches", schedule: spot.Optimal{}, deadlines: deadlines, blind: true},
			strategy{name: "first-available", schedule: spot.Daly{}, deadlines: deadlines, pools: firstAvailable})
		if priced {
			all = append(all, strategy{name: "cheapest-now", schedule: spot.Daly{}, deadlines: deadlines, pools: cheapestNow})
		}
	}
	if o.Deadline > 0 {
		all = append(all,
			strategy{name: "greedy", schedule: spot.Optimal{}, deadlines: greedy{}},
			strategy{name: "uniform-progress", schedule: spot.Optimal{}, deadlines: uniformProgress{o.Task.Work, o.Deadline}})
	} else if len(o.Deadlines) > 0 {
		return nil, fmt.Errorf("%w: a deadline policy needs a deadline", spot.ErrInvalid)
	}
	for _, name := range slices.Sorted(maps.Keys(o.Checkpoints)) {
		all = append(all, checkpointing(name, o.Checkpoints[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(o.Deadlines)) {
		all = append(all, strategy{name: name, schedule: spot.Optimal{}, deadlines: o.Deadlines[name]})
	}
	// The rest are replayed only where they tell something, unless they are asked for.
	simpleRule := func(name string, policy spot.CheckpointPolicy) strategy {
		return strategy{name: name, schedule: policy, deadlines: deadlines, pools: cheapestNow}
	}
	likeACloud := o.Published+o.MissedNotices+o.Egress > 0 || slices.ContainsFunc(markets, func(m *market) bool { return len(m.history.Availability) > 0 })
	for _, extra := range []struct {
		strategy
		tells bool
	}{
		{strategy{name: "first-job", schedule: spot.Optimal{}, user: newcomer}, likeACloud},
		{strategy{name: "returning", schedule: spot.Optimal{}, user: returning}, likeACloud},
		{strategy{name: "first-job-uniform", schedule: spot.Optimal{}, user: newcomer, deadlines: uniformProgress{o.Task.Work, o.Deadline}}, likeACloud && o.Deadline > 0},
		{simpleRule("notice-only", spot.Fixed{}), noticeSaves(o.Task) && o.MissedNotices <= 0.5},
		{simpleRule("daly-notice", dalyWithNotice{o.MissedNotices}), o.Task.Notice > 0},
		{strategy{name: bestFixed, schedule: spot.Fixed{}, deadlines: deadlines, pools: cheapestNow, inHindsight: true}, likeACloud && o.Deadline == 0},
	} {
		// A user's own policy keeps a name that it had before these were added.
		_, taken := o.Checkpoints[extra.name]
		if _, alsoTaken := o.Deadlines[extra.name]; !taken && !alsoTaken && (extra.tells || len(o.Only) > 0) {
			all = append(all, extra.strategy)
		}
	}
	all = append(all, strategy{name: "oracle", schedule: spot.Fixed{}, trigger: beforeRevocation, pools: byHindsight})

	byName := map[string]strategy{}
	for _, s := range all {
		if _, taken := byName[s.name]; taken || s.schedule == nil {
			return nil, fmt.Errorf("%w: policy %q is nil, or its name is taken", spot.ErrInvalid, s.name)
		}
		byName[s.name] = s
	}
	if len(o.Only) == 0 {
		return all, nil
	}
	var chosen []strategy
	for _, name := range o.Only {
		s, known := byName[name]
		if !known {
			policy, err := spot.ParseCheckpointPolicy(name)
			if err != nil {
				return nil, fmt.Errorf("%w: policy %q is not an interval such as fixed-45m or one of %v", spot.ErrInvalid, name, slices.Sorted(maps.Keys(byName)))
			}
			s = checkpointing(name, policy)
		}
		chosen = append(chosen, s)
	}
	return chosen, nil
}

// The two deadline baselines are those of Wu et al., "Can't Be Late" (NSDI
// 2024), where no work is ever lost. Here it can be, so while on spot they
// borrow the default's guard, and they leave room for a checkpoint.

// greedy takes spot whenever there is some, and goes on demand for good when its slack runs out.
type greedy struct{}

func (greedy) Decide(p spot.Progress) spot.Move {
	switch spare := spareTime(p); {
	case p.Mode == spot.OnSpot:
		return spot.KeepSlack{}.Decide(p)
	case p.Mode == spot.OnDemand || spare <= 0:
		return spot.Move{Mode: spot.OnDemand, Within: p.Task.Work}
	case p.SpotAvailable:
		return spot.Move{Mode: spot.OnSpot, Within: spare}
	default:
		return spot.Move{Mode: spot.Waiting, Within: spare}
	}
}

// spareTime is what is left of the slack after saving the work and two changeovers.
func spareTime(p spot.Progress) time.Duration {
	spare := p.TimeLeft - (p.Task.Work - p.Unsaved) - 2*p.Task.Restart - p.Task.Checkpoint
	if p.Unsaved > 0 {
		spare -= p.Task.Checkpoint
	}
	return spare
}

// uniformProgress also goes on demand when it is idle and behind a steady pace, until it is two changeovers ahead.
type uniformProgress struct{ work, deadline time.Duration }

func (u uniformProgress) Decide(p spot.Progress) spot.Move {
	const tick = 5 * time.Minute
	done := u.work - p.Task.Work + p.Unsaved
	// lead is how long the steady pace will take to catch up.
	lead := time.Duration(float64(done)*float64(u.deadline)/float64(u.work)) - (u.deadline - p.TimeLeft)
	switch spare := spareTime(p); {
	case p.Mode == spot.OnSpot:
		return spot.KeepSlack{}.Decide(p)
	case spare <= 0 || p.Mode == spot.OnDemand && lead < 2*(p.Task.Restart+p.Task.Checkpoint):
		return spot.Move{Mode: spot.OnDemand, Within: tick}
	case p.SpotAvailable:
		return spot.Move{Mode: spot.OnSpot, Checkpoint: p.Unsaved > 0, Within: spare}
	case lead <= 0:
		return spot.Move{Mode: spot.OnDemand, Within: tick}
	default:
		return spot.Move{Mode: spot.Waiting, Checkpoint: p.Unsaved > 0, Within: min(spare, lead)}
	}
}
