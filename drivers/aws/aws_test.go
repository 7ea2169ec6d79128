package aws_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/aws"
	"github.com/tenure/tenure/drivers/internal/cloudtest"
	"github.com/tenure/tenure/drivers/internal/fakecloud"
)

func configFor(endpoint string) sdk.Config {
	return sdk.Config{Region: "us-east-1", BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")}
}

var driver = cloudtest.Driver{
	Fake: fakecloud.NewEC2, Bucket: "s3://jobs?region=us-east-1",
	InstanceID: func(vm fakecloud.VM) string { return fmt.Sprintf("i-%017s", vm.ID) },
	Open: func(cloud *fakecloud.Cloud, s cloudtest.Settings) (drivers.Provider, error) {
		opts := aws.Options{Zones: s.Zones, Types: s.Types, Setup: s.Setup, Bucket: s.Bucket, RateScale: s.RateScale, AdvisorURL: cloud.URL + "/advisor"}
		if s.Regions != "" {
			return aws.NewRegions(context.Background(), configFor(cloud.URL), s.Regions, opts)
		}
		return aws.New(configFor(cloud.URL), opts)
	},
}

func TestOnFake(t *testing.T) { driver.Run(t) }

func TestRegions(t *testing.T) {
	driver.Regions(t, cloudtest.Tariff{Hourly: 16*0.08/730 + 0.005, PerGiBMonth: 0.08, Remote: 0.02, Internet: 0.09})
}

func TestRealAccount(t *testing.T) { cloudtest.RealAccount(t, "TENURE_REAL_AWS") }

func TestRefusals(t *testing.T) {
	driver.Refusals(t, map[fakecloud.Fault]error{
		{Code: "InsufficientInstanceCapacity", Status: 500}:                      drivers.ErrNoCapacity,
		{Code: "UnfulfillableCapacity"}:                                          drivers.ErrNoCapacity,
		{Code: "Unsupported"}:                                                    drivers.ErrNoCapacity,
		{Code: "InsufficientFreeAddressesInSubnet"}:                              drivers.ErrNoCapacity,
		{Code: "PendingVerification"}:                                            drivers.ErrNoCapacity,
		{Code: "SpotMaxPriceTooLow"}:                                             drivers.ErrPriceTooLow,
		{Code: "MaxSpotInstanceCountExceeded"}:                                   drivers.ErrQuota,
		{Code: "VcpuLimitExceeded"}:                                              drivers.ErrQuota,
		{Code: "InstanceLimitExceeded"}:                                          drivers.ErrQuota,
		{Code: "RequestLimitExceeded", Status: 503}:                              drivers.ErrThrottled,
		{Code: "UnauthorizedOperation", Status: 403}:                             drivers.ErrInvalid,
		{Code: "AuthFailure.ServiceLinkedRoleCreationNotPermitted", Status: 403}: drivers.ErrInvalid,
		{Code: "InvalidParameterValue"}:                                          drivers.ErrInvalid,
		{Code: "IdempotentInstanceTerminated"}:                                   drivers.ErrNotFound,
		{Code: "IdempotentParameterMismatch"}:                                    drivers.ErrOutcomeUnknown,
		{Code: "InternalError", Status: 500}:                                     drivers.ErrOutcomeUnknown,
	})
}

func TestAcceptedLaunchThatDies(t *testing.T) {
	rig := driver.Start(t, fakecloud.Options{}, cloudtest.Settings{})
	for i, code := range []string{"Server.InsufficientInstanceCapacity", "Server.InternalError", "Client.InternalError", "Client.VolumeLimitExceeded"} {
		rig.Cloud.Inject(fakecloud.Fault{Op: fakecloud.Launch, Code: code, InOperation: true})
		instance, vm := rig.MustLaunch(t, rig.Spec(fmt.Sprint("vm-", i)))
		got, err := rig.Get(t.Context(), instance.ID)
		require.NoError(t, err)
		assert.Equal(t, drivers.EndFailed, got.End, code)
		assert.ErrorContains(t, got.Failure, code)
		assert.Equal(t, i == 0, errors.Is(got.Failure, drivers.ErrNoCapacity), code)
		assert.Equal(t, vm.Ended.Unix(), got.EndedAt.Unix())
	}
}

func TestGPUs(t *testing.T) {
	cloud := fakecloud.Options{Extra: []fakecloud.Extra{
		{Name: "g4dn.xlarge", CPUs: 5, GPUs: 1, GPU: "T4", GPUMiB: 16384}, {Name: "p3.2xlarge", CPUs: 8, GPUs: 1, GPU: "V100", GPUMiB: 16384},
		{Name: "g6f.large", CPUs: 2, GPU: "L4", GPUMiB: 2861},
	}}
	const l4, t4, v100 = "g6.xlarge 1 L4 24", "g4dn.xlarge 1 T4 16", "p3.2xlarge 1 V100 16"
	rig := driver.Start(t, cloud, cloudtest.Settings{})
	assert.Equal(t, []string{l4, t4}, rig.GPUOffers(t, drivers.Resources{GPUs: 1}), "the default image cannot drive a V100")
	assert.Equal(t, []string{l4}, rig.GPUOffers(t, drivers.Resources{GPUMemory: 24 << 30}))
	assert.Equal(t, []string{t4}, rig.GPUOffers(t, drivers.Resources{GPUModel: "NVIDIA Tesla t4"}))
	rig = driver.Start(t, cloud, cloudtest.Settings{Types: []string{"p3.*"}})
	assert.Equal(t, []string{v100}, rig.GPUOffers(t, drivers.Resources{GPUs: 1}))
}

func TestARefusalNamesItsQuota(t *testing.T) {
	rig := driver.Start(t, fakecloud.Options{}, cloudtest.Settings{})
	rig.Cloud.Inject(fakecloud.Fault{Op: fakecloud.Launch, Code: "MaxSpotInstanceCountExceeded", Status: http.StatusBadRequest})
	spec := rig.Spec("a")
	spec.Market.Type = rig.Cloud.Types.GPU
	_, err := rig.Launch(t.Context(), spec)
	assert.ErrorContains(t, err, `"All G and VT Spot Instance Requests" (L-3819A6DF)`)
}

func TestCheck(t *testing.T) {
	driver.Check(t, map[string][2]string{
		"permissions": {"failed", "ec2:RunInstances"}, "quota": {"failed", "Spot Instance Requests"},
		"network": {"failed", "no route to S3"}, "bucket": {"warning", "versioning"},
	})
}

func TestBids(t *testing.T) {
	rig := driver.Start(t, fakecloud.Options{}, cloudtest.Settings{})
	spec := rig.Spec("a")
	for _, spec.MaxPrice = range []float64{0.0005, 0.02} {
		_, err := rig.Launch(t.Context(), spec)
		cloudtest.RequireKind(t, drivers.ErrPriceTooLow, err)
	}
	spec.MaxPrice = 0.03
	_, vm := rig.MustLaunch(t, spec)
	assert.Equal(t, 0.03, vm.MaxPrice)
	assert.Equal(t, "amazon al2023-ami-2023.*-x86_64", vm.Image, "the newest of Amazon's")
}

func TestOversizedSetup(t *testing.T) {
	rig := driver.Start(t, fakecloud.Options{}, cloudtest.Settings{Setup: strings.Repeat("#", 15<<10)})
	_, err := rig.Launch(t.Context(), rig.Spec("a"))
	cloudtest.RequireKind(t, drivers.ErrInvalid, err)
	assert.ErrorContains(t, err, "setup script")
}

func TestSpotOnlyWithoutThePriceList(t *testing.T) {
	cloud := fakecloud.NewEC2(t, fakecloud.Options{})
	cloud.Inject(fakecloud.Fault{Op: fakecloud.Prices, Status: http.StatusBadRequest, Code: "AccessDeniedException"})
	var log strings.Builder
	provider, err := aws.New(configFor(cloud.URL), aws.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	require.NoError(t, err)
	offers, err := provider.Offers(t.Context(), drivers.Resources{})
	require.NoError(t, err)
	assert.Positive(t, offers[0].SpotPrice)
	assert.Zero(t, offers[0].OnDemandPrice)
	assert.Contains(t, log.String(), "AccessDeniedException")
}

func TestKeepsToTheLaunchRate(t *testing.T) {
	rig := driver.Start(t, fakecloud.Options{RateLimits: true}, cloudtest.Settings{RateScale: 1})
	for i := range 8 {
		rig.MustLaunch(t, rig.Spec(fmt.Sprint("vm-", i)))
	}
	_, throttled := rig.Cloud.Requests()
	assert.Zero(t, throttled)
}

func TestOpen(t *testing.T) {
	cloud := fakecloud.NewEC2(t, fakecloud.Options{})
	// The default chain must find nothing real.
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": cloud.URL, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_PROFILE": "", "AWS_REGION": "", "AWS_DEFAULT_REGION": "", "AWS_CONFIG_FILE": "absent", "AWS_SHARED_CREDENTIALS_FILE": "absent",
	} {
		t.Setenv(name, value)
	}
	provider, err := drivers.Open(t.Context(), "aws://us-east-1?name=east&types=t3.*&subnets=subnet-us-east-1b&image=ami-1", drivers.OpenOptions{})
	require.NoError(t, err)
	offers, err := provider.Offers(t.Context(), drivers.Resources{})
	require.NoError(t, err)
	require.Len(t, offers, 1)
	assert.Equal(t, "east/us-east-1b/t3.micro", offers[0].Market.String())
	_, err = provider.Launch(t.Context(), drivers.LaunchSpec{ID: "a", Market: offers[0].Market})
	require.NoError(t, err)
	assert.Equal(t, "ami-1", cloud.Named("a").Image)

	provider, err = drivers.Open(t.Context(), "aws://us-east-1,eu-*?types=t3.*", drivers.OpenOptions{Bucket: "s3://jobs?region=eu-west-1"})
	require.NoError(t, err)
	offers, err = provider.Offers(t.Context(), drivers.Resources{})
	require.NoError(t, err)
	require.Len(t, offers, 3)
	assert.Equal(t, "aws/eu-west-1a/t3.micro", offers[0].Market.String())
	assert.InDelta(t, 0.02, offers[1].TransferPrice-offers[0].TransferPrice, 1e-9)
	_, err = drivers.Open(t.Context(), "aws://*", drivers.OpenOptions{Bucket: "s3://jobs"})
	assert.ErrorContains(t, err, "?region=")

	cloudtest.BadURLs(t, map[string]string{
		"aws://": "no region", "aws://us-east-1/x": "aws://REGION", "aws://us-east-1?zone=a": "zone: unknown setting",
		"aws://us-*?image=ami-1": "belong to one region",
	})
}
