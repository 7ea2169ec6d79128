//go:build unix

package local_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gocloud.dev/blob"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/drivertest"
	"github.com/tenure/tenure/drivers/local"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/wire"
)

const patience, tick = time.Minute, 5 * time.Millisecond

// A rig is a provider with a bucket.
type rig struct {
	*testing.T
	*local.Provider
	dir, bucketURL string
	bucket         *blob.Bucket
}

func newRig(t *testing.T, query string) *rig {
	r := &rig{T: t, dir: t.TempDir()}
	var err error
	r.bucketURL, err = link.BucketURL(t.TempDir())
	require.NoError(t, err)
	r.bucket, err = blob.OpenBucket(t.Context(), r.bucketURL)
	require.NoError(t, err)
	r.open(query)
	t.Cleanup(func() {
		instances, err := r.List(context.Background(), nil)
		require.NoError(t, err)
		for _, instance := range instances {
			require.NoError(t, r.Terminate(context.Background(), instance.ID))
		}
		r.bucket.Close()
	})
	return r
}

func (r *rig) open(query string) {
	provider, err := drivers.Open(r.Context(), "local://?"+query, drivers.OpenOptions{Dir: r.dir})
	require.NoError(r.T, err)
	r.Provider = provider.(*local.Provider)
}

func (r *rig) spec(id string) drivers.LaunchSpec {
	offers, err := r.Offers(r.Context(), drivers.Resources{})
	require.NoError(r.T, err)
	return drivers.LaunchSpec{ID: id, Market: offers[0].Market, Boot: drivers.Boot{Bucket: r.bucketURL, Prefix: id + "/"}}
}

// launch starts an instance that runs the script, if there is one.
func (r *rig) launch(spec drivers.LaunchSpec, script string) drivers.Instance {
	control := wire.Control{Version: 1, Speed: r.Speed(), Poll: tick, Heartbeat: 50 * time.Millisecond}
	if script != "" {
		control.Attempts = []wire.Attempt{{
			ID: "a", Prefix: spec.ID + "/a/", Command: []string{"sh", "-c", script},
			Env: map[string]string{"DIR": r.dir}, Checkpoint: wire.Checkpoint{Mode: "snapshot"},
		}}
	}
	require.NoError(r.T, link.WriteControl(r.Context(), r.bucket, spec.Boot.Prefix, control))
	instance, err := r.Launch(r.Context(), spec)
	require.NoError(r.T, err)
	return instance
}

func (r *rig) status(id string) wire.Status {
	status, err := link.ReadStatus(r.Context(), r.bucket, id+"/")
	require.NoError(r.T, err)
	return status
}

func (r *rig) awaitEnd(id string) (instance drivers.Instance) {
	require.Eventually(r.T, func() bool {
		instance, _ = r.Get(r.Context(), id)
		return instance.State == drivers.StateEnded
	}, patience, tick)
	return instance
}

// awaitPID reads a process ID from a file under the rig's folder.
func (r *rig) awaitPID(name string) (pid int) {
	require.Eventually(r.T, func() bool {
		text, _ := os.ReadFile(filepath.Join(r.dir, name))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid > 0
	}, patience, tick)
	return pid
}

func (r *rig) awaitDeath(pids ...int) {
	for _, pid := range pids {
		require.Eventually(r.T, func() bool {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
		}, patience, tick, "process %d", pid)
	}
}

// family is a script with a child and, where they can be found, a daemon.
func family() (script string, pidFiles []string) {
	script, pidFiles = `trap '' TERM HUP; sleep 600 & echo $! >"$DIR/child"; echo $$ >"$DIR/main";`, []string{"child", "main"}
	if _, err := exec.LookPath("setsid"); err == nil && runtime.GOOS == "linux" {
		script += `(setsid sh -c 'echo $$ >"$DIR/daemon"; exec sleep 600' &);`
		pidFiles = append(pidFiles, "daemon")
	}
	return script + "wait", pidFiles
}

func (r *rig) launchFamily(spec drivers.LaunchSpec) (agent int, tasks []int) {
	script, pidFiles := family()
	r.launch(spec, script)
	for _, name := range pidFiles {
		tasks = append(tasks, r.awaitPID(name))
	}
	return r.awaitPID("local/instances/" + spec.ID + "/pid"), tasks
}

