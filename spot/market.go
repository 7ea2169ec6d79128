package spot

import (
	"slices"
	"strings"
	"time"
)

// A Market is one pool of interchangeable instances, with one price and one
// supply. A field is empty where its source does not name it.
type Market struct {
	Provider string `json:"provider,omitempty"`
	Zone     string `json:"zone,omitempty"`
	Type     string `json:"type,omitempty"`
	OS       string `json:"os,omitempty"`
}

// String joins the fields that are set with slashes.
func (m Market) String() string {
	parts := []string{m.Provider, m.Zone, m.Type, m.OS}
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "/")
}

// A PricePoint is a price per instance-hour that holds from Time until the next point.
type PricePoint struct {
	Time  time.Time `json:"time"`
	Price float64   `json:"price"`
}

// An AvailabilityPoint is how many instances could be had from Time until the next point.
type AvailabilityPoint struct {
	Time  time.Time `json:"time"`
	Count int       `json:"count"`
}

// A Lifetime is how long one instance ran. If Revoked is false, the instance
// was given up or was still running, so Duration is only a lower bound.
type Lifetime struct {
	Start    time.Time     `json:"start"`
	Duration time.Duration `json:"duration"`
	Revoked  bool          `json:"revoked"`
}

// History is what is known of one market up to End. Each series is sorted
// oldest first, and any of them may be empty.
type History struct {
	Market       Market              `json:"market"`
	Prices       []PricePoint        `json:"prices,omitempty"`
	Availability []AvailabilityPoint `json:"availability,omitempty"`
	Lifetimes    []Lifetime          `json:"lifetimes,omitempty"`
	// Refusals are when a launch was refused for lack of capacity.
	Refusals []time.Time `json:"refusals,omitempty"`
	End      time.Time   `json:"end"`
}

// An InterruptionRate is a cloud's published figure: the Fraction of a
// market's instances that is revoked within Per. The zero value is "unknown".
type InterruptionRate struct {
	Fraction float64       `json:"fraction"`
	Per      time.Duration `json:"per"`
}
