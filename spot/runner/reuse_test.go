package runner_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gocloud.dev/blob"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/runner"
)

func writeFiles(tb testing.TB, dir string, files map[string]string) {
	for name, content := range files {
		path := filepath.Join(dir, name)
		require.NoError(tb, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(tb, os.WriteFile(path, []byte(content), 0o600))
	}
}

func ran(report runner.Report) (names []string) {
	for _, t := range report.TaskReports {
		if t.Attempts > 0 {
			names = append(names, t.Name)
		}
	}
	return names
}

func TestAGrownSweepRunsOnlyItsNewPoints(t *testing.T) {
	simulate(t, func(s *sim) {
		s.outages(20*time.Minute, 25*time.Minute, 70*time.Minute, 75*time.Minute)
		s.opts.Poll, s.opts.Output = 30*time.Second, s.TempDir()
		job := s.job(0, 25*time.Minute)
		job.Matrix = map[string][]string{"LR": {"1", "2"}, "SEED": {"a", "b", "c", "d", "e", "f"}}
		first := s.run(job)
		require.Len(s, ran(first), 12)
		require.Positive(s, first.Revocations)

		s.opts.Reuse, job.Matrix["LR"] = true, []string{"0", "1", "2"}
		plan, err := s.open().Plan(s.Context(), job)
		require.NoError(s, err)
		require.Equal(s, 6, plan.Tasks)
		require.Len(s, plan.Reruns, 6)
		require.Equal(s, runner.Rerun{Task: "LR=0,SEED=a", Reason: "it is new"}, plan.Reruns[0])
		second := s.run(job)
		require.Equal(s, 18, second.Succeeded)
		require.Equal(s, "LR=0,SEED=a LR=0,SEED=b LR=0,SEED=c LR=0,SEED=d LR=0,SEED=e LR=0,SEED=f", strings.Join(ran(second), " "))
		require.Positive(s, second.Revocations)
		folders, err := os.ReadDir(s.opts.Output)
		require.NoError(s, err)
		require.Len(s, folders, 18)

		launched := len(s.instances)
		job.Matrix["LR"] = []string{"2"}
		require.Equal(s, 6, s.run(job).Succeeded)
		require.Len(s, s.instances, launched)
	})
}

func (s *sim) interrupt(job runner.Job, after time.Duration) {
	ctx, cancel := context.WithTimeout(s.Context(), after)
	defer cancel()
	report, _ := s.open().Run(ctx, job)
	require.Equal(s, runner.JobStopped, report.State)
}

func (s *sim) objects(prefix string) (n int) {
	for listing := s.bucket.List(&blob.ListOptions{Prefix: prefix}); ; n++ {
		if _, err := listing.Next(s.Context()); err != nil {
			require.ErrorIs(s, err, io.EOF)
			return n
		}
	}
}

func TestAnEditedTaskKeepsItsCheckpointOnlyIfAsked(t *testing.T) {
	for name, keep := range map[string]bool{"reuse": false, "keep checkpoints": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(s *sim) {
				s.opts.Poll = 30 * time.Second
				job := s.job(0, time.Hour)
				job.Graph = []runner.Task{{Name: "same"}, {Name: "edited"}}
				s.interrupt(job, 30*time.Minute)
				job.Graph[1].Env = map[string]string{"RATE": "2"}
				_, err := s.open().Run(s.Context(), job)
				require.ErrorIs(s, err, runner.ErrInvalid)
				require.ErrorContains(s, err, "task edited: its variable RATE is new")

				s.opts.Reuse, s.opts.KeepCheckpoints = !keep, keep
				_, err = s.open().Submit(s.Context(), job, runner.JobOptions{Detach: true})
				require.NoError(s, err)
				collected, err := s.open().GC(s.Context(), runner.GCOptions{Data: true})
				require.NoError(s, err)
				require.Empty(s, collected.Jobs, "the checkpoints are in the earlier job")

				s.events = nil
				s.run(job)
				require.Len(s, s.seen(runner.EventStarted), 2)
				for _, start := range s.seen(runner.EventStarted) {
					require.Equal(s, keep || start.Task == "same", start.Work > 20*time.Minute, start.Task)
				}
				collected, err = s.open().GC(s.Context(), runner.GCOptions{Data: true})
				require.NoError(s, err)
				require.Len(s, collected.Jobs, 2)
				require.Zero(s, s.objects(""))
			})
		})
	}
}

func TestAnEditedTaskDoesNotResumeASavedProcess(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(0, time.Hour)
		job.Checkpoint.Mode, job.Graph = runner.ModeProcess, []runner.Task{{Name: "same"}, {Name: "edited"}}
		s.interrupt(job, 30*time.Minute)
		job.Graph[1].Env = map[string]string{"RATE": "2"}
		s.opts.KeepCheckpoints, s.events = true, nil
		s.run(job)
		require.Len(s, s.seen(runner.EventStarted), 2)
		for _, start := range s.seen(runner.EventStarted) {
			require.Equal(s, start.Task == "same", start.Work > 0, start.Task)
		}
	})
}

