package instance_test

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gocloud.dev/blob"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/local"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/instance"
	"github.com/tenure/tenure/planner/heal/internal/healtest"
)

func TestMain(m *testing.M) { healtest.Main(m) }

// cloud is the local provider, with real agents, behind calls that a test can bend.
type cloud struct {
	*local.Provider
	launch func(context.Context, drivers.LaunchSpec) (drivers.Instance, error)
	offers func([]drivers.Offer) []drivers.Offer
	mute   atomic.Bool // Get fails
	bare   bool        // it claims to have no agent
}

func (c *cloud) HasAgent() bool { return !c.bare }

func (c *cloud) Launch(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	return c.launch(ctx, spec)
}

func (c *cloud) Offers(ctx context.Context, need drivers.Resources) ([]drivers.Offer, error) {
	offers, err := c.Provider.Offers(ctx, need)
	return c.offers(offers), err
}

func (c *cloud) Get(ctx context.Context, id string) (drivers.Instance, error) {
	if c.mute.Load() {
		return drivers.Instance{}, drivers.ErrThrottled
	}
	return c.Provider.Get(ctx, id)
}

type rig struct {
	*cloud
	t       *testing.T
	dir     string // the provider's
	site    instance.Site
	program heal.Program
}

func newRig(t *testing.T, opts local.Options) *rig {
	t.Parallel()
	r := &rig{t: t, program: healtest.Program(t), dir: t.TempDir()}
	opts.Dir = r.dir
	provider, err := local.New(opts)
	require.NoError(t, err)
	r.cloud = &cloud{Provider: provider, launch: provider.Launch, offers: slices.Clone[[]drivers.Offer]}
	r.site = instance.Site{App: "Shop", Provider: r.cloud}
	r.site.BucketURL, err = link.BucketURL(t.TempDir())
	require.NoError(t, err)
	r.site.Bucket, err = blob.OpenBucket(t.Context(), r.site.BucketURL)
	require.NoError(t, err)
	t.Cleanup(func() {
		for _, leaked := range r.running() {
			t.Errorf("instance %s was leaked", leaked.ID)
			assert.NoError(t, provider.Terminate(context.Background(), leaked.ID))
		}
		r.site.Bucket.Close()
	})
	return r
}

func (r *rig) running() []drivers.Instance {
	instances, err := r.List(context.Background(), nil)
	require.NoError(r.t, err)
	return slices.DeleteFunc(instances, func(i drivers.Instance) bool { return i.State == drivers.StateEnded })
}

func (r *rig) controller(opts instance.Options) *instance.Controller {
	opts.Poll = 10 * time.Millisecond
	c, err := instance.New("db", r.program, r.site, opts)
	require.NoError(r.t, err)
	r.t.Cleanup(func() {
		r.mute.Store(false)
		assert.NoError(r.t, c.Execute(context.Background(), "release", nil))
	})
	return c
}

