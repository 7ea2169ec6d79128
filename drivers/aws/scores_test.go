package aws_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloudtest"
	"github.com/tenure/tenure/drivers/internal/fakecloud"
	"github.com/tenure/tenure/spot"
)

func TestPlacementScores(t *testing.T) {
	for _, regions := range []string{"", "us-east-1,eu-west-1"} {
		rig := driver.Start(t, fakecloud.Options{PageSize: 1}, cloudtest.Settings{Regions: regions})
		kinds := rig.Cloud.Types
		small, large, other := rig.Market(kinds.Small), rig.Market(kinds.Large), rig.Market(kinds.GPU)
		other.Zone = rig.Cloud.Zones[1]
		rater := rig.Provider.(drivers.CapacityRater)

		chances, err := rater.LaunchChances(t.Context(), []spot.Market{small, large, other})
		require.NoError(t, err)
		require.Equal(t, map[spot.Market]float64{small: 0.9, large: 0.9, other: 0.3}, chances)

		chances, err = rater.LaunchChances(t.Context(), []spot.Market{small, large})
		require.NoError(t, err)
		require.Empty(t, chances, "two types always score low")
	}
}
