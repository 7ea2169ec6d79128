//go:build linux

package runner_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
	"github.com/tenure/tenure/spot/runner"
	"github.com/tenure/tenure/spot/runner/internal/store"
)

// BenchmarkDataMoved runs 30 tasks over 1.1 GB on two instances. Each fetch
// makes a new file, so the distinct files that tasks see add up to what was moved.
func BenchmarkDataMoved(b *testing.B) {
	const files, size = 30, 1_100_000_000 / 30
	dir := b.TempDir()
	for i := range files {
		name := strconv.Itoa(i)
		writeFiles(b, dir, map[string]string{name: name})
		require.NoError(b, os.Truncate(filepath.Join(dir, name), size))
	}
	for name, job := range map[string]runner.Job{"each": {Each: dir}, "inputs": {Tasks: files, Inputs: map[string]string{"data": dir}}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				r := newRig(b)
				job.Name, job.Limits.Parallel = name, 2
				job.Command = []string{"sh", "-c", `stat -c '%i/%w' ${TENURE_ITEM:-inputs/data/*} > "$TENURE_OUTPUT_DIR/seen"`}
				r.job = job
				r.run()
				copies := map[string]bool{}
				for _, seen := range readOutputs(b, r.output) {
					for line := range strings.Lines(seen) {
						copies[line] = true
					}
				}
				b.ReportMetric(float64(len(copies))/files, "moved/size")
			}
		})
	}
}

// BenchmarkReuseUnchanged reruns a sweep of 10,000 tasks whose results are recorded as delivered.
func BenchmarkReuseUnchanged(b *testing.B) {
	r := newRig(b)
	r.opts.Reuse, r.job.Matrix = true, map[string][]string{}
	for i := range 10_000 {
		r.job.Matrix["N"] = append(r.job.Matrix["N"], strconv.Itoa(i))
	}
	run, err := runner.New(b.Context(), r.state, r.opts)
	require.NoError(b, err)
	defer run.Close()
	_, err = run.Submit(b.Context(), r.job, runner.JobOptions{})
	require.NoError(b, err)
	state, err := store.Open(b.Context(), r.state)
	require.NoError(b, err)
	defer state.Close()
	require.NoError(b, state.Update(b.Context(), func(now record.Reader, batch *record.Batch) error {
		named, err := store.Names.Get(b.Context(), now, core.StateScope, r.job.Name)
		require.NoError(b, err)
		core.Jobs.Put(batch, core.StateScope, named.Job, &core.JobRecord{ID: named.Job, State: core.JobRunning, Output: r.output})
		for i, value := range r.job.Matrix["N"] {
			t := &core.TaskRecord{
				Index: i, Name: "N=" + value, State: core.TaskSucceeded, Result: &core.Saved{Manifest: value}, Delivered: true,
				Attempts: []*core.AttemptRecord{{ID: value, Number: 1, State: core.AttemptOver}},
			}
			core.Tasks.Put(batch, named.Job, core.OrderedID(i), t)
			require.NoError(b, os.Mkdir(filepath.Join(r.output, t.Name), 0o700))
		}
		return nil
	}))
	for b.Loop() {
		report, err := run.Run(b.Context(), r.job)
		require.NoError(b, err)
		require.Empty(b, report.Instances)
	}
}

// BenchmarkEachStarts times a job over 100,000 objects of a folder bucket, until its first task runs.
func BenchmarkEachStarts(b *testing.B) {
	dir := b.TempDir()
	for i := range 100_000 {
		require.NoError(b, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%06d.txt", i)), nil, 0o600))
	}
	for b.Loop() {
		r := newRig(b)
		ctx, started := context.WithCancel(b.Context())
		began := time.Now()
		r.opts.OnEvent = func(e runner.Event) {
			if e.Kind == runner.EventStarted && ctx.Err() == nil {
				b.ReportMetric(time.Since(began).Seconds(), "s-to-start")
				started()
			}
		}
		run, err := runner.New(b.Context(), r.state, r.opts)
		require.NoError(b, err)
		report, _ := run.Run(ctx, runner.Job{Name: "each", Each: "file://" + dir + "/*.txt", Command: []string{"sleep", "60"}, Limits: runner.Limits{Parallel: 1}})
		started()
		require.Equal(b, 100_000, report.Tasks)
		require.NoError(b, run.Close())
	}
}
