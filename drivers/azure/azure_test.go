package azure_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/fake"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/azure"
	"github.com/tenure/tenure/drivers/internal/cloudtest"
	"github.com/tenure/tenure/drivers/internal/fakecloud"
)

var scope = azure.Scope{Subscription: "sub", ResourceGroup: "jobs", Region: "eastus"}

var driver = cloudtest.Driver{
	Fake: fakecloud.NewAzure, Bucket: "azblob://jobs?storage_account=store",
	InstanceID: func(vm fakecloud.VM) string { return vm.Name },
	Open: func(c *fakecloud.Cloud, s cloudtest.Settings) (drivers.Provider, error) {
		opts := azure.Options{Zones: s.Zones, Types: s.Types, Setup: s.Setup, Bucket: s.Bucket, RateScale: s.RateScale, PricesURL: c.URL + "/prices"}
		opts.Client.Cloud.Services = map[cloud.ServiceName]cloud.ServiceConfiguration{cloud.ResourceManager: {Endpoint: c.URL, Audience: "manager"}}
		opts.Client.InsecureAllowCredentialWithHTTP = true
		opts.Client.Retry.RetryDelay = -1 // retry, but at once
		if s.Regions != "" {
			several := scope
			several.Region = s.Regions
			return azure.NewRegions(context.Background(), several, &fake.TokenCredential{}, opts)
		}
		return azure.New(scope, &fake.TokenCredential{}, opts)
	},
}

func TestOnFake(t *testing.T) { driver.Run(t) }

func TestRegions(t *testing.T) {
	driver.Regions(t, cloudtest.Tariff{Hourly: 2.40/730 + 0.005, PerGiBMonth: 0.075, Remote: 0.05, Internet: 0.087})
	_, err := driver.Open(fakecloud.NewAzure(t, fakecloud.Options{}), cloudtest.Settings{Regions: "eastus,japaneast"})
	assert.ErrorContains(t, err, "no virtual network tenure-japaneast")
}

func TestWhatAnEvictionLeavesIsDeleted(t *testing.T) {
	rig := driver.Start(t, fakecloud.Options{EvictionLeaves: true}, cloudtest.Settings{})
	rig.MustLaunch(t, rig.Spec("running"))
	_, vm := rig.MustLaunch(t, rig.Spec("evicted"))
	rig.Cloud.End(vm.ID, fakecloud.Preempted)

	listed, err := rig.List(t.Context(), map[string]string{"job": "sweep"})
	require.NoError(t, err)
	require.Len(t, listed, 2)
	assert.Equal(t, "evicted", listed[0].ID)
	assert.True(t, listed[0].Leftover)
	assert.False(t, listed[1].Leftover)

	cloudtest.RequireKind(t, drivers.ErrThrottled, rig.Terminate(t.Context(), "evicted")) // the interface is still reserved
	require.NoError(t, rig.Terminate(t.Context(), "evicted"))
	for _, vm := range rig.Cloud.VMs() {
		assert.Equal(t, vm.Billed, vm.HasInterface, vm.Name)
		assert.Equal(t, vm.Billed, vm.HasAddress, vm.Name)
	}
}

func TestRealAccount(t *testing.T) { cloudtest.RealAccount(t, "TENURE_REAL_AZURE") }

func TestRefusals(t *testing.T) {
	driver.Refusals(t, map[fakecloud.Fault]error{
		{Code: "SkuNotAvailable", Status: 409}:                                drivers.ErrNoCapacity,
		{Code: "AzureSpotIsNotSupportedForThisVMSize"}:                        drivers.ErrNoCapacity,
		{Code: "AllocationFailed", InOperation: true}:                         drivers.ErrNoCapacity,
		{Code: "ZonalAllocationFailed", InOperation: true}:                    drivers.ErrNoCapacity,
		{Code: "OverconstrainedAllocationRequest", InOperation: true}:         drivers.ErrNoCapacity,
		{Code: "OverconstrainedZonalAllocationRequest", InOperation: true}:    drivers.ErrNoCapacity,
		{Code: "InternalExecutionError", InOperation: true}:                   drivers.ErrNoCapacity,
		{Code: "SpotPriceGreaterThanProvidedMaxPrice", Status: 409}:           drivers.ErrPriceTooLow,
		{Code: "OperationNotAllowed", Message: "exceeds LowPriorityCores"}:    drivers.ErrQuota,
		{Code: "OperationNotAllowed", Message: "FSv2 Family Cores quota"}:     drivers.ErrQuota,
		{Code: "OperationNotAllowed", Message: "Total Regional Cores quota"}:  drivers.ErrQuota,
		{Code: "StaticPublicIPCountLimitReached"}:                             drivers.ErrQuota,
		{Code: "QuotaExceeded", Status: 409}:                                  drivers.ErrQuota,
		{Code: "OperationNotAllowed", Message: "the disk is under its image"}: drivers.ErrInvalid,
		{Code: "TooManyRequests", Status: 429}:                                drivers.ErrThrottled,
		{Code: "AuthorizationFailed", Status: 403}:                            drivers.ErrInvalid,
		{Code: "ResourceNotFound", Status: 404}:                               drivers.ErrInvalid,
		{Code: "InvalidResourceReference", InOperation: true}:                 drivers.ErrInvalid,
		{Code: "InternalServerError", Status: 500}:                            drivers.ErrOutcomeUnknown,
	})
}

func TestFailingPolls(t *testing.T) {
	driver.FailingPolls(t, fakecloud.Fault{Code: "AuthorizationFailed", Status: 403}, fakecloud.Fault{Code: "AllocationFailed"})
}

