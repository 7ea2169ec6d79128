package runner_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/runner"
)

var errSpotQuota = fmt.Errorf("%w: spot vCPUs", drivers.ErrQuota)

func TestQuotaAloneStopsAJob(t *testing.T) {
	simulate(t, func(s *sim) {
		s.markets = append(s.markets, spot.History{Market: s.zone("b")})
		s.intercept = func(drivers.LaunchSpec) error { return errSpotQuota }
		began := time.Now()
		report, err := s.open().Run(s.Context(), s.job(3, time.Hour))
		require.ErrorIs(s, err, drivers.ErrQuota)
		require.Contains(s, report.Reason, "spot vCPUs")
		require.InDelta(s, 35, time.Since(began).Minutes(), 5)
	})
}

func TestAJobWaitsOutAQuotaWhileThereIsHope(t *testing.T) {
	for name, refuse := range map[string]func(*sim, drivers.LaunchSpec, time.Duration) error{
		"its own instance will free it": func(s *sim, _ drivers.LaunchSpec, _ time.Duration) error {
			if len(s.instances) > 0 {
				return errSpotQuota
			}
			return nil
		},
		"another zone only lacks capacity": func(_ *sim, spec drivers.LaunchSpec, age time.Duration) error {
			if spec.Market.Zone == "a" {
				return errSpotQuota
			} else if age < 2*time.Hour {
				return drivers.ErrNoCapacity
			}
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(s *sim) {
				began := time.Now()
				s.markets = append(s.markets, spot.History{Market: s.zone("b")})
				s.intercept = func(spec drivers.LaunchSpec) error { return refuse(s, spec, time.Since(began)) }
				require.Equal(s, runner.JobSucceeded, s.run(s.job(2, time.Hour)).State)
			})
		})
	}
}

// brokenSetup launches instances that leave a boot log, and never report.
type brokenSetup struct{ deaf }

func (b brokenSetup) Launch(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	require.NoError(b, b.bucket.WriteAll(ctx, wire.BootLogKey(spec.Boot.Prefix), []byte("first\n2\n3\nE: no such package\n"), nil))
	return b.deaf.Launch(ctx, spec)
}

func TestAFailedBootLeavesItsLog(t *testing.T) {
	simulate(t, func(s *sim) {
		s.opts.Providers = []drivers.Provider{brokenSetup{deaf{s}}}
		r := s.open()
		_, err := r.Run(s.Context(), s.job(1, time.Hour))
		require.ErrorContains(s, err, "its boot log ends: 2; 3; E: no such package")
		var logs strings.Builder
		require.NoError(s, r.Logs(s.Context(), "", &logs, runner.LogOptions{}))
		require.Contains(s, logs.String(), "== boot of "+s.instances[0].ID+" ==\nfirst\n")
	})
}

// nodeless accepts every launch, and until a time finds no machine for any.
type nodeless struct {
	*sim
	until time.Time
}

func (n nodeless) Launch(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	if time.Now().After(n.until) {
		return n.sim.Launch(ctx, spec)
	}
	in, err := deaf{n.sim}.Launch(ctx, spec)
	n.end(in.ID, drivers.EndFailed)
	return in, err
}

func (n nodeless) Get(ctx context.Context, id string) (drivers.Instance, error) {
	in, err := n.sim.Get(ctx, id)
	if in.End == drivers.EndFailed {
		in.Failure = fmt.Errorf("%w: 0/3 nodes are available", drivers.ErrNoCapacity)
	}
	return in, err
}

func TestAnInstanceThatFindsNoMachineIsNoFailedBoot(t *testing.T) {
	simulate(t, func(s *sim) {
		s.opts.Providers = []drivers.Provider{nodeless{s, time.Now().Add(time.Hour)}}
		report := s.run(s.job(1, time.Minute))
		require.Greater(s, len(s.instances), 15)
		require.Zero(s, report.Revocations)
		require.Contains(s, s.seen(runner.EventRefused)[0].Message, "0/3 nodes")
	})
}
