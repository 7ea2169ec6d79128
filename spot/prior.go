package spot

import "math"

// A prior is what to assume of a market without evidence, in revocations per minute.
type prior struct {
	assumed   float64 // from ModelOptions.PriorLifetime
	published float64 // 0 if there is none
}

// rate is the prior of a market whose history is there to correct it.
func (p prior) rate() float64 {
	if p.published > 0 {
		return p.published
	}
	return p.assumed
}

// In public traces the hazard is near spellRisk / (spellOffset + the minutes since the last shortage).
const spellRisk, spellOffset = 0.6, 20

// hazards are for a market that has been calm for so long at their age 0. A published
// rate averages over a region's quiet pools and months, so it is believed as a lower
// bound, and beyond that only tilts the order of markets.
func (p prior) hazards(calm float64) *hazards {
	const worstAdvertised, tilt = 0.3 / (30 * 24 * 60), 0.15
	risk := spellRisk * p.assumed * defaultPriorLifetime.Minutes()
	if p.published > 0 {
		risk *= math.Pow(min(p.published/worstAdvertised, 1), tilt)
	}
	var h hazards
	for i := range h {
		h[i] = max(risk/(spellOffset+calm+(binEdges[i]+binEdges[i+1])/2), p.published)
	}
	return &h
}

// strength is how many revocations the prior is worth. A cloud that admits to a high rate is believed.
func (p prior) strength() float64 {
	return 0.7 + 10*min(1, p.published*(spellOffset+usualCalm)/spellRisk)
}
