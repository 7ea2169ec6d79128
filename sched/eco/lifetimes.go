package eco

import (
	"math"
	"math/bits"
	"time"

	"github.com/tenure/tenure/survival"
)

const (
	// ageBins doubles every two bins, from a minute to about eight years.
	ageBins = 44
	// priorVMs is the weight of all shapes' record in each shape's curve, which steadies a rare shape.
	priorVMs = 4
	// refitEvery is how stale the curves may be.
	refitEvery = time.Hour
)

// A shape is a VM's CPU and memory, each to within a factor of two.
type shape [2]uint8

func shapeOf(needs Resources) shape {
	return shape{uint8(bits.Len64(uint64(needs.MilliCPU))), uint8(bits.Len64(uint64(needs.Memory)))}
}

func ageBin(age time.Duration) int {
	return min(int(2*math.Log2(1+max(age.Minutes(), 0))), ageBins-1)
}

// binHours is the age at a position on the scale of bins.
func binHours(bin float64) float64 { return (math.Exp2(bin/2) - 1) / 60 }

// A tally counts VMs by age: those that ended at it, and those that are running.
type tally struct{ ended, running [ageBins]float64 }

// tallies hold only counts, so they do not grow with time.
type tallies map[shape]*tally

func (t tallies) of(s shape) *tally {
	if t[s] == nil {
		t[s] = new(tally)
	}
	return t[s]
}

// lifetimes say how long the VMs of each shape stay.
type lifetimes struct {
	fitted time.Time
	curves map[shape]*survival.Curve
	// hoursLeft caches what the curves say.
	hoursLeft map[shapeAge]float64
}

type shapeAge struct {
	shape shape
	bin   int
}

// refit estimates the curves from what is known at now: running VMs are censored at their age.
func (l *lifetimes) refit(now time.Time, pools []*Pool) {
	if l.curves != nil && now.Sub(l.fitted) < refitEvery {
		return
	}
	byShape := tallies{}
	for _, p := range pools {
		for s, t := range p.history {
			sum := byShape.of(s)
			for bin, n := range t.ended {
				sum.ended[bin] += n
			}
		}
		for _, g := range p.guests {
			byShape.of(shapeOf(g.Needs)).running[ageBin(now.Sub(g.since))]++
		}
	}
	var all tally
	total := 0.0
	for _, t := range byShape {
		for bin := range ageBins {
			all.ended[bin] += t.ended[bin]
			all.running[bin] += t.running[bin]
			total += t.ended[bin] + t.running[bin]
		}
	}
	l.fitted, l.curves, l.hoursLeft = now, map[shape]*survival.Curve{}, map[shapeAge]float64{}
	for s, t := range byShape {
		var sample survival.Sample
		for bin := range ageBins {
			hours := binHours(float64(bin) + 0.5)
			sample.Durations = append(sample.Durations, hours, hours)
			sample.Events = append(sample.Events, true, false)
			sample.Weights = append(sample.Weights, t.ended[bin]+all.ended[bin]*priorVMs/total, t.running[bin]+all.running[bin]*priorVMs/total)
		}
		l.curves[s], _ = survival.KaplanMeier(sample) // counts are always a valid sample
	}
}

// remaining returns the hours, of the next savingHorizon, that g is expected to stay.
func (l *lifetimes) remaining(now time.Time, g *guest) float64 {
	if g.estimated.Equal(now) && g.hoursLeft > 0 {
		return g.hoursLeft
	}
	at := shapeAge{shapeOf(g.Needs), ageBin(now.Sub(g.since))}
	hours, known := l.hoursLeft[at]
	if curve := l.curves[at.shape]; !known && curve != nil {
		hours, _ = curve.Given(binHours(float64(at.bin))).RestrictedMean(savingHorizon)
		l.hoursLeft[at] = hours
	}
	g.hoursLeft, g.estimated = hours, now
	return hours
}
