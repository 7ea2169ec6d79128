package runner_test

import (
	"database/sql"
	"flag"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gocloud.dev/blob"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/runner"
)

var writeFixture = flag.String("write-fixture", "", "a new folder in which to make the fixture of a new format")

// The fixture is a job whose controller died with one task done and the other running on its second instance.
func fixtureJob(s *sim) runner.Job {
	job := s.job(2, time.Hour)
	job.Limits.Parallel, job.Checkpoint.MaxInterval = 1, 20*time.Minute
	return job
}

func (s *sim) useFolderBucket() {
	var err error
	require.NoError(s, os.MkdirAll(filepath.Join(s.state, "bucket"), 0o700))
	s.bucket, err = blob.OpenBucket(s.Context(), "file:///"+filepath.ToSlash(s.state)+"/bucket?metadata=skip&no_tmp_dir=true")
	require.NoError(s, err)
	s.opts.Bucket, s.opts.BucketClient = "", s.bucket
}

func TestWriteFixture(t *testing.T) {
	if *writeFixture == "" {
		t.Skip("needs -write-fixture")
	}
	simulate(t, func(s *sim) {
		s.state, _ = filepath.Abs(*writeFixture)
		s.useFolderBucket()
		s.outages(30*time.Minute, 35*time.Minute)
		job := fixtureJob(s)
		job.Dir = "/"
		s.abandon(job, 130*time.Minute)
		s.terminateAll()
	})
}

// This fixture is a sweep with data and a set-up, whose controller died in the first of its three tasks.
func TestWriteSweepFixture(t *testing.T) {
	if *writeFixture == "" {
		t.Skip("needs -write-fixture")
	}
	simulate(t, func(s *sim) {
		s.state, _ = filepath.Abs(*writeFixture + "-sweep")
		s.useFolderBucket()
		job := fixtureJob(s)
		job.Dir, job.Tasks, job.Setup = s.state+"-files", 0, []string{"install"}
		writeFiles(s.T, job.Dir, map[string]string{"items/a": "a", "items/b": "b", "table/t": "t"})
		job.Graph = []runner.Task{
			{Name: "cut", Each: "items/*", Matrix: map[string][]string{"X": {"1"}}},
			{Name: "sum", Needs: []string{"cut"}, Inputs: map[string]string{"table": "table"}},
		}
		s.abandon(job, 50*time.Minute)
		s.terminateAll()
	})
}

func TestFormat2SweepResumesFromTheStateAlone(t *testing.T) {
	simulate(t, func(s *sim) {
		require.NoError(s, os.CopyFS(s.state, os.DirFS("testdata/format2-sweep")))
		s.useFolderBucket()
		time.Sleep(51 * time.Minute)
		var orders []wire.Attempt
		s.agent.Work = func(a wire.Attempt) time.Duration {
			orders = append(orders, a)
			return time.Hour
		}
		report, err := s.open().Wait(s.Context(), "job")
		require.NoError(s, err)
		require.Equal(s, []int{2, 1, 1}, attempts(report))
		resumedAt := map[string]time.Duration{}
		for _, e := range s.seen(runner.EventStarted) {
			resumedAt[e.Task] = e.Work
		}
		require.Greater(s, resumedAt["cut/a,X=1"], 20*time.Minute)
		last := orders[len(orders)-1]
		require.Equal(s, []string{"install"}, last.Setup.Command)
		require.Equal(s, "table", last.Data[0].Name)
	})
}

func TestFormat1StateResumes(t *testing.T) { resumeFixture(t, "testdata/format1") }
func TestFormat2StateResumes(t *testing.T) { resumeFixture(t, "testdata/format2") }

func resumeFixture(t *testing.T, fixture string) {
	simulate(t, func(s *sim) {
		require.NoError(s, os.CopyFS(s.state, os.DirFS(fixture)))
		s.useFolderBucket()
		time.Sleep(131 * time.Minute)
		r := s.open()
		report, err := r.Status(s.Context(), "job")
		require.NoError(s, err)
		require.Equal(s, [3]int{1, 1, 1}, [3]int{report.Succeeded, report.Running, report.Revocations})
		saved := report.TaskReports[1].Saved
		require.Greater(s, saved, 20*time.Minute)
		require.NoError(s, r.Logs(s.Context(), "job", io.Discard, runner.LogOptions{}))

		require.Equal(s, []int{2, 2}, attempts(s.run(fixtureJob(s))))
		require.Equal(s, saved, s.seen(runner.EventStarted)[0].Work)
	})
}

func TestNewerStateIsRefused(t *testing.T) {
	state := t.TempDir()
	require.NoError(t, os.CopyFS(state, os.DirFS("testdata/format1")))
	db, err := sql.Open("sqlite", filepath.Join(state, "state.db"))
	require.NoError(t, err)
	_, err = db.Exec("UPDATE tenure_state SET format = 3")
	require.NoError(t, err)
	require.NoError(t, db.Close())
	_, err = runner.New(t.Context(), state, runner.Options{})
	require.ErrorContains(t, err, "newer release")
}

func TestLookingAtAStateDoesNotMigrateIt(t *testing.T) {
	state := t.TempDir()
	require.NoError(t, os.CopyFS(state, os.DirFS("testdata/format1")))
	r, err := runner.New(t.Context(), state, runner.Options{})
	require.NoError(t, err)
	defer r.Close()
	db, err := sql.Open("sqlite", filepath.Join(state, "state.db"))
	require.NoError(t, err)
	defer db.Close()
	format := func() (version int) {
		require.NoError(t, db.QueryRow("SELECT format FROM tenure_state").Scan(&version))
		return version
	}
	before, err := r.Status(t.Context(), "job")
	require.NoError(t, err)
	require.Equal(t, 1, format())
	require.NoError(t, r.SetLimits(t.Context(), runner.StateLimits{Parallel: 1}))
	require.Equal(t, 2, format())
	after, err := r.Status(t.Context(), "job")
	require.NoError(t, err)
	require.Equal(t, before, after)
}
