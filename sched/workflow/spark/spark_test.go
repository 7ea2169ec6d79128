package spark

import (
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/format"
	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/internal/shareddata"
	"github.com/tenure/tenure/sched/workflow"
)

func sample(tb testing.TB) (string, *Profile) {
	text, err := os.ReadFile("testdata/join.log")
	require.NoError(tb, err)
	p, err := Read(bytes.NewReader(text))
	require.NoError(tb, err)
	return string(text), p
}

func TestRealLogs(t *testing.T) {
	for name, want := range map[string]struct {
		version                                   string
		jobs, stages, skipped, taskEnds, warnings int
	}{
		"join_tree_16_stages_eventlog.gz":             {"3.5.5", 1, 16, 0, 60, 0},
		"transitive_closure_eventlog.gz":              {"3.5.5", 6, 36, 20, 52, 0},
		"nds_q72_dataproc_2_2.gz":                     {"3.5.3", 49, 62, 13, 13504, 0},
		"tasks_executors_fail_compressed_eventlog.gz": {"3.1.1", 75, 230, 95, 8630, 3}, // a job failed; five jobs and their stages are lost
		"dsAndDf_eventlog.gz":                         {"3.1.1", 4, 13, 0, 651, 0},
		"rapids_join_eventlog.gz":                     {"3.0.1", 1, 4, 0, 213, 0},
		"aqeshuffle_eventlog.zstd":                    {"3.2.1", 4, 9, 5, 26, 0},
		"eventlog_v2_local-1623876083964":             {"3.1.1", 1, 4, 0, 2801, 0},
		"xgboost_eventlog.gz":                         {"3.2.1", 9, 19, 7, 155, 1}, // it has no end
		"spark2-eventlog.gz":                          {"2.2.3", 6, 6, 0, 6, 0},
		"malformed_json_eventlog.gz":                  {"3.1.1", 2, 5, 0, 217, 2}, // a stage has its own resources
		"truncated_eventlog.gz":                       {"3.1.1", 2, 5, 2, 21, 1},
		"empty_eventlog.gz":                           {"3.1.1", 0, 0, 0, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := ReadFile(shareddata.Path(t, "spark/"+name))
			require.NoError(t, err)
			got := want
			got.version, got.jobs, got.stages, got.warnings = p.SparkVersion, len(p.Jobs), len(p.Stages), len(p.Warnings)
			got.skipped, got.taskEnds = len(p.Stages)-len(p.FIFOOrder()), 0
			var work time.Duration
			for _, stage := range p.Stages {
				got.taskEnds += len(stage.Tasks) + stage.FailedTasks
				for _, task := range stage.Tasks {
					work += task
				}
			}
			assert.Equal(t, want, got, p.Warnings)

			order, err := p.CriticalOrder()
			require.NoError(t, err)
			serial, err := p.Replay(order, 1)
			require.NoError(t, err)
			assert.Equal(t, work, serial)

			g, err := p.Workflow()
			require.NoError(t, err)
			bound, err := workflow.LowerBound(g, workflow.Platform{Processors: make([]workflow.Processor, 1000)})
			require.NoError(t, err)
			unhindered, err := p.Replay(order, g.Len()+1)
			require.NoError(t, err)
			assert.Equal(t, bound, max(unhindered, work/1000), "with slots to spare, a replay is the critical path")
		})
	}
}

// tickReplay steps through one job a second at a time.
func tickReplay(stages []Stage, order []int, slots int) time.Duration {
	ends := make([][]time.Duration, len(stages))
	for now := time.Duration(0); ; now += time.Second {
		unfinished := func(id int) bool { return len(ends[id]) < len(stages[id].Tasks) || slices.Max(ends[id]) > now }
		if !slices.ContainsFunc(order, unfinished) {
			return now
		}
		busy := len(slices.DeleteFunc(slices.Concat(ends...), func(end time.Duration) bool { return end <= now }))
		for _, id := range order {
			for ; busy < slots && len(ends[id]) < len(stages[id].Tasks) && !slices.ContainsFunc(stages[id].Parents, unfinished); busy++ {
				ends[id] = append(ends[id], now+stages[id].Tasks[len(ends[id])])
			}
		}
	}
}

func TestReplayMatchesBruteForce(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		p := Profile{Stages: make([]Stage, 1+rng.IntN(8))}
		for id := range p.Stages {
			p.Stages[id] = Stage{ID: id, Parents: rng.Perm(id)[:min(id, rng.IntN(3))]}
			for range 1 + rng.IntN(5) {
				p.Stages[id].Tasks = append(p.Stages[id].Tasks, time.Duration(1+rng.IntN(5))*time.Second)
			}
		}
		order, slots := rng.Perm(len(p.Stages)), 1+rng.IntN(5)
		got, err := p.Replay(order, slots)
		require.NoError(t, err)
		require.Equal(t, tickReplay(p.Stages, order, slots), got)
	}
}

func TestASkippedStageStandsForItsProducer(t *testing.T) {
	_, p := sample(t)
	p.Jobs[1].After = nil
	got, err := p.Replay(p.FIFOOrder(), 100)
	require.NoError(t, err)
	assert.Equal(t, 9*time.Second, got)
	p.Stages[5].Tasks[0] = 5 * time.Second
	got, err = p.Replay(p.FIFOOrder(), 100)
	require.NoError(t, err)
	assert.Equal(t, 13*time.Second, got, "stage 5 waits for stage 2")

	_, err = p.Replay([]int{0, 1}, 1)
	assert.ErrorContains(t, err, "each of the 5 stages")
}

