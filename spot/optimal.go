package spot

import (
	"math"
	"time"
)

// Optimal is the default policy. It minimises the expected instance time to
// finish, by dynamic programming over work done and instance age on the
// forecast's curve, so its intervals follow the risk as that rises and falls.
//
// It weighs 120 possible places within the next 24 or so intervals. Work that an instance leaves
// undone is priced at a constant rate.
type Optimal struct{}

const (
	// planPoints is the most places at which the programme considers a checkpoint.
	planPoints = 120
	// planIntervals is how many typical intervals it looks ahead. More would thin out those places.
	planIntervals = 24
)

// Schedule implements CheckpointPolicy.
func (Optimal) Schedule(t Task, f Forecast) []time.Duration {
	if t.Work <= 0 {
		return nil
	}
	o := newOutlook(f)
	typical := o.typicalInterval(t)
	near := t
	if t.Work/planIntervals > typical {
		near.Work = planIntervals * typical
	}
	marks := newProgramme(near, o, redoRate(t, f.MeanLifetime), near.Work < t.Work).solve()
	if near.Work < t.Work {
		return t.every(marks, typical)
	}
	return marks
}

// typicalInterval is the scale of the schedule: Daly's interval at the mean risk of the time ahead.
func (o *outlook) typicalInterval(t Task) time.Duration {
	alive, lived := o.at((t.Startup + t.Work).Minutes())
	risk := max((1-alive)*(1-t.rescued()), 1e-12)
	interval := max(dalyInterval(t.Checkpoint, fromMinutes(lived/risk)), t.Checkpoint, time.Second)
	if t.MaxInterval > 0 {
		return min(interval, t.MaxInterval)
	}
	return interval
}

// redoRate is the instance time that a minute of work costs once it is left to later instances.
func redoRate(t Task, meanLifetime time.Duration) float64 {
	if meanLifetime <= 0 {
		return 1
	}
	m, work := meanLifetime.Minutes(), min(t.Work, dalyInterval(t.Checkpoint, meanLifetime)).Minutes()
	return min(100, math.Exp(t.Restart.Minutes()/m)*math.Expm1((work+t.Checkpoint.Minutes())/m)*m/work)
}

// A programme finds the checkpoints that make the most of one instance. Its
// state is the work done and the checkpoints taken, which together give the age.
// Saving w more work at an age reached with probability S gains redo*S*w, and
// the instance time up to the finish is paid for.
type programme struct {
	task    Task
	outlook *outlook
	redo    float64
	// open is true if the work goes on past task.Work, which then ends in a checkpoint.
	open  bool
	marks []time.Duration // where a checkpoint may be; the first is 0 and the last task.Work
	work  []float64       // marks, in minutes
}

func newProgramme(t Task, o *outlook, redo float64, open bool) *programme {
	p := &programme{task: t, outlook: o, redo: redo, open: open}
	for i := range planPoints + 1 {
		// The places are closest at first, since the later ones are planned again before they are used.
		x := float64(i) / planPoints
		mark := time.Duration(float64(t.Work) * x * (0.15 + 0.85*x)).Truncate(time.Second)
		if i == planPoints {
			mark = t.Work
		}
		if i == 0 || mark > p.marks[len(p.marks)-1] {
			p.marks, p.work = append(p.marks, mark), append(p.work, mark.Minutes())
		}
	}
	return p
}

// solve returns the best marks.
func (p *programme) solve() []time.Duration {
	n, t := len(p.marks), p.task
	pause, rescued := t.Checkpoint.Minutes(), t.rescued()
	// For the segment being added: gain[k] is the best value with its checkpoint at k.
	before, gain, slope := make([]float64, n), make([]float64, n), make([]float64, n)
	for k := 1; k < n; k++ {
		before[k] = math.Inf(-1)
	}
	var parents [][]uint8
	best, bestSegments := math.Inf(-1), 0
	for taken := 0; taken < n-1 && taken < bestSegments+patience(best); taken++ {
		age, span := t.Startup.Minutes()+float64(taken+1)*pause, 0
		for k := taken + 1; k < n; k++ {
			for span+1 < len(p.outlook.times) && p.outlook.times[span+1] < age+p.work[k] {
				span++
			}
			alive, _ := p.outlook.within(span, age+p.work[k])
			slope[k] = p.redo * (1 - rescued) * alive
			// A pause delays work that a notice would have rescued.
			gain[k] = -p.redo * rescued * alive * pause
		}
		end := age + p.work[n-1]
		if !p.open {
			end, gain[n-1] = end-pause, 0
		}
		alive, lived := p.outlook.at(end)
		slope[n-1] = p.redo * (1 - rescued) * alive
		gain[n-1] += (p.redo*rescued - 1) * lived
		parent := make([]uint8, n)
		p.extend(before, gain, slope, parent, taken+1, n-1, taken, n-2)
		parents = append(parents, parent)
		if gain[n-1] > best+1e-9 {
			best, bestSegments = gain[n-1], taken+1
		}
		before, gain = gain, before
	}
	marks := make([]time.Duration, bestSegments)
	for i, k := bestSegments-1, n-1; i >= 0; i-- {
		marks[i], k = p.marks[k], int(parents[i][k])
	}
	if !p.open && len(marks) > 0 {
		marks = marks[:len(marks)-1]
	}
	return t.limit(marks)
}

// patience is how many more checkpoints to try after the best number so far.
func patience(best float64) int {
	if math.IsInf(best, -1) {
		return planPoints
	}
	return 3
}

// extend adds to gain[k], for k from low to high, the best of before[j] plus the
// worth of the work from j to k, with j from first to last. Since slope never
// rises, the best j never falls as k grows, and each half has fewer to try.
func (p *programme) extend(before, gain, slope []float64, parent []uint8, low, high, first, last int) {
	if low > high {
		return
	}
	k := (low + high) / 2
	best, from := math.Inf(-1), first
	for j := first; j <= min(last, k-1); j++ {
		if value := before[j] + slope[k]*(p.work[k]-p.work[j]); value > best {
			best, from = value, j
		}
	}
	gain[k], parent[k] = gain[k]+best, uint8(from)
	p.extend(before, gain, slope, parent, low, k-1, first, from)
	p.extend(before, gain, slope, parent, k+1, high, from, last)
}

// limit splits evenly each interval that is longer than MaxInterval.
func (t Task) limit(marks []time.Duration) []time.Duration {
	if t.MaxInterval <= 0 {
		return marks
	}
	var limited []time.Duration
	var done time.Duration
	for i, mark := range append(marks, t.Work) {
		for parts := (mark - done + t.MaxInterval - 1) / t.MaxInterval; parts > 1; parts-- {
			done += (mark - done) / parts
			limited = append(limited, done)
		}
		done = mark
		if i < len(marks) {
			limited = append(limited, mark)
		}
	}
	return limited
}
