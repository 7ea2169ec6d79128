//go:build linux

package jobcmd_test

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/jobtest"
	"github.com/tenure/tenure/internal/shareddata"
	"github.com/tenure/tenure/internal/testservice"
	"github.com/tenure/tenure/spot/runner"
)

// addJob writes NAME.yaml, a job of chains like the project's first.
func (p *project) addJob(name string, tasks, steps int, settings string) {
	p.write(name+".yaml", fmt.Sprintf("command: [sh, chain.sh]\nfiles: [chain.sh]\ntasks: %d\nenv: {STEPS: %d, PAUSE: 0.1}\n%s", tasks, steps, settings))
}

func (p *project) do(args ...string) *process {
	c := p.start(args...)
	require.NoError(p, c.wait(), "%s", &c.said)
	return c
}

func (p *project) jobs(args ...string) (byName map[string]runner.Report) {
	var list struct{ Jobs []runner.Report }
	require.NoError(p, json.Unmarshal(p.do(append([]string{"jobs", "--json"}, args...)...).stdout.Bytes(), &list))
	byName = map[string]runner.Report{}
	for _, job := range list.Jobs {
		byName[job.Name] = job
	}
	return byName
}

func (p *project) eventually(condition func() bool) {
	for began := time.Now(); !condition(); time.Sleep(200 * time.Millisecond) {
		require.Less(p, time.Since(began), 5*time.Minute)
	}
}

// backgroundController is the process that the command has said it started.
func (c *process) backgroundController() int {
	match := regexp.MustCompile(`in the background, process (\d+)`).FindStringSubmatch(c.said.String())
	require.NotNil(c.t, match, "%s", &c.said)
	pid, err := strconv.Atoi(match[1])
	require.NoError(c.t, err)
	return pid
}

// billed is the cost of every instance that local:// has had, by its own books, at its default prices.
func (p *project) billed(provider string) (cost float64) {
	const spotPrice, onDemandPrice = 0.1, 0.3
	dir := filepath.Join(p.dir, ".tenure", "providers")
	cloud, err := drivers.Open(p.Context(), provider, drivers.OpenOptions{Dir: dir})
	require.NoError(p, err)
	ended, err := os.ReadDir(filepath.Join(dir, "local", "ended"))
	require.NoError(p, err)
	for _, entry := range ended {
		in, err := cloud.Get(p.Context(), entry.Name())
		require.NoError(p, err)
		price := spotPrice
		if in.OnDemand {
			price = onDemandPrice
		}
		cost += price * in.EndedAt.Sub(in.LaunchedAt).Hours()
	}
	return cost
}

func TestSubmittedJobsFinishOnARealTrace(t *testing.T) {
	if testing.Short() {
		t.Skip("replays days of a market")
	}
	t.Parallel()
	trace := shareddata.Path(t, "spot/skypilot/availability/1-node/aws-02-15-2023/us-east-1d_v100_1.json")
	provider := "local://?speed=3600&start=2023-02-18T18:00:00Z&trace=" + trace
	const tasks, steps, settings = 2, 80, "work: 8h\ncheckpoint: {mode: request, cost: 5m}\n"
	p, names := newProject(t, 0, 0, ""), []string{"a", "b", "c"}
	p.addJob("doomed", 1, 100_000, settings)
	controller := p.do("submit", "doomed.yaml", "--provider", provider, "--max-parallel", "5").backgroundController()
	// The other jobs go on demand only on a machine so slow that restarts are dear. This one puts both prices in every bill.
	p.addJob("steady", 1, 20, "on_demand: true\nwork: 2h\n")
	p.do("submit", "steady.yaml", "--provider", provider)
	for _, name := range names {
		p.addJob(name, tasks, steps, settings)
		p.do("submit", name+".yaml", "--provider", provider)
	}
	p.eventually(func() bool { jobs := p.jobs(); return jobs["c"].Checkpoints > 0 && jobs["c"].Revocations > 0 })
	require.NoError(t, syscall.Kill(controller, syscall.SIGKILL))
	p.eventually(func() bool { return strings.Contains(p.do("status", "doomed").stdout.String(), "no controller") })

	serve := p.start("serve").await("launched", 1)
	require.Equal(t, runner.JobCancelled, p.start("cancel", "doomed", "--json").report().State)
	for _, name := range names {
		p.do("wait", name, "-q")
		for task := range tasks {
			jobtest.CheckChain(t, filepath.Join(p.dir, "output", name, strconv.Itoa(task)), task, steps)
		}
	}
	p.do("wait", "steady", "-q")
	require.Error(t, p.start("wait", "doomed").wait())
	require.NoError(t, serve.Process.Signal(syscall.SIGTERM))
	require.NoError(t, serve.wait())
	p.checkNothingRuns()

	cost, revocations := 0.0, 0
	for _, job := range p.jobs() {
		cost, revocations = cost+job.Cost, revocations+job.Revocations
	}
	t.Logf("%d revocations; the jobs have cost %.4f, and the provider has billed %.4f", revocations, cost, p.billed(provider))
	require.InEpsilon(t, p.billed(provider), cost, 0.02)
}

