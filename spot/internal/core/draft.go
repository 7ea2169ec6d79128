package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/spot"
)

// A Draft is a job that is looked at and not run. It has a Core to itself.
type Draft struct {
	job *job
	// guessed counts the tasks whose checkpoints rest on an assumed estimate.
	guessed int
}

// NewDraft returns a *Refusal if the job could not be planned.
func NewDraft(config Config, clock Clock, l Loaded) (*Draft, error) {
	c, d := New(config), &Draft{}
	c.clock = clock
	estimated := map[int]bool{}
	for _, t := range l.Tasks {
		estimated[t.Index] = true
	}
	var err error
	if d.job, err = c.load(l); err != nil {
		return nil, err
	}
	known := true
	for _, t := range d.job.tasks {
		if t.spec().Work > 0 || !t.spec().saves() {
			continue
		}
		if t.index == 0 || t.index >= l.Spec.Bag {
			_, known = c.estimates.of(t.asPastRun())
		}
		if !known && !estimated[t.index] {
			d.guessed++
		}
	}
	if l.Job == nil && l.Spec.Deadline > 0 {
		err = d.job.checkDeadline()
	}
	return d, err
}

// Question is what Check and Plan need to know of the markets.
func (d *Draft) Question() market.Question { return d.job.site.question() }

// Check takes in the answer, and refuses a job that has a task with nowhere to run.
func (d *Draft) Check(survey market.Survey) error {
	j := d.job
	j.site.setTime(j.core.clock.At(j.site.key)) // or the prices just read would lie in the future
	j.site.learn(survey)
	if len(j.leases) > 0 {
		return nil // instances that run must be adopted whatever fails just now
	}
	for _, k := range j.classes {
		if err := j.checkOffers(k); err != nil && k.unfinished > 0 {
			return cmp.Or(survey.OffersErr, err)
		}
	}
	return nil
}

func (j *job) checkOffers(k *class) error {
	asSpot, onDemand := j.site.book.Cheapest(k.need, false) > 0, j.site.book.Cheapest(k.need, true) > 0
	needsOnDemand := j.spec.Deadline > 0 || j.spec.OnDemand
	switch {
	case !asSpot && !onDemand:
		return &Refusal{"resources", fmt.Errorf("no provider offers an instance with %+v for which there is an agent", k.need.Resources)}
	case !onDemand && needsOnDemand:
		return &Refusal{"resources", fmt.Errorf("no provider offers an on-demand instance with %+v", k.need.Resources)}
	case !asSpot && !needsOnDemand:
		return &Refusal{"resources", fmt.Errorf("no provider offers a spot instance with %+v; set on_demand or a deadline", k.need.Resources)}
	}
	return nil
}

// Advice is what is likely to be a mistake, and is not certainly one.
func (d *Draft) Advice() []string {
	if d.guessed == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%d tasks have no work estimate and no similar earlier run; assuming %v", d.guessed, UnknownWork)}
}

// A Plan is what running a job now would be expected to take. The runner's Plan documents it.
type Plan struct {
	Tasks                      int
	ExpectedCost, OnDemandCost float64
	Task                       string
	Pools                      []PoolPlan
	Checkpoints                []time.Duration
	Warnings                   []string
}

// A PoolPlan is what to expect of one task in one market. It converts to the runner's.
type PoolPlan struct {
	Market       spot.Market
	OnDemand     bool
	Price        float64
	Bid          float64
	SafeTime     time.Duration
	Prior        bool
	ExpectedTime time.Duration
	ExpectedCost float64
}

// Plan follows Check.
func (d *Draft) Plan() (plan Plan) {
	j := d.job
	var first *task
	known := map[outset]expectation{}
	for _, t := range slices.SortedFunc(slices.Values(j.tasks), func(a, b *task) int { return a.rank - b.rank }) {
		if t.state.Finished() {
			continue
		}
		plan.Tasks++
		from := outset{t.demand(j.spec.OnDemand || j.site.book.Cheapest(t.class.need, false) == 0, j.restartCost()), t.window()}
		if _, asked := known[from]; !asked {
			known[from] = t.expect(from)
		}
		e := known[from]
		if len(e.pools) == 0 {
			continue
		}
		nodes := float64(max(from.Nodes, 1))
		plan.ExpectedCost += nodes * e.cost
		plan.OnDemandCost += nodes * j.site.book.Cheapest(from.Need, true) * from.Task.Work.Hours()
		if first == nil {
			first, plan.Task, plan.Pools, plan.Checkpoints = t, j.spec.TaskName(t.index), e.pools, t.firstMarks(e.demand)
		}
	}
	j.adviseOnPlan(plan, first)
	for _, e := range j.events {
		if e.Kind == EventWarning {
			plan.Warnings = append(plan.Warnings, e.Message)
		}
	}
	return plan
}

func (t *task) firstMarks(demand market.Demand) []time.Duration {
	at := t.job.site.book.Rank(t.job.now(), demand)[0]
	if at.OnDemand || !t.spec().saves() {
		return nil
	}
	return t.job.marks(t.savedWork(), demand.Task, at.Choice.Pool).At
}

// adviseOnPlan compares a plan with the job's limits.
func (j *job) adviseOnPlan(plan Plan, first *task) {
	if limit := j.spec.SpendLimit; limit > 0 && j.spent()+plan.ExpectedCost > limit {
		j.advise("the expected cost is above limits.spend, %g", limit)
	}
	if first == nil {
		return
	}
	expected := plan.Pools[0].ExpectedTime
	if limit := j.spec.TimeLimit; limit > 0 && expected > j.request.SubmittedAt.Add(limit).Sub(j.now()) {
		j.advise("task %s is not expected to finish within limits.time, %v", plan.Task, limit)
	}
	if !first.spec().saves() && expected > 2*first.estimate+time.Hour {
		j.advise("task %s will mostly be redoing lost work; set checkpoint.mode", plan.Task)
	}
}
