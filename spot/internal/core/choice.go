package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/spot"
)

// A verdict is a spot.Decision with the placements that it names.
type verdict struct {
	spot.Decision
	launch, probe *market.Placement
}

// decide weighs what a task, and its attempt if it has one, could do next.
func (t *task) decide(a *attempt) verdict {
	j, book := t.job, t.job.site.book
	demand := t.demand(false, j.restartCost())
	s := t.situation(a, demand)
	var open []market.Placement
	if s.Mode != spot.OnSpot || len(book.Offers(demand.Need)) > 1 {
		open = t.candidates(demand, a != nil)
	}
	s.Open = poolsOf(open)
	if s.Policy != nil && len(open) > 0 {
		for _, at := range book.Rank(j.now(), demand) {
			if placementOf(open, &at.Choice) == nil {
				s.Closed = append(s.Closed, at.Choice.Pool)
			}
		}
	}
	d := book.Choose(j.now(), s)
	return verdict{d, placementOf(open, d.Launch), placementOf(open, d.Probe)}
}

// situation leaves out the pools.
func (t *task) situation(a *attempt, demand market.Demand) spot.Situation {
	j, book := t.job, t.job.site.book
	s := spot.Situation{Task: t.remainder(0), Unsavable: !t.spec().saves(), MayProbe: t.mayProbe()}
	onDemand := demand
	onDemand.OnDemand = true
	if ranking := book.Rank(j.now(), onDemand); len(ranking) > 0 {
		s.OnDemandPrice = ranking[0].Choice.Price
	}
	if a != nil {
		l := a.lease
		s.Mode, s.Unsaved = l.mode(), min(max(a.Work-t.savedWork(), 0), s.Task.Work)
		s.Current = book.Current(j.now(), demand, &l.Spec, &l.Offer, l.LaunchedAt)
		if a.State != AttemptRunning {
			s.Task.Startup = max(s.Task.Restart-j.now().Sub(a.Created), time.Second)
		}
		// A task stays where it is until it has shown that it can be saved.
		if a.alone() && t.savedWork() > 0 {
			s.Age = j.now().Sub(l.LaunchedAt)
		}
	}
	if j.spec.Deadline > 0 {
		s.Policy, s.Bound, s.TimeLeft = j.spec.DeadlinePolicy, t.bound(a), t.due.Sub(j.now())
		if a != nil && !a.savesOnOrder() {
			s.Unsaved = 0
		}
	}
	return s
}

// candidates returns the open placements that suit a task. Zones where launches
// have lately failed are a last resort, and no reason to leave an instance.
func (t *task) candidates(demand market.Demand, running bool) []market.Placement {
	j := t.job
	open := t.resumable(j.site.book.Open(j.now(), demand))
	if running && j.spec.Deadline == 0 {
		open = slices.DeleteFunc(open, func(at market.Placement) bool { return t.fitOf(at.Offer.Market) != cpuFits })
	}
	if healthy := j.site.book.Healthy(j.now(), demand, open); len(healthy) > 0 || running {
		open = healthy
	}
	if running || t.history == nil {
		return open
	}
	// Copies of a task go to different markets where they can, so as not to be revoked together.
	apart := slices.DeleteFunc(slices.Clone(open), func(at market.Placement) bool {
		return slices.ContainsFunc(t.open, func(a *attempt) bool { return a.lease.Spec.Market == at.Offer.Market })
	})
	if len(apart) > 0 {
		return apart
	}
	return open
}

func poolsOf(placements []market.Placement) []spot.Pool {
	pools := make([]spot.Pool, len(placements))
	for i, at := range placements {
		pools[i] = at.Choice.Pool
	}
	return pools
}

func placementOf(placements []market.Placement, choice *spot.Choice) *market.Placement {
	for i := range placements {
		if choice != nil && placements[i].Offer.Market == choice.Market {
			return &placements[i]
		}
	}
	return nil
}

// launchBest launches on demand if it is told to, or if spot would cost clearly more.
func (t *task) launchBest(onDemand bool) *lease {
	j := t.job
	if !j.site.fleet.CanLaunch(onDemand) {
		return nil
	}
	demand := t.demand(onDemand, j.restartCost())
	open := j.site.book.Open(j.now(), demand)
	if len(open) == 0 {
		j.stalled = j.whyNoPlacement(demand)
		return nil
	}
	open = t.resumable(open)
	switch {
	case len(open) == 0:
		j.stalled = Waiting{For: waitingForCapacity, Detail: "no open market has a CPU that can resume task " + t.Name}
		return nil
	case onDemand:
		return t.launchAt(open[0])
	}
	v := t.decideOnce()
	if v.launch != nil {
		t.class.dearAt = time.Time{}
		return t.launchAt(*v.launch)
	}
	if v.Dear == nil || t.current() != nil { // a copy is not worth an on-demand instance
		return nil
	}
	return t.launchInsteadOf(v.Dear)
}

