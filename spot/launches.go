package spot

import (
	"math"
	"time"

	"github.com/tenure/tenure/cbr"
	"github.com/tenure/tenure/spot/internal/timeline"
)

// recency is the weight of a launch by its age in spacings. The last day
// tells of the market's mood, and the weeks before of its habits.
var recency = func() (weights [memory/caseSpacing + 1]float64) {
	for i := range weights {
		age := time.Duration(i) * caseSpacing
		weights[i] = 0.6*cbr.Recency(age, day) + 0.4*cbr.Recency(age, 12*day)
	}
	return weights
}()

// tally returns the estimate from all the recent launches, and the evidence of
// those that are like s, or that weigh favours if it is not nil. A launch that
// had not died by now, or by the end of what is known, is censored there.
// With a stride above 1 it looks only at one launch in so many.
func (b *caseBase) tally(s state, now, end timeline.Instant, prior float64, weigh weigher, stride int) (estimate, *evidence) {
	var all, alike lifeTable
	var drift, priced, total float64
	deaths := 0
	launches, known := b.recent(now, memory), min(now, end)
	// The launches that are still alive get younger, so their bin only falls.
	aliveBin := bins
	for i := (len(launches) + stride - 1) % stride; i < len(launches); i += stride {
		l := &launches[i]
		lived, died := min(l.death, known)-l.start, l.death <= now
		bin, minutes := int(l.bin), float64(lived)*(1/float64(time.Minute))
		total += minutes
		if died {
			deaths++
		} else {
			for aliveBin > 0 && minutes <= binEdges[aliveBin] {
				aliveBin--
			}
			bin = aliveBin
		}
		weight, sameBid := recency[uint64(now-l.start)/uint64(caseSpacing)], s.likeInBid(&l.state)
		all.add(bin, minutes, weight, died)
		if weigh == nil {
			weight *= sameBid * s.likeInTheRest(&l.state)
		} else {
			weight *= weigh(l.state, l.start)
		}
		alike.add(bin, minutes, weight, died)
		if span := min(lived, driftSpan); died || span == driftSpan {
			// Where a price goes depends above all on where it stands.
			weight *= sameBid * sameBid * float64(span)
			drift, priced = drift+weight*float64(l.drift), priced+weight
		}
	}
	e := estimate{cases: len(launches), deaths: float64(deaths), lived: total, drift: drift / (priced + 0.01*float64(driftSpan))}
	for _, row := range alike {
		e.weight += row.exits
	}
	spacing := caseSpacing.Minutes() * float64(stride)
	e.hazards = all.evidence(spacing).shrink(constantHazards(prior), 1, smoothing)
	return e, alike.evidence(spacing)
}

// fromLaunches shrinks the hazards of similar launches towards those of all launches.
func (m *Model) fromLaunches(mm *marketModel, base *caseBase, s state, now timeline.Instant, stride int) estimate {
	e, alike := base.tally(s, now, mm.end(), m.prior(mm).rate(), m.weigher(s, now), stride)
	// Where few cases are similar, go half by the rule that the longer a calm has lasted, the longer it will.
	// The strength is small because the weights of similar cases are.
	const calmRisk, calmOffset, pooledStrength = 2, 15, 0.1
	calm := unscale(s.calm) * calmUnit.Minutes()
	for i, pooled := range e.hazards {
		e.hazards[i] = math.Sqrt(pooled * calmRisk / (calm + calmOffset + binEdges[i]))
	}
	e.hazards = alike.shrink(e.hazards, pooledStrength, smoothing)
	return e
}
