package market

import (
	"math"
	"sort"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/survival"
)

// Instances of one market tend to be revoked together, so n of them lose their
// first at n to this power times the rate of one. It would be 1 if they were
// independent; three zones of AWS give 0.06 to 0.26.
const groupExponent = 0.15

// FirstLoss turns the forecast for one instance of an offer into that for the first to end among several.
func FirstLoss(one spot.Forecast, offer drivers.Offer, nodes int) spot.Forecast {
	if nodes <= 1 || offer.Auction { // a price passes equal bids at once
		return one
	}
	factor, first := math.Pow(float64(nodes), groupExponent), one
	first.MeanLifetime = time.Duration(float64(one.MeanLifetime) / factor)
	if one.Curve != nil {
		first.Curve = power(one.Curve, factor)
	}
	confidence := one.Survival(one.SafeTime)
	first.SafeTime = time.Minute * time.Duration(sort.Search(int(one.SafeTime.Minutes()), func(minutes int) bool {
		return first.Survival(time.Duration(minutes+1)*time.Minute) < confidence
	}))
	return first
}

// power returns the curve whose hazard is factor times that of c.
func power(c *survival.Curve, factor float64) *survival.Curve {
	var sample survival.Sample
	add := func(at, weight float64, event bool) {
		sample.Durations, sample.Weights, sample.Events = append(sample.Durations, at), append(sample.Weights, weight), append(sample.Events, event)
	}
	alive := 1.0
	for step := range c.Steps() {
		after := min(math.Pow(step.Survival, factor), alive)
		add(step.Time, alive-after, true)
		alive = after
	}
	add(c.End(), alive, false)
	raised, err := survival.KaplanMeier(sample)
	if err != nil {
		return c // it has no observation
	}
	return raised
}
