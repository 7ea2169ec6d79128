package runner_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/backtest"
	"github.com/tenure/tenure/spot/runner"
)

// randomOutages alternates exponential up and down times, from three weeks ago for five weeks.
func (s *sim) randomOutages(seed uint64, up, down time.Duration) {
	random := rand.New(rand.NewPCG(seed, 0))
	m := &s.markets[0]
	m.End = time.Now().Add(14 * 24 * time.Hour)
	for at, count := time.Now().Add(-21*24*time.Hour), 1; at.Before(m.End); count = 1 - count {
		m.Availability = append(m.Availability, spot.AvailabilityPoint{Time: at, Count: count})
		mean := []time.Duration{down, up}[count]
		at = at.Add(time.Minute + time.Duration(random.ExpFloat64()*float64(mean)).Round(time.Minute))
	}
}

// The runner acts a poll later than the backtest. That now and then moves a
// checkpoint past a revocation, so single jobs scatter and the totals are compared.
func TestRunnerAgreesWithBacktest(t *testing.T) {
	if testing.Short() {
		t.Skip("simulates three weeks of work")
	}
	var ran, replayed [16]float64
	t.Run("jobs", func(t *testing.T) {
		for seed := range ran {
			policy := []string{"default", "default", "daly", "fixed-60m"}[seed%4]
			t.Run(policy, func(t *testing.T) {
				simulate(t, func(s *sim) {
					s.randomOutages(uint64(seed), 5*time.Hour, 20*time.Minute)
					s.agent.Checkpoint, s.agent.Restart = 10*time.Minute, 10*time.Minute
					job := s.job(1, 24*time.Hour)
					job.Checkpoint.Policy = policy
					report, err := backtest.Run(s.Context(), s.markets, backtest.Options{
						Task:   spot.Task{Work: job.Work, Checkpoint: s.agent.Checkpoint, Restart: s.agent.Restart, Startup: s.agent.Restart},
						Starts: []time.Time{time.Now()}, Only: []string{policy},
					})
					require.NoError(s, err)
					ran[seed], replayed[seed] = s.run(job).Cost, report.Policies[policy].Cost
				})
			})
		}
	})
	var ranTotal, replayedTotal float64
	var gaps []float64
	for i := range ran {
		ranTotal, replayedTotal = ranTotal+ran[i], replayedTotal+replayed[i]
		gaps = append(gaps, math.Abs(ran[i]/replayed[i]-1))
	}
	slices.Sort(gaps)
	t.Logf("runner %.1f, backtest %.1f; a job's gap: median %.1f%%, most %.1f%%", ranTotal, replayedTotal, 100*gaps[len(gaps)/2], 100*slices.Max(gaps))
	require.InEpsilon(t, replayedTotal, ranTotal, 0.02)
	require.Less(t, gaps[len(gaps)/2], 0.02)
}

func TestMeasuredCheckpointCostReplacesTheGuess(t *testing.T) {
	var counts [2]int
	t.Run("runs", func(t *testing.T) {
		for i, guess := range []time.Duration{time.Second, 5 * time.Minute} {
			t.Run(guess.String(), func(t *testing.T) {
				simulate(t, func(s *sim) {
					s.agent.Checkpoint = 5 * time.Minute
					job := s.job(1, 8*time.Hour)
					job.Checkpoint.Cost, job.Checkpoint.Policy = guess, "daly"
					counts[i] = s.run(job).Checkpoints
				})
			})
		}
	})
	require.Positive(t, counts[1])
	require.InDelta(t, counts[1], counts[0], 2)
}

func TestLifetimesAreRetainedForLaterJobs(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(4, 2*time.Hour)
		job.Checkpoint.MaxInterval = 10 * time.Minute
		next := job
		next.Name, next.Checkpoint.MaxInterval = "next", 0
		s.hideHistory()
		before, err := s.open().Plan(s.Context(), next)
		require.NoError(s, err)
		require.True(s, before.Pools[0].Prior)
		require.Empty(s, s.instances)

		var times []time.Duration
		for i := range time.Duration(8) {
			times = append(times, i*30*time.Minute+25*time.Minute, (i+1)*30*time.Minute)
		}
		s.outages(times...)
		s.run(job)
		after, err := s.open().Plan(s.Context(), next)
		require.NoError(s, err)
		require.Greater(s, len(after.Checkpoints), len(before.Checkpoints))
		require.Greater(s, after.ExpectedCost, before.ExpectedCost)
	})
}