func writeTrace(t *testing.T, name, text string) string {
	name = filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	return name
}

const priceTrace = "time,price\n2024-01-01T00:00:00Z,0.1\n2024-01-01T03:00:00Z,0.5\n2024-01-01T04:00:00Z,0.2\n2024-02-01T00:00:00Z,0.2\n"

func TestConformance(t *testing.T) {
	for name, query := range map[string]string{
		"plain":   "",
		"mtbf":    "mtbf=10000d&speed=2",
		"auction": "start=2024-01-09&speed=60&trace=" + writeTrace(t, "prices.csv", priceTrace),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, query)
			drivertest.Run(t, func() (drivers.Provider, error) {
				return drivers.Open(t.Context(), "local://?"+query, drivers.OpenOptions{Dir: r.dir})
			}, drivertest.Options{
				Boot: drivers.Boot{Bucket: r.bucketURL}, Timeout: patience,
				Revoke: func(ctx context.Context, instance drivers.Instance) error { return r.Revoke(ctx, instance.ID) },
			})
		})
	}
}

// No call reaches the provider between the launch and the death of every process.
func TestRevocationNeedsNoController(t *testing.T) {
	t.Parallel()
	r := newRig(t, "speed=1800&notice=90m&trace="+writeTrace(t, "prices.csv", priceTrace))
	spec := r.spec("i")
	spec.MaxPrice = 0.3
	agent, tasks := r.launchFamily(spec)
	r.awaitDeath(append(tasks, agent)...)

	instance := r.awaitEnd("i")
	require.Equal(t, drivers.EndRevoked, instance.End)
	require.WithinDuration(t, time.Date(2024, 1, 1, 3, 0, 0, 0, time.UTC), instance.EndedAt, time.Millisecond)
	status := r.status("i")
	require.True(t, status.Notice)
	require.False(t, status.Exited)
	require.Equal(t, wire.PhaseRunning, status.Attempts[0].Phase)
	require.Equal(t, 1, status.Attempts[0].Checkpoints)
}

func TestEveryEndKillsAllThatTheInstanceStarted(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(r *rig, agent int) error
		want drivers.EndReason
	}{
		"terminate": {func(r *rig, _ int) error { return r.Terminate(r.Context(), "i") }, drivers.EndTerminated},
		"kill -9":   {func(_ *rig, agent int) error { return syscall.Kill(-agent, syscall.SIGKILL) }, drivers.EndRevoked},
		"frozen": {func(r *rig, agent int) error {
			require.NoError(r.T, syscall.Kill(agent, syscall.SIGSTOP))
			return r.Revoke(r.Context(), "i")
		}, drivers.EndRevoked},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "")
			agent, tasks := r.launchFamily(r.spec("i"))
			require.NoError(t, c.end(r, agent))
			require.Equal(t, c.want, r.awaitEnd("i").End)
			r.awaitDeath(append(tasks, agent)...)
			require.NoDirExists(t, filepath.Join(r.dir, "local/ended/i/disk"))
			for _, attempt := range r.status("i").Attempts {
				require.False(t, attempt.Phase.Over())
			}
		})
	}
}

func TestInstanceEndsWhenItsRecordIsDeleted(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	agent, tasks := r.launchFamily(r.spec("i"))
	require.NoError(t, os.Remove(filepath.Join(r.dir, "local/instances/i/instance.json")))
	r.awaitDeath(append(tasks, agent)...)
}

func TestMaxLifetimeIsOnTheMarketsClock(t *testing.T) {
	r := newRig(t, "speed=36000")
	spec := r.spec("i")
	spec.MaxLifetime = 2 * time.Hour
	r.launch(spec, "")
	instance := r.awaitEnd("i")
	require.Equal(t, drivers.EndTerminated, instance.End)
	require.Greater(t, instance.EndedAt.Sub(instance.LaunchedAt), 100*time.Minute)
}

