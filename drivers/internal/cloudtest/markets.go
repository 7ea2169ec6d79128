package cloudtest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/fakecloud"
	"github.com/tenure/tenure/spot"
)

const smallPrice = 2*fakecloud.CPUPrice + 4*fakecloud.GiBPrice

func (d Driver) testOffers(t *testing.T) {
	rig := d.Start(t, fakecloud.Options{PageSize: 2}, Settings{})
	types := rig.Cloud.Types
	for need, want := range map[drivers.Resources][]string{
		{}:                 {types.Small, types.Large, types.GPU},
		{CPUs: 2.5}:        {types.Large, types.GPU},
		{Memory: 17 << 30}: {types.Large},
		{GPUs: 1}:          {types.GPU},
		{Arch: "arm64"}:    {types.Arm},
		{GPUs: 2}:          nil,
	} {
		offers, err := rig.Offers(t.Context(), need)
		require.NoError(t, err)
		var got []string
		for _, o := range offers {
			got = append(got, o.Market.Type)
			size := o.Resources
			price := size.CPUs*fakecloud.CPUPrice + float64(size.Memory>>30)*fakecloud.GiBPrice + float64(size.GPUs)*fakecloud.GPUPrice
			assert.InDelta(t, price, o.SpotPrice, 1e-9, o.Market)
			assert.InDelta(t, price*fakecloud.OnDemandFactor, o.OnDemandPrice, 1e-9, o.Market)
			assert.Positive(t, o.Notice)
		}
		assert.Len(t, got, len(want)*len(rig.Cloud.Zones), "%+v", need)
		assert.Equal(t, want, slices.Compact(got), "%+v", need)
	}

	narrow := d.Start(t, fakecloud.Options{}, Settings{Zones: rig.Cloud.Zones[:1], Types: []string{types.Arm[:len(types.Arm)-1] + "*"}})
	offers, err := narrow.Offers(t.Context(), drivers.Resources{})
	require.NoError(t, err)
	require.Len(t, offers, 1)
	assert.Equal(t, rig.Market(types.Arm), offers[0].Market)
}

// GPUOffers lists the offers for a need in the first zone, cheapest first, as "TYPE COUNT MODEL GIB".
func (r Rig) GPUOffers(t *testing.T, need drivers.Resources) (listed []string) {
	offers, err := r.Offers(t.Context(), need)
	require.NoError(t, err)
	for _, o := range offers {
		if o.Market.Zone == r.Cloud.Zones[0] {
			listed = append(listed, fmt.Sprintf("%s %d %s %g", o.Market.Type, o.Resources.GPUs, o.Resources.GPUModel, float64(o.Resources.GPUMemory)/(1<<30)))
		}
	}
	return listed
}

func (d Driver) testHistory(t *testing.T) {
	rig := d.Start(t, fakecloud.Options{PageSize: 2}, Settings{})
	small := rig.Market(rig.Cloud.Types.Small)
	history, err := rig.Provider.(drivers.Historian).History(t.Context(), small, time.Now().AddDate(0, 0, -7))
	require.NoError(t, err)
	var factors []float64
	for _, point := range history.Prices {
		factors = append(factors, point.Price/smallPrice)
	}
	require.Len(t, factors, 3)
	assert.InDeltaSlice(t, []float64{1.2, 1.1, 1}, factors, 1e-6)

	if rater, ok := rig.Provider.(drivers.InterruptionRater); ok {
		rates, err := rater.InterruptionRates(t.Context(), []spot.Market{small, rig.Market(rig.Cloud.Types.Large)})
		require.NoError(t, err)
		assert.Len(t, rates, 1)
		assert.Equal(t, 0.075, rates[small].Fraction)
	}
}
