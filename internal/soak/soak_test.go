//go:build linux

package soak

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/jobtest"
	"github.com/tenure/tenure/spot/runner"
)

var (
	kills = flag.Int("kills", 30, "instances to kill; a tenth as many controllers are killed, and bucket outages caused")
	seed  = flag.Uint64("seed", 1, "chooses the faults")
)

const (
	steps = 30
	// The test's own binary is the controller when this variable holds the folder of a round.
	roundVariable = "TENURE_SOAK_ROUND"
)

// job is a bag, a graph or a graph with replicas, by turns.
func job(round int) runner.Job {
	job := runner.Job{
		Name: "soak", Command: []string{"sh", "-c", jobtest.Chain}, Work: 40 * time.Minute,
		Env:        map[string]string{"STEPS": strconv.Itoa(steps), "PAUSE": "0.02"},
		Checkpoint: runner.Checkpoint{Mode: runner.ModeRequest, MaxInterval: 6 * time.Minute},
		Limits:     runner.Limits{Failures: 1, Parallel: 4},
	}
	if round%3 == 0 {
		job.Tasks = 6
		return job
	}
	job.Graph = []runner.Task{{Name: "0"}, {Name: "1", Needs: []string{"0"}}, {Name: "2", Needs: []string{"0"}}, {Name: "3", Needs: []string{"1", "2"}}}
	if round%3 == 2 {
		job.Replication = runner.Replication{Policy: "replicate-all", Max: 2}
	}
	return job
}

func TestMain(m *testing.M) {
	dir := os.Getenv(roundVariable)
	if dir == "" {
		os.Exit(m.Run())
	}
	before := runtime.NumGoroutine()
	if err := control(dir); err != nil {
		log.Fatal(err)
	}
	for began := time.Now(); runtime.NumGoroutine() > before; time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > 30*time.Second {
			log.Fatal("goroutines leaked", pprof.Lookup("goroutine").WriteTo(os.Stderr, 1))
		}
	}
}

func control(dir string) error {
	round, err := strconv.Atoi(filepath.Base(dir))
	if err != nil {
		return err
	}
	bucket, _ := jobtest.FaultyBucket(filepath.Join(dir, "bucket"))
	events := json.NewEncoder(os.Stdout)
	r, err := runner.New(context.Background(), filepath.Join(dir, "state"), runner.Options{
		ProviderURLs: []string{"local://?speed=3600"}, Bucket: bucket, Output: filepath.Join(dir, "output"),
		OnEvent: func(e runner.Event) { _ = events.Encode(e) },
	})
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = r.Run(context.Background(), job(round))
	return err
}

type soak struct {
	*testing.T
	random                                    *rand.Rand
	instanceKills, controllerKills, downtimes int
}

func TestSoak(t *testing.T) {
	s := &soak{T: t, random: rand.New(rand.NewPCG(*seed, 0))}
	rounds, longest := 0, time.Duration(0)
	for ; rounds < 3 || s.instanceKills < *kills || s.controllerKills < *kills/10; rounds++ {
		r := &round{soak: s, job: job(rounds), dir: filepath.Join(t.TempDir(), strconv.Itoa(rounds)), saved: map[string]time.Duration{}, succeeded: map[string]bool{}}
		require.NoError(t, os.Mkdir(r.dir, 0o700))
		began := time.Now()
		for !r.runController() {
			s.controllerKills++
		}
		r.check()
		longest = max(longest, time.Since(began))
	}
	t.Logf("%d jobs, %d instance kills, %d controller kills, %d bucket outages; the longest job took %v",
		rounds, s.instanceKills, s.controllerKills, s.downtimes, longest.Round(time.Second))
}

// A round is one job, from its submission to its end.
type round struct {
	*soak
	job       runner.Job
	dir       string
	faults    int
	saved     map[string]time.Duration
	succeeded map[string]bool
}

// faultsPerRound is a bound so that a job ends however slow the machine is.
const faultsPerRound = 30

