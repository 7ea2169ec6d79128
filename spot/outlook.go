package spot

import (
	"cmp"
	"math"
	"sort"
	"time"
)

// usualMissedNotices is assumed until revocations have been seen. No cloud guarantees its notice.
const usualMissedNotices = 0.1

// An outlook is a forecast as a continuous curve, in minutes. It joins the
// curve's steps with straight lines, or a schedule would aim at each step's edge.
type outlook struct {
	times, alive, area []float64 // area is the integral of alive
	tailRate           float64
}

func newOutlook(f Forecast) *outlook {
	const usualSteps = 64
	column := func(first float64) []float64 { return append(make([]float64, 0, usualSteps), first) }
	o := &outlook{times: column(0), alive: column(1), area: column(0)}
	if f.MeanLifetime > 0 {
		o.tailRate = 1 / f.MeanLifetime.Minutes()
	}
	if f.Curve != nil {
		for step := range f.Curve.Steps() {
			last := len(o.times) - 1
			o.area = append(o.area, o.area[last]+(step.Time-o.times[last])*(o.alive[last]+step.Survival)/2)
			o.times, o.alive = append(o.times, step.Time), append(o.alive, step.Survival)
		}
	}
	return o
}

// at returns the probability of living t minutes, and the expected time lived within them.
func (o *outlook) at(t float64) (alive, lived float64) {
	return o.within(max(0, sort.SearchFloat64s(o.times, t)-1), t)
}

// within is at for a time in the span that starts at times[i].
func (o *outlook) within(i int, t float64) (alive, lived float64) {
	into := t - o.times[i]
	switch {
	case into == 0 || i == len(o.times)-1 && o.tailRate == 0:
		return o.alive[i], o.area[i] + into*o.alive[i]
	case i == len(o.times)-1:
		died := -math.Expm1(-o.tailRate * into)
		return o.alive[i] * (1 - died), o.area[i] + o.alive[i]*died/o.tailRate
	}
	alive = o.alive[i] + (o.alive[i+1]-o.alive[i])*into/(o.times[i+1]-o.times[i])
	return alive, o.area[i] + into*(o.alive[i]+alive)/2
}

// rescued is the probability that a revocation loses no work.
func (t Task) rescued() float64 {
	if t.Notice > 0 && t.Notice >= t.Checkpoint {
		return 1 - min(max(cmp.Or(t.MissedNotices, usualMissedNotices), 0), 1)
	}
	return 0
}

// A stint is what one instance is expected to achieve, in minutes.
type stint struct {
	lived, kept float64 // instance time, and the work that outlasts the instance
	finished    float64 // the probability that it ends the task
	checkpoints float64 // counted only by pace
}

func (o *outlook) follow(t Task, marks []time.Duration) stint {
	var s stint
	clock, done := t.Startup.Minutes(), time.Duration(0)
	for i := 0; i <= len(marks); i++ {
		next, pause := t.Work, 0.0
		if i < len(marks) {
			next, pause = marks[i], t.Checkpoint.Minutes()
		}
		work := (next - done).Minutes()
		if rescued := t.rescued(); rescued > 0 {
			_, before := o.at(clock)
			_, after := o.at(clock + work)
			s.kept += rescued * (after - before)
		}
		clock, done = clock+work+pause, next
		s.finished, s.lived = o.at(clock)
		s.kept += (1 - t.rescued()) * s.finished * work
	}
	return s
}

// ExpectedTime returns the instance time that a task is expected to take under
// a policy, if each instance that it needs lives as f forecasts. Times a price
// per hour, it is the expected cost. A nil policy is Optimal.
func ExpectedTime(t Task, f Forecast, policy CheckpointPolicy) time.Duration {
	if t.Work <= 0 {
		return 0
	}
	if policy == nil {
		policy = Optimal{}
	}
	o, marks := newOutlook(f), policy.Schedule(t, f)
	first := o.follow(t, marks)
	t.Startup = t.Restart
	later := o.follow(t, marks)
	// Later instances turn time into work at the rate of the first of them.
	return fromMinutes(first.lived + max(0, t.Work.Minutes()-first.kept)*later.lived/max(later.kept, 1e-9))
}