func TestLifeCycle(t *testing.T) {
	r := newRig(t, local.Options{})
	opts := instance.Options{WorkDir: t.TempDir(), LogFile: filepath.Join(t.TempDir(), "output.log")}
	require.NoError(t, os.WriteFile(filepath.Join(opts.WorkDir, "page"), []byte("uploaded"), 0o600))
	c := r.controller(opts)
	healtest.Await(t, c, "unavailable")

	first := healtest.Do(t, c, "start", heal.Addresses{"cache": "here:1"}, "started")
	assert.Equal(t, "here:1", healtest.Get(t, first.Address, "/env/CACHE_ADDRESS"))
	assert.Equal(t, "uploaded", healtest.Get(t, first.Address, "/file/page"))
	require.Len(t, r.running(), 1)
	launched := r.running()[0]
	assert.Regexp(t, `^shop-[0-9a-f]{6}$`, launched.Tags["tenure-app"])

	c = r.controller(opts)
	assert.Equal(t, first, healtest.Await(t, c, "started"), "a new controller adopts it")
	healtest.Do(t, c, "stop", nil, "stopped")
	assert.Empty(t, healtest.Running(r.program))
	healtest.Do(t, c, "restart", heal.Addresses{"cache": "there:2"}, "started")
	assert.Equal(t, "there:2", healtest.Get(t, first.Address, "/env/CACHE_ADDRESS"))

	hit, err := c.KillProgram(t.Context())
	require.True(t, hit, err)
	healtest.Await(t, c, "stopped")
	healtest.Get(t, healtest.Do(t, c, "restart", nil, "started").Address, "/sicken")
	healtest.Await(t, c, "stopped")
	assert.Equal(t, launched.ID, r.running()[0].ID, "restarts keep the instance")

	require.NoError(t, r.Revoke(t.Context(), launched.ID))
	assert.Contains(t, healtest.Await(t, c, "failed").Detail, "revoked")
	healtest.Do(t, c, "release", nil, "unavailable")
	log, err := os.ReadFile(opts.LogFile)
	require.NoError(t, err)
	assert.Contains(t, string(log), "serving\nserving\n")
	left, _, err := r.site.Bucket.ListPage(t.Context(), blob.FirstPageToken, 10, nil)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestAProgramLeavesAMachineAtRiskOnlyForOneThatIsNot(t *testing.T) {
	r := newRig(t, local.Options{})
	var atRisk atomic.Pointer[string] // the instances whose IDs begin with it
	atRisk.Store(new("none"))
	r.site.Risk = func(_ context.Context, in drivers.Instance) string {
		if strings.HasPrefix(in.ID, *atRisk.Load()) {
			return "a fan has stopped"
		}
		return ""
	}
	c := r.controller(instance.Options{Silence: time.Hour})
	healtest.Do(t, c, "start", nil, "started")
	old := r.running()[0].ID
	superviseUntil := func(done func(heal.Observation) bool) {
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
			seen, err := c.Observe(t.Context())
			require.NoError(t, err)
			if done(seen) {
				return
			}
			require.Equal(t, "started", seen.State)
			require.NoError(t, c.Prepare(t.Context()))
			require.True(t, time.Now().Before(deadline))
		}
	}

	atRisk.Store(new(""))
	superviseUntil(func(heal.Observation) bool { return len(r.running()) == 2 })
	superviseUntil(func(heal.Observation) bool { return len(r.running()) == 1 })
	assert.Equal(t, old, r.running()[0].ID, "a spare that is at risk too is dropped")

	atRisk.Store(&old)
	superviseUntil(func(seen heal.Observation) bool {
		return strings.HasSuffix(seen.Detail, "a fan has stopped, and a spare has been launched")
	})
	healtest.Do(t, c, "restart", nil, "started")
	require.Len(t, r.running(), 1)
	assert.NotEqual(t, old, r.running()[0].ID)
}

func TestSilenceIsAFailureWhenTheProviderCannotTell(t *testing.T) {
	r := newRig(t, local.Options{})
	healtest.Do(t, r.controller(instance.Options{}), "start", nil, "started")
	r.mute.Store(true)
	require.NoError(t, r.Revoke(t.Context(), r.running()[0].ID))
	assert.Contains(t, healtest.Await(t, r.controller(instance.Options{Silence: 300 * time.Millisecond}), "failed").Detail, "silent")
}

func TestExecCheckRunsOnTheInstance(t *testing.T) {
	r := newRig(t, local.Options{})
	flag := filepath.Join(t.TempDir(), "it's $(ready); ok")
	r.program.Command = []string{"sh", "-c", `sleep 0.3; touch "$0"; exec sleep 600`, flag}
	r.program.Check = heal.Check{Exec: []string{"test", "-e", flag}, Interval: 20 * time.Millisecond}
	c := r.controller(instance.Options{})
	healtest.Do(t, c, "start", nil, "started")
	require.NoError(t, os.Remove(flag))
	assert.Contains(t, healtest.Await(t, c, "stopped").Detail, "check")
	healtest.Do(t, c, "restart", nil, "started")
}