// launchInsteadOf launches on demand because spot is dear, unless that would pass the user's bid.
func (t *task) launchInsteadOf(dear *spot.Choice) *lease {
	j := t.job
	why := t.whyDear(dear)
	if t.bidForbidsOnDemand(dear) {
		j.stalled = Waiting{For: "a cheaper market", Detail: why}
		if others := len(j.leases) - len(t.attempts()); others == 0 && t.dearEverywhere() {
			j.halt(JobStopped, why+", which is above the bid; "+bidRemedy, nil)
		}
		return nil
	}
	l := t.launchBest(true)
	if l != nil {
		if t.class.dearAt.IsZero() {
			j.advise("%s; going on demand", why)
		}
		t.class.dearAt = j.now()
	}
	return l
}

func (t *task) attempts() []*attempt {
	if t.history == nil {
		return nil
	}
	return t.open
}

func (t *task) whyDear(dear *spot.Choice) string {
	price := t.job.site.book.Cheapest(t.class.need, true)
	unsaved := ""
	if !t.spec().saves() {
		unsaved = " unless you set checkpoint.mode"
	}
	return fmt.Sprintf("task %s is expected to cost %.3g on spot%s, and %.3g on demand at %.3g an hour",
		t.job.spec.TaskName(t.index), dear.Cost, unsaved, price*t.remainingTime().Hours(), price)
}

const bidRemedy = "raise or remove bid, or set on_demand"

func (t *task) bidForbidsOnDemand(dear *spot.Choice) bool {
	j, bid := t.job, dear.Forecast.BidPrice
	return j.spec.Deadline == 0 && j.spec.Bidding.Everywhere && bid > 0 && j.site.book.Cheapest(t.class.need, true) > bid
}

// dearEverywhere is false if a market that is worth its cost only lacks capacity.
func (t *task) dearEverywhere() bool {
	j := t.job
	demand := t.demand(false, j.restartCost())
	s := t.situation(nil, demand)
	s.Open, s.Policy = poolsOf(j.site.book.Rank(j.now(), demand)), nil
	return j.site.book.Choose(j.now(), s).Dear != nil
}

// takes reports whether an instance is one that its job would launch for a class of tasks.
func (l *lease) takes(k *class) bool {
	return l.fits(k, l.job.spec.OnDemand || l.Spec.OnDemand && !k.dearAt.IsZero())
}

func (t *task) launchAt(at market.Placement) *lease {
	if !t.job.affords(at.Price()) {
		return nil
	}
	return t.job.launch(t, at)
}

// affords reports whether the spending limits allow launches at so much an hour, and otherwise notes or does what follows.
func (j *job) affords(price float64) bool {
	switch {
	case !j.affordable(price):
		j.stalled = Waiting{For: "its instances to finish", Detail: "another would pass the spending limit"}
		if len(j.leases) == 0 {
			j.haltForSpend()
		}
		return false
	case !j.core.affordable(price * j.windDown().Hours()):
		j.stalled = Waiting{For: waitingForTurn, Detail: "another instance would pass the state's spending limit"}
		if len(j.core.leases) == 0 {
			j.haltForStateSpend()
		}
		return false
	}
	return true
}

func (t *task) demand(onDemand bool, startup time.Duration) market.Demand {
	j, restored := t.job, int64(0)
	if t.savedWork() > 0 {
		restored = j.choosing.restored
	}
	for _, data := range t.spec().Orders.Data {
		restored += data.Size
	}
	// In tenths of a GiB, like tasks share a ranking.
	tenths := func(bytes int64) float64 { return float64(bytes*10/gib) / 10 }
	return market.Demand{
		Need: t.class.need, Image: t.class.image, OnDemand: onDemand, Bidding: j.spec.Bidding, Task: t.remainder(startup), Nodes: t.spec().Nodes,
		Restored: tenths(restored), Uploaded: tenths(j.choosing.uploaded),
	}
}

func (j *job) whyNoPlacement(d market.Demand) Waiting {
	s := j.site
	switch {
	case s.book.Cheapest(d.Need, d.OnDemand) > 0 && (s.book.CoolingDown(j.now(), d) || len(s.book.Rank(j.now(), d)) > 0):
		return Waiting{For: waitingForCapacity, Detail: j.refusal}
	case s.book.Cheapest(d.Need, d.OnDemand) > 0:
		above := fmt.Errorf("every market's price is above the bid, %v", d.Bidding.Bid)
		if j.spec.Deadline == 0 {
			j.warn("waiting", above)
		}
		return Waiting{For: "a lower price", Detail: above.Error()}
	case s.offersErr != nil:
		s.newNeeds = true
		return Waiting{For: "the providers' offers", Detail: s.offersErr.Error()}
	case !s.book.Surveyed(d.Need):
		s.newNeeds = s.newNeeds || !s.surveying.Busy()
		return Waiting{For: "the providers' offers"}
	}
	return Waiting{For: "an offer", Detail: fmt.Sprintf("no provider has an instance with %+v", d.Need.Resources)}
}
