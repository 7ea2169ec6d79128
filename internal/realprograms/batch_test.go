//go:build linux

package realprograms

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/local"
	"github.com/tenure/tenure/internal/testbucket"
	"github.com/tenure/tenure/spot/runner"
)

// runRevoking kills, without notice, the instance of each task at its first checkpoint. It returns the tasks that ran.
func runRevoking(t *testing.T, state string, job runner.Job, opts runner.Options) (ran []string) {
	provider, err := local.New(local.Options{Dir: filepath.Join(state, "providers"), Speed: 60})
	require.NoError(t, err)
	revoked := map[string]bool{}
	opts.Providers, opts.Reuse = []drivers.Provider{provider}, true
	opts.OnEvent = func(e runner.Event) {
		if e.Kind == runner.EventCheckpointed && !revoked[e.Task] {
			revoked[e.Task] = provider.Revoke(t.Context(), e.Instance) == nil
		}
	}
	job.Work, job.Checkpoint.MaxInterval, job.Limits.Parallel = 5*time.Minute, 30*time.Second, 4
	r, err := runner.New(t.Context(), state, opts)
	require.NoError(t, err)
	defer r.Close()
	report, err := r.Run(t.Context(), job)
	require.NoError(t, err, "%+v", report.TaskReports)
	for _, task := range report.TaskReports {
		require.Zero(t, task.Failures, task.Name)
		if task.Attempts > 0 {
			ran = append(ran, task.Name)
		}
	}
	t.Logf("%d of %d tasks ran, through %d revocations", len(ran), report.Tasks, report.Revocations)
	require.Positive(t, report.Revocations)
	return ran
}

// repeatSlowly appends $1 to its output 30 times, and saves when it is asked to.
const repeatSlowly = `n=$(cat "$TENURE_CHECKPOINT_DIR/n" 2>/dev/null || echo 0)
while [ "$n" -lt 30 ]; do
	n=$((n + 1)); sleep 0.05; echo "$1" >>"$TENURE_OUTPUT_DIR/out"
	if [ -e "$TENURE_CHECKPOINT_REQUEST" ]; then echo "$n" >"$TENURE_CHECKPOINT_DIR/n"; rm "$TENURE_CHECKPOINT_REQUEST"; fi
done`

func repeating(word string) runner.Job {
	return runner.Job{
		Name: "job", Command: []string{"sh", "-c", "set -- " + word + "; " + repeatSlowly},
		Checkpoint: runner.Checkpoint{Mode: runner.ModeRequest},
	}
}

func TestGrownSweepRunsOnlyItsNewPoints(t *testing.T) {
	needPrograms(t)
	state, opts, job := t.TempDir(), runner.Options{Output: t.TempDir()}, repeating(`"$LR/$SEED"`)
	job.Matrix = map[string][]string{"LR": {"0.1", "0.3"}, "SEED": {"1", "2", "3", "4", "5", "6"}}
	require.Len(t, runRevoking(t, state, job, opts), 12)

	job.Matrix["LR"] = []string{"0.1", "0.2", "0.3"}
	require.Equal(t, strings.Fields("LR=0.2,SEED=1 LR=0.2,SEED=2 LR=0.2,SEED=3 LR=0.2,SEED=4 LR=0.2,SEED=5 LR=0.2,SEED=6"), runRevoking(t, state, job, opts))
	for _, rate := range job.Matrix["LR"] {
		for _, seed := range job.Matrix["SEED"] {
			out, err := os.ReadFile(filepath.Join(opts.Output, "LR="+rate+",SEED="+seed, "out"))
			require.NoError(t, err)
			require.Equal(t, strings.Repeat(rate+"/"+seed+"\n", 30), string(out))
		}
	}
}

func TestEachOverS3WritesItsResultsBack(t *testing.T) {
	bucket := testbucket.New(t, "s3")
	at := func(key string) string {
		u, err := url.Parse(bucket.URL)
		require.NoError(t, err)
		return "s3://" + u.Host + "/" + key + "?" + u.RawQuery
	}
	write := func(name, text string) {
		require.NoError(t, bucket.WriteAll(t.Context(), "in/"+name, []byte(text), nil))
	}
	requireResult := func(name, text string) {
		out, err := bucket.ReadAll(t.Context(), "results/"+name+"/out")
		require.NoError(t, err)
		require.Equal(t, strings.Repeat(text+"\n", 30), string(out))
	}
	write("a.txt", "first")
	write("b.txt", "second")
	write("c.md", "no match")
	state, opts, job := t.TempDir(), runner.Options{Output: at("results")}, repeating(`"$(cat "$TENURE_ITEM")"`)
	job.Each = at("in/*.txt")
	require.Equal(t, []string{"a.txt", "b.txt"}, runRevoking(t, state, job, opts))
	requireResult("b.txt", "second")
	uploaded, _ := filepath.Glob(filepath.Join(state, "bucket/data/*/sha256-*[0-9a-f]"))
	require.Len(t, uploaded, 1, "only the listing is in the job's bucket")

	write("b.txt", "edited")
	require.Equal(t, []string{"b.txt"}, runRevoking(t, state, job, opts))
	requireResult("a.txt", "first")
	requireResult("b.txt", "edited")
}

func TestPipelineFixedInItsLastStageRerunsOnlyThat(t *testing.T) {
	needPrograms(t)
	// With -re a stage lasts as long as the clip, on any machine.
	const stage = `ffmpeg -nostdin -v error $PACE %s -threads 1 -bitexact -f matroska "$TENURE_OUTPUT_DIR/result"`
	arguments := []string{
		"-f lavfi -i testsrc=duration=8:size=160x120 -c:v ffv1",
		"-i inputs/render/result -vf hflip -c:v ffv1",
		"-i inputs/mirror/result -c:v libx264 -crf 50",
	}
	job := runner.Job{
		Name: "film", Env: map[string]string{"PACE": "-re"}, Checkpoint: runner.Checkpoint{Mode: runner.ModeProcess},
		Graph: []runner.Task{{Name: "render"}, {Name: "mirror", Needs: []string{"render"}}, {Name: "encode", Needs: []string{"mirror"}}},
	}
	state, opts := t.TempDir(), runner.Options{Output: t.TempDir()}
	run := func() (ran []string) {
		var undisturbed string
		for i := range job.Graph {
			command := fmt.Sprintf(stage, arguments[i])
			job.Graph[i].Command = []string{"sh", "-c", command}
			undisturbed += fmt.Sprintf("%s && mkdir -p inputs/%[2]s && cp result inputs/%[2]s && rm result && ", command, job.Graph[i].Name)
		}
		want, _ := runUndisturbed(t, undisturbed+"cp inputs/encode/result .")
		ran = runRevoking(t, state, job, opts)
		require.Equal(t, want, digest(t, filepath.Join(opts.Output, "encode")))
		return ran
	}
	require.Equal(t, []string{"render", "mirror", "encode"}, run())
	arguments[2] = strings.Replace(arguments[2], "-crf 50", "-crf 20", 1)
	require.Equal(t, []string{"encode"}, run())
}
