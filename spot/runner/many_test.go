package runner_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/runner"
)

// bag is a job whose tasks take the time that their command names.
func (s *sim) bag(name string, tasks int, work time.Duration) runner.Job {
	s.mu.Lock() // a controller may be launching
	defer s.mu.Unlock()
	s.agent.Restart = 0
	s.agent.Work = func(a wire.Attempt) time.Duration {
		work, _ := time.ParseDuration(a.Command[0])
		return work
	}
	return runner.Job{Name: name, Command: []string{work.String()}, Tasks: tasks, Work: work}
}

func (s *sim) submit(r *runner.Runner, jobs ...runner.Job) {
	for _, job := range jobs {
		_, err := r.Submit(s.Context(), job, runner.JobOptions{})
		require.NoError(s, err)
	}
}

func (s *sim) wait(r *runner.Runner, name string) runner.Report {
	report, err := r.Wait(s.Context(), name)
	require.NoError(s, err)
	return report
}

func (s *sim) status(r *runner.Runner, name string) runner.Report {
	report, err := r.Status(s.Context(), name)
	require.NoError(s, err)
	return report
}

// serve runs a controller until the function that it returns is called.
func (s *sim) serve(r *runner.Runner) (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	served := make(chan error)
	go func() { served <- r.Serve(ctx, runner.ServeOptions{}) }()
	time.Sleep(time.Second)
	return func() {
		cancel()
		require.NoError(s, <-served)
	}
}

// billed is the cost of every instance by the cloud's own books.
func (s *sim) billed() (hours float64) {
	for _, in := range s.instances {
		hours += in.EndedAt.Sub(in.LaunchedAt).Hours()
	}
	return hours
}

func TestAShortJobDoesNotWaitBehindALongQueue(t *testing.T) {
	simulate(t, func(s *sim) {
		r := s.open()
		require.NoError(s, r.SetLimits(s.Context(), runner.StateLimits{Parallel: 4}))
		defer s.serve(r)()
		s.submit(r, s.bag("long", 60, 5*time.Minute))
		time.Sleep(12 * time.Minute)
		began := time.Now()
		s.submit(r, s.bag("short", 4, 5*time.Minute))
		time.Sleep(30 * time.Second)
		require.Contains(s, s.status(r, "short").Waiting, "its turn")
		short := s.wait(r, "short")
		require.Less(s, time.Since(began), 16*time.Minute)
		require.Len(s, short.Instances, 2, "it gets half")
		long := s.wait(r, "long")
		require.Len(s, s.instances, 4, "they share warm instances")
		require.InDelta(s, s.billed(), long.Cost+short.Cost, 1e-6)
		require.InDelta(s, 20.0/60, short.Cost, 0.03)
	})
}

func TestJobsOfDifferentKindsTakeTurnsOnTheLastInstance(t *testing.T) {
	simulate(t, func(s *sim) {
		r := s.open()
		require.NoError(s, r.SetLimits(s.Context(), runner.StateLimits{Parallel: 1}))
		defer s.serve(r)()
		other := s.bag("other", 1, 5*time.Minute)
		other.Image = "python"
		s.submit(r, s.bag("long", 20, 5*time.Minute))
		time.Sleep(time.Minute)
		s.submit(r, other)
		s.wait(r, "other")
		require.Less(s, s.status(r, "long").Succeeded, 4)
		s.wait(r, "long")
		require.Len(s, s.instances, 3)
		for i, in := range s.instances[1:] {
			require.False(s, in.LaunchedAt.Before(s.instances[i].EndedAt), "one at a time")
		}
	})
}

func TestAJobGivesWayWhenTheQuotaIsUsedUp(t *testing.T) {
	simulate(t, func(s *sim) {
		s.intercept = func(drivers.LaunchSpec) error {
			if len(s.instances) >= 2 {
				return drivers.ErrQuota
			}
			return nil
		}
		r := s.open()
		defer s.serve(r)()
		s.submit(r, s.bag("long", 30, 5*time.Minute))
		time.Sleep(time.Minute)
		s.submit(r, s.bag("short", 1, 5*time.Minute))
		s.wait(r, "short")
		require.Less(s, s.status(r, "long").Succeeded, 6)
		s.wait(r, "long")
	})
}

