package cloudtest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/fakecloud"
)

func (d Driver) testEndReasons(t *testing.T) {
	rig := d.Start(t, fakecloud.Options{}, Settings{})
	for cause, want := range map[fakecloud.Cause]drivers.EndReason{
		fakecloud.Preempted: drivers.EndRevoked, fakecloud.Deleted: drivers.EndTerminated,
		fakecloud.PoweredOff: drivers.EndTerminated, fakecloud.Broken: drivers.EndFailed,
	} {
		instance, vm := rig.MustLaunch(t, rig.Spec(strings.ReplaceAll(string(cause), " ", "-")))
		rig.Cloud.End(vm.ID, cause)
		got, err := rig.Get(t.Context(), instance.ID)
		require.NoError(t, err, cause)
		assert.Equal(t, drivers.StateEnded, got.State, cause)
		assert.Equal(t, want, got.End, cause)

		// What still costs money must be listed, or gc could not find it.
		listed, err := rig.List(t.Context(), nil)
		require.NoError(t, err)
		assert.GreaterOrEqual(t, len(listed), len(rig.Billed()), cause)
		for _, other := range listed {
			assert.Equal(t, drivers.StateEnded, other.State, cause)
		}
		require.NoError(t, rig.Terminate(t.Context(), instance.ID), cause)
		assert.Empty(t, rig.Billed(), cause)
	}
}

func (d Driver) testStrangers(t *testing.T) {
	rig := d.Start(t, fakecloud.Options{}, Settings{})
	tags := map[string]string{"job": "sweep"}
	id := d.InstanceID(rig.Cloud.AddStranger("database", tags))
	listed, err := rig.List(t.Context(), tags)
	require.NoError(t, err)
	assert.Empty(t, listed)
	_, err = rig.Get(t.Context(), id)
	RequireKind(t, drivers.ErrNotFound, err)
	RequireKind(t, drivers.ErrNotFound, rig.Terminate(t.Context(), id))

	// Where IDs are names, a launch must not adopt the stranger either.
	if instance, err := rig.Launch(t.Context(), rig.Spec("database")); err != nil {
		RequireKind(t, drivers.ErrInvalid, err)
	} else {
		require.NoError(t, rig.Terminate(t.Context(), instance.ID))
	}
	assert.Empty(t, rig.Cloud.VMs()[0].Cause)
}

func (d Driver) testListsInBatches(t *testing.T) {
	rig := d.Start(t, fakecloud.Options{}, Settings{})
	const count = 250
	for i := range count {
		name := fmt.Sprint("vm-", i)
		rig.Cloud.AddStranger(name, map[string]string{"tenure-launch": name})
	}
	listed, err := rig.List(t.Context(), nil)
	require.NoError(t, err)
	assert.Len(t, listed, count)
	served, _ := rig.Cloud.Requests()
	assert.LessOrEqual(t, served[fakecloud.List]+served[fakecloud.Get], 12, "Azure has four listings of three pages")
}
