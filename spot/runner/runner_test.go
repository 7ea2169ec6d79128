package runner_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/runner"
)

func TestRevocationsAreNotFailures(t *testing.T) {
	simulate(t, func(s *sim) {
		var times []time.Duration
		for hour := range time.Duration(6) {
			times = append(times, hour*time.Hour+50*time.Minute, (hour+1)*time.Hour)
		}
		s.outages(times...)
		job := s.job(2, 6*time.Hour)
		job.Limits.Failures, job.Checkpoint.MaxInterval = 1, 15*time.Minute
		report := s.run(job)
		require.Equal(s, 12, report.Revocations)
		require.Zero(s, report.TaskReports[0].Failures)
		starts := s.seen(runner.EventStarted)
		require.Greater(s, starts[len(starts)-1].Work, 3*time.Hour, "the last attempt resumes from a checkpoint")
		var hours float64
		for _, in := range s.instances {
			hours += in.EndedAt.Sub(in.LaunchedAt).Hours()
		}
		require.InDelta(s, hours, report.Cost, 1e-6)
		require.InDelta(s, 12*onDemandPrice, report.OnDemandCost, 1e-6)
	})
}

func TestNoticeSavesTheLastWork(t *testing.T) {
	simulate(t, func(s *sim) {
		s.notice = 2 * time.Minute
		s.outages(40*time.Minute, 45*time.Minute)
		job := s.job(1, time.Hour)
		job.Checkpoint.Policy = "fixed-10h"
		s.run(job)
		require.Len(s, s.seen(runner.EventNotice), 1)
		require.InDelta(s, 36, s.seen(runner.EventStarted)[1].Work.Minutes(), 0.5)
	})
}

func TestANoticeTooShortForACheckpointIsNoLongerReliedOn(t *testing.T) {
	simulate(t, func(s *sim) {
		s.notice = 2 * time.Minute
		var times []time.Duration
		for n := range time.Duration(12) {
			end := (n + 1) * 35 * time.Minute
			times = append(times, end-time.Minute, end)
		}
		s.outages(times...)
		job := s.job(1, time.Hour)
		job.Checkpoint.Cost, s.agent.Checkpoint = time.Minute, 3*time.Minute
		report := s.run(job)
		require.LessOrEqual(s, report.Revocations, 4)
		require.Contains(s, s.seen(runner.EventWarning)[0].Message, "no checkpoint was finished within a notice")
	})
}

func TestFailuresHaveTheirOwnLimitAndARerunRetries(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(3, 10*time.Minute)
		job.Limits.Failures = 2
		s.agent.Fails = func(a wire.Attempt) bool { return a.TaskIndex == 1 && a.Number <= 2 }
		report, err := s.open().Run(s.Context(), job)
		require.ErrorIs(s, err, runner.ErrUnfinished)
		require.Equal(s, runner.JobFailed, report.State)
		require.Equal(s, runner.TaskReport{Name: "1", State: runner.TaskFailed, Attempts: 2, Failures: 2, Estimate: job.Work, Error: "exit status 1"}, report.TaskReports[1])

		report = s.run(job)
		require.Equal(s, []int{1, 3, 1}, attempts(report))
	})
}

func attempts(report runner.Report) (counts []int) {
	for _, t := range report.TaskReports {
		counts = append(counts, t.Attempts)
	}
	return counts
}

func TestParallelLimitReusesInstances(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(7, 10*time.Minute)
		job.Limits.Parallel = 2
		require.Len(s, s.run(job).Instances, 2)
	})
}

func TestLimitsStopWithALastCheckpoint(t *testing.T) {
	for name, limits := range map[string]runner.Limits{"time": {Time: time.Hour}, "spending": {Spend: 2}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(s *sim) {
				job := s.job(2, 3*time.Hour)
				job.Limits = limits
				report, err := s.open().Run(s.Context(), job)
				require.ErrorContains(s, err, name+" limit")
				require.Equal(s, runner.JobStopped, report.State)
				require.Greater(s, report.TaskReports[0].Saved, 50*time.Minute)
				require.Empty(s, s.alive())
				if limits.Spend > 0 {
					require.LessOrEqual(s, report.Cost, limits.Spend)
				}
				job.Limits = runner.Limits{}
				require.Less(s, s.run(job).Cost, 6.5, "a higher limit resumes")
			})
		})
	}
}

func TestInstancesEndWithoutTheirController(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(2, time.Hour)
		s.agent.Work = func(a wire.Attempt) time.Duration { return time.Duration(1+99*a.TaskIndex) * time.Hour }
		job.Limits.Time = 2 * time.Hour
		s.abandon(job, 10*time.Minute)
		time.Sleep(70 * time.Minute)
		require.Len(s, s.alive(), 1, "one has finished its task")
		time.Sleep(time.Hour)
		require.Empty(s, s.alive(), "the other has reached the time limit")
	})
}