func TestTheStatesSpendingLimitStopsEveryJob(t *testing.T) {
	simulate(t, func(s *sim) {
		r := s.open()
		require.NoError(s, r.SetLimits(s.Context(), runner.StateLimits{Spend: 2}))
		s.submit(r, s.bag("a", 2, 2*time.Hour), s.bag("b", 1, 2*time.Hour))
		require.NoError(s, s.open().Serve(s.Context(), runner.ServeOptions{UntilIdle: true}))
		reports, err := r.List(s.Context())
		require.NoError(s, err)
		for _, report := range reports {
			require.Contains(s, report.Reason, "the state's spending limit")
		}
		require.InDelta(s, 1.9, s.billed(), 0.1)

		require.NoError(s, r.SetLimits(s.Context(), runner.StateLimits{}))
		s.run(s.bag("b", 1, 2*time.Hour))
	})
}

func TestShortTasksKeepInstancesBusyOnACloudsPoll(t *testing.T) {
	for _, work := range []time.Duration{time.Second, 10 * time.Second, time.Minute, 2 * time.Minute} {
		t.Run(work.String(), func(t *testing.T) {
			simulate(t, func(s *sim) {
				s.opts.Poll = 5 * time.Second
				job := s.bag("job", int(40*time.Minute/work), work)
				job.Work, job.Limits.Parallel = 0, 4
				report := s.run(job)
				busy := 40 * time.Minute.Hours() / s.billed()
				s.Logf("instances are busy for %.1f%% of their lives", 100*busy)
				require.Greater(s, busy, 0.9)
				require.Equal(s, 1, slices.Max(attempts(report)))
			})
		})
	}
}

func TestWorkQueuedBehindAStragglerIsTakenBack(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.bag("job", 100, 10*time.Second)
		job.Limits.Parallel = 2
		s.agent.Work = func(a wire.Attempt) time.Duration {
			if a.TaskIndex == 20 {
				return time.Hour
			}
			return 10 * time.Second
		}
		report := s.run(job)
		done := s.seen(runner.EventSucceeded)
		require.Equal(s, "20", done[len(done)-1].Task)
		require.Equal(s, 1, slices.Max(attempts(report)), "an attempt that never began does not count")
	})
}

func TestAddTasks(t *testing.T) {
	simulate(t, func(s *sim) {
		r, job := s.open(), s.bag("job", 2, 10*time.Minute)
		s.agent.Fails = func(a wire.Attempt) bool { return a.TaskIndex == 4 }
		job.Limits.Failures = 1
		stop := s.serve(r)
		s.submit(r, job)
		time.Sleep(time.Minute)
		require.NoError(s, r.Add(s.Context(), "job", runner.Task{Name: "fit"}, runner.Task{Needs: []string{"fit"}, Command: []string{"1m"}}))
		require.ErrorIs(s, r.Add(s.Context(), "job", runner.Task{Name: "FIT"}), runner.ErrInvalid)
		require.ErrorIs(s, r.Add(s.Context(), "job", runner.Task{Needs: []string{"nothing"}}), runner.ErrInvalid)
		require.Equal(s, []int{1, 1, 1, 1}, attempts(s.wait(r, "job")))
		stop()

		stored, err := r.Job(s.Context(), "job")
		require.NoError(s, err)
		require.Equal(s, []string{"fit"}, stored.Graph[3].Needs)
		for _, same := range []runner.Job{job, stored} {
			require.Equal(s, []int{1, 1, 1, 1}, attempts(s.run(same)), "either form resumes the job")
		}

		require.NoError(s, r.Add(s.Context(), "job", runner.Task{Name: "late"}))
		page, err := r.Tasks(s.Context(), "job", 3, 10)
		require.NoError(s, err)
		require.Equal(s, []runner.TaskState{runner.TaskSucceeded, runner.TaskWaiting}, []runner.TaskState{page[0].State, page[1].State})
		require.Equal(s, new(0), page[0].ExitCode)
		require.Nil(s, page[1].ExitCode)
		_, err = r.Wait(s.Context(), "job")
		require.ErrorIs(s, err, runner.ErrUnfinished, "a job that has succeeded goes on with a new task")
		page, err = r.Tasks(s.Context(), "job", 4, 1)
		require.NoError(s, err)
		require.Equal(s, runner.TaskStatus{Index: 4, ExitCode: new(1), TaskReport: runner.TaskReport{
			Name: "late", State: runner.TaskFailed, Attempts: 1, Failures: 1, Estimate: job.Work, Error: "exit status 1",
		}}, page[0])
	})
}

