//go:build linux

package jobcmd_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/firstrelease"
	"github.com/tenure/tenure/spot/runner"
)

func TestJobsOfTheFirstReleaseGoOn(t *testing.T) {
	t.Parallel()
	released := firstrelease.Command(t)
	t.Run("killed, with its agents running", func(t *testing.T) {
		t.Parallel()
		p := newProject(t, 3, 40, quickCheckpoints+"limits: {parallel: 2}")
		old := p.startProgram(released, "run", "job.yaml").await("started", 2)
		require.Equal(t, runner.JobRunning, p.start("status", "--json").report().State)
		require.Error(t, p.start("submit", "job.yaml").wait(), "the state is not migrated under a running controller")
		old.await("started", 3).end(syscall.SIGKILL)

		for _, task := range p.start("run", "job.yaml", "--json").report().TaskReports {
			require.Equal(t, 1, task.Attempts)
		}
		p.checkOutputs()
		refused := p.startProgram(released, "status")
		require.Error(t, refused.wait())
		require.Contains(t, refused.said.String(), "newer release")
	})
	t.Run("stopped", func(t *testing.T) {
		t.Parallel()
		p := newProject(t, 1, 40, quickCheckpoints)
		p.startProgram(released, "run", "job.yaml").await("checkpointed", 1).end(syscall.SIGINT)
		p.do("run", "job.yaml")
		require.Equal(t, 1, strings.Count(p.do("logs").stdout.String(), "resuming at step 0\n"))
		p.checkOutputs()
	})
	t.Run("cancelled", func(t *testing.T) {
		t.Parallel()
		p := newProject(t, 1, 10_000, quickCheckpoints)
		old := p.startProgram(released, "run", "job.yaml").await("started", 1)
		require.Equal(t, runner.JobCancelled, p.start("cancel", "--json").report().State)
		require.Error(t, old.wait())
		p.checkNothingRuns()

		p = newProject(t, 1, 10_000, quickCheckpoints) // the first state may have been migrated by now
		p.startProgram(released, "run", "job.yaml").await("started", 1).end(syscall.SIGKILL)
		require.Equal(t, runner.JobCancelled, p.start("cancel", "--json").report().State)
		p.checkNothingRuns()
	})
	t.Run("in PostgreSQL, with a new standby", func(t *testing.T) {
		t.Parallel()
		url, _ := postgresState(t)
		p := newProject(t, 2, 60, quickCheckpoints)
		args := []string{"run", "job.yaml", "--state", url, "--bucket", "bucket", "--lease", "2s", "--json"}
		old := p.startProgram(released, args...).await("checkpointed", 1)
		standby := p.start(append(args, "--standby")...)
		old.end(syscall.SIGKILL)
		require.Len(t, standby.report().Instances, 2)
		p.checkOutputs()
	})
}
