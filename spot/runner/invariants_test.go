package runner_test

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/runner"
)

func TestAFolderThatAppearsDuringTheRunIsLeftAlone(t *testing.T) {
	simulate(t, func(s *sim) {
		s.opts.Output = s.TempDir()
		job, notes := s.job(2, time.Hour), filepath.Join(s.opts.Output, "0", "notes")
		time.AfterFunc(time.Minute, func() { _ = errors.Join(os.Mkdir(filepath.Dir(notes), 0o700), os.WriteFile(notes, nil, 0o600)) })
		report, err := s.open().Run(s.Context(), job)
		require.ErrorContains(s, err, "did not put there")
		require.Equal(s, runner.JobStopped, report.State)
		require.FileExists(s, notes)
		require.DirExists(s, filepath.Join(s.opts.Output, "1"), "the other result is delivered")

		require.NoError(s, os.Remove(notes))
		require.Equal(s, []int{1, 1}, attempts(s.run(job)))
	})
}

func TestAnOutputFolderThatCannotBeMadeIsRefused(t *testing.T) {
	simulate(t, func(s *sim) {
		s.opts.Output = filepath.Join(s.state, "state.db", "output")
		_, err := s.open().Run(s.Context(), s.job(1, time.Hour))
		require.ErrorIs(s, err, runner.ErrInvalid)
		require.Empty(s, s.instances)
	})
}

func TestCancelWithoutAControllerKeepsWhatWasSavedMeanwhile(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(2, 2*time.Hour)
		job.Checkpoint.MaxInterval = 10 * time.Minute
		s.agent.Work = func(a wire.Attempt) time.Duration { return time.Duration(20+100*a.TaskIndex) * time.Minute }
		s.abandon(job, 5*time.Minute)
		time.Sleep(time.Hour)
		report, err := s.open().Cancel(s.Context(), "job")
		require.NoError(s, err)
		require.Equal(s, runner.TaskSucceeded, report.TaskReports[0].State)
		require.GreaterOrEqual(s, report.TaskReports[1].Saved, 45*time.Minute)
		require.InDelta(s, s.billed(), report.Cost, 1e-6)
	})
}

func TestCancelJustAfterSubmissionLaunchesNothing(t *testing.T) {
	simulate(t, func(s *sim) {
		r := s.open()
		s.submit(r, s.job(3, time.Hour))
		_, err := s.open().Cancel(s.Context(), "job")
		require.NoError(s, err)
		report, err := r.Wait(s.Context(), "job")
		require.ErrorIs(s, err, runner.ErrUnfinished)
		require.Equal(s, runner.JobCancelled, report.State)
		require.Empty(s, s.instances)
	})
}

// stubborn is a cloud that terminates an instance only if agree returns nil.
type stubborn struct {
	*sim
	agree func(context.Context) error
}

func (c stubborn) Terminate(ctx context.Context, id string) error {
	if err := c.agree(ctx); err != nil {
		return err
	}
	return c.sim.Terminate(ctx, id)
}

func TestCancelFailsWhileAnInstanceRuns(t *testing.T) {
	simulate(t, func(s *sim) {
		var refuses atomic.Bool
		cloud := stubborn{s, func(context.Context) error {
			if refuses.Load() {
				return errors.New("access denied")
			}
			return nil
		}}
		s.opts.Providers = []drivers.Provider{cloud}
		s.abandon(s.job(1, time.Hour), 5*time.Minute)
		refuses.Store(true)
		r := s.open()
		_, err := r.Cancel(s.Context(), "job")
		require.ErrorContains(s, err, "access denied")

		refuses.Store(false)
		report, _ := r.Wait(s.Context(), "job")
		require.Equal(s, runner.JobCancelled, report.State, "the order stands")
	})
}

