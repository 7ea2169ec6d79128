package planner

import (
	"context"
	"slices"

	"github.com/tenure/tenure/internal/lts"
)

// trialCost is about how many configurations the search handles in the time of one analysis and construction.
const trialCost = 100

// choice is a set of operations that a node could do without. A node's cheapest
// walk can be dear for the whole: a quick restart may take every dependent down.
type choice struct {
	node int
	ops  lts.Set
}

// trial analyses a narrower version of p. It returns nil if that has no plan, and ok only if the budget allowed it.
func (o *outcome) trial(ctx context.Context, p *problem, avoided, taken []choice) (narrower *problem, ok bool) {
	if o.proven() || o.budget < trialCost {
		return nil, false
	}
	o.budget -= trialCost
	narrower, _ = analyse(ctx, p.request, p.cache, avoided, taken)
	return narrower, ctx.Err() == nil
}

// refine constructs a plan, and then others that avoid the choices which burdened
// neighbours: all of them, and then one more or one fewer at a time. It returns those choices.
func (o *outcome) refine(ctx context.Context, p *problem) (all []choice) {
	var avoidedByBest []choice
	try := func(avoided []choice) (further []choice) {
		narrower, ok := o.trial(ctx, p, avoided, nil)
		if !ok || narrower == nil {
			return nil
		}
		r, further := construct(ctx, narrower)
		if r.total() < o.best.total() {
			o.best, avoidedByBest = r, avoided
		}
		return further
	}
	var fresh []choice
	o.best, fresh = construct(ctx, p)
	for len(fresh) > 0 {
		all = slices.Concat(all, fresh)
		fresh = try(all)
	}
	for _, c := range all {
		if o.proven() || o.budget < trialCost {
			break
		}
		toggled := slices.DeleteFunc(slices.Clone(avoidedByBest), func(other choice) bool { return other == c })
		if len(toggled) == len(avoidedByBest) {
			toggled = append(toggled, c)
		}
		try(toggled)
	}
	return all
}

// tighten raises the bound. Every plan either avoids a choice or takes it, and so pays
// the lesser of the two surcharges. These add up as long as no node is charged twice.
func (o *outcome) tighten(ctx context.Context, p *problem, choices []choice) {
	charged := make([]bool, len(p.tasks))
	surcharge := func(narrower *problem) (sum int64, payers []int) {
		if narrower == nil {
			return unreachable, nil
		}
		for n := range p.tasks {
			if extra := narrower.share(n) - p.share(n); extra > 0 && !charged[n] {
				sum, payers = sum+extra, append(payers, n)
			}
		}
		return sum, payers
	}
	bound := p.bound
	for _, c := range choices {
		avoiding, okAvoiding := o.trial(ctx, p, []choice{c}, nil)
		taking, okTaking := o.trial(ctx, p, nil, []choice{c})
		if !okAvoiding || !okTaking {
			return
		}
		ifAvoided, payAvoiding := surcharge(avoiding)
		ifTaken, payTaking := surcharge(taking)
		if least := min(ifAvoided, ifTaken); least > 0 {
			bound = min(bound+least, unreachable)
			o.bound = max(o.bound, bound)
			for _, n := range slices.Concat(payAvoiding, payTaking) {
				charged[n] = true
			}
		}
	}
}