func TestAFailingProgramIsExplained(t *testing.T) {
	r := newRig(t, local.Options{})
	r.program.Command = []string{"sh", "-c", "echo no licence; exit 3"}
	require.ErrorContains(t, r.controller(instance.Options{}).Execute(t.Context(), "start", nil), "no licence")
}

func TestLaunchTriesMarketsByPriceAndSettlesUnknownOutcomes(t *testing.T) {
	r := newRig(t, local.Options{})
	r.offers = func(offers []drivers.Offer) []drivers.Offer {
		cheap, dear := offers[0], offers[0]
		cheap.Market.Zone, cheap.SpotPrice, dear.Market.Zone, dear.SpotPrice = "full", 0.001, "dear", 99
		return []drivers.Offer{dear, offers[0], cheap}
	}
	var tried []drivers.LaunchSpec
	r.launch = func(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
		if tried = append(tried, spec); spec.Market.Zone == "full" {
			return drivers.Instance{}, drivers.ErrNoCapacity
		}
		launched, err := r.Provider.Launch(ctx, spec)
		if len(tried) == 2 {
			return drivers.Instance{}, drivers.ErrOutcomeUnknown
		}
		return launched, err
	}
	healtest.Do(t, r.controller(instance.Options{}), "start", nil, "started")
	require.Len(t, tried, 3)
	assert.Equal(t, "full", tried[0].Market.Zone)
	assert.Equal(t, tried[1], tried[2])
	assert.Len(t, r.running(), 1)
}

func TestAnInterruptedLaunchIsNeitherLeakedNorDoubled(t *testing.T) {
	for operation, outcome := range map[string]struct {
		state     string
		instances int
	}{"restart": {"started", 1}, "release": {"unavailable", 0}} {
		t.Run(operation, func(t *testing.T) {
			r := newRig(t, local.Options{})
			ctx, die := context.WithCancel(t.Context())
			defer die()
			r.launch = func(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
				_, err := r.Provider.Launch(ctx, spec)
				require.NoError(t, err)
				die()
				return drivers.Instance{}, ctx.Err()
			}
			require.ErrorIs(t, r.controller(instance.Options{}).Execute(ctx, "start", nil), context.Canceled)
			r.launch = r.Provider.Launch
			successor := r.controller(instance.Options{})
			healtest.Await(t, successor, "stopped")
			healtest.Do(t, successor, operation, nil, outcome.state)
			assert.Len(t, r.running(), outcome.instances)
		})
	}
}

func TestACloudIsGivenTheAgentAndABid(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs a Linux executable")
	}
	r := newRig(t, local.Options{Price: 0.1, OnDemandPrice: 0.5})
	r.bare, r.site.Agents, r.program.Image = true, []string{"/bin/sh"}, "postgres"
	r.offers = func(offers []drivers.Offer) []drivers.Offer {
		offers[0].Auction, offers[0].Resources.Arch = true, runtime.GOARCH
		foreign := offers[0]
		foreign.Resources.Arch, foreign.Market.Type, foreign.SpotPrice = "riscv64", "foreign", 0.01
		return append(offers, foreign)
	}
	var asked drivers.LaunchSpec
	r.launch = func(_ context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
		asked = spec
		return drivers.Instance{}, drivers.ErrInvalid
	}
	c := r.controller(instance.Options{})
	require.ErrorIs(t, c.Execute(t.Context(), "start", nil), drivers.ErrInvalid)
	healtest.Await(t, c, "unavailable")
	require.NoError(t, asked.Validate())
	assert.NotEqual(t, "foreign", asked.Market.Type, "there is no agent for it")
	assert.Equal(t, 0.5, asked.MaxPrice)
	assert.Equal(t, "postgres", asked.Boot.Image)
	published, err := r.site.Bucket.Exists(t.Context(), asked.Boot.Agents[runtime.GOARCH].Key)
	require.NoError(t, err)
	assert.True(t, published)
}

