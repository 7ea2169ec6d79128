package drivers

import (
	"context"

	"github.com/tenure/tenure/spot"
)

// A CapacityRater is a Provider whose cloud says how likely a spot launch is to succeed.
type CapacityRater interface {
	// LaunchChances gives probabilities, and leaves out the markets that have none.
	LaunchChances(ctx context.Context, markets []spot.Market) (map[spot.Market]float64, error)
}
