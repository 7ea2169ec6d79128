//go:build linux

package runner_test

import (
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/runner"
)

// echoAll makes a result of everything that a task can see.
const echoAll = `exec > "$TENURE_OUTPUT_DIR/out"; echo "$0 $V $X"; stat -c %a script
cat script "$TENURE_SETUP_DIR/made" $TENURE_ITEM; [ ! -d inputs ] || find inputs -type f | sort | xargs grep -H ''`

func readOutputs(tb testing.TB, dir string) map[string]string {
	files := map[string]string{}
	require.NoError(tb, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if name == ".earlier" {
			return fs.SkipDir
		} else if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(content)
		return err
	}))
	return files
}

func TestReuseGivesTheOutputsOfAFreshRun(t *testing.T) {
	t.Parallel()
	random, dir := rand.New(rand.NewPCG(13, 4)), t.TempDir()
	command := func(version string) []string { return []string{"sh", "-c", echoAll, version} }
	setup := func(version string) []string {
		return []string{"sh", "-c", `echo "$0 $V" > "$TENURE_SETUP_DIR/made"`, version}
	}
	writeFiles(t, dir, map[string]string{"script": "", "items/a": "a", "items/b": "b", "table/t": "t"})
	job := runner.Job{
		Name: "job", Dir: dir, Files: []string{"script"}, Command: command(""), Setup: setup(""), Limits: runner.Limits{Parallel: 1},
		Graph: []runner.Task{
			{Name: "cut", Each: "items/*"},
			{Name: "paste", Each: "items/*", Needs: []string{"cut"}},
			{Name: "fit", Matrix: map[string][]string{"X": {"1", "2"}}, Inputs: map[string]string{"table": "table"}},
			{Name: "sum", Needs: []string{"paste", "fit"}},
		},
	}
	fit, sum := &job.Graph[2], &job.Graph[3]
	stage := func() *runner.Task { return &job.Graph[random.IntN(len(job.Graph))] }
	edits := []func(v string){
		func(v string) { stage().Command = command(v) },
		func(v string) { stage().Env = map[string]string{"V": v} },
		func(v string) { job.Env = map[string]string{"V": v} },
		func(v string) { job.Setup = setup(v) },
		func(v string) { writeFiles(t, dir, map[string]string{"script": v}) },
		func(string) { require.NoError(t, os.Chmod(filepath.Join(dir, "script"), 0o700)) },
		func(v string) { writeFiles(t, dir, map[string]string{"items/b": v}) },
		func(v string) { writeFiles(t, dir, map[string]string{"items/" + v: v}) },
		func(string) { require.NoError(t, os.Remove(filepath.Join(dir, "items/a"))) },
		func(v string) { writeFiles(t, dir, map[string]string{"table/" + v: v}) },
		func(v string) { fit.Matrix = map[string][]string{"X": {"0" + v, "1"}} },
		func(string) { sum.Needs = []string{"cut", "fit"} },
		func(string) { job.Graph[1].Each = "" },
	}
	edited, kept := newRig(t), 0
	edited.job, edited.opts.Reuse = job, true
	edited.run()
	for step, edit := range random.Perm(len(edits)) {
		edits[edit](strconv.Itoa(step))
		fresh := newRig(t)
		edited.job, fresh.job = job, job
		report := edited.run()
		fresh.run()
		require.Equal(t, readOutputs(t, fresh.output), readOutputs(t, edited.output), "after edit %d", edit)
		kept += report.Tasks - len(ran(report))
	}
	require.Greater(t, kept, 20)
}

func TestResultsLandInABucketAsPlainFiles(t *testing.T) {
	t.Parallel()
	r, items := newRig(t), t.TempDir()
	writeFiles(t, items, map[string]string{"a.txt": "a", "b.txt": "b", "c.md": "c"})
	r.opts.Output, r.opts.Reuse = "file://"+r.output, true
	r.job = runner.Job{Name: "job", Each: "file://" + items + "/*.txt", Command: []string{"sh", "-c", `cp "$TENURE_ITEM" "$TENURE_OUTPUT_DIR/out"`}}
	r.run()
	require.Equal(t, map[string]string{"a.txt/out": "a", "b.txt/out": "b"}, readOutputs(t, r.output))

	writeFiles(t, items, map[string]string{"b.txt": "new"})
	require.NoError(t, os.RemoveAll(filepath.Join(r.output, "a.txt")))
	require.Equal(t, []string{"b.txt"}, ran(r.run()))
	require.Equal(t, map[string]string{"a.txt/out": "a", "b.txt/out": "new"}, readOutputs(t, r.output))
	aside, _ := filepath.Glob(filepath.Join(r.output, ".earlier/*/b.txt/out"))
	require.Len(t, aside, 1)

	r.job.Name = "other"
	_, err := r.runFailing()
	require.ErrorContains(t, err, "a.txt holds files that this job did not put there")
}

func (r *rig) runFailing() (runner.Report, error) {
	run, err := runner.New(r.Context(), r.state, r.opts)
	require.NoError(r, err)
	defer run.Close()
	report, err := run.Run(r.Context(), r.job)
	require.Error(r, err)
	return report, err
}

func TestAnAgentThatIsTooOldStopsTheJob(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.job.Setup = []string{"true"}
	// An agent of the first release refuses the orders' format, and reports only that it has left.
	r.launch = func(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
		status := fmt.Sprintf(`{"format": %d, "beat": 1, "exited": true}`, wire.Format)
		writeFiles(t, filepath.Join(r.state, "bucket"), map[string]string{wire.StatusKey(spec.Boot.Prefix): status})
		spec.Boot.Prefix = "elsewhere/"
		return r.Provider.Launch(ctx, spec)
	}
	report, _ := r.runFailing()
	require.Contains(t, report.Reason, "tenure-agent is too old")
	require.False(t, slices.ContainsFunc(report.TaskReports, func(t runner.TaskReport) bool { return t.Failures > 0 }))
}