func TestInterruptCheckpointsAndTerminates(t *testing.T) {
	simulate(t, func(s *sim) {
		ctx, cancel := context.WithTimeout(s.Context(), 30*time.Minute)
		defer cancel()
		report, err := s.open().Run(ctx, s.job(2, time.Hour))
		require.ErrorIs(s, err, context.DeadlineExceeded)
		require.ErrorIs(s, err, runner.ErrUnfinished)
		require.Greater(s, report.TaskReports[1].Saved, 25*time.Minute)
	})
}

func TestResultsWaitForTheNextController(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(2, time.Hour)
		s.abandon(job, 10*time.Minute)
		time.Sleep(5 * time.Hour)
		report := s.run(job)
		require.Equal(s, []int{1, 1}, attempts(report))
		require.Less(s, report.Cost, 2.5, "the instances ended themselves")
	})
}

func TestCancel(t *testing.T) {
	t.Run("with a controller", func(t *testing.T) {
		simulate(t, func(s *sim) {
			cancelled := make(chan error)
			other := s.open()
			time.AfterFunc(10*time.Minute, func() { _, err := other.Cancel(s.Context(), "job"); cancelled <- err })
			report, err := s.open().Run(s.Context(), s.job(2, time.Hour))
			require.ErrorIs(s, err, runner.ErrUnfinished)
			require.Equal(s, runner.JobCancelled, report.State)
			require.NoError(s, <-cancelled)
		})
	})
	t.Run("without one", func(t *testing.T) {
		simulate(t, func(s *sim) {
			job := s.job(2, time.Hour)
			s.abandon(job, 10*time.Minute)
			time.Sleep(20 * time.Minute)
			report, err := s.open().Cancel(s.Context(), "")
			require.NoError(s, err)
			require.Equal(s, runner.JobCancelled, report.State)
			require.InDelta(s, 1, report.Cost, 0.01)
			require.Empty(s, s.alive())
			require.Equal(s, 2, s.run(job).Succeeded, "a cancelled job can be resumed")
		})
	})
}

func TestGCTouchesOnlyOurOrphans(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(1, time.Hour)
		s.abandon(job, 10*time.Minute)
		ours := s.alive()[0]
		for id, tags := range map[string]map[string]string{"orphan": ours.Tags, "foreign": {"tenure-state": "other", "tenure-job": ours.Tags["tenure-job"]}} {
			_, err := s.Launch(s.Context(), drivers.LaunchSpec{ID: id, Market: ours.Market, Tags: tags})
			require.NoError(s, err)
		}
		r := s.open()
		for _, dryRun := range []bool{true, false} {
			report, err := r.GC(s.Context(), runner.GCOptions{DryRun: dryRun, Data: true})
			require.NoError(s, err)
			require.Len(s, report.Instances, 1)
			require.Equal(s, "orphan", report.Instances[0].ID)
			require.Equal(s, []string{"job"}, report.Unattended)
		}
		require.Equal(s, []int{1}, attempts(s.run(job)))
		require.Equal(s, "foreign", s.alive()[0].ID)
		s.terminateAll()

		_, err := r.GC(s.Context(), runner.GCOptions{Data: true})
		require.NoError(s, err)
		require.Empty(s, s.keys("jobs/"))
		_, err = r.Status(s.Context(), "job")
		require.ErrorIs(s, err, runner.ErrNoJob)
	})
}

func (s *sim) keys(containing string) (keys []string) {
	objects, _, err := s.bucket.ListPage(s.Context(), []byte("first page"), 10_000, nil)
	require.NoError(s, err)
	for _, object := range objects {
		if strings.Contains(object.Key, containing) {
			keys = append(keys, object.Key)
		}
	}
	return keys
}

func TestOldCheckpointsArePruned(t *testing.T) {
	simulate(t, func(s *sim) {
		job, most := s.job(1, 3*time.Hour), 0
		job.Checkpoint.Policy = "fixed-10m"
		s.outages(time.Hour, 61*time.Minute)
		s.opts.OnEvent = func(runner.Event) { most = max(most, len(s.keys("/attempts/"))) }
		require.Greater(s, s.run(job).Checkpoints, 15)
		require.Equal(s, 4, most, "three that count, and the one just made")
		require.Len(s, s.keys(""), 1, "only the result stays")
	})
}

func TestLaunchErrors(t *testing.T) {
	for _, c := range []struct {
		err    error
		times  int
		reason string
	}{
		{drivers.ErrThrottled, 30, ""}, {drivers.ErrQuota, 10, ""}, {drivers.ErrNoCapacity, 10, ""}, {drivers.ErrOutcomeUnknown, 25, ""},
		{drivers.ErrInvalid, 1, "rejected"}, {errors.New("broken"), 100, "5 launches in a row failed"},
	} {
		t.Run(c.err.Error(), func(t *testing.T) {
			simulate(t, func(s *sim) {
				s.intercept = func(drivers.LaunchSpec) error {
					if c.times--; c.times >= 0 {
						return fmt.Errorf("sim: %w", c.err)
					}
					return nil
				}
				report, err := s.open().Run(s.Context(), s.job(1, time.Minute))
				if c.reason != "" {
					require.ErrorIs(s, err, c.err)
					require.Contains(s, report.Reason, c.reason)
					return
				}
				require.NoError(s, err)
				require.Len(s, s.instances, 1)
			})
		})
	}
}