func TestFailedVMThatCannotBeDeletedLeavesTheLaunchOpen(t *testing.T) {
	rig := driver.Start(t, fakecloud.Options{}, cloudtest.Settings{})
	rig.Cloud.Inject(
		fakecloud.Fault{Op: fakecloud.Launch, Code: "AllocationFailed", InOperation: true},
		fakecloud.Fault{Op: fakecloud.Terminate, Code: "Conflict", Status: http.StatusConflict},
	)
	for _, want := range []error{drivers.ErrOutcomeUnknown, drivers.ErrNoCapacity} {
		_, err := rig.Launch(t.Context(), rig.Spec("a"))
		cloudtest.RequireKind(t, want, err)
	}
	assert.Empty(t, rig.Billed())
}

func TestOvertakenOperationIsNoEviction(t *testing.T) {
	rig := driver.Start(t, fakecloud.Options{}, cloudtest.Settings{})
	rig.Cloud.Inject(fakecloud.Fault{Op: fakecloud.Launch, Code: "OperationPreempted", InOperation: true})
	instance, _ := rig.MustLaunch(t, rig.Spec("a"))
	got, err := rig.Get(t.Context(), instance.ID)
	require.NoError(t, err)
	assert.Equal(t, drivers.EndFailed, got.End)
}

func TestAFailedUpdateEndsNoVM(t *testing.T) {
	rig := driver.Start(t, fakecloud.Options{}, cloudtest.Settings{})
	instance, vm := rig.MustLaunch(t, rig.Spec("a"))
	rig.Cloud.FailUpdate(vm.ID)
	got, err := rig.Get(t.Context(), instance.ID)
	require.NoError(t, err)
	listed, err := rig.List(t.Context(), nil)
	require.NoError(t, err)
	again, _ := rig.MustLaunch(t, rig.Spec("a"))
	for _, seen := range []drivers.Instance{got, listed[0], again} {
		assert.Equal(t, drivers.StateRunning, seen.State)
	}
}

func TestCheck(t *testing.T) {
	driver.Check(t, map[string][2]string{
		"permissions": {"failed", "missing Microsoft.Compute/virtualMachines/write"}, "quota": {"failed", "lowPriorityCores"},
		"network": {"failed", "subnets/default"}, "image": {"failed", "Canonical"}, "identity": {"failed", "/tenure"}, "bucket": {"warning", "RAGRS"},
	})
}

func TestLargeImage(t *testing.T) { driver.LargeImage(t) }

func TestGPUs(t *testing.T) {
	cloud := fakecloud.Options{Extra: []fakecloud.Extra{
		{Name: "Standard_NV6ads_A10_v5", CPUs: 6, GPUs: 1}, {Name: "Standard_NV4as_v4", CPUs: 4, GPUs: 1}, {Name: "Standard_NC6s_v3", CPUs: 6, GPUs: 1},
		{Name: "Standard_NC24ads_A100_v4", CPUs: 24, GPUs: 1}, {Name: "Standard_ND96asr_v4", CPUs: 96, GPUs: 8},
	}}
	const t4, a100, smallA100 = "Standard_NC4as_T4_v3 1 T4 16", "Standard_NC24ads_A100_v4 1 A100 80", "Standard_ND96asr_v4 8 A100 40"
	rig := driver.Start(t, cloud, cloudtest.Settings{})
	assert.Equal(t, []string{t4, a100, smallA100}, rig.GPUOffers(t, drivers.Resources{GPUs: 1}), "the default image drives no other")
	assert.Equal(t, []string{a100}, rig.GPUOffers(t, drivers.Resources{GPUModel: "a100", GPUMemory: 80e9}))
	spec := rig.Spec("a")
	spec.Market.Type, spec.Resources.GPUs = rig.Cloud.Types.GPU, 1
	_, vm := rig.MustLaunch(t, spec)
	assert.Equal(t, "Standard", vm.Security)

	rig = driver.Start(t, cloud, cloudtest.Settings{Types: []string{"*A10_*"}})
	assert.Equal(t, []string{"Standard_NV6ads_A10_v5 1 A10 4"}, rig.GPUOffers(t, drivers.Resources{GPUs: 1}))
}

func TestEvictionWithoutTheActivityLog(t *testing.T) {
	rig := driver.Start(t, fakecloud.Options{}, cloudtest.Settings{})
	instance, vm := rig.MustLaunch(t, rig.Spec("a"))
	rig.Cloud.End(vm.ID, fakecloud.Preempted)
	rig.Cloud.Inject(fakecloud.Fault{Op: fakecloud.Events, Code: "AuthorizationFailed", Status: http.StatusForbidden})
	_, err := rig.Get(t.Context(), instance.ID)
	cloudtest.RequireKind(t, drivers.ErrNotFound, err)
}

func TestBidHasFiveDecimals(t *testing.T) {
	rig := driver.Start(t, fakecloud.Options{}, cloudtest.Settings{})
	spec := rig.Spec("a")
	spec.MaxPrice = 0.0312345678
	_, vm := rig.MustLaunch(t, spec)
	assert.Equal(t, 0.03123, vm.MaxPrice)
}

// These fail before the credential is asked for a token.
func TestOpen(t *testing.T) {
	t.Setenv("AZURE_TOKEN_CREDENTIALS", "AzureCLICredential")
	cloudtest.BadURLs(t, map[string]string{
		"azure://sub/eastus": "azure://SUBSCRIPTION/GROUP/REGION", "azure://sub/jobs/east'us": "is no subscription",
		"azure://sub/jobs/eastus?image=ubuntu": "PUBLISHER:OFFER", "azure://sub/jobs/eastus?subnet=x": "NETWORK/SUBNET",
	})
}