func TestCancelGivesUpOnACloudThatDoesNotAnswer(t *testing.T) {
	simulate(t, func(s *sim) {
		answers := make(chan struct{})
		cloud := stubborn{s, func(ctx context.Context) error {
			select {
			case <-answers:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}}
		s.opts.Providers = []drivers.Provider{cloud}
		s.abandon(s.job(1, time.Hour), 5*time.Minute)
		patience, stop := context.WithTimeout(s.Context(), 10*time.Minute)
		defer stop()
		r := s.open()
		_, err := r.Cancel(patience, "job")
		require.ErrorContains(s, err, "instances may remain")
		require.NoError(s, patience.Err())

		close(answers)
		report, _ := r.Wait(s.Context(), "job")
		require.Equal(s, runner.JobCancelled, report.State, "the order stands")
	})
}

func TestAStandbyDoesNotReviveACancelledJob(t *testing.T) {
	simulate(t, func(s *sim) {
		job, first, ended := s.job(1, time.Hour), s.open(), make(chan error, 2)
		s.opts.Standby = true
		standby := s.open()
		for _, r := range []*runner.Runner{first, standby} {
			go func() { _, err := r.Run(s.Context(), job); ended <- err }()
			time.Sleep(time.Minute)
		}
		_, err := s.open().Cancel(s.Context(), "job")
		require.NoError(s, err)
		require.ErrorContains(s, <-ended, "cancelled")
		require.ErrorContains(s, <-ended, "cancelled")
		require.Len(s, s.instances, 1)
	})
}

func TestInstancesThatEndedUnwatchedAreNotChargedFurther(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(1, 2*time.Hour)
		job.Limits.Spend = 4
		s.outages(time.Hour, 2*time.Hour)
		s.abandon(job, 10*time.Minute)
		time.Sleep(20 * time.Hour)
		require.InDelta(s, s.run(job).Cost, s.billed(), 1e-6)
	})
}

// patchy has a cheap zone whose agents never report, and another that refuses for no known reason.
type patchy struct{ *sim }

func (c patchy) Launch(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	switch spec.Market.Zone {
	case "mute":
		return deaf(c).Launch(ctx, spec)
	case "odd":
		return drivers.Instance{}, errors.New("unsupported")
	case "barred":
		return drivers.Instance{}, drivers.ErrInvalid
	}
	return c.sim.Launch(ctx, spec)
}

func TestBadZonesAreAvoided(t *testing.T) {
	simulate(t, func(s *sim) {
		s.markets = []spot.History{s.priced("a", 1), s.priced("mute", 0.3), s.priced("odd", 0.2), s.priced("barred", 0.1)}
		s.opts.Providers = []drivers.Provider{patchy{s}}
		job := s.job(3, 20*time.Minute)
		job.Limits.Parallel = 1
		for _, name := range []string{"one", "two"} {
			job.Name = name
			require.Len(s, s.run(job).Instances, 2, "one that never boots, and one that does the work")
		}
	})
}

func TestRetriesBackOffAndGoElsewhere(t *testing.T) {
	simulate(t, func(s *sim) {
		s.agent.Fails = func(a wire.Attempt) bool { return a.Number < 3 }
		s.run(s.bag("job", 1, time.Second))
		starts := s.seen(runner.EventStarted)
		require.Len(s, s.instances, 3)
		first, second := starts[1].Time.Sub(starts[0].Time), starts[2].Time.Sub(starts[1].Time)
		require.Greater(s, first, 20*s.opts.Poll)
		require.Greater(s, second, first+first/2)
	})
}

func TestProgressForgivesFailures(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(1, 4*time.Hour)
		job.Limits.Failures, job.Checkpoint.Policy = 2, "fixed-25m"
		// It fails once in each hour of its work.
		s.agent.Work = func(a wire.Attempt) time.Duration { return time.Duration(a.Number) * time.Hour }
		s.agent.Fails = func(a wire.Attempt) bool { return a.Number < 4 }
		require.Equal(s, 3, s.run(job).TaskReports[0].Failures)
	})
}