func TestAnImageThatNeverBootsStopsTheJob(t *testing.T) {
	simulate(t, func(s *sim) {
		s.opts.Providers = []drivers.Provider{deaf{s}}
		_, err := s.open().Run(s.Context(), s.job(3, time.Hour))
		require.ErrorContains(s, err, "the agent never reported")
		require.LessOrEqual(s, len(s.instances), 15)
	})
}

// deaf launches instances whose agent looks for its orders in the wrong place.
type deaf struct{ *sim }

func (d deaf) Launch(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	spec.Boot.Prefix = "elsewhere/"
	return d.sim.Launch(ctx, spec)
}

func TestRiskBringsACheckpointAndNoNewTask(t *testing.T) {
	simulate(t, func(s *sim) {
		job, hot := s.job(2, time.Hour), time.Now().Add(20*time.Minute)
		job.Checkpoint.Policy, job.Limits.Parallel = "fixed-10h", 1
		s.opts.Risk = func(_ context.Context, in drivers.Instance) string {
			if in.LaunchedAt.Before(hot) && time.Now().After(hot) {
				return "CPU at 95 C"
			}
			return ""
		}
		require.Len(s, s.run(job).Instances, 2)
		saved := s.seen(runner.EventCheckpointed)
		require.Len(s, saved, 1)
		require.WithinDuration(s, hot, saved[0].Time, 3*time.Minute)
	})
}

func TestAChangedJob(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(1, time.Hour)
		job.Dir, job.Files = t.TempDir(), []string{"script"}
		edit := func(text string) {
			require.NoError(s, os.WriteFile(filepath.Join(job.Dir, "script"), []byte(text), 0o600))
		}
		edit("one")
		s.abandon(job, time.Minute)
		edit("two")
		_, err := s.open().Run(s.Context(), job)
		require.ErrorIs(s, err, runner.ErrInvalid, "is refused while the old one is unfinished")
		edit("one")
		s.run(job)
		s.run(job)
		require.Len(s, s.instances, 1, "a finished job is not repeated")
		edit("two")
		s.run(job)
		require.Len(s, s.instances, 2)
	})
}

func TestVerifierLaunchesNothing(t *testing.T) {
	for want, spoil := range map[string]func(*sim, *runner.Job){
		"files: ":                    func(_ *sim, j *runner.Job) { j.Files = []string{"missing"} },
		"resources: no provider":     func(_ *sim, j *runner.Job) { j.Resources.GPUs = 1 },
		"the deadline cannot be met": func(_ *sim, j *runner.Job) { j.Deadline, j.Limits.Parallel = 90*time.Minute, 1 },
		"needs an estimate":          func(_ *sim, j *runner.Job) { j.Deadline, j.Work = time.Hour, 0 },
		"holds credentials":          func(s *sim, _ *runner.Job) { s.opts.Bucket = "azblob://c?sig=hunter2" },
		"did not put there": func(s *sim, _ *runner.Job) {
			s.opts.Output = s.TempDir()
			require.NoError(s, os.MkdirAll(filepath.Join(s.opts.Output, "1", "precious"), 0o700))
		},
	} {
		t.Run(want, func(t *testing.T) {
			simulate(t, func(s *sim) {
				job := s.job(2, time.Hour)
				spoil(s, &job)
				_, err := s.open().Run(s.Context(), job)
				require.ErrorIs(s, err, runner.ErrInvalid)
				require.ErrorContains(s, err, want)
				require.NotContains(s, err.Error(), "hunter2")
				require.Empty(s, s.instances)
			})
		})
	}
}

func TestMetrics(t *testing.T) {
	simulate(t, func(s *sim) {
		reader := sdkmetric.NewManualReader()
		s.opts.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
		s.outages(10*time.Minute, 11*time.Minute)
		report := s.run(s.job(2, 20*time.Minute))
		var collected metricdata.ResourceMetrics
		require.NoError(s, reader.Collect(s.Context(), &collected))
		got := map[string]float64{}
		for _, m := range collected.ScopeMetrics[0].Metrics {
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, point := range data.DataPoints {
					kind, _ := point.Attributes.Value("kind")
					got[kind.AsString()] += float64(point.Value)
				}
			case metricdata.Gauge[float64]:
				got[m.Name] = data.DataPoints[0].Value
			}
		}
		require.Equal(s, 2.0, got["revoked"])
		require.Equal(s, report.Cost, got["tenure.cost"])
	})
}