func (s *sim) priced(zone string, prices ...float64) spot.History {
	h := spot.History{Market: s.zone(zone)}
	for i, price := range prices { // one a day, of which the first is past
		h.Prices = append(h.Prices, spot.PricePoint{Time: time.Now().Add(time.Duration(i*24-22) * time.Hour), Price: price})
	}
	return h
}

func TestFailsOverAcrossProviders(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(1, 2*time.Hour)
		other := &sim{T: s.T, name: "other", bucket: s.bucket, agent: s.agent}
		other.markets = []spot.History{other.priced("b", 2)}
		defer other.running.Wait()
		s.opts.Providers = []drivers.Provider{other, s}
		s.outages(time.Hour)
		report := s.run(job)
		require.Len(s, report.Instances, 2)
		require.Equal(s, s.zone("a"), report.Instances[0].Market)
		require.Equal(s, other.zone("b"), report.Instances[1].Market)
	})
}

func TestMovesOnceWhenAnotherPoolBecomesCheaper(t *testing.T) {
	simulate(t, func(s *sim) {
		s.markets = []spot.History{s.priced("a", 1, 2.5), s.priced("b", 1.2)}
		job := s.job(1, 10*time.Hour)
		job.Checkpoint.MaxInterval = 30 * time.Minute
		report := s.run(job)
		require.Len(s, s.seen(runner.EventMoving), 1)
		require.Equal(s, s.zone("b"), report.Instances[1].Market)
		require.InDelta(s, 2+8.5*1.2, report.Cost, 1)
	})
}

func TestDeadlinesHoldUnderHostileMarkets(t *testing.T) {
	for seed := range seeds(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			simulate(t, func(s *sim) {
				random := rand.New(rand.NewPCG(seed, 1))
				span := func() time.Duration { return time.Minute << random.IntN(9) }
				s.randomOutages(seed, span(), span())
				s.agent.Checkpoint, s.agent.Restart = time.Duration(1+random.IntN(5))*time.Minute, time.Duration(1+random.IntN(8))*time.Minute
				job := s.job(1+random.IntN(3), 3*time.Hour)
				job.Limits.Parallel = 2
				waves := time.Duration((job.Tasks + 1) / 2)
				job.Deadline = waves * (job.Work + 15*time.Minute + span())
				if seed%4 == 3 {
					job.Checkpoint = runner.Checkpoint{Restart: s.agent.Restart}
				}
				began := time.Now()
				report := s.run(job)
				s.Logf("%v of %v, cost %.1f of %.1f", time.Since(began), job.Deadline, report.Cost, report.OnDemandCost)
				require.LessOrEqual(s, time.Since(began), job.Deadline)
			})
		})
	}
}

func TestDeadlineReturnsToSpot(t *testing.T) {
	simulate(t, func(s *sim) {
		s.outages(-time.Minute, 3*time.Hour)
		job := s.job(1, 20*time.Hour)
		job.Deadline = 22 * time.Hour
		report := s.run(job)
		require.True(s, report.Instances[0].OnDemand)
		require.Less(s, report.Cost, 0.6*report.OnDemandCost)
	})
}

func diamond(s *sim) runner.Job {
	job := s.job(0, 0)
	job.Graph = []runner.Task{
		{Name: "short", Work: 10 * time.Minute, Needs: []string{"first"}},
		{Name: "long", Work: time.Hour, Needs: []string{"first"}},
		{Name: "first", Work: time.Minute},
		{Name: "last", Work: time.Minute, Needs: []string{"short", "long"}},
	}
	works := []time.Duration{10 * time.Minute, time.Hour, time.Minute, time.Minute}
	s.agent.Work = func(a wire.Attempt) time.Duration { return works[a.TaskIndex] }
	return job
}