func TestAJobInTheBackgroundIsNotForgotten(t *testing.T) {
	t.Parallel()
	p := newProject(t, 0, 0, "")
	p.write("dear.yaml", "command: sleep 600")
	p.write("quick.yaml", "command: 'true'")
	const provider = "local://?price=1&on_demand=0.1"
	p.do("submit", "dear.yaml", "--provider", provider)
	p.do("submit", "quick.yaml", "--provider", provider)
	p.do("wait", "quick")
	p.eventually(func() bool { return strings.Contains(p.do("status", "dear").stdout.String(), "going on demand") })
	require.Contains(t, p.do("cancel").said.String(), "job dear is still running")
	p.do("cancel", "dear")
	waiting := p.start("wait", "dear")
	require.Error(t, waiting.wait())
	require.Contains(t, waiting.said.String(), "going on demand")
	p.checkNothingRuns()
}

func TestASecondRunHandsOverFollowsAndTakesOver(t *testing.T) {
	t.Parallel()
	p := newProject(t, 1, 10_000, quickCheckpoints)
	p.addJob("second", 1, 60, quickCheckpoints)
	p.addJob("third", 1, 10_000, quickCheckpoints)
	first := p.start("run", "job.yaml").await("started", 1)
	second := p.start("run", "second.yaml", "--json").await("started", 1)
	p.start("run", "third.yaml").await("checkpointed", 1).end(syscall.SIGINT)
	require.Equal(t, runner.JobRunning, p.jobs()["job"].State, "an interrupt stops only its own job")
	first.end(syscall.SIGINT)
	require.NotContains(t, first.said.String(), "succeeded")

	require.Equal(t, 1, second.report().TaskReports[0].Attempts)
	jobtest.CheckChain(t, filepath.Join(p.dir, "output", "second", "0"), 0, 60)
	require.Equal(t, runner.JobStopped, p.jobs()["third"].State)
	p.checkNothingRuns()
}

func TestASubmittedJobOutlivesTheRunThatWasItsController(t *testing.T) {
	t.Parallel()
	p := newProject(t, 1, 10_000, quickCheckpoints)
	p.addJob("later", 1, 30, quickCheckpoints)
	first := p.start("run", "job.yaml").await("started", 1)
	require.NotContains(t, p.do("submit", "later.yaml").said.String(), "background")
	first.end(syscall.SIGINT)
	p.eventually(func() bool { return p.jobs()["later"].State == runner.JobSucceeded })
	p.checkNothingRuns()
}

// freeze suspends a controller at a moment when it holds up nobody else: outside a
// transaction of the SQLite state, and outside a call to local://, which stands in for a cloud.
func (p *project) freeze(controller *process) {
	state, err := sql.Open("sqlite", filepath.Join(p.dir, ".tenure", "state.db")+"?_txlock=immediate&_pragma=busy_timeout(30000)")
	require.NoError(p, err)
	defer state.Close()
	writing, err := state.BeginTx(p.Context(), nil)
	require.NoError(p, err)
	p.freezeOutsideProviderCalls(controller, filepath.Join(p.dir, ".tenure"))
	require.NoError(p, writing.Rollback())
}

