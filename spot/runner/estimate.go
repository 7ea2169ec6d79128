package runner

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/cbr"
)

const (
	// unknownWork stands in for the work of a task that is like no earlier one.
	unknownWork = time.Hour
	// A bag's tasks are alike, so a few of them stand for all.
	bagSamples = 16
)

func (c *controller) loadEstimates(ctx context.Context) error {
	similarity, err := cbr.Sum(
		cbr.Value("command", 4, func(r pastRun) []string { return r.Command }, sharedWords),
		cbr.Value("task", 2, func(r pastRun) string { return r.Task }, cbr.Equal),
		cbr.Value("job", 1, func(r pastRun) string { return r.Job }, cbr.Equal),
		cbr.Value("cpus", 1, func(r pastRun) float64 { return r.CPUs }, cbr.Equal),
	)
	if err != nil {
		return err
	}
	// The program's name must match, and so indexes the cases.
	if c.pastRuns, err = cbr.New(similarity, cbr.Options[pastRun]{Key: program}); err != nil {
		return err
	}
	runs, err := pastRunTable.All(ctx, c.store, stateScope)
	slices.SortStableFunc(runs, func(a, b *pastRun) int { return b.At.Compare(a.At) }) // so that the newest wins a tie
	for _, run := range runs {
		c.pastRuns.Retain(*run)
	}
	return err
}

// words splits a command, looking inside a string for the shell.
func words(command []string) []string {
	if len(command) == 3 && command[1] == "-c" {
		return strings.Fields(command[2])
	}
	return command
}

func program(r pastRun) string {
	if all := words(r.Command); len(all) > 0 {
		return all[0]
	}
	return ""
}

// sharedWords is the Jaccard similarity of two commands.
func sharedWords(query, other []string) float64 {
	a, b := slices.Compact(slices.Sorted(slices.Values(words(query)))), slices.Compact(slices.Sorted(slices.Values(words(other))))
	all := len(slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))))
	return float64(len(a)+len(b)-all) / float64(max(all, 1))
}

func (c *controller) asCase(t *task) pastRun {
	run := pastRun{Job: c.job.Name, Command: t.spec.Command, CPUs: t.spec.Resources.CPUs}
	if len(c.job.Graph) > 0 {
		run.Task = t.Name
	}
	return run
}

// estimate returns a task's stated work, or else that of the past runs most like it.
func (c *controller) estimate(t *task) (work time.Duration, known bool) {
	if t.spec.Work > 0 {
		return t.spec.Work, true
	}
	matches := c.pastRuns.Retrieve(c.asCase(t), cbr.RetrieveOptions{Limit: bagSamples, Threshold: 0.5})
	// Runs of the very same task are not to be diluted by its cousins'.
	matches = slices.DeleteFunc(slices.Clone(matches), func(m cbr.Match[pastRun]) bool { return m.Score < 0.95*matches[0].Score })
	mean, known := cbr.Mean(matches, func(r pastRun) float64 { return float64(r.Work) })
	if !known {
		return unknownWork, false
	}
	return max(time.Duration(mean), time.Millisecond), true
}

// reestimate lets a task that is about to start learn from those that have just finished.
func (c *controller) reestimate(t *task) {
	if c.job.Deadline == 0 { // the lanes rest on the first estimates
		t.Estimate, _ = c.estimate(t)
	}
}

func (c *controller) rememberRun(t *task) {
	if len(c.job.Graph) == 0 && t.Index >= bagSamples {
		return
	}
	run := c.asCase(t)
	run.Work, run.At = t.Result.Work, c.now
	c.pastRuns.Retain(run)
	id := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %v", run.Job, t.Name, run.Command, run.CPUs))
	pastRunTable.Put(&c.batch, stateScope, fmt.Sprintf("%x", id[:12]), &run)
}
