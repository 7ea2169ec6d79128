package spot

import (
	"time"

	"github.com/tenure/tenure/survival"
)

const day = 24 * time.Hour

// An Estimator learns how long instances live. It is safe for concurrent use.
// Model is the default one.
type Estimator interface {
	// Observe adds a market's records. Those already known are ignored, so
	// successive histories may overlap.
	Observe(History) error
	// Retain adds the lifetime of one instance that really ran.
	Retain(Market, Lifetime)
	// Seed sets what to assume of a market until its cases say otherwise.
	Seed(Market, InterruptionRate)
	// Forecast uses nothing that happened after the query's Now, even if it has
	// been observed: a backtest relies on that.
	Forecast(Query) Forecast
}

// A Query asks about an instance that is launched at Now, or is running then.
type Query struct {
	Market Market
	// If Now is zero, a Model takes the end of what it knows of the market, or Launched if that is later.
	Now time.Time
	// Bid is the zero Bid unless the market is an auction.
	Bid Bid
	// OnDemandPrice is needed only by the bid "on-demand".
	OnDemandPrice float64
	// Launched is when a running instance was launched with Bid, and zero for a new one.
	Launched time.Time
	// Running is how many of the market's instances are alive, this one included, and
	// RunningFor their mean age. They are evidence that Retain has not been given yet.
	Running    int
	RunningFor time.Duration
}

// A Forecast is what to expect of an instance from the time of the query on.
// It comes back from package json as it went in.
type Forecast struct {
	// Curve is the probability of living for so many more minutes. Past its last
	// step, or if it is nil, lifetimes are exponential with mean MeanLifetime.
	Curve *survival.Curve
	// SafeTime is how long the instance will live with the estimator's confidence.
	SafeTime time.Duration
	// MeanLifetime is the mean time to a revocation with such a bid, whatever the market's present state. 0 is never.
	MeanLifetime time.Duration
	// BidPrice is what the query's Bid comes to per hour. It is 0 if there is no
	// bid or no price is known. If it is below the current price, a launch will fail.
	BidPrice float64
	// PriceDrift is the expected price over the coming hours, less the current one, as a fraction of that.
	PriceDrift float64
	// Shortage is the share of the coming hours in which launches are expected to be refused. It is 0 if that is unknown.
	Shortage float64 `json:",omitempty"`
	// Cases is how many past launches, real or hypothetical, the forecast rests on.
	Cases int
	// Prior is true if those are too few, so that the forecast is mostly an assumption.
	Prior bool
}

// Survival returns the probability of living for d more, as the policies read
// it: on straight lines between the curve's steps.
func (f Forecast) Survival(d time.Duration) float64 {
	alive, _ := newOutlook(f).at(max(d, 0).Minutes())
	return alive
}
