package spot

import (
	"math"
	"slices"

	"github.com/tenure/tenure/spot/internal/timeline"
)

const (
	// One launch in five of the last three weeks is a test of the safe time.
	testSpacing       = 5 * caseSpacing
	calibrationMemory = 21 * day
	// calibrationStep is how far one miss lowers the logarithm of the allowance.
	calibrationStep = 0.15
	// The allowance stays within these multiples of the nominal one. The upper bound is low
	// because one revocation ends all running instances, and so makes many safe times miss at once.
	leastRisk, mostRisk = 0.05, 1.8
)

// calibrate returns the hazard that a safe time may sum to, so that the promised
// share of launches outlives it. It is adaptive conformal inference (Gibbs and
// Candès, 2021) on a log scale: every test launch raises the allowance a little,
// and every miss lowers it, from the time when that became known.
//
// The recent past is replayed for each forecast, so that the answer depends on
// the history alone and not on which questions came before.
func (m *Model) calibrate(mm *marketModel, base *caseBase, now timeline.Instant) float64 {
	target := 1 - m.opts.Confidence
	nominal := -math.Log(m.opts.Confidence)
	rise, fall := math.Exp(calibrationStep*target), math.Exp(-calibrationStep)
	risk := nominal
	var misses []timeline.Instant // when each will be known, in order
	learn := func(t timeline.Instant) {
		for ; len(misses) > 0 && misses[0] <= t; misses = misses[1:] {
			risk = max(risk*fall, nominal*leastRisk)
		}
	}
	launches := base.recent(now, calibrationMemory)
	for i := range launches {
		l := &launches[i]
		if l.start%testSpacing != 0 {
			continue
		}
		learn(l.start)
		if l.death <= now && l.death-l.start < day && m.missed(mm, base, l, risk) {
			at, _ := slices.BinarySearch(misses, l.death)
			misses = slices.Insert(misses, at, l.death)
		}
		risk = min(risk*rise, nominal*mostRisk)
	}
	learn(now)
	return risk
}

// Most launches outlive their safe time by far, which one case in roughStride is enough to show.
const roughStride, roughMargin = 24, 4

// missed reports whether a dead launch would have missed its safe time with a given allowance.
func (m *Model) missed(mm *marketModel, base *caseBase, l *launch, risk float64) bool {
	surprise := func(known *float32, stride int) float64 {
		if *known == 0 {
			e := m.fromLaunches(mm, base, l.state, l.start, stride)
			// Safe times are whole minutes, so a miss takes one that reaches the next.
			*known = float32(e.hazards.cumulative(math.Floor((l.death - l.start).Minutes()) + 1))
		}
		return float64(*known)
	}
	return surprise(&l.rough, roughStride) < roughMargin*risk && surprise(&l.surprise, 1) < risk
}
