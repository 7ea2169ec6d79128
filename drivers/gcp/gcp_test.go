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
		return gcp.New(context.Background(), "demo", "us-central1", gcp.Options{
			Zones: s.Zones, Types: s.Types, Setup: s.Setup, RateScale: s.RateScale,
			Endpoint: cloud.URL, Client: []option.ClientOption{option.WithoutAuthentication()},
		})
	},
}

func TestOnFake(t *testing.T) { driver.Run(t) }

func TestRealAccount(t *testing.T) { cloudtest.RealAccount(t, "TENURE_REAL_GCP") }

func TestRefusals(t *testing.T) {
	driver.Refusals(t, map[fakecloud.Fault]error{
		{Code: "ZONE_RESOURCE_POOL_EXHAUSTED", Status: 503, InOperation: true}:              drivers.ErrNoCapacity,
		{Code: "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", Status: 503, InOperation: true}: drivers.ErrNoCapacity,
		{Code: "UNSUPPORTED_OPERATION", InOperation: true}:                                  drivers.ErrNoCapacity,
		{Code: "INTERNAL_ERROR", Status: 500, InOperation: true}:                            drivers.ErrNoCapacity,
		{Code: "QUOTA_EXCEEDED", Status: 403, InOperation: true}:                            drivers.ErrQuota,
		{Code: "RESOURCE_OPERATION_RATE_EXCEEDED", Status: 403, InOperation: true}:          drivers.ErrThrottled,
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
	})
}
