package market

import (
	"encoding/json"
	"math"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/shareddata"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/survival"
)

func TestFirstLossMultipliesTheHazard(t *testing.T) {
	curve, err := survival.KaplanMeier(survival.Sample{Durations: []float64{30, 60, 60, 200, 500}, Events: []bool{true, true, false, true, false}})
	require.NoError(t, err)
	one := spot.Forecast{Curve: curve, MeanLifetime: 4 * time.Hour, SafeTime: 20 * time.Minute}
	first := FirstLoss(one, drivers.Offer{}, 16)
	for _, minutes := range []float64{0, 30, 61, 300, 500} {
		assert.InDelta(t, math.Pow(curve.At(minutes), math.Pow(16, groupExponent)), first.Curve.At(minutes), 1e-12)
	}
	assert.Equal(t, 13*time.Minute, first.SafeTime)
	assert.Equal(t, one, FirstLoss(one, drivers.Offer{}, 1))
	assert.Equal(t, one, FirstLoss(one, drivers.Offer{Auction: true}, 16))
}

// When a zone's count falls, the instances that end are taken to be drawn at random.
func TestFirstLossAgreesWithSixteenNodeTraces(t *testing.T) {
	for _, path := range shareddata.Glob(t, "spot/skypilot/availability/16-node", "*/*.json") {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		var trace struct{ Data []int }
		require.NoError(t, json.Unmarshal(text, &trace))
		for _, nodes := range []int{2, 4, 8, 16} {
			var single, group float64
			for i, after := range trace.Data[1:] {
				before, spared := trace.Data[i], 1.0
				if before < nodes || after >= before {
					continue
				}
				for k := range nodes {
					spared *= float64(max(after-k, 0)) / float64(before-k)
				}
				single, group = single+1-float64(after)/float64(before), group+1-spared
			}
			first := FirstLoss(spot.Forecast{MeanLifetime: time.Hour}, drivers.Offer{}, nodes)
			assert.InEpsilon(t, group/single, 1/first.MeanLifetime.Hours(), 0.3, "%d nodes in %s", nodes, path)
		}
	}
}
