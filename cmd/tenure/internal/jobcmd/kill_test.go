//go:build linux

package jobcmd_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/jobtest"
	"github.com/tenure/tenure/internal/shareddata"
	"github.com/tenure/tenure/spot/runner"
)

// A project is a folder with a job of chains in it.
type project struct {
	*testing.T
	dir          string
	tasks, steps int
}

func newProject(t *testing.T, tasks, steps int, settings string) *project {
	p := &project{T: t, dir: t.TempDir(), tasks: tasks, steps: steps}
	p.write("chain.sh", jobtest.Chain)
	p.write("job.yaml", fmt.Sprintf("command: [sh, chain.sh]\nfiles: [chain.sh]\ntasks: %d\nenv: {STEPS: %d, PAUSE: 0.1}\n%s", tasks, steps, settings))
	return p
}

func (p *project) write(name, text string) {
	require.NoError(p, os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o600))
}

// A process is a running tenure command.
type process struct {
	*exec.Cmd
	t        *testing.T
	stdout   bytes.Buffer
	stderr   io.Closer
	progress *bufio.Scanner
	said     strings.Builder
}

func (p *project) start(args ...string) *process { return p.startProgram("tenure", args...) }

func (p *project) startProgram(program string, args ...string) *process {
	ctx, cancel := context.WithTimeout(p.Context(), 8*time.Minute)
	p.Cleanup(cancel)
	c := &process{Cmd: exec.CommandContext(ctx, program, args...), t: p.T}
	c.Dir, c.Stdout, c.Env = p.dir, &c.stdout, append(os.Environ(), "XDG_CACHE_HOME="+filepath.Join(p.dir, "cache"))
	stderr, err := c.StderrPipe()
	require.NoError(p, err)
	c.stderr, c.progress = stderr, bufio.NewScanner(stderr)
	require.NoError(p, c.Start())
	return c
}

// await reads progress up to the nth line that has the text.
func (c *process) await(text string, n int) *process {
	for strings.Count(c.said.String(), text) < n {
		require.True(c.t, c.progress.Scan(), "no %q in:\n%s", text, &c.said)
		fmt.Fprintln(&c.said, c.progress.Text())
	}
	return c
}

func (c *process) wait() error {
	for c.progress.Scan() {
		fmt.Fprintln(&c.said, c.progress.Text())
	}
	return c.Wait()
}

func (c *process) end(signal syscall.Signal) {
	require.NoError(c.t, c.Process.Signal(signal))
	require.Error(c.t, c.wait())
}

func (c *process) report() (report runner.Report) {
	require.NoError(c.t, c.wait(), "%s", &c.said)
	require.NoError(c.t, json.Unmarshal(c.stdout.Bytes(), &report))
	return report
}

func (p *project) checkNothingRuns() {
	require.Eventually(p, func() bool { return len(jobtest.ProcessesIn(p.dir)) == 0 }, 10*time.Second, 10*time.Millisecond)
}

func (p *project) checkOutputs() {
	for task := range p.tasks {
		jobtest.CheckChain(p, filepath.Join(p.dir, "output", strconv.Itoa(task)), task, p.steps)
	}
	p.checkNothingRuns()
}

const quickCheckpoints = "work: 4s\ncheckpoint: {mode: request, max_interval: 500ms}\n"

func TestKilledControllerAdoptsAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t, 3, 40, quickCheckpoints+"limits: {parallel: 2}")
	first := p.start("run", "job.yaml").await("started", 1)
	p.freeze(first) // so that it cannot finish meanwhile
	second := p.start("run", "job.yaml")
	require.Error(t, second.wait())
	require.Contains(t, second.said.String(), "another controller")
	require.NoError(t, first.Process.Signal(syscall.SIGCONT))
	first.await("started", 3).end(syscall.SIGKILL)

	resumed := p.start("run", "job.yaml", "--json")
	report := resumed.report()
	require.Contains(t, resumed.said.String(), "adopted")
	require.Len(t, report.Instances, 2)
	for _, task := range report.TaskReports {
		require.Equal(t, 1, task.Attempts)
	}
	p.checkOutputs()
}