func TestClockGoesOnAcrossRestarts(t *testing.T) {
	const query = "start=2020-01-01T02:00:00+02:00&speed=360000"
	r := newRig(t, query)
	require.Eventually(t, func() bool { return r.Now().After(time.Date(2020, 1, 2, 0, 0, 0, 0, time.UTC)) }, patience, tick)
	before := r.Provider
	r.open(query)
	earlier, now, later := before.Now(), r.Now(), before.Now()
	require.WithinRange(t, now, earlier, later)
}

func TestSeedFixesTheLifetimes(t *testing.T) {
	lifetimes := func(seed string) (drawn []time.Duration) {
		r := newRig(t, "mtbf=1h&speed=1000000&seed="+seed)
		for _, id := range []string{"a", "b", "c"} {
			r.launch(r.spec(id), "")
			instance := r.awaitEnd(id)
			require.Equal(t, drivers.EndRevoked, instance.End)
			drawn = append(drawn, instance.EndedAt.Sub(instance.LaunchedAt).Round(time.Second))
		}
		return drawn
	}
	first := lifetimes("1")
	require.Equal(t, first, lifetimes("1"))
	require.NotEqual(t, first, lifetimes("2"))
	require.NotEqual(t, first[0], first[1])
}

func TestLaunchRefusals(t *testing.T) {
	outage := writeTrace(t, "outage.csv", "time,available\n2024-01-01T00:00:00Z,0\n2024-01-01T05:00:00Z,1\n2024-01-01T06:00:00Z,1\n")
	r := newRig(t, "trace="+outage+"&trace="+writeTrace(t, "prices.csv", priceTrace))
	offers, err := r.Offers(t.Context(), drivers.Resources{})
	require.NoError(t, err)
	require.Len(t, offers, 2)
	for _, offer := range offers {
		spec := r.spec(offer.Market.Type)
		spec.Market, spec.MaxPrice = offer.Market, 0.05
		_, err = r.Launch(t.Context(), spec)
		require.ErrorIs(t, err, map[bool]error{true: drivers.ErrPriceTooLow, false: drivers.ErrNoCapacity}[offer.Auction])
		spec.OnDemand = true
		require.Equal(t, drivers.StateRunning, r.launch(spec, "").State)
	}
	spec := r.spec("i")
	spec.Boot.Bucket = "mem://"
	_, err = r.Launch(t.Context(), spec)
	require.ErrorIs(t, err, drivers.ErrInvalid)
}

func TestBadURLs(t *testing.T) {
	prices := writeTrace(t, "prices.csv", priceTrace)
	for url, cause := range map[string]string{
		"local://host":                              "only parameters",
		"local://?sped=2":                           "sped: unknown parameter",
		"local://?speed=0":                          "speed",
		"local://?speed=Inf":                        "speed",
		"local://?speed=1&speed=2":                  "twice",
		"local://?mtbf=2":                           "mtbf",
		"local://?seed=-1":                          "seed",
		"local://?notice=-1s":                       "notice",
		"local://?name=../x":                        "name",
		"local://?start=soon":                       "start",
		"local://?trace=/no/such.json":              "such.json",
		"local://?start=2023-01-01&trace=" + prices: "outside the trace",
	} {
		_, err := drivers.Open(t.Context(), url, drivers.OpenOptions{Dir: t.TempDir()})
		require.ErrorIs(t, err, drivers.ErrInvalid, url)
		require.ErrorContains(t, err, cause, url)
	}
}

// testdata/format1 holds an instance whose time ran out while nothing was running.
func TestFormat1Opens(t *testing.T) {
	dir, start := t.TempDir(), time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/format1")))
	provider, err := local.New(local.Options{Dir: dir, Start: start, Speed: 2})
	require.NoError(t, err)
	require.WithinDuration(t, start.Add(2*time.Since(start.AddDate(2, 0, 0))), provider.Now(), time.Hour)
	instance, err := provider.Get(t.Context(), "old")
	require.NoError(t, err)
	require.Equal(t, drivers.EndRevoked, instance.End)
	require.Equal(t, map[string]string{"job": "j"}, instance.Tags)
	require.Equal(t, []time.Time{start.Add(2 * time.Hour), start.Add(4 * time.Hour)}, []time.Time{instance.LaunchedAt, instance.EndedAt})
}
