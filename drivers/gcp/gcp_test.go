package gcp_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/gcp"
	"github.com/tenure/tenure/drivers/internal/cloudtest"
	"github.com/tenure/tenure/drivers/internal/fakecloud"
)

var driver = cloudtest.Driver{
	Fake: fakecloud.NewGCE, Bucket: "gs://jobs",
	InstanceID: func(vm fakecloud.VM) string { return vm.Zone + "/" + vm.Name },
	Open: func(cloud *fakecloud.Cloud, s cloudtest.Settings) (drivers.Provider, error) {
		opts := gcp.Options{
			Zones: s.Zones, Types: s.Types, Setup: s.Setup, Bucket: s.Bucket, RateScale: s.RateScale,
			Endpoint: cloud.URL, Client: []option.ClientOption{option.WithoutAuthentication()},
		}
		if s.Regions != "" {
			return gcp.NewRegions(context.Background(), "demo", s.Regions, opts)
		}
		return gcp.New(context.Background(), "demo", cloud.Home, opts)
	},
}

func TestOnFake(t *testing.T) { driver.Run(t) }

func TestRegions(t *testing.T) {
	driver.Regions(t, cloudtest.Tariff{Hourly: 20*0.10/730 + 0.0025, PerGiBMonth: 0.10, Remote: 0.05, Internet: 0.12})
}

func TestRealAccount(t *testing.T) { cloudtest.RealAccount(t, "TENURE_REAL_GCP") }

func TestRefusals(t *testing.T) {
	driver.Refusals(t, map[fakecloud.Fault]error{
		{Code: "ZONE_RESOURCE_POOL_EXHAUSTED", Status: 503, InOperation: true}:              drivers.ErrNoCapacity,
		{Code: "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", Status: 503, InOperation: true}: drivers.ErrNoCapacity,
		{Code: "UNSUPPORTED_OPERATION", InOperation: true}:                                  drivers.ErrNoCapacity,
		{Code: "INTERNAL_ERROR", Status: 500, InOperation: true}:                            drivers.ErrNoCapacity,
		{Code: "QUOTA_EXCEEDED", Status: 403, InOperation: true}:                            drivers.ErrQuota,
		{Code: "RESOURCE_OPERATION_RATE_EXCEEDED", Status: 403, InOperation: true}:          drivers.ErrNoCapacity,
		{Code: "SERVICE_ACCOUNT_ACCESS_DENIED", InOperation: true}:                          drivers.ErrInvalid,
		{Code: "quotaExceeded", Status: 403}:                                                drivers.ErrQuota,
		{Code: "rateLimitExceeded", Status: 403}:                                            drivers.ErrThrottled,
		{Code: "forbidden", Status: 403}:                                                    drivers.ErrInvalid,
		{Code: "notFound", Status: 404}:                                                     drivers.ErrInvalid,
		{Code: "backendError", Status: 503}:                                                 drivers.ErrOutcomeUnknown,
	})
}

func TestFailingPolls(t *testing.T) {
	driver.FailingPolls(t, fakecloud.Fault{Code: "rateLimitExceeded", Status: 403}, fakecloud.Fault{Code: "ZONE_RESOURCE_POOL_EXHAUSTED", Status: 503})
}

func TestTheCloudEnforcesTheLifetime(t *testing.T) {
	rig := driver.Start(t, fakecloud.Options{}, cloudtest.Settings{})
	_, vm := rig.MustLaunch(t, rig.Spec("a"))
	assert.Equal(t, 62*time.Minute, vm.RunLimit)
}

func TestCheck(t *testing.T) {
	driver.Check(t, map[string][2]string{
		"permissions": {"failed", "compute.instances.create"}, "quota": {"failed", "N2D_CPUS"}, "network": {"failed", "subnetworks/default"},
		"image": {"failed", "debian-13"}, "identity": {"failed", "tenure@demo"}, "bucket": {"warning", "soft delete"},
	})
}

func TestLargeImage(t *testing.T) { driver.LargeImage(t) }

func TestGPUsAttachedToN1(t *testing.T) {
	cloud := fakecloud.Options{Extra: []fakecloud.Extra{{Name: "n1-standard-8", CPUs: 8}, {Name: "n1-standard-64", CPUs: 64}}}
	rig := driver.Start(t, cloud, cloudtest.Settings{})
	assert.Equal(t, []string{"n1-standard-8+t4x2 2 T4 16", "n1-standard-8+t4x4 4 T4 16", "n1-standard-64+t4x4 4 T4 16"}, rig.GPUOffers(t, drivers.Resources{GPUs: 2}))
	assert.Equal(t, []string{"g2-standard-4 1 L4 24"}, rig.GPUOffers(t, drivers.Resources{GPUMemory: 17 << 30}))
	assert.Equal(t, []string{"n1-standard-64 0  0"}, rig.GPUOffers(t, drivers.Resources{CPUs: 64}))

	spec := rig.Spec("a")
	spec.Resources = drivers.Resources{GPUs: 2, GPUModel: "t4"}
	offers, err := rig.Offers(t.Context(), spec.Resources)
	require.NoError(t, err)
	require.Len(t, offers, 3, "the other zone has none")
	assert.InDelta(t, 8*fakecloud.CPUPrice+32*fakecloud.GiBPrice+2*fakecloud.GPUPrice, offers[0].SpotPrice, 1e-9)
	spec.Market = offers[0].Market
	instance, vm := rig.MustLaunch(t, spec)
	assert.Equal(t, []string{"n1-standard-8", "zones/us-central1-a/acceleratorTypes/nvidia-tesla-t4", "pd-balanced"}, []string{vm.Type, vm.Attached, vm.DiskType})
	assert.Equal(t, 2, vm.AttachedCount)
	assert.Contains(t, vm.Image, "with-nvidia")
	got, err := rig.Get(t.Context(), instance.ID)
	require.NoError(t, err)
	assert.Equal(t, spec.Market, got.Market)

	rig = driver.Start(t, cloud, cloudtest.Settings{Types: []string{"n1-standard-8+v100x1"}})
	assert.Equal(t, []string{"n1-standard-8+v100x1 1 V100 16"}, rig.GPUOffers(t, drivers.Resources{GPUs: 1}))
}

func TestReusedNameDoesNotInheritAPreemption(t *testing.T) {
	rig := driver.Start(t, fakecloud.Options{}, cloudtest.Settings{})
	_, first := rig.MustLaunch(t, rig.Spec("a"))
	rig.Cloud.End(first.ID, fakecloud.Preempted)
	rig.Cloud.Forget()
	instance, second := rig.MustLaunch(t, rig.Spec("a"))
	require.NotEqual(t, first.ID, second.ID)
	for _, cause := range []fakecloud.Cause{fakecloud.PoweredOff, fakecloud.Deleted} {
		rig.Cloud.End(second.ID, cause)
		got, err := rig.Get(t.Context(), instance.ID)
		require.NoError(t, err)
		assert.Equal(t, drivers.EndTerminated, got.End)
	}
}

func TestOpen(t *testing.T) {
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", "missing.json") // ends the chain before the metadata server
	cloudtest.BadURLs(t, map[string]string{
		"gcp://demo": "gcp://PROJECT/REGION", "gcp:///us-central1": "needs a project",
		"gcp://demo/us-central1?no_public_ip=maybe": "true or false", "gcp://demo/us-central1": "missing.json",
		"gcp://demo/us-*?subnet=regions/us-east1/subnetworks/a": "no path",
	})
}
