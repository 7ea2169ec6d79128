package runner_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/runner"
)

// anySize offers whatever is needed.
type anySize struct{ *sim }

func (a anySize) Offers(_ context.Context, need drivers.Resources) ([]drivers.Offer, error) {
	return []drivers.Offer{{Market: a.zone("a"), Resources: need, SpotPrice: 1}}, nil
}

func TestGPUsAndALoginReachTheInstance(t *testing.T) {
	job, err := runner.ReadJob(strings.NewReader(`
command: [work]
registry: {server: ghcr.io, username: me, password: "env:TOKEN"}
tasks:
  - {name: private, image: ghcr.io/me/train, resources: {gpu_model: A100, gpu_memory: 80GiB}}
  - {name: public, image: me/plot, needs: [private]}`))
	require.NoError(t, err)
	simulate(t, func(s *sim) {
		var mu sync.Mutex
		orders, sizes := map[string]wire.Attempt{}, map[string]drivers.Resources{}
		s.opts.Providers = []drivers.Provider{anySize{s}}
		s.intercept = func(spec drivers.LaunchSpec) error {
			sizes[spec.Boot.Image] = spec.Resources
			return nil
		}
		s.agent.Work = func(a wire.Attempt) time.Duration {
			mu.Lock()
			defer mu.Unlock()
			orders[a.Image] = a
			return time.Minute
		}
		s.run(job)
		require.Equal(s, drivers.Resources{GPUs: 1, GPUModel: "A100", GPUMemory: 80 << 30}, sizes["ghcr.io/me/train"])
		require.True(s, orders["ghcr.io/me/train"].NeedsGPU)
		require.Equal(s, wire.Login{Username: "me", Password: "env:TOKEN"}, orders["ghcr.io/me/train"].Login)
		require.False(s, orders["me/plot"].NeedsGPU)
		require.Zero(s, orders["me/plot"].Login, "another registry must not see the password")
	})
}

func TestBadGPUsAndLogins(t *testing.T) {
	for line, want := range map[string]string{
		`resources: {gpu_model: "T4, L4"}`:                               "line 3: resources.gpu_model",
		`resources: {gpu_memory: 24}`:                                    "needs a unit",
		`registry: {server: ghcr.io, username: me, password: "env:X"}`:   `no image is on "ghcr.io"`,
		`registry: {server: docker.io, username: me, password: hunter2}`: "registry.password: must be a reference",
	} {
		_, err := runner.ReadJob(strings.NewReader("command: x\nimage: me/x\n" + line))
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
