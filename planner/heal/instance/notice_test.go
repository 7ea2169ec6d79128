//go:build unix

package instance_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/local"
	"github.com/tenure/tenure/internal/jobtest"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/planner/heal/instance"
	"github.com/tenure/tenure/planner/heal/internal/healtest"
)

func (r *rig) freezeAgent(in drivers.Instance) {
	text, err := os.ReadFile(filepath.Join(r.dir, "local", "instances", in.ID, "pid"))
	require.NoError(r.t, err)
	pid, err := strconv.Atoi(string(text))
	require.NoError(r.t, err)
	jobtest.Freeze(r.t, pid)
}

// warn adds a notice to the heartbeat of the one running instance, whose agent it freezes so that the heartbeat stays.
func (r *rig) warn() {
	in := r.running()[0]
	r.freezeAgent(in)
	prefix := "apps/shop/db/" + in.LaunchID + "/"
	status, err := link.ReadStatus(r.t.Context(), r.site.Bucket, prefix)
	require.NoError(r.t, err)
	status.Notice = true
	data, err := json.Marshal(status)
	require.NoError(r.t, err)
	require.NoError(r.t, r.site.Bucket.WriteAll(r.t.Context(), wire.StatusKey(prefix), data, nil))
}

func TestNothingIsStartedOnAnInstanceUnderNotice(t *testing.T) {
	// Whatever lifetime is drawn, the notice is due at once and the revocation is far off.
	r := newRig(t, local.Options{MTBF: 1000 * time.Hour, Notice: 100_000 * time.Hour, Seed: 1})
	c := r.controller(instance.Options{})
	require.ErrorContains(t, c.Execute(t.Context(), "start", nil), "about to be revoked")
	assert.Contains(t, healtest.Await(t, c, "failed").Detail, "about to be revoked")
	assert.Len(t, r.running(), 1)
}

func TestANoticeLaunchesASpareWhileTheProgramServes(t *testing.T) {
	for _, operation := range []string{"restart", "release"} {
		t.Run(operation, func(t *testing.T) {
			r := newRig(t, local.Options{MTBF: 100_000 * time.Hour, Notice: time.Hour, Seed: 1})
			r.site.App = "shop"
			c := r.controller(instance.Options{Silence: time.Hour})
			before, old := healtest.Do(t, c, "start", nil, "started"), r.running()[0]
			require.NoError(t, c.Prepare(t.Context()))
			require.Len(t, r.running(), 1, "there is nothing to prepare for")

			r.warn()
			assert.Contains(t, healtest.Await(t, c, "started").Detail, "about to be revoked")
			require.NoError(t, c.Prepare(t.Context()))
			assert.Contains(t, healtest.Await(t, c, "stopped").Detail, "a spare has been launched")
			healtest.Get(t, before.Address, "/health")
			both := r.running()
			require.Len(t, both, 2)

			if operation == "release" {
				healtest.Do(t, c, operation, nil, "unavailable")
				time.Sleep(100 * time.Millisecond) // Prepare spaces out its launches
				require.NoError(t, c.Prepare(t.Context()))
				assert.Empty(t, r.running())
				return
			}
			healtest.Do(t, r.controller(instance.Options{}), operation, nil, "started")
			assert.Equal(t, slices.DeleteFunc(both, func(i drivers.Instance) bool { return i.ID == old.ID })[0].ID, r.running()[0].ID)
			assert.Len(t, r.running(), 1)
		})
	}
}

func TestWithoutASpareTheProgramLeavesAtHalfTheWarning(t *testing.T) {
	r := newRig(t, local.Options{MTBF: 100_000 * time.Hour, Notice: 400 * time.Millisecond, Seed: 1})
	r.site.App = "shop"
	c := r.controller(instance.Options{Silence: time.Hour})
	healtest.Do(t, c, "start", nil, "started")
	r.warn()
	assert.Contains(t, healtest.Await(t, c, "failed").Detail, "about to be revoked")
}