func TestFormat1(t *testing.T) {
	r := newRig(t, local.Options{})
	fixture, err := os.ReadFile("testdata/format1/instance.json")
	require.NoError(t, err)
	r.site.App = "shop"
	require.NoError(t, r.site.Bucket.WriteAll(t.Context(), "apps/shop/db/instance.json", fixture, nil))
	c := r.controller(instance.Options{Silence: 100 * time.Millisecond})
	seen := healtest.Await(t, c, "failed")
	assert.Equal(t, heal.Observation{
		State: "failed", Address: "10.0.0.7:5432", Uses: heal.Addresses{"cache": "10.0.0.8:6379"},
		Detail: "the provider no longer knows instance i-0123",
	}, seen)
	healtest.Do(t, c, "release", nil, "unavailable")
}

func TestSweepEndsOnlyTheApplicationsStrays(t *testing.T) {
	r := newRig(t, local.Options{})
	c := r.controller(instance.Options{})
	healtest.Do(t, c, "start", nil, "started")
	ours := r.running()[0]
	launch := func(id string, tags map[string]string) {
		_, err := r.Launch(t.Context(), drivers.LaunchSpec{ID: id, Market: ours.Market, Tags: tags, Boot: drivers.Boot{Bucket: r.site.BucketURL, Prefix: id + "/"}})
		require.NoError(t, err)
	}
	namesake := maps.Clone(ours.Tags)
	namesake["tenure-bucket"] = "another"
	launch("namesake", namesake)
	launch("stray", ours.Tags)
	for _, dryRun := range []bool{true, false} {
		swept, err := r.site.Sweep(t.Context(), dryRun)
		require.NoError(t, err)
		require.Len(t, swept, 1)
		assert.Equal(t, "stray", swept[0].ID)
	}
	launch("later", ours.Tags)
	require.NoError(t, c.Prepare(t.Context()), "a supervisor sweeps too")
	require.Len(t, r.running(), 2)
	require.NoError(t, r.Terminate(t.Context(), "namesake"))
	assert.Equal(t, ours.ID, r.running()[0].ID)
}

func TestLossesSteerALaterControllerToASteadierMarket(t *testing.T) {
	r := newRig(t, local.Options{Speed: 600})
	r.offers = func(offers []drivers.Offer) []drivers.Offer {
		steady := offers[0]
		steady.Market.Zone, steady.SpotPrice = "steady", 1.4*steady.SpotPrice
		return append(offers, steady)
	}
	var zones []string
	r.launch = func(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
		zones, spec.Market.Zone = append(zones, spec.Market.Zone), ""
		return r.Provider.Launch(ctx, spec)
	}
	for !slices.Contains(zones, "steady") {
		require.Less(t, len(zones), 20)
		// Each round has a new Controller, which knows only what the last has stored.
		c := r.controller(instance.Options{})
		if len(zones) > 0 {
			require.NoError(t, r.Revoke(t.Context(), r.running()[0].ID))
			healtest.Await(t, c, "failed")
			healtest.Do(t, c, "release", nil, "unavailable")
		}
		healtest.Do(t, c, "start", nil, "started")
	}
	assert.Greater(t, len(zones), 2, "one loss does not outweigh the price")
}

func TestLostOrdersAreWrittenAgain(t *testing.T) {
	r := newRig(t, local.Options{})
	r.site.App = "shop"
	healtest.Do(t, r.controller(instance.Options{}), "start", nil, "started")
	key := wire.ControlKey("apps/shop/db/" + r.running()[0].LaunchID + "/")
	require.NoError(t, r.site.Bucket.Delete(t.Context(), key))
	successor := r.controller(instance.Options{})
	healtest.Await(t, successor, "started")
	require.NoError(t, successor.Prepare(t.Context()))
	exists, err := r.site.Bucket.Exists(t.Context(), key)
	require.NoError(t, err)
	assert.True(t, exists)
}