func TestInterruptThenResume(t *testing.T) {
	t.Parallel()
	p := newProject(t, 1, 40, quickCheckpoints)
	first := p.start("run", "job.yaml").await("checkpointed", 1)
	require.NoError(t, first.Process.Signal(syscall.SIGINT))
	time.Sleep(5 * time.Millisecond)
	first.end(syscall.SIGINT) // the echo that timeout(1) sends
	require.Equal(t, 1, first.ProcessState.ExitCode())
	p.checkNothingRuns()
	resumed := p.start("run", "job.yaml", "--json")
	resumed.report()
	require.Contains(t, resumed.said.String(), "attempt 2: started at")
	p.checkOutputs()
}

func TestCancelWithAndWithoutAController(t *testing.T) {
	t.Parallel()
	p := newProject(t, 2, 10_000, quickCheckpoints)
	running := p.start("run", "job.yaml").await("started", 2)
	require.Equal(t, runner.JobCancelled, p.start("cancel", "--json").report().State)
	require.Error(t, running.wait())
	p.checkNothingRuns()

	p.start("run", "job.yaml").await("started", 2).end(syscall.SIGKILL)
	require.NotEmpty(t, jobtest.ProcessesIn(p.dir))
	require.Equal(t, runner.JobCancelled, p.start("cancel", "job", "--json").report().State)
	p.checkNothingRuns()
}

func TestStandbyTakesOverAPostgresState(t *testing.T) {
	url, _ := postgresState(t)
	p := newProject(t, 2, 60, quickCheckpoints)
	args := []string{"run", "job.yaml", "--state", url, "--bucket", "bucket", "--lease", "2s", "--json"}
	first := p.start(args...).await("checkpointed", 1)
	standby := p.start(append(args, "--standby")...)
	providers, err := filepath.Glob(filepath.Join(p.dir, "cache", "tenure", "*", "providers"))
	require.NoError(t, err)
	require.Len(t, providers, 1)
	// A controller that only seems dead must find, when it wakes, that it has been replaced.
	p.freezeOutsideProviderCalls(first, filepath.Dir(providers[0]))
	standby.await("adopted", 1)
	require.NoError(t, first.Process.Signal(syscall.SIGCONT))
	require.Error(t, first.wait())
	require.Contains(t, first.said.String(), "another controller")
	require.Len(t, standby.report().Instances, 2)
	p.checkOutputs()
}

// runThroughOutages kills the controller once, and checks that real progress survived ten outages or more.
func runThroughOutages(t *testing.T, provider string, hours int) {
	if testing.Short() {
		t.Skip("replays days of a market")
	}
	p := newProject(t, 8, 10*hours, fmt.Sprintf("work: %dh\ncheckpoint: {mode: request, cost: 5m}\n", hours))
	// On a slow machine restarts take so much of the market's time that on-demand at its usual price would be cheaper.
	args := []string{"run", "job.yaml", "--provider", provider + "&on_demand=1000", "--json"}
	p.start(args...).await("revoked", 20).await("checkpointed", 8).end(syscall.SIGKILL)
	report := p.start(args...).report()
	p.checkOutputs()

	outages := map[time.Time]bool{}
	for _, in := range report.Instances {
		if in.End == "revoked" {
			outages[in.EndedAt.Round(time.Minute)] = true
		}
	}
	logs := p.start("logs")
	require.NoError(t, logs.wait())
	resumes := strings.Count(logs.stdout.String(), "resuming at step") - strings.Count(logs.stdout.String(), "resuming at step 0\n")
	t.Logf("%d outages, %d resumes from a checkpoint: %+v", len(outages), resumes, report.Summary)
	require.GreaterOrEqual(t, len(outages), 10)
	require.GreaterOrEqual(t, resumes, 8)
}

func TestRealTrace(t *testing.T) {
	t.Parallel()
	trace := shareddata.Path(t, "spot/skypilot/availability/1-node/aws-02-15-2023/us-east-1d_v100_1.json")
	runThroughOutages(t, "local://?speed=3600&start=2023-02-18T18:00:00Z&trace="+trace, 10)
}

func TestGeneratedTrace(t *testing.T) {
	t.Parallel()
	// Forty-five minutes up and five down, with one long spell in fifteen for a slow machine to finish in.
	trace := filepath.Join(t.TempDir(), "zone.json")
	data := strings.Repeat("1,1,1,1,1,1,1,1,1,0,", 14) + strings.Repeat("1,", 48) + "0"
	require.NoError(t, os.WriteFile(trace, []byte(`{"metadata": {"gap_seconds": 300}, "data": [`+data+`]}`), 0o600))
	runThroughOutages(t, "local://?speed=3600&notice=0s&trace="+trace, 9)
}