func TestRunsOfOneRunnerShareItsControllerAndStopOnlyTheirOwnJob(t *testing.T) {
	simulate(t, func(s *sim) {
		r, a, b := s.open(), s.bag("a", 1, time.Hour), s.bag("b", 1, time.Hour)
		ctx, cancel := context.WithTimeout(s.Context(), 10*time.Minute)
		defer cancel()
		stopped := make(chan runner.Report)
		go func() {
			report, _ := r.Run(ctx, a)
			stopped <- report
		}()
		time.Sleep(time.Minute)
		_, err := r.Run(s.Context(), a)
		require.ErrorIs(s, err, runner.ErrLocked, "the same job")
		_, err = s.open().Run(s.Context(), b)
		require.ErrorIs(s, err, runner.ErrLocked, "another Runner")
		_, err = s.open().Submit(s.Context(), b, runner.JobOptions{})
		require.ErrorContains(s, err, "only in memory: BucketClient, Providers")

		report, err := r.Run(s.Context(), b)
		require.NoError(s, err)
		require.Equal(s, []int{1}, attempts(report))
		require.Equal(s, runner.JobStopped, (<-stopped).State)
	})
}

func TestServeStopsOnlyTheJobsThatAreNotDetached(t *testing.T) {
	simulate(t, func(s *sim) {
		r := s.open()
		stop := s.serve(r)
		s.submit(r, s.bag("tied", 1, time.Hour))
		_, err := r.Submit(s.Context(), s.bag("detached", 1, time.Hour), runner.JobOptions{Detach: true})
		require.NoError(s, err)
		time.Sleep(10 * time.Minute)
		stop()
		require.Equal(s, runner.JobStopped, s.status(r, "tied").State)
		require.True(s, s.status(r, "detached").Unattended)
		require.Contains(s, s.status(r, "detached").Waiting, "no controller")
		require.Equal(s, []int{1}, attempts(s.wait(s.open(), "detached")))
	})
}

func TestAControllerSaysWhichJobItCannotRun(t *testing.T) {
	simulate(t, func(s *sim) {
		r := s.open()
		s.submit(r, s.bag("foreign", 1, time.Minute))
		s.opts.Providers = nil
		stranger := s.open()
		stop := s.serve(stranger)
		require.Contains(s, s.status(r, "foreign").Waiting, `the providers ["sim"] were given as values`)
		_, err := stranger.Wait(s.Context(), "foreign")
		require.ErrorContains(s, err, "cannot run the job")
		report, err := r.Cancel(s.Context(), "foreign")
		require.NoError(s, err)
		require.Equal(s, runner.JobCancelled, report.State)
		stop()
	})
}

func TestManyJobsAtOnce(t *testing.T) {
	simulate(t, func(s *sim) {
		r := s.open()
		require.NoError(s, r.SetLimits(s.Context(), runner.StateLimits{Parallel: 10}))
		for i := range 50 {
			s.submit(r, s.bag(fmt.Sprint("job", i), 2, time.Minute))
		}
		require.NoError(s, r.Serve(s.Context(), runner.ServeOptions{UntilIdle: true}))
		reports, err := r.List(s.Context())
		require.NoError(s, err)
		var cost float64
		for _, report := range reports {
			require.Equal(s, runner.JobSucceeded, report.State)
			cost += report.Cost
		}
		require.Len(s, s.instances, 10)
		require.InDelta(s, s.billed(), cost, 1e-6)
	})
}