func TestGraphRunsInCriticalOrder(t *testing.T) {
	simulate(t, func(s *sim) {
		job := diamond(s)
		job.Limits.Parallel = 1
		s.run(job)
		var order []string
		for _, e := range s.seen(runner.EventStarted) {
			order = append(order, e.Task)
		}
		require.Equal(s, []string{"first", "long", "short", "last"}, order)
	})
}

func TestGraphSkipsWhatNeedsAFailure(t *testing.T) {
	simulate(t, func(s *sim) {
		s.agent.Fails = func(a wire.Attempt) bool { return a.TaskIndex == 0 }
		report, err := s.open().Run(s.Context(), diamond(s))
		require.ErrorIs(s, err, runner.ErrUnfinished)
		require.Equal(s, [3]int{2, 1, 1}, [3]int{report.Succeeded, report.Failed, report.Skipped})
	})
}

func TestFirstReplicaWins(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(1, time.Hour)
		job.Replication = runner.Replication{Policy: "replicate-all", Max: 3}
		s.agent.Work = func(a wire.Attempt) time.Duration { return []time.Duration{5, 1, 9}[a.Number-1] * time.Hour }
		began := time.Now()
		require.Len(s, s.run(job).Instances, 3)
		require.Equal(s, 2, s.seen(runner.EventSucceeded)[0].Attempt)
		require.Less(s, time.Since(began), 70*time.Minute, "the others are cancelled")
	})
}

func TestImpactReplicatesTheCriticalTask(t *testing.T) {
	simulate(t, func(s *sim) {
		job := diamond(s)
		job.Replication.Policy = "impact"
		copies := attempts(s.run(job))
		require.Equal(s, 3, copies[1])
		require.Less(s, copies[0], 3)
	})
}

func TestFallingBehindASoftDeadlineAddsCopies(t *testing.T) {
	simulate(t, func(s *sim) {
		job := diamond(s)
		job.Replication = runner.Replication{Policy: "resubmit-only", SoftDeadline: 90 * time.Minute}
		require.Equal(s, []int{1, 1, 1, 1}, attempts(s.run(job)))
		job.Name = "late"
		s.outages(-time.Minute, time.Hour)
		require.Greater(s, attempts(s.run(job))[1], 1)
	})
}

func TestWorkIsEstimatedFromSimilarRuns(t *testing.T) {
	simulate(t, func(s *sim) {
		job := diamond(s)
		s.run(job)
		job.Name = "again"
		for i := range job.Graph {
			job.Graph[i].Work = 0
		}
		job.Graph = append(job.Graph, runner.Task{Name: "new", Command: []string{"other"}})
		work := s.agent.Work
		s.agent.Work = func(a wire.Attempt) time.Duration { a.TaskIndex %= 4; return work(a) }
		report := s.run(job)
		require.Equal(s, 10*time.Minute, report.TaskReports[0].Estimate)
		require.Equal(s, time.Minute, report.TaskReports[2].Estimate)
		require.Contains(s, s.seen(runner.EventWarning)[0].Message, "no work estimate")
	})
}

func TestShareNeverOvercommitsMemory(t *testing.T) {
	simulate(t, func(s *sim) {
		job, most := s.job(30, 10*time.Minute), 0
		job.Share, job.Limits.Parallel, job.Resources.Memory = runner.ShareAuto, 1, 2<<30
		s.opts.OnEvent = func(e runner.Event) { most = max(most, e.Summary.Running) }
		s.run(job)
		require.Equal(s, 4, most)
	})
}

func TestAMissedDeadlineIsReported(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(1, time.Hour)
		job.Deadline, s.agent.Work = 90*time.Minute, takes(2*time.Hour)
		require.Contains(s, s.run(job).Reason, "past the deadline")
	})
}

func TestReplicateLastCopiesOnlyATaskThatKeepsFailing(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(2, time.Minute)
		job.Replication = runner.Replication{Policy: "replicate-last", Max: 2}
		s.agent.Fails = func(a wire.Attempt) bool { return a.TaskIndex == 1 && a.Number <= 3 }
		require.Equal(s, []int{1, 4}, attempts(s.run(job)))
	})
}
