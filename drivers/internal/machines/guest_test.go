//go:build linux

package machines

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot/runner"
)

func TestGuests(t *testing.T) {
	s := takeSnapshot(t)
	for _, c := range []cloud{amazon, google, microsoft} {
		t.Run(c.name, func(t *testing.T) {
			t.Run("FailedSetup", func(t *testing.T) { testFailedSetup(newRig(t, c, s, "echo the mirror is down; false")) })
			t.Run("NoController", func(t *testing.T) { testNoController(newRig(t, c, s, "")) })
			t.Run("PowerButton", func(t *testing.T) { testPowerButton(newRig(t, c, s, ""), plain) })
		})
	}
	// What follows is the same in every cloud's script.
	t.Run("LibraryUpgrade", func(t *testing.T) { testLibraryUpgrade(newRig(t, amazon, s, "")) })
	t.Run("EveryKindOfTask", func(t *testing.T) {
		testPowerButton(newRig(t, amazon, s, "podman import /opt/image.tar "+image), plain, podman, process)
	})
}

const image = "localhost/busybox:1"

// knowsNothing keeps its state in memory alone, and finishes once it finds itself on another machine.
const knowsNothing = `
began=$(cat /etc/machine)
count=0
until [ "$(cat /etc/machine)" != "$began" ]; do count=$((count + 1)); [ $count != 2 ] || echo waiting; sleep 1; done
echo "began on $began, finished on $(cat /etc/machine)" >"$TENURE_OUTPUT_DIR/result"`

var (
	plain   = runner.Task{Name: "plain", Command: []string{"sh", "-c", savesOnce}}
	podman  = runner.Task{Name: "podman", Needs: []string{"plain"}, Command: []string{"sh", "-c", "[ -e /run/.containerenv ] || exit 1" + savesOnce}, Image: image}
	process = runner.Task{Name: "process", Needs: []string{"podman"}, Command: []string{"sh", "-c", knowsNothing}, CheckpointMode: runner.ModeProcess}
)

// testPowerButton shuts down the first machine of each task.
func testPowerButton(r *rig, tasks ...runner.Task) {
	var c controller
	c = r.control(runner.Options{OnEvent: func(e runner.Event) {
		if e.Kind == runner.EventStarted && e.Attempt == 1 {
			c.whenWaiting(e.Task, r.pressPowerButton)
		}
	}})
	report, err := c.Run(c.ctx, runner.Job{
		Name: "moved", Graph: tasks, Work: 10 * time.Hour, Limits: runner.Limits{Parallel: 1, Failures: 1},
		Checkpoint: runner.Checkpoint{Mode: runner.ModeRequest, Cost: time.Minute, Policy: "fixed-10h"},
	})
	require.NoError(r, err, c.logs(""))
	vms := r.awaitEnd()
	assert.Equal(r, len(tasks), report.Revocations)
	for _, task := range tasks {
		want := savedAndFinished
		if task.CheckpointMode == runner.ModeProcess {
			want = "began on " + vms[len(vms)-2].Name + ", finished on " + vms[len(vms)-1].Name + "\n"
		}
		assert.Equal(r, want, c.result(task.Name))
	}
}

// needrestart restarts each service that has the old library mapped, as on Ubuntu.
func testLibraryUpgrade(r *rig) {
	c := r.control(runner.Options{})
	report, err := c.Run(c.ctx, runner.Job{
		Name: "upgrade", Work: time.Minute, Limits: runner.Limits{Failures: 1},
		Command: []string{"sh", "-c", `DEBIAN_FRONTEND=noninteractive apt-get install -y --reinstall /opt/libc6_*.deb >"$TENURE_OUTPUT_DIR/result" 2>&1 && sleep 5`},
	})
	require.NoError(r, err, c.logs(""))
	assert.Regexp(r, `(?s)Restarting services.*systemctl restart systemd-.*being deferred.*tenure\.service`, c.result("0"))
	assert.Equal(r, 1, report.TaskReports[0].Attempts)
	assert.Len(r, r.awaitEnd(), 1)
}

func testFailedSetup(r *rig) {
	var stop context.CancelFunc
	c := r.control(runner.Options{OnEvent: func(e runner.Event) {
		if e.Kind == runner.EventLost {
			stop()
		}
	}})
	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	_, err := c.Run(ctx, runner.Job{Name: "broken", Command: []string{"true"}, Work: time.Minute})
	require.ErrorIs(r, err, context.Canceled)
	assert.Contains(r, c.logs(""), "the mirror is down\ntenure: the setup script ended with status 1")
	assert.Equal(r, r.cloud.ownEnd, r.awaitEnd()[0].Cause)
}

// shortLived gives its instances half a minute. A job's own time limit would also have to cover a slow boot.
type shortLived struct{ drivers.Provider }

func (p shortLived) Launch(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	spec.MaxLifetime = 30 * time.Second
	return p.Provider.Launch(ctx, spec)
}

func testNoController(r *rig) {
	r.provider = shortLived{r.provider}
	var leave context.CancelFunc
	c := r.control(runner.Options{Detach: true, OnEvent: func(e runner.Event) {
		if e.Kind == runner.EventLaunched {
			leave()
		}
	}})
	ctx, leave := context.WithCancel(c.ctx)
	defer leave()
	_, err := c.Run(ctx, runner.Job{Name: "orphan", Command: []string{"sh", "-c", "echo on its own; sleep 100000"}, Work: time.Hour})
	require.ErrorIs(r, err, context.Canceled)
	require.True(r, r.fake.VMs()[0].Billed)

	vms := r.awaitEnd()
	require.Len(r, vms, 1)
	assert.Equal(r, r.cloud.ownEnd, vms[0].Cause)
	assert.Contains(r, r.console(vms[0]), "lifetime reached")
	assert.Contains(r, c.logs(""), "on its own")
}