// runController reports whether the controller lived to finish the job.
func (r *round) runController() bool {
	cmd := exec.CommandContext(r.Context(), os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), roundVariable+"="+r.dir), os.Stderr
	stdout, err := cmd.StdoutPipe()
	require.NoError(r, err)
	require.NoError(r, cmd.Start())
	events := make(chan runner.Event, 1000)
	go func() {
		defer close(events)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			var e runner.Event
			if json.Unmarshal(lines.Bytes(), &e) == nil { // a kill can cut the last line short
				events <- e
			}
		}
	}()
	killed, submitted, stuck := false, false, time.After(5*time.Minute)
	for next := time.After(0); ; {
		select {
		case e, open := <-events:
			if submitted = true; !open {
				err := cmd.Wait()
				require.True(r, killed || err == nil, "the controller failed: %v", err)
				return err == nil
			}
			r.observe(e)
		case <-next:
			if !killed && r.faults < faultsPerRound && r.fault(submitted) {
				killed = cmd.Process.Kill() == nil
			}
			next = time.After(time.Duration(r.random.ExpFloat64() * float64(100*time.Millisecond)))
		case <-stuck:
			r.Fatal("the job is stuck")
		}
	}
}

// fault kills an instance or fails the bucket, or else reports that the controller's time has come.
func (r *round) fault(submitted bool) (killController bool) {
	agents := jobtest.Agents(filepath.Join(r.dir, "state"))
	switch draw := r.random.IntN(12); {
	case draw == 0 && (submitted || r.random.IntN(4) == 0):
		r.faults++
		return true
	case draw == 1 && submitted: // before that, a bucket that fails is rightly refused
		_, setDown := jobtest.FaultyBucket(filepath.Join(r.dir, "bucket"))
		require.NoError(r, setDown(true))
		time.Sleep(time.Duration(r.random.IntN(400)) * time.Millisecond)
		require.NoError(r, setDown(false))
		r.downtimes++
		r.faults++
	case len(agents) > 0:
		victim := slices.Sorted(maps.Keys(agents))[r.random.IntN(len(agents))]
		if syscall.Kill(agents[victim], syscall.SIGKILL) == nil {
			r.instanceKills++
			r.faults++
		}
	}
	return false
}

func (r *round) observe(e runner.Event) {
	require.NotContains(r, e.Message, "corrupt")
	switch e.Kind {
	case runner.EventCheckpointed:
		r.saved[e.Task] = max(r.saved[e.Task], e.Work)
	case runner.EventSucceeded:
		require.False(r, r.succeeded[e.Task], "task %s ran to its end twice", e.Task)
		r.succeeded[e.Task] = true
	case runner.EventStarted:
		if r.job.Replication.Policy == "" { // a replica may start from less than its rival has saved since
			require.GreaterOrEqual(r, e.Work, r.saved[e.Task], "task %s lost a committed checkpoint", e.Task)
		}
	case runner.EventRetrying, runner.EventFailed:
		r.Fatal("a fault counted as the task's failure: ", e)
	}
}

func (r *round) check() {
	last := map[string]int{}
	for i := range max(r.job.Tasks, len(r.job.Graph)) {
		start := i
		if len(r.job.Graph) > 0 {
			for _, need := range r.job.Graph[i].Needs {
				start += last[need]
			}
		}
		last[fmt.Sprint(i)] = jobtest.CheckChain(r, filepath.Join(r.dir, "output", fmt.Sprint(i)), start, steps)
	}
	require.Eventually(r, func() bool { return len(jobtest.ProcessesIn(r.dir)) == 0 }, 10*time.Second, 10*time.Millisecond, "processes leaked")
	provider, err := drivers.Open(r.Context(), "local://?speed=3600", drivers.OpenOptions{Dir: filepath.Join(r.dir, "state", "providers")})
	require.NoError(r, err)
	instances, err := provider.List(r.Context(), nil)
	require.NoError(r, err)
	require.Empty(r, instances, "instances leaked")
	require.NoError(r, os.RemoveAll(r.dir))
}