func TestCheckpointsOutlastAnOutageOfSomethingElse(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(1, time.Hour)
		job.Checkpoint.Mode, job.Checkpoint.MaxInterval = runner.ModeSnapshot, 10*time.Minute
		ctx, cancel := context.WithTimeout(s.Context(), 45*time.Minute)
		defer cancel()
		report, _ := s.open().Run(ctx, job)
		saved := report.TaskReports[0].Saved
		require.Greater(s, saved, 30*time.Minute)

		s.agent.Work, s.agent.Fails = takes(0), func(wire.Attempt) bool { return true }
		for range 3 {
			_, err := s.open().Run(s.Context(), job)
			require.ErrorIs(s, err, runner.ErrUnfinished)
		}
		s.agent.Work, s.agent.Fails, s.events = takes(time.Hour), nil, nil
		s.run(job)
		require.Equal(s, saved, s.seen(runner.EventStarted)[0].Work)
	})
}

func TestALostResultIsComputedAgain(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(2, time.Minute)
		s.run(job)
		require.NoError(s, link.DeleteAll(s.Context(), s.bucket, s.keys("manifests")[0]))
		s.opts.Output = s.TempDir()
		require.ElementsMatch(s, []int{1, 2}, attempts(s.run(job)))
	})
}

func TestADamagedRecordSpoilsOnlyItsJob(t *testing.T) {
	simulate(t, func(s *sim) {
		s.abandon(s.bag("damaged", 1, 10*time.Hour), time.Minute)
		db, err := sql.Open("sqlite", filepath.Join(s.state, "state.db"))
		require.NoError(s, err)
		_, err = db.Exec(`UPDATE tenure_rows SET body = '{"index": [' WHERE kind = 'task'`)
		require.NoError(s, errors.Join(err, db.Close()))

		r := s.open()
		stop := s.serve(r)
		s.submit(r, s.bag("sound", 1, time.Hour))
		s.wait(r, "sound")
		require.Len(s, s.alive(), 1, "its instance is not taken for a stray")
		require.Contains(s, s.status(r, "damaged").Waiting, "damaged record")
		_, err = r.Cancel(s.Context(), "damaged")
		require.NoError(s, err)
		stop()
	})
}

type countingEstimator struct {
	spot.Model
	retained atomic.Int64
}

func (e *countingEstimator) Retain(spot.Market, spot.Lifetime) { e.retained.Add(1) }

func TestAnEstimatorIsToldEachLifetimeOnce(t *testing.T) {
	simulate(t, func(s *sim) {
		s.run(s.bag("earlier", 2, time.Minute))
		estimator := &countingEstimator{}
		s.opts.Estimator = estimator
		r := s.open()
		for _, name := range []string{"a", "b", "c"} {
			_, err := r.Plan(s.Context(), s.bag(name, 1, time.Minute))
			require.NoError(s, err)
			_, err = r.Run(s.Context(), s.bag(name, 1, time.Minute))
			require.NoError(s, err)
		}
		require.EqualValues(s, len(s.instances), estimator.retained.Load())
	})
}

func TestCloseDuringRun(t *testing.T) {
	simulate(t, func(s *sim) {
		r, job, closed := s.open(), s.job(1, time.Hour), make(chan error, 1)
		time.AfterFunc(10*time.Minute, func() { closed <- r.Close() })
		_, err := r.Run(s.Context(), job)
		require.ErrorContains(s, err, "closed")
		require.Error(s, <-closed)
		require.Equal(s, []int{1}, attempts(s.run(job)))
	})
}

func TestAControllerWhoseStateIsDeletedEndsItsInstances(t *testing.T) {
	simulate(t, func(s *sim) {
		time.AfterFunc(10*time.Minute, func() { _ = os.RemoveAll(s.state) })
		_, err := s.open().Run(s.Context(), s.job(2, time.Hour))
		require.ErrorContains(s, err, "the state has been deleted")
	})
}

func TestAWaitingJobSaysForWhatAndSinceWhen(t *testing.T) {
	simulate(t, func(s *sim) {
		s.outages(-time.Minute, time.Hour)
		r, began := s.open(), time.Now()
		defer s.serve(r)()
		s.submit(r, s.job(1, time.Minute))
		time.Sleep(50 * time.Minute)
		report := s.status(r, "job")
		require.True(s, strings.HasPrefix(report.Waiting, "capacity"), report.Waiting)
		require.WithinDuration(s, began, report.WaitingSince, time.Minute)
		require.Empty(s, s.wait(r, "job").Waiting)
	})
}