func TestDamagedLogs(t *testing.T) {
	text, clean := sample(t)
	p, err := Read(strings.NewReader("\ufeffA title\r\n\r\n" + strings.ReplaceAll(text, "\n", "\r\n") + `{"Event":"Other","Job ID":"x"}`))
	require.NoError(t, err)
	assert.Equal(t, clean.Stages, p.Stages)
	require.Len(t, p.Warnings, 1)
	assert.Contains(t, p.Warnings[0], "line 1 ")

	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err = io.WriteString(w, text)
	require.NoError(t, err)
	require.NoError(t, w.Flush()) // as a running application leaves it
	p, err = Read(&packed)
	require.NoError(t, err)
	assert.Equal(t, clean.Stages, p.Stages)
	assert.Contains(t, p.Warnings[0], "breaks off")

	for _, other := range []string{"", "LZ4Block\x01", `{"name": "x"}`, text + strings.Repeat("x\n", 101)} {
		_, err = Read(strings.NewReader(other))
		assert.ErrorIs(t, err, ErrInvalid)
	}
	_, err = Read(strings.NewReader(strings.Repeat("0,", maxLineValues+1)))
	assert.ErrorIs(t, err, input.ErrTooLarge)
}

func TestRollingLogs(t *testing.T) {
	text, clean := sample(t)
	lines := strings.SplitAfter(text, "\n")
	dir := t.TempDir()
	for name, content := range map[string][]string{
		"events_1_app": lines[:3], "events_9_app": lines[3:5], "events_9_app.compact": lines[:5],
		"events_10_app": lines[5:12], "events_11_app": lines[12:], "appstatus_app": nil,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(strings.Join(content, "")), 0o600))
	}
	p, err := ReadFile(dir)
	require.NoError(t, err)
	assert.Equal(t, clean.Stages, p.Stages)
	assert.True(t, p.Partial)
	require.Len(t, p.Warnings, 1)
	assert.Contains(t, p.Warnings[0], "events_9_app.compact is compacted")

	require.NoError(t, os.Remove(filepath.Join(dir, "events_10_app")))
	p, err = ReadFile(dir)
	require.NoError(t, err)
	assert.Contains(t, p.Warnings, "the part before events_11_app is missing")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "events_12_other"), nil, 0o600))
	_, err = ReadFile(dir)
	assert.ErrorContains(t, err, "different applications")
}

func TestDOT(t *testing.T) {
	_, p := sample(t)
	p.RDDs[0].Name = "a\"];\n\\N &lt;"
	out := p.DOT()
	for _, want := range []string{
		`"s0r0" [label="#0 a\"]; \\N &amp;lt;\njoin.py:1"];`,
		`"s3r3" -> "s3r4";`,
		`"s0r0" -> "s3r3" [color=red];`,
		`"s2r2" -> "s5r5" [color=red];`,
	} {
		assert.Contains(t, out, want)
	}
	assert.NotContains(t, out, "cluster_4")
}

func TestFormat1Opens(t *testing.T) {
	_, want := sample(t)
	got, err := input.File("testdata/format1/profile.json", LoadProfile)
	require.NoError(t, err)
	assert.Equal(t, want, got)
	_, err = LoadProfile(strings.NewReader(`{"format": 2, "jobs": 7}`))
	assert.ErrorIs(t, err, format.ErrNewer)
}

func TestStore(t *testing.T) {
	_, p := sample(t)
	store := Store{filepath.Join(t.TempDir(), "new")}
	names := []string{"../a", "..:a", "A", "a", strings.Repeat("é", 500)}
	for _, p.Application = range names {
		require.NoError(t, store.Put(p))
	}
	files, err := os.ReadDir(store.Dir)
	require.NoError(t, err)
	assert.Len(t, files, len(names))
	got, err := store.Get(p.Application)
	require.NoError(t, err)
	assert.Equal(t, p, got)
	_, err = store.Get("other")
	assert.ErrorIs(t, err, fs.ErrNotExist)

	assert.ErrorContains(t, store.Put(&Profile{Application: "a"}), "partial run")
	require.NoError(t, os.WriteFile(store.path(p.Application), []byte(`{"format": 2}`), 0o600))
	assert.ErrorIs(t, store.Put(p), format.ErrNewer)
}

func FuzzRead(f *testing.F) {
	text, _ := sample(f)
	f.Add(text)
	for _, codec := range codecs {
		f.Add(string(compressed(f, codec)))
	}
	f.Add(`{"Event":"SparkListenerStageSubmitted","Stage Info":{"Stage ID":1,"Parent IDs":[1]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Read(strings.NewReader(text))
		if err != nil {
			return
		}
		require.True(t, strings.HasSuffix(p.DOT(), "}\n"))
		order, err := p.CriticalOrder()
		if err != nil {
			require.ErrorIs(t, err, ErrInvalid)
			return
		}
		_, err = p.Replay(order, 2)
		require.NoError(t, err)
		_, err = p.Workflow()
		require.NoError(t, err)
	})
}
