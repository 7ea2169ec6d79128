package runner_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/runner"
)

func TestAStatusInRetryOnIsNoFailure(t *testing.T) {
	for name, c := range map[string]struct{ retryOn, failUntil, attempts, failures int }{
		"listed":   {1, 5, 6, 0},
		"unlisted": {75, 5, 1, 1},
		"for ever": {1, 1000, 101, 1},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(s *sim) {
				job := s.job(1, time.Second)
				job.Limits.Failures, job.RetryOn, job.Checkpoint = 1, []int{c.retryOn}, runner.Checkpoint{}
				job.Deadline = 10 * time.Minute // which keeps the pauses short
				s.agent.Fails = func(a wire.Attempt) bool { return a.Number <= c.failUntil }
				report, err := s.open().Run(s.Context(), job)
				require.Equal(s, c.failures > 0, err != nil, "%v", err)
				require.Equal(s, c.attempts, report.TaskReports[0].Attempts)
				require.Equal(s, c.failures, report.TaskReports[0].Failures)
			})
		})
	}
}
