package cloudtest

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/drivertest"
	"github.com/tenure/tenure/drivers/internal/fakecloud"
	"github.com/tenure/tenure/spot"
)

// A Tariff is what the offers must say, worked out by hand from the cloud's list prices.
type Tariff struct {
	// Hourly is the default disk and an address, and PerGiBMonth more disk.
	Hourly, PerGiBMonth float64
	// Remote is a GiB between the fake's two regions, and Internet one to another cloud.
	Remote, Internet float64
}

// What a bucket charges for the requests of an hour, and of a GiB.
const hourOfRequests, gibOfRequests = 0.001776, 0.00128

// Regions tests a provider over both of the fake's regions.
func (d Driver) Regions(t *testing.T, tariff Tariff) {
	t.Run("Contract", func(t *testing.T) {
		rig := d.Start(t, fakecloud.Options{}, Settings{})
		// The instances are in the region that is asked last, by providers that have not launched them.
		settings := Settings{Regions: "*", Zones: rig.Cloud.Zones, RateScale: unpaced}
		if rig.Cloud.Remote > rig.Cloud.Home {
			settings.Zones = []string{rig.Cloud.RemoteZone}
		}
		drivertest.Run(t, func() (drivers.Provider, error) { return d.Open(rig.Cloud, settings) }, drivertest.Options{
			Timeout: time.Minute,
			Revoke: func(_ context.Context, instance drivers.Instance) error {
				rig.Cloud.End(rig.Cloud.Named(instance.LaunchID).ID, fakecloud.Preempted)
				return nil
			},
		})
		assert.Empty(t, rig.Billed())
	})
	t.Run("Names", d.testRegionNames)
	t.Run("Instances", d.testInstancesInTwoRegions)
	t.Run("Prices", func(t *testing.T) { d.testOtherPrices(t, tariff) })
	t.Run("Check", d.testCheckOfTwoRegions)
}

// offersByZone has the small type's.
func (r Rig) offersByZone(t *testing.T, need drivers.Resources) map[string]drivers.Offer {
	offers, err := r.Offers(t.Context(), need)
	require.NoError(t, err)
	byZone := map[string]drivers.Offer{}
	for _, o := range offers {
		if o.Market.Type == r.Cloud.Types.Small {
			byZone[o.Market.Zone] = o
		}
	}
	return byZone
}

func (d Driver) testRegionNames(t *testing.T) {
	cloud := d.Fake(t, fakecloud.Options{})
	for regions, zones := range map[string]int{
		"*": 3, cloud.Home + "," + cloud.Remote: 3, cloud.Remote[:2] + "*": 1, cloud.Home + "," + cloud.Home[:2] + "*,": 2,
	} {
		assert.Len(t, d.Start(t, fakecloud.Options{}, Settings{Regions: regions}).offersByZone(t, drivers.Resources{}), zones, regions)
	}
	for regions, message := range map[string]string{cloud.Home + ",mars*": `no region matches "mars*"`, ",": "names no region"} {
		_, err := d.Open(cloud, Settings{Regions: regions})
		RequireKind(t, drivers.ErrInvalid, err)
		assert.ErrorContains(t, err, message)
	}
}

func (d Driver) testInstancesInTwoRegions(t *testing.T) {
	rig := d.Start(t, fakecloud.Options{}, Settings{Regions: "*"})
	near, far := rig.Spec("near"), rig.Spec("far")
	far.Market.Zone = rig.Cloud.RemoteZone
	ids := map[string]spot.Market{}
	for _, spec := range []drivers.LaunchSpec{near, far} {
		instance, vm := rig.MustLaunch(t, spec)
		assert.Equal(t, spec.Market.Zone, vm.Zone)
		assert.Equal(t, d.InstanceID(vm), instance.ID, "as with one region")
		ids[instance.ID] = spec.Market
		history, err := rig.Provider.(drivers.Historian).History(t.Context(), spec.Market, time.Now().AddDate(0, 0, -7))
		require.NoError(t, err)
		assert.Len(t, history.Prices, 3)
	}
	listed, err := rig.List(t.Context(), nil)
	require.NoError(t, err)
	assert.Len(t, listed, 2)

	restarted, err := d.Open(rig.Cloud, Settings{Regions: "*", RateScale: unpaced})
	require.NoError(t, err)
	for id, market := range ids {
		got, err := restarted.Get(t.Context(), id)
		require.NoError(t, err)
		assert.Equal(t, market, got.Market)
		require.NoError(t, restarted.Terminate(t.Context(), id))
	}
	assert.Empty(t, rig.Billed())
}

func (d Driver) testOtherPrices(t *testing.T, want Tariff) {
	rig := d.Start(t, fakecloud.Options{}, Settings{Regions: "*", Bucket: d.Bucket})
	home := rig.Cloud.Zones[0]
	offers := rig.offersByZone(t, drivers.Resources{})
	assert.InDelta(t, want.Hourly+hourOfRequests, offers[home].OtherPrice, 1e-6)
	assert.InDelta(t, gibOfRequests, offers[home].TransferPrice, 1e-9)
	assert.InDelta(t, want.Remote+gibOfRequests, offers[rig.Cloud.RemoteZone].TransferPrice, 1e-9)
	assert.Equal(t, offers[home].SpotPrice, offers[rig.Cloud.RemoteZone].SpotPrice)

	large, larger := rig.offersByZone(t, drivers.Resources{Disk: 448 << 30}), rig.offersByZone(t, drivers.Resources{Disk: 960 << 30})
	assert.InDelta(t, 512*want.PerGiBMonth/730, larger[home].OtherPrice-large[home].OtherPrice, 1e-9)

	rig = d.Start(t, fakecloud.Options{}, Settings{Bucket: "s3://jobs?region=auto&endpoint=https://store.invalid"})
	assert.InDelta(t, want.Internet+gibOfRequests, rig.offersByZone(t, drivers.Resources{})[home].TransferPrice, 1e-9)
}

func (d Driver) testCheckOfTwoRegions(t *testing.T) {
	verdicts := func(opts fakecloud.Options) map[drivers.Verdict]string {
		rig := d.Start(t, opts, Settings{Regions: "*"})
		spec := rig.Spec("check")
		spec.Market.Zone = rig.Cloud.RemoteZone
		details := map[drivers.Verdict]string{}
		for _, f := range rig.Provider.(drivers.Checker).Check(t.Context(), []drivers.LaunchSpec{spec}, 1) {
			details[f.Verdict] += f.Detail + "\n"
		}
		assert.Empty(t, rig.Cloud.VMs())
		return details
	}
	prepared := verdicts(fakecloud.Options{})
	assert.Empty(t, prepared[drivers.VerdictFailed])
	assert.Contains(t, prepared[drivers.VerdictOK], d.Fake(t, fakecloud.Options{}).Home+": no setting makes checkpoints dearer")
	unprepared := verdicts(fakecloud.Options{Unprepared: true})
	assert.NotEmpty(t, unprepared[drivers.VerdictFailed])
	assert.NotEmpty(t, unprepared[drivers.VerdictWarning])
}
