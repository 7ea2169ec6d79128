package cloudtest

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/fakecloud"
)

var errorKinds = []error{
	drivers.ErrNoCapacity, drivers.ErrPriceTooLow, drivers.ErrQuota, drivers.ErrThrottled,
	drivers.ErrNotFound, drivers.ErrOutcomeUnknown, drivers.ErrInvalid,
}

// RequireKind checks that err is of the wanted kind and no other.
func RequireKind(tb testing.TB, want, err error) {
	tb.Helper()
	require.ErrorIs(tb, err, want)
	for _, other := range errorKinds {
		if !errors.Is(want, other) {
			require.NotErrorIs(tb, err, other)
		}
	}
}

// Refusals checks that each fault gives its error after one request, and leaves nothing behind.
func (d Driver) Refusals(t *testing.T, kinds map[fakecloud.Fault]error) {
	for fault, want := range kinds {
		t.Run(fmt.Sprint(fault.Code, fault.Message), func(t *testing.T) {
			rig := d.Start(t, fakecloud.Options{}, Settings{})
			fault.Op, fault.Status = fakecloud.Launch, cmp.Or(fault.Status, http.StatusBadRequest)
			rig.Cloud.Inject(fault)
			_, err := rig.Launch(t.Context(), rig.Spec("a"))
			RequireKind(t, want, err)
			assert.ErrorContains(t, err, fault.Code)
			assert.Empty(t, rig.Billed())
			served, _ := rig.Cloud.Requests()
			assert.Equal(t, 1, served[fakecloud.Launch])
		})
	}
}

// FailingPolls checks a launch whose operation cannot be followed, and whose repeat must settle it.
func (d Driver) FailingPolls(t *testing.T, throttle, noCapacity fakecloud.Fault) {
	throttle.Op, noCapacity.Op, noCapacity.InOperation = fakecloud.Poll, fakecloud.Launch, true
	rig := d.Start(t, fakecloud.Options{}, Settings{})
	rig.Cloud.Inject(throttle, throttle)
	rig.MustLaunch(t, rig.Spec("patient"))

	for id, want := range map[string]error{"started": nil, "refused": drivers.ErrNoCapacity} {
		rig.Cloud.Inject(throttle, throttle, throttle)
		if want != nil {
			rig.Cloud.Inject(noCapacity)
		}
		_, err := rig.Launch(t.Context(), rig.Spec(id))
		RequireKind(t, drivers.ErrOutcomeUnknown, err)
		_, err = rig.Launch(t.Context(), rig.Spec(id))
		require.ErrorIs(t, err, want)
	}
	assert.Equal(t, []string{"patient", "started"}, rig.Billed())
}

func (d Driver) testLaunchRequest(t *testing.T) {
	rig := d.Start(t, fakecloud.Options{}, Settings{})
	images := map[string]bool{}
	for i, kind := range []string{rig.Cloud.Types.Small, rig.Cloud.Types.Arm, rig.Cloud.Types.GPU} {
		spec := rig.Spec(fmt.Sprint("vm-", i))
		spec.Market.Type, spec.OnDemand = kind, i == 1
		spec.Resources = drivers.Resources{Disk: 200 << 30, GPUs: i / 2}
		instance, vm := rig.MustLaunch(t, spec)
		assert.Empty(t, vm.Leaks)
		assert.Equal(t, map[string]string{"job": "sweep", "tenure-launch": spec.ID}, vm.Tags)
		assert.Equal(t, []string{spec.Market.Zone, kind}, []string{vm.Zone, vm.Type})
		assert.Equal(t, !spec.OnDemand, vm.Spot)
		assert.Contains(t, vm.Identity, "tenure")
		assert.Contains(t, vm.UserData, "--prefix '"+spec.Boot.Prefix+"'")
		assert.Greater(t, vm.DiskGiB, 200)
		images[vm.Image] = true

		got, err := rig.Get(t.Context(), instance.ID)
		require.NoError(t, err)
		assert.Equal(t, "10.0.0."+vm.ID, got.Addresses[0])
		listed, err := rig.List(t.Context(), spec.Tags)
		require.NoError(t, err)
		assert.Contains(t, listed, got)
	}
	assert.Len(t, images, 3, "each kind of machine has its own default image")
}

// LargeImage checks that an image of any size gets a disk with the room that was asked for.
func (d Driver) LargeImage(t *testing.T) {
	rig := d.Start(t, fakecloud.Options{ImageGiB: 128}, Settings{})
	for _, id := range []string{"a", "b"} {
		spec := rig.Spec(id)
		spec.Resources.Disk = 10 << 30
		_, vm := rig.MustLaunch(t, spec)
		assert.Equal(t, 138, vm.DiskGiB)
	}
	served, _ := rig.Cloud.Requests()
	assert.Equal(t, 3, served[fakecloud.Launch], "only the first is refused")
}

func (d Driver) testRoomForAContainer(t *testing.T) {
	rig := d.Start(t, fakecloud.Options{}, Settings{})
	spec := rig.Spec("plain")
	spec.Market.Type, spec.Resources = rig.Cloud.Types.GPU, drivers.Resources{GPUs: 1, Disk: 1 << 30}
	_, plain := rig.MustLaunch(t, spec)
	spec.ID, spec.Boot.Image = "container", "pytorch/pytorch"
	_, container := rig.MustLaunch(t, spec)
	assert.Equal(t, plain.DiskGiB+40, container.DiskGiB)
}

func (d Driver) testUnusableSpecs(t *testing.T) {
	rig := d.Start(t, fakecloud.Options{}, Settings{})
	for message, spoil := range map[string]func(*drivers.LaunchSpec){
		"cannot reach a file:// bucket": func(s *drivers.LaunchSpec) { s.Boot.Bucket = "file:///tmp/bucket" },
		"tenure-agent for linux/amd64":  func(s *drivers.LaunchSpec) { delete(s.Boot.Agents, "amd64") },
		"giant is not on offer":         func(s *drivers.LaunchSpec) { s.Market.Type = "giant" },
		"is no market of":               func(s *drivers.LaunchSpec) { s.Market.Provider = "other" },
	} {
		spec := rig.Spec("a")
		spoil(&spec)
		_, err := rig.Launch(t.Context(), spec)
		RequireKind(t, drivers.ErrInvalid, err)
		assert.ErrorContains(t, err, message)
	}
	assert.Empty(t, rig.Cloud.VMs())
}

func (d Driver) testLostReply(t *testing.T) {
	rig := d.Start(t, fakecloud.Options{Lag: 1}, Settings{})
	rig.Cloud.Inject(fakecloud.Fault{Op: fakecloud.Launch, LoseReply: true})
	_, err := rig.Launch(t.Context(), rig.Spec("a"))
	RequireKind(t, drivers.ErrOutcomeUnknown, err)
	instance, vm := rig.MustLaunch(t, rig.Spec("a"))
	assert.Equal(t, d.InstanceID(vm), instance.ID)
	assert.Len(t, rig.Cloud.VMs(), 1)
}

func (d Driver) testForgottenToken(t *testing.T) {
	rig := d.Start(t, fakecloud.Options{}, Settings{})
	first, _ := rig.MustLaunch(t, rig.Spec("a"))
	rig.Cloud.Forget()
	again, _ := rig.MustLaunch(t, rig.Spec("a"))
	assert.Equal(t, first.ID, again.ID)
	assert.Len(t, rig.Cloud.VMs(), 1)
}
