package aws_test

import (
	"crypto/rand"
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/aws"
	"github.com/tenure/tenure/internal/testservice"
)

// Moto checks the wire format against a reading of the API that is not ours. It
// ignores client tokens, so the repeated launch shows that the tag alone suffices.
func TestOnMoto(t *testing.T) {
	ctx := t.Context()
	cfg := configFor(testservice.Get(t, "TENURE_TEST_MOTO"))
	cfg.RetryMaxAttempts = 1 // it has no Price List API
	provider, err := aws.New(cfg, aws.Options{Types: []string{"c5.large"}, RateScale: 1000})
	require.NoError(t, err)

	offers, err := provider.Offers(ctx, drivers.Resources{CPUs: 2})
	require.NoError(t, err)
	require.NotEmpty(t, offers)
	assert.Equal(t, drivers.Resources{CPUs: 2, Memory: 4 << 30, Arch: "amd64"}, offers[0].Resources)
	history, err := provider.History(ctx, offers[0].Market, time.Now().Add(-time.Hour))
	require.NoError(t, err)
	assert.Len(t, history.Prices, 1)

	id := "moto-" + strings.ToLower(rand.Text())
	spec := drivers.LaunchSpec{ID: id, Market: offers[0].Market, MaxPrice: 0.1, Tags: map[string]string{"run": id}, MaxLifetime: time.Hour}
	launched, err := provider.Launch(ctx, spec)
	require.NoError(t, err)
	again, err := provider.Launch(ctx, spec)
	require.NoError(t, err)
	assert.Equal(t, launched.ID, again.ID)

	got, err := provider.Get(ctx, launched.ID)
	require.NoError(t, err)
	assert.Equal(t, drivers.Instance{
		ID: launched.ID, LaunchID: id, Market: spec.Market, State: drivers.StateRunning, Tags: spec.Tags, Addresses: got.Addresses, LaunchedAt: got.LaunchedAt,
	}, got)
	assert.NotEmpty(t, got.Addresses)
	listed, err := provider.List(ctx, spec.Tags)
	require.NoError(t, err)
	assert.Equal(t, []drivers.Instance{got}, listed)

	client := ec2.NewFromConfig(cfg)
	attribute, err := client.DescribeInstanceAttribute(ctx, &ec2.DescribeInstanceAttributeInput{InstanceId: &got.ID, Attribute: types.InstanceAttributeNameUserData})
	require.NoError(t, err)
	script, err := base64.StdEncoding.DecodeString(*attribute.UserData.Value)
	require.NoError(t, err)
	assert.Contains(t, string(script), "sleep 3600")
	volumes := func() int {
		reply, err := client.DescribeVolumes(ctx, &ec2.DescribeVolumesInput{Filters: []types.Filter{{Name: new("tag:run"), Values: []string{id}}}})
		require.NoError(t, err)
		return len(reply.Volumes)
	}
	assert.Equal(t, 1, volumes())

	require.NoError(t, provider.Terminate(ctx, got.ID))
	got, err = provider.Get(ctx, got.ID)
	require.NoError(t, err)
	assert.Equal(t, drivers.EndTerminated, got.End)
	assert.Zero(t, volumes())
	_, err = provider.Get(ctx, "i-0123456789abcdef0")
	assert.ErrorIs(t, err, drivers.ErrNotFound)
}
