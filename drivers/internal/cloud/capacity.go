package cloud

import (
	"context"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot"
)

// LaunchChances implements drivers.CapacityRater.
func (p *Regions) LaunchChances(ctx context.Context, markets []spot.Market) (map[spot.Market]float64, error) {
	return byMarket(p, markets, func(rater drivers.CapacityRater, own []spot.Market) (map[spot.Market]float64, error) {
		return rater.LaunchChances(ctx, own)
	})
}