// freezeOutsideProviderCalls is enough for a PostgreSQL state, whose server ends an idle transaction.
// localDir is where the state keeps its files on this machine.
func (p *project) freezeOutsideProviderCalls(controller *process, localDir string) {
	cloud := flock.New(filepath.Join(localDir, "providers", "local", "lock"))
	require.NoError(p, cloud.Lock())
	defer cloud.Close()

	jobtest.Freeze(p, controller.Process.Pid)
}

func TestCancelDoesWithoutAFrozenController(t *testing.T) {
	t.Parallel()
	p := newProject(t, 2, 10_000, "work: 1h")
	frozen := p.start("run", "job.yaml").await("started", 2)
	p.freeze(frozen)
	require.Equal(t, runner.JobCancelled, p.start("cancel", "--json").report().State)
	require.Empty(t, jobtest.Agents(filepath.Join(p.dir, ".tenure")))

	require.NoError(t, frozen.Process.Signal(syscall.SIGCONT))
	require.Error(t, frozen.wait())
	require.Equal(t, 2, strings.Count(frozen.said.String(), "launched"))
	require.Equal(t, runner.JobCancelled, p.jobs()["job"].State)
}

func TestAnInterruptWindsDownThoughNobodyReadsTheProgress(t *testing.T) {
	t.Parallel()
	p := newProject(t, 2, 10_000, quickCheckpoints)
	running := p.start("run", "job.yaml").await("started", 2)
	require.NoError(t, running.stderr.Close())
	running.end(syscall.SIGINT)
	require.Equal(t, runner.JobStopped, p.jobs()["job"].State)
	p.checkNothingRuns()
}

func postgresState(t *testing.T) (url string, db *sql.DB) {
	url = testservice.Get(t, "TENURE_TEST_POSTGRES")
	schema := fmt.Sprint("state_", time.Now().UnixNano())
	url += "&search_path=" + schema
	db, err := sql.Open("pgx", url)
	require.NoError(t, err)
	t.Cleanup(func() { db.Close() })
	_, err = db.Exec("CREATE SCHEMA " + schema)
	require.NoError(t, err)
	return url, db
}

func TestALaptopSubmitsAndAServerRuns(t *testing.T) {
	t.Parallel()
	url, db := postgresState(t)
	p := newProject(t, 2, 10, quickCheckpoints)
	require.Contains(t, p.do("submit", "job.yaml", "--state", url, "--bucket", "bucket").said.String(), "tenure serve")
	host, err := os.Hostname()
	require.NoError(t, err)
	move := func(from, to string) {
		_, err := db.Exec(`UPDATE tenure_rows SET body = replace(body, $1, $2) WHERE kind = 'request'`, `"host":"`+from+`"`, `"host":"`+to+`"`)
		require.NoError(t, err)
	}
	move(host, "laptop")
	p.do("serve", "--state", url, "--until-idle")
	require.Equal(t, runner.JobSucceeded, p.jobs("--state", url)["job"].State)
	require.NoDirExists(t, filepath.Join(p.dir, "output"), "the folder is on another machine")
	move("laptop", host)
	p.do("wait", "--state", url)
	p.checkOutputs()
}

func TestLogsAsJSONKeepEveryCharacter(t *testing.T) {
	t.Parallel()
	p := newProject(t, 0, 0, "")
	// The pauses cut the euro sign between pieces of the log.
	p.write("job.yaml", `command: printf '"<\342'; sleep 0.7; printf '\202'; sleep 0.7; printf '\254>'`)
	p.do("run", "job.yaml")
	var got struct{ Log string }
	require.NoError(t, json.Unmarshal(p.do("logs", "--json").stdout.Bytes(), &got))
	require.Equal(t, "== task 0, attempt 1 ==\n\"<€>", got.Log)
}
