package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/market"
)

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
	if len(open) == 0 {
		j.stalled = Waiting{For: waitingForCapacity, Detail: "no open market has a CPU that can resume task " + t.Name}
		return nil
	}
	best := 0
	if t.history != nil && t.due.IsZero() {
		// Copies of a task go to different markets where they can, so as not to be revoked together.
		best = max(0, slices.IndexFunc(open, func(at market.Placement) bool {
			return !slices.ContainsFunc(t.open, func(a *attempt) bool { return a.lease.Spec.Market == at.Offer.Market })
		}))
	}
	return t.launchAt(open[best])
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
	return market.Demand{Need: t.class.need, Image: t.class.image, OnDemand: onDemand, Bidding: t.job.spec.Bidding, Task: t.remainder(startup), Nodes: t.spec().Nodes}
}

func (j *job) whyNoPlacement(d market.Demand) Waiting {
	s := j.site
	switch {
	case s.book.Cheapest(d.Need, d.OnDemand) > 0 && len(s.book.Rank(j.now(), d)) > 0:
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
