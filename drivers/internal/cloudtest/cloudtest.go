// Package cloudtest holds the tests that the three cloud drivers share, each on its own fake.
package cloudtest

import (
	"cmp"
	"context"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/drivertest"
	"github.com/tenure/tenure/drivers/internal/fakecloud"
	"github.com/tenure/tenure/spot"
)

// Settings are the options that all three drivers have.
type Settings struct {
	Zones, Types  []string
	Setup, Bucket string
	// Regions is a list or a pattern. The default is the fake's home region.
	Regions   string
	RateScale float64
}

// A Driver is one under test.
type Driver struct {
	Fake func(testing.TB, fakecloud.Options) *fakecloud.Cloud
	Open func(*fakecloud.Cloud, Settings) (drivers.Provider, error)
	// Bucket is a URL of the cloud's own kind. Nothing connects to it.
	Bucket string
	// InstanceID is the driver's ID for a VM.
	InstanceID func(fakecloud.VM) string
}

// unpaced makes a driver's waits negligible.
const unpaced = 1000

// A Rig is a driver connected to its fake.
type Rig struct {
	drivers.Provider
	Cloud  *fakecloud.Cloud
	bucket string
}

// Start connects the driver to a new fake.
func (d Driver) Start(tb testing.TB, opts fakecloud.Options, settings Settings) Rig {
	cloud := d.Fake(tb, opts)
	settings.RateScale = cmp.Or(settings.RateScale, unpaced)
	provider, err := d.Open(cloud, settings)
	require.NoError(tb, err)
	if closer, ok := provider.(io.Closer); ok {
		tb.Cleanup(func() { closer.Close() })
	}
	return Rig{provider, cloud, d.Bucket}
}

// Market is a type in the first zone.
func (r Rig) Market(kind string) spot.Market {
	return spot.Market{Provider: r.Name(), Zone: r.Cloud.Zones[0], Type: kind}
}

// Spec describes a small spot instance.
func (r Rig) Spec(id string) drivers.LaunchSpec {
	agent := drivers.AgentBinary{Key: "agents/x", SHA256: strings.Repeat("0", 64)}
	return drivers.LaunchSpec{
		ID: id, Market: r.Market(r.Cloud.Types.Small), Tags: map[string]string{"job": "sweep"}, MaxLifetime: time.Hour,
		Boot: drivers.Boot{Bucket: r.bucket, Prefix: id + "/", Agents: map[string]drivers.AgentBinary{"amd64": agent, "arm64": agent}},
	}
}

// MustLaunch launches, and returns both sides' view of the instance.
func (r Rig) MustLaunch(tb testing.TB, spec drivers.LaunchSpec) (drivers.Instance, fakecloud.VM) {
	tb.Helper()
	instance, err := r.Launch(tb.Context(), spec)
	require.NoError(tb, err)
	return instance, r.Cloud.Named(spec.ID)
}

// Billed returns the names of the VMs that cost money.
func (r Rig) Billed() (names []string) {
	for _, vm := range r.Cloud.VMs() {
		if vm.Billed {
			names = append(names, vm.Name)
		}
	}
	return names
}

// Run runs the tests that need no real process.
func (d Driver) Run(t *testing.T) {
	t.Run("Contract", func(t *testing.T) { d.contract(t, fakecloud.Options{}, nil) })
	t.Run("ContractOnAnAwkwardCloud", func(t *testing.T) {
		lost := fakecloud.Fault{Op: fakecloud.Launch, LoseReply: true}
		d.contract(t, fakecloud.Options{PageSize: 2, Lag: 3}, []fakecloud.Fault{lost, lost, lost, lost})
	})
	t.Run("Offers", d.testOffers)
	t.Run("History", d.testHistory)
	t.Run("LaunchRequest", d.testLaunchRequest)
	t.Run("RoomForAContainer", d.testRoomForAContainer)
	t.Run("UnusableSpecs", d.testUnusableSpecs)
	t.Run("LostReply", d.testLostReply)
	t.Run("ForgottenToken", d.testForgottenToken)
	t.Run("EndReasons", d.testEndReasons)
	t.Run("Strangers", d.testStrangers)
	t.Run("ListsInBatches", d.testListsInBatches)
}

func (d Driver) contract(t *testing.T, opts fakecloud.Options, faults []fakecloud.Fault) {
	rig := d.Start(t, opts, Settings{})
	rig.Cloud.Inject(faults...)
	drivertest.Run(t, func() (drivers.Provider, error) { return d.Open(rig.Cloud, Settings{RateScale: unpaced}) }, drivertest.Options{
		Timeout: time.Minute,
		Revoke: func(_ context.Context, instance drivers.Instance) error {
			rig.Cloud.End(rig.Cloud.Named(instance.LaunchID).ID, fakecloud.Preempted)
			return nil
		},
	})
	require.Empty(t, rig.Billed(), "the suite must clean up")
}

// RealAccount runs drivertest on the provider whose URL is in the variable, if it is set.
func RealAccount(t *testing.T, variable string) {
	url := os.Getenv(variable)
	if url == "" {
		t.Skipf("set %s to a provider's URL to test with a real account, at its cost", variable)
	}
	drivertest.Run(t, func() (drivers.Provider, error) {
		return drivers.Open(context.Background(), url, drivers.OpenOptions{})
	}, drivertest.Options{})
}

// BadURLs checks that opening each URL fails with its message.
func BadURLs(t *testing.T, messages map[string]string) {
	for url, message := range messages {
		_, err := drivers.Open(t.Context(), url, drivers.OpenOptions{})
		RequireKind(t, drivers.ErrInvalid, err)
		require.ErrorContains(t, err, message)
	}
}