func TestARefusalNamesTheEdit(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(1, time.Hour)
		job.Dir, job.Files, job.Exclude = s.TempDir(), []string{"."}, []string{"data", ".git", ".tenureignore"}
		job.Inputs = map[string]string{"d": "data"}
		// The files are empty, since the one compressor cannot serve two synctest bubbles.
		writeFiles(s, job.Dir, map[string]string{"run.sh": "", "data/x": "1", ".git/HEAD": "", ".env": "", ".tenureignore": "\ufeff*.log\r\n"})
		s.interrupt(job, time.Minute)
		writeFiles(s, job.Dir, map[string]string{".git/tag": "", "new.log": ""})
		plan, err := s.open().Plan(s.Context(), job)
		require.NoError(s, err)
		require.Len(s, plan.Warnings, 1)
		require.Contains(s, plan.Warnings[0], "files takes in .env")

		refused := func(why string) {
			_, err := s.open().Plan(s.Context(), job)
			require.ErrorContains(s, err, why)
		}
		writeFiles(s, job.Dir, map[string]string{"data/x": "2"})
		refused("its input d has changed at x")
		writeFiles(s, job.Dir, map[string]string{"data/x": "1"})
		require.NoError(s, os.Chmod(filepath.Join(job.Dir, "run.sh"), 0o400))
		refused("the mode of the file run.sh has changed")
		writeFiles(s, job.Dir, map[string]string{"a.txt": ""})
		refused("the file a.txt is new")
	})
}

func TestGCKeepsTheDataOfOtherJobs(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(1, time.Minute)
		job.Dir, job.Inputs = s.TempDir(), map[string]string{"a": "shared", "b": "own"}
		writeFiles(s, job.Dir, map[string]string{"shared": "1", "own": "2"})
		s.run(job)
		job.Name, job.Inputs = "other", map[string]string{"a": "shared"}
		s.interrupt(job, time.Second)
		require.Equal(s, 4, s.objects("data/"), "two files and their listings")
		_, err := s.open().GC(s.Context(), runner.GCOptions{Data: true})
		require.NoError(s, err)
		require.Equal(s, 2, s.objects("data/"))
	})
}

func TestATaskGoesToTheInstanceThatHasItsItem(t *testing.T) {
	simulate(t, func(s *sim) {
		job := s.job(0, time.Hour)
		job.Dir, job.Limits.Parallel = s.TempDir(), 3
		writeFiles(s, job.Dir, map[string]string{"a": "1", "b": "2", "c": "3", "d": "4", "e": "5", "f": "6"})
		job.Graph = []runner.Task{{Name: "first", Each: "*"}, {Name: "second", Each: "*", Needs: []string{"first"}}}
		s.agent.Work = func(a wire.Attempt) time.Duration { return time.Duration(10+a.TaskIndex*a.TaskIndex%7) * time.Minute }
		s.run(job)
		instanceOf := map[string]string{}
		for _, start := range s.seen(runner.EventStarted) {
			instanceOf[start.Task] = start.Instance
		}
		for _, item := range "abcdef" {
			require.Equal(s, instanceOf["first/"+string(item)], instanceOf["second/"+string(item)], string(item))
		}
	})
}

func TestBadSweepsAndDataNameTheirLine(t *testing.T) {
	t.Parallel()
	ten := "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]"
	huge := "matrix: {A: &ten " + ten + ", B: *ten, C: *ten, D: *ten, E: *ten, F: *ten}"
	for text, want := range map[string]string{
		"matrix: {A: []}":                 "line 2: matrix.A: has no values",
		"matrix: {A: [1, 1]}":             `line 2: matrix.A: has the value "1" twice`,
		"matrix: {A: [null]}":             "line 2: put the value",
		"matrix: {A: 1}":                  "line 2: expected a list",
		huge:                              "line 2: matrix: a job has at most",
		"tasks: 2\neach: a":               "line 2: tasks: a count cannot",
		"each: '[a'":                      "line 2: each:",
		"exclude: ['[a']":                 "line 2: exclude.0:",
		"inputs: {../a: b}":               "inputs.../a:",
		"inputs: {a: 's3://b/c?token=d'}": "line 2: inputs.a: the URL holds credentials",
		"limits: {retry_on: [0]}":         "line 2: limits.retry_on:",
		"tasks:\n- {name: a, matrix: {X: [1]}}\n- {name: b, matrix: {X: [2]}, needs: [a]}": "line 4: tasks.1.needs: no task of a has the values of b/X=2",
	} {
		_, err := runner.ReadJob(strings.NewReader("command: c\n" + text))
		require.ErrorIs(t, err, runner.ErrInvalid, text)
		require.ErrorContains(t, err, want)
	}
}

func TestSweepsNeedTheTasksThatShareTheirValues(t *testing.T) {
	t.Parallel()
	nets := []string{"A", "a", "..", strings.Repeat("é", 300)}
	graph, err := runner.Job{Graph: []runner.Task{
		{Name: "train", Matrix: map[string][]string{"NET": nets, "SEED": {"1", "2", "3"}}},
		{Name: "mean", Matrix: map[string][]string{"NET": nets}, Needs: []string{"train"}},
		{Name: "best", Needs: []string{"mean"}},
	}}.Workflow()
	require.NoError(t, err)
	folders := map[string]bool{}
	for i := range graph.Len() {
		task := graph.Task(i)
		folders[strings.ToLower(task.ID)] = true
		require.Less(t, len(task.ID), 255)
		require.Len(t, task.Needs, map[byte]int{'t': 0, 'm': 3, 'b': 4}[task.ID[0]])
	}
	require.Len(t, folders, 17)
	require.Equal(t, []string{"train/NET=%2E%2E,SEED=1", "train/NET=%2E%2E,SEED=2", "train/NET=%2E%2E,SEED=3"}, graph.Task(14).Needs)
}
