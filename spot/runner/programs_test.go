package runner_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/runner"
)

// The task starts on a new CPU, whose market closes from 1 h to 3 h. By then an old CPU is cheaper.
func TestSavedProcessGoesOnlyWhereItCanResume(t *testing.T) {
	for name, c := range map[string]struct {
		secondZone bool
		want       []string
	}{
		"a type that is known to fit comes first": {true, []string{"new", "new"}},
		"an unknown type is tried once":           {false, []string{"new", "old", "new"}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(s *sim) {
				market := func(zone, kind string, price float64) spot.History {
					return spot.History{
						Market: spot.Market{Provider: s.name, Zone: zone, Type: kind},
						Prices: []spot.PricePoint{{Time: time.Now().Add(-time.Hour), Price: price}},
					}
				}
				s.markets = []spot.History{market("a", "new", 1), market("b", "old", 2)}
				s.markets[1].Prices = append(s.markets[1].Prices, spot.PricePoint{Time: time.Now().Add(30 * time.Minute), Price: 0.1})
				if c.secondZone {
					s.markets = append(s.markets, market("c", "new", 1.05))
				}
				s.outages(time.Hour, 3*time.Hour)
				cpus := map[string][]string{"new": {"amd64", "avx2", "avx512f"}, "old": {"amd64", "avx2"}}
				s.intercept = func(spec drivers.LaunchSpec) error {
					require.True(s, spec.Boot.CRIU)
					s.agent.CPU, s.agent.Needs = cpus[spec.Market.Type], cpus["new"]
					return nil
				}
				job := s.job(1, 2*time.Hour)
				job.Checkpoint.Mode, job.Checkpoint.MaxInterval = runner.ModeProcess, 10*time.Minute
				report := s.run(job)
				var types []string
				for _, in := range report.Instances {
					types = append(types, in.Market.Type)
				}
				require.Equal(s, c.want, types)
				require.Zero(s, report.TaskReports[0].Failures)
			})
		})
	}
}

func TestAttemptsShowWhatARevocationLost(t *testing.T) {
	simulate(t, func(s *sim) {
		s.outages(time.Hour, 70*time.Minute)
		job := s.job(1, 80*time.Minute)
		job.Checkpoint.Policy = "fixed-20m"
		began, report := time.Now(), s.run(job)
		attempts, err := s.open().Attempts(s.Context(), "")
		require.NoError(s, err)
		require.Len(s, attempts, 2)

		// 2 min to start, then twice 20 min of work and 1 min to save, which leaves 16 min of the hour.
		first := attempts[0]
		require.Equal(s, report.Instances[0].ID, first.Instance)
		require.WithinDuration(s, began.Add(2*time.Minute), first.StartedAt, time.Minute)
		require.WithinDuration(s, began.Add(time.Hour), first.EndedAt, time.Minute)
		require.Len(s, first.Checkpoints, 2)
		require.InDelta(s, 16, first.Lost.Minutes(), 1)
		require.Zero(s, attempts[1].Lost)
	})
}

func TestLastCheckpointGetsTheStatedCost(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(1, 10*time.Hour)
		job.Checkpoint.Cost, job.Checkpoint.MaxInterval, job.Limits.Time = 30*time.Minute, 10*time.Minute, time.Hour
		var lifetime time.Duration
		s.intercept = func(spec drivers.LaunchSpec) error {
			lifetime = spec.MaxLifetime
			return nil
		}
		s.outages(30*time.Minute, 31*time.Minute) // so that one launch follows quick checkpoints
		_, err := s.open().Run(s.Context(), job)
		require.ErrorIs(s, err, runner.ErrUnfinished)
		last := s.instances[len(s.instances)-1]
		require.Greater(s, last.LaunchedAt.Add(lifetime).Sub(s.instances[0].LaunchedAt), 90*time.Minute)
	})
}

func TestKeysForExistingProgramsAreChecked(t *testing.T) {
	for text, want := range map[string]string{
		"checkpoint: {mode: signal}":                           "line 2: checkpoint.mode: mode signal needs checkpoint.signal",
		"checkpoint: {mode: process, signal: USR1}":            "applies only to modes request and signal",
		"checkpoint: {paths: [a]}":                             "needs a checkpoint.mode",
		"checkpoint:\n mode: snapshot\n paths:\n - a\n - ../b": `line 6: checkpoint.paths.1: "../b" is not inside`,
		`checkpoint: {mode: snapshot, paths: ["a["]}`:          "is not a pattern",
		"image: x\ncheckpoint: {mode: process}":                "cannot save a task that has an image",
		"start_from: x\ntasks: [{name: a}]":                    "line 2: start_from",
	} {
		_, err := runner.ReadJob(strings.NewReader("command: x\n" + text))
		require.ErrorContains(t, err, want)
	}
}
