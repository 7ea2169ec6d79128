package runner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot/runner"
)

// hideHistory leaves the provider with what a real cloud tells.
func (s *sim) hideHistory() {
	s.opts.Providers = []drivers.Provider{struct {
		drivers.Provider
		drivers.AgentHost
	}{s, s}}
}

func (s *sim) warned(text string) bool {
	return slices.ContainsFunc(s.seen(runner.EventWarning), func(e runner.Event) bool { return strings.Contains(e.Message, text) })
}

func TestSpotThatWouldCostMoreIsNotBought(t *testing.T) {
	for name, arrange := range map[string]func(*sim, *runner.Job){
		"no checkpoints": func(s *sim, job *runner.Job) {
			s.randomOutages(1, time.Hour, time.Minute)
			job.Checkpoint = runner.Checkpoint{}
		},
		"price": func(s *sim, _ *runner.Job) { s.markets[0] = s.priced("a", 2*onDemandPrice) },
		"deadline": func(s *sim, job *runner.Job) {
			s.markets[0], job.Deadline = s.priced("a", 2*onDemandPrice), 100*time.Hour
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(s *sim) {
				s.opts.Poll, s.opts.Silence = time.Minute, 10*time.Minute
				job := s.job(2, 10*time.Hour)
				job.Limits.Parallel = 1
				arrange(s, &job)
				plan, err := s.open().Plan(s.Context(), job)
				require.NoError(s, err)
				require.True(s, plan.Pools[0].OnDemand)
				report := s.run(job)
				require.Len(s, report.Instances, 1)
				require.True(s, report.Instances[0].OnDemand)
				require.True(s, s.warned("going on demand"))
				require.InEpsilon(s, report.Cost, plan.ExpectedCost, 0.02)
			})
		})
	}
}

func TestATaskReturnsFromOnDemandWhenSpotIsCheapAgain(t *testing.T) {
	simulate(t, func(s *sim) {
		s.markets[0] = s.priced("a", 2*onDemandPrice, onDemandPrice/5.0)
		s.opts.Poll, s.opts.Silence = time.Minute, 10*time.Minute
		job := s.job(1, 20*time.Hour)
		job.Bid = "none"
		report := s.run(job)
		require.Len(s, report.Instances, 2)
		require.True(s, report.Instances[0].OnDemand)
		require.Less(s, report.Cost, 0.4*20*onDemandPrice)
	})
}

func TestABidIsNotPassedByGoingOnDemand(t *testing.T) {
	simulate(t, func(s *sim) {
		s.markets[0] = s.priced("a", 1)
		s.randomOutages(1, time.Hour, time.Minute)
		s.opts.Poll, s.opts.Silence = time.Minute, 10*time.Minute
		job := s.job(1, 10*time.Hour)
		job.Checkpoint, job.Bid = runner.Checkpoint{}, "2"
		report, err := s.open().Run(s.Context(), job)
		require.Error(s, err)
		require.Equal(s, runner.JobStopped, report.State)
		require.Contains(s, report.Reason, "raise or remove bid")
		require.Empty(s, s.instances)

		job.Bid = "3.5"
		require.True(s, s.run(job).Instances[0].OnDemand)
	})
}

func TestATaskLeavesSpotWhileItsPriceIsTooHigh(t *testing.T) {
	simulate(t, func(s *sim) {
		s.markets[0] = s.priced("a", 1, 3*onDemandPrice, 1)
		s.opts.Poll, s.opts.Silence = time.Minute, 10*time.Minute
		job := s.job(1, 32*time.Hour)
		var onDemand []bool
		for _, in := range s.run(job).Instances {
			onDemand = append(onDemand, in.OnDemand)
		}
		require.Equal(s, []bool{false, true, false}, onDemand)
	})
}

func TestAPlanCountsWhatADeadlineAdds(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(1, 2*time.Hour)
		for _, deadline := range []time.Duration{2*time.Hour + 5*time.Minute, 30 * time.Hour} {
			job.Name, job.Deadline = fmt.Sprint(deadline), deadline
			plan, err := s.open().Plan(s.Context(), job)
			require.NoError(s, err)
			require.InEpsilon(s, s.run(job).Cost, plan.ExpectedCost, 0.1)
		}
	})
}

func TestDeadlinesHoldWithSharingAndCopies(t *testing.T) {
	for seed := range seeds(8) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			simulate(t, func(s *sim) {
				s.randomOutages(seed, 10*time.Minute<<(seed%4), 5*time.Minute<<(seed%5))
				job := s.job(6, 2*time.Hour)
				job.Deadline = 5 * time.Hour
				if seed%2 == 0 {
					job.Share, job.Limits.Parallel = 3, 1
				} else {
					job.Tasks, job.Deadline, job.Limits.Parallel = 2, 150*time.Minute, 3
					job.Replication = runner.Replication{Policy: "replicate-all", Max: 2}
				}
				began := time.Now()
				s.run(job)
				require.LessOrEqual(s, time.Since(began), job.Deadline)
			})
		})
	}
}

func TestADeadlineHoldsForAProgramThatSeldomSaves(t *testing.T) {
	for seed := range seeds(8) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			simulate(t, func(s *sim) {
				s.opts.Poll, s.agent.SavesEvery = 30*time.Second, 150*time.Minute
				s.randomOutages(seed, 2*time.Hour, 5*time.Minute)
				job := s.job(1, 10*time.Hour)
				job.Deadline, job.Checkpoint.Mode = 13*time.Hour, runner.ModeSnapshot
				began := time.Now()
				s.run(job)
				require.LessOrEqual(s, time.Since(began), job.Deadline)
			})
		})
	}
}

func TestADeadlineLeavesRoomForSharingAndCopies(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(4, time.Hour)
		job.Deadline, job.Share, job.Limits.Parallel = 2*time.Hour, 4, 1
		require.Len(s, s.run(job).Instances, 1)

		job = s.job(1, time.Hour)
		job.Name, job.Deadline, job.Replication = "copies", 2*time.Hour, runner.Replication{Policy: "replicate-all", Max: 3}
		require.Len(s, s.run(job).Instances, 3)
	})
}

func TestRefusalsOutlastTheController(t *testing.T) {
	simulate(t, func(s *sim) {
		s.hideHistory()
		s.outages(30*time.Minute, 2*time.Hour)
		began := time.Now()
		s.run(s.job(1, time.Hour))
		evidence, err := s.open().Evidence(s.Context())
		require.NoError(s, err)
		require.Len(s, evidence, 1)
		require.True(s, evidence[0].Lifetimes[0].Revoked)
		require.WithinRange(s, evidence[0].Refusals[len(evidence[0].Refusals)-1], began.Add(115*time.Minute), began.Add(2*time.Hour))
	})
}
